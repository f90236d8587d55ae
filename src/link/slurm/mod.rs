//! A link to a partition of Slurm's.
//!
//! A run is known there by its comment and never by its id, so one `squeue` finds what an earlier link has submitted. It is
//! submitted again only if a later `squeue` does not show it and its folder has not been claimed.

mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flume::Receiver;
use foldhash::HashMap;

use self::tools::Job;
pub use self::tools::Tools;
use super::batch::{self, Folder};
use super::{Event, Link, relay};
use crate::client::mailbox;
use crate::model::ids::RunId;
use crate::model::launch::{Credentials, Launch, Order};
use crate::model::load::Sample;
use crate::model::remote::{Contact, Progress, Route, Wishes};
use crate::model::run::{Cause, Exit, Fault};
use crate::protocol::{LinkOrders, LinkReport, WantedRun};
use crate::sys::threads;
use crate::sys::{self, layout, user};

/// How often `squeue` is asked while there are runs: usually, and at most once an answer is awaited.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const HURRIED_POLL: Duration = Duration::from_millis(100);
const SURVEY_INTERVAL: Duration = Duration::from_secs(60);
/// How often the runs' folders are looked into, unless that takes long.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a run's last word may take to show through NFS.
const LATE_WORD: Duration = Duration::from_secs(75);
/// A controller that was killed gives out its last ids again. For so long, nodes may cancel such jobs as duplicates.
const AFTERMATH: Duration = Duration::from_secs(600);
/// With a controller that answers, so many refusals are final.
const MOST_REFUSALS: u32 = 3;

/// What this link remembers of a run. None of it is needed for correctness.
#[derive(Default)]
struct Memory {
    last_word: Option<Progress>,
    order: Order,
    /// A listing from before this says nothing of the run.
    submitted: Option<Instant>,
    refusals: (u32, String),
    cancel_at: Option<Instant>,
    /// Since when Slurm has been done with it, and its folder has not changed.
    silent_since: Option<Instant>,
}

struct Partition<'a> {
    link: &'a Arc<Link>,
    tools: Tools<'a>,
    lock: &'a File,
    orders: LinkOrders,
    memories: BTreeMap<RunId, Memory>,
    /// With when it was asked for.
    listing: (Instant, Result<HashMap<String, Vec<Job>>, String>),
    survey: Option<(Instant, Result<Sample, String>)>,
    poll_after: Duration,
    /// When `squeue` last failed.
    last_outage: Option<Instant>,
    requests_in_hand: Arc<Mutex<BTreeSet<PathBuf>>>,
}

pub(super) fn keep(link: &Arc<Link>, inbox: &Receiver<Event>, route: &Route, orders: LinkOrders, lock: &File) {
    let Some(tools) = Tools::of(route) else { return };
    let (memories, requests_in_hand) = Default::default();
    let listing = (Instant::now(), Err(String::new()));
    let mut partition = Partition {
        link,
        tools,
        lock,
        orders,
        memories,
        listing,
        survey: None,
        poll_after: Duration::ZERO,
        last_outage: None,
        requests_in_hand,
    };
    let (mut told, mut synced, mut is_woken) = (Vec::new(), Instant::now(), true);
    loop {
        let has_polled = partition.poll_if_due();
        let began = Instant::now();
        let runs = partition.look();
        let pause = if partition.orders.runs.is_empty() {
            Duration::from_secs(1)
        } else {
            LOOK_INTERVAL.max(began.elapsed() * 10)
        };
        if is_woken || has_polled || runs != told || synced.elapsed() >= POLL_INTERVAL {
            let Some(orders) = link.sync(LinkReport::new(Some(partition.contact()), runs.clone()), Some(route)) else {
                return;
            };
            (told, synced) = (runs, Instant::now());
            let has_launched = partition.follow(orders);
            if !link.is_needed(&partition.orders) && !partition.has_strays() {
                return;
            } else if has_launched {
                is_woken = true;
                continue;
            }
        }
        is_woken = inbox.recv_timeout(pause).is_ok();
        inbox.try_iter().for_each(drop);
    }
}

impl Partition<'_> {
    fn prefix(&self) -> String {
        format!("qspool:{:016x}:{}:", self.orders.spool, self.link.name)
    }

    fn folder(&self, run: &WantedRun) -> Folder {
        Folder(sys::path(&self.orders.folder).join(run.remote.name(run.id)))
    }

    fn hurry(&mut self) {
        self.poll_after = HURRIED_POLL;
    }

    fn poll_if_due(&mut self) -> bool {
        let is_idle = self.orders.runs.is_empty() && self.listing.1.is_ok() && !self.has_strays();
        if self.listing.0.elapsed() < if is_idle { SURVEY_INTERVAL } else { self.poll_after } {
            return false;
        }
        self.listing = (Instant::now(), self.tools.jobs(&self.prefix(), self.orders.is_shared));
        self.poll_after = (self.poll_after * 2).clamp(HURRIED_POLL, POLL_INTERVAL);
        if self.listing.1.is_err() {
            self.last_outage = Some(Instant::now());
            self.memories.values_mut().for_each(|memory| memory.refusals.0 = 0);
        } else if self.survey.as_ref().is_none_or(|(when, found)| found.is_err() || when.elapsed() >= SURVEY_INTERVAL) {
            self.survey = Some((Instant::now(), self.tools.survey().map(|(sample, _)| sample)));
        }
        true
    }

    fn contact(&self) -> Contact {
        match (&self.listing.1, &self.survey) {
            (Err(why), _) | (_, Some((_, Err(why)))) => Contact::Down(why.clone()),
            (_, Some((_, Ok(sample)))) => Contact::Up { boot: String::new(), sample: sample.clone() },
            (_, None) => Contact::Down("Slurm has not answered yet".to_owned()),
        }
    }

    /// Of several, one that is not over, or else the latest.
    fn job_of(&self, run: &WantedRun) -> Option<Job> {
        let owner = run.remote.owner.as_ref().map_or_else(user::uid, |owner| owner.uid);
        let jobs = self.listing.1.as_ref().ok()?.get(&run.remote.name(run.id))?;
        jobs.iter().filter(|job| job.uid == owner).max_by_key(|job| (!job.is_over(), job.id.len(), &job.id)).cloned()
    }

    fn look(&mut self) -> Vec<(RunId, Progress)> {
        let mut all = Vec::new();
        for run in self.orders.runs.clone() {
            let (folder, job) = (self.folder(&run), self.job_of(&run));
            if run.remote.is_recalled && user::act_as(run.remote.owner.as_ref(), || folder.recall()).unwrap_or(false) {
                all.push((run.id, Progress::Recalled));
                continue;
            }
            let read = || {
                (folder.read::<Progress>("progress").ok(), folder.is_claimed(), mailbox::unanswered(&folder.layout()))
            };
            let Ok((word, is_claimed, requests)) = user::act_as(run.remote.owner.as_ref(), read) else { continue };
            requests.into_iter().for_each(|request| self.answer(request, run.remote.owner.clone()));
            let memory = self.memories.entry(run.id).or_default();
            let is_news = word != memory.last_word;
            (memory.last_word, memory.silent_since) = (word.clone(), memory.silent_since.filter(|_| !is_news));
            let is_listed =
                self.listing.1.is_ok() && memory.submitted.is_none_or(|submitted| submitted < self.listing.0);
            match job {
                // It keeps its slots until Slurm has let go of it too, so that quotas hold there.
                Some(job) if !job.is_over() => {
                    all.push((run.id, Progress::InSlurm(job.id, job.reason)));
                    all.extend(
                        word.clone().filter(|word| matches!(word, Progress::Running { .. })).map(|word| (run.id, word)),
                    );
                }
                job if is_listed => {
                    all.extend(self.verdict(run.id, job, word.clone(), is_claimed).map(|progress| (run.id, progress)))
                }
                _ => {}
            }
            if is_news && matches!(word, Some(Progress::Ended(_))) {
                self.hurry();
            }
        }
        all
    }

    /// For a run that Slurm is done with, or does not know.
    fn verdict(&mut self, id: RunId, job: Option<Job>, word: Option<Progress>, is_claimed: bool) -> Option<Progress> {
        let (memory, now) = (self.memories.entry(id).or_default(), sys::now());
        let is_aftermath = self.last_outage.is_some_and(|when| when.elapsed() < AFTERMATH);
        let is_duplicate = |job: &Job| job.state == "CANCELLED" && job.has_nodes && is_aftermath && !is_claimed;
        let job = job.filter(|job| !is_duplicate(job));
        let fault = job.as_ref().and_then(|Job { id, state, .. }| match state.as_str() {
            "COMPLETED" | "FAILED" => None,
            "CANCELLED" => Some(Fault::new(Cause::Signal, format!("Slurm job {id} was cancelled"))),
            "TIMEOUT" | "DEADLINE" | "OUT_OF_MEMORY" => {
                Some(Fault::new(Cause::Limit, format!("Slurm job {id} ended in {state}")))
            }
            _ => Some(Fault::new(Cause::Lost, format!("Slurm job {id} ended in {state}"))),
        });
        let is_overdue = memory.silent_since.get_or_insert_with(Instant::now).elapsed() >= LATE_WORD;
        Some(Progress::Ended(match (word, fault) {
            (Some(Progress::Ended(exit)), Some(fault)) if exit.fault.is_some() || exit.status.code() != 0 => {
                Exit { fault: Some(fault), ..exit }
            }
            (Some(Progress::Ended(exit)), _) => exit,
            (Some(Progress::Running { began, usage }), fault) if fault.is_some() || is_overdue => {
                let fault = fault.unwrap_or(Fault::new(Cause::Lost, "it has left Slurm without a word"));
                Exit { usage: usage.unwrap_or_default(), ..Exit::killed(began, now, Some(fault)) }
            }
            (_, Some(fault)) => Exit::killed(now, now, Some(fault)),
            (Some(_), None) => return None,
            (None, None) if is_claimed => {
                return is_overdue.then(|| {
                    Progress::Ended(Exit::killed(
                        now,
                        now,
                        Some(Fault::new(Cause::Lost, "it has left Slurm without a word")),
                    ))
                });
            }
            (None, None) => match job {
                Some(job) if job.state == "COMPLETED" && !is_overdue => return None,
                // Slurm takes some jobs that no node can hold, and fails them a moment later.
                Some(Job { id, reason, .. })
                    if !["None", "NonZeroExitCode", "JobLaunchFailure", "RaisedSignal"]
                        .iter()
                        .any(|start| reason.starts_with(start)) =>
                {
                    let reason = reason.replace(
                        "BadConstraints",
                        "no node has the slots, memory or features that it asks for (BadConstraints)",
                    );
                    Exit::without_start(
                        Fault::new(Cause::Rejected, format!("Slurm job {id} failed before it began: {reason}")),
                        now,
                    )
                }
                Some(job) => {
                    let (folder, program) =
                        (&self.orders.folder, self.orders.route.as_ref().map_or("", |route| &route.program));
                    let reason = format!(
                        "Slurm job {} could not begin; {folder} and {program} must be on a file system that the nodes share",
                        job.id
                    );
                    Exit::without_start(Fault::new(Cause::Setup, reason), now)
                }
                None if memory.refusals.0 >= MOST_REFUSALS => {
                    Exit::without_start(Fault::new(Cause::Rejected, memory.refusals.1.clone()), now)
                }
                None => return Some(Progress::Missing),
            },
        }))
    }

    /// Each request has a thread, since one may wait for a job's end.
    fn answer(&self, request: PathBuf, owner: Option<Credentials>) {
        const MOST_IN_HAND: usize = 4096;
        let (in_hand, layout) = (self.requests_in_hand.clone(), self.link.layout.clone());
        if in_hand.lock().is_ok_and(|mut paths| paths.len() < MOST_IN_HAND && paths.insert(request.clone())) {
            let _ = threads::spawn(move || {
                if let Ok(Ok(frame)) = user::act_as(owner.as_ref(), || batch::read_plain_file(&request)) {
                    let answer = relay::ask(&layout, &frame, owner.as_ref());
                    let _ = user::act_as(owner.as_ref(), || sys::write_whole(&mailbox::answer_to(&request), &answer));
                }
                let _ = in_hand.lock().map(|mut paths| paths.remove(&request));
            });
        }
    }

    /// Returns whether anything was submitted.
    fn follow(&mut self, mut orders: LinkOrders) -> bool {
        let (launches, before) = (std::mem::take(&mut orders.launches), std::mem::replace(&mut self.orders, orders));
        let wanted: BTreeMap<_, _> = self.orders.runs.iter().map(|run| (run.id, run.clone())).collect();
        self.memories.retain(|id, _| wanted.contains_key(id));
        let mut has_submitted = false;
        for (launch, wishes) in &launches {
            has_submitted |= wanted.get(&launch.run).is_some_and(|run| self.submit(run, launch, wishes));
        }
        let mut doomed = self.strays();
        for run in wanted.values() {
            let (folder, job, memory) = (self.folder(run), self.job_of(run), self.memories.entry(run.id).or_default());
            if memory.order != run.order
                && user::act_as(run.remote.owner.as_ref(), || folder.write("order", &run.order))
                    .is_ok_and(|written| written.is_ok())
            {
                memory.order = run.order;
            }
            // A job that wants a warning or an epilog gets time to end by its order.
            let grace = Duration::from_secs(if run.remote.needs_time && run.remote.has_begun { 90 } else { 0 });
            let is_due = run.order == Order::Terminate
                && *memory.cancel_at.get_or_insert_with(|| Instant::now() + grace) <= Instant::now();
            if let Some(job) = job.filter(|job| is_due && !job.is_over()) {
                memory.cancel_at = Some(Instant::now() + POLL_INTERVAL);
                doomed.push(job);
            }
        }
        self.cancel(doomed);
        if before.runs.is_empty() || before.runs.iter().any(|run| !wanted.contains_key(&run.id)) || wanted.is_empty() {
            self.sweep();
        }
        has_submitted
    }

    fn submit(&mut self, run: &WantedRun, launch: &Launch, wishes: &Wishes) -> bool {
        let (folder, comment, base) =
            (self.folder(run), self.prefix() + &run.remote.name(run.id), sys::path(&self.orders.folder));
        // Users can make folders there and cannot list them.
        let made =
            layout::make_folder(base, if self.orders.is_shared { 0o1733 } else { layout::PRIVATE }).and_then(|()| {
                user::act_as(run.remote.owner.as_ref(), || {
                    layout::make_folder(&folder.0, layout::PRIVATE).and_then(|()| folder.write("launch", launch))
                })?
            });
        let made = made.map_err(|error| format!("cannot write in {}: {}", base.display(), sys::describe(&error)));
        let outcome = made.and_then(|()| self.tools.submit(launch, wishes, &folder.0, &comment, self.lock));
        let memory = self.memories.entry(run.id).or_default();
        memory.submitted = Some(Instant::now());
        match &outcome {
            Ok(id) => {
                let uid = run.remote.owner.as_ref().map_or_else(user::uid, |owner| owner.uid);
                let job = Job {
                    id: id.clone(),
                    uid,
                    state: "PENDING".to_owned(),
                    reason: "None".to_owned(),
                    has_nodes: false,
                };
                self.listing.1.iter_mut().for_each(|jobs| _ = jobs.insert(run.remote.name(run.id), vec![job.clone()]));
                self.poll_after = self.poll_after.min(Duration::from_secs(1));
            }
            // A limit on submitted jobs passes by itself.
            Err(why) if why.contains("MaxSubmit") => {}
            Err(why) => {
                memory.refusals = (memory.refusals.0 + 1, why.clone());
                self.hurry();
            }
        }
        outcome.is_ok()
    }

    /// Our jobs in Slurm that the spool has given up.
    fn strays(&self) -> Vec<Job> {
        let wanted: BTreeSet<_> = self.orders.runs.iter().map(|run| run.remote.name(run.id)).collect();
        let unwanted = self.listing.1.iter().flatten().filter(|(name, _)| !wanted.contains(*name));
        unwanted.flat_map(|(_, jobs)| jobs).filter(|job| !job.is_over()).cloned().collect()
    }

    fn has_strays(&self) -> bool {
        !self.strays().is_empty()
    }

    fn cancel(&mut self, mut jobs: Vec<Job>) {
        jobs.retain(|job| job.state != "COMPLETING");
        jobs.sort_by_key(|job| job.uid);
        for own in jobs.chunk_by(|left, right| left.uid == right.uid) {
            let owner = self.orders.is_shared.then(|| Credentials::new(own[0].uid, user::NOBODY.gid));
            let _ = self.tools.cancel(owner, &own.iter().map(|job| job.id.clone()).collect::<Vec<_>>());
            self.hurry();
        }
    }

    /// Removes the folders of runs that have gone from both the spool and Slurm.
    fn sweep(&self) {
        let Ok(jobs) = &self.listing.1 else { return };
        let wanted: BTreeSet<_> = self.orders.runs.iter().map(|run| run.remote.name(run.id)).collect();
        for entry in fs::read_dir(sys::path(&self.orders.folder)).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if let (false, true, Ok(found)) =
                (wanted.contains(&name), jobs.get(&name).into_iter().flatten().all(Job::is_over), entry.metadata())
            {
                let owner = self.orders.is_shared.then(|| Credentials::new(found.uid(), found.gid()));
                let _ = user::act_as(owner.as_ref(), || sys::remove_tree(&entry.path()));
            }
        }
    }
}
