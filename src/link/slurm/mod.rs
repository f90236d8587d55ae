//! A link to a partition of Slurm's.
//!
//! A run is followed by the id that `sbatch` gave. Its folder and its comment name it too, so that one `squeue` finds what
//! an earlier link has submitted. Whatever Slurm does, it begins at most once, since it claims its folder first. One that
//! has not begun goes back to the spool only after the link has taken that claim itself. A worker is followed like a run.

mod controller;
mod listing;
mod options;
mod refusal;
mod sessions;
mod submitter;
mod tools;
mod tracker;
mod verdict;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flume::Receiver;
use foldhash::HashSet;
use indexmap::IndexMap;

use self::controller::{Controller, POLL_INTERVAL};
use self::listing::{Job, Marks};
use self::refusal::{Class, Refusal};
use self::submitter::Submitter;
use self::tools::SbatchCall;
pub use self::tools::Tools;
use self::tracker::{LinkContext, Tracker};
use super::batch::{self, Folder};
use super::{Event, Link, LinkExit, relay};
use crate::client::mailbox;
use crate::exec::role;
use crate::link::caller::Caller;
use crate::model::credentials::Credentials;
use crate::model::ids::RunId;
use crate::model::progress::Progress;
use crate::model::remote::Route;
use crate::protocol::{LinkOrders, LinkReport};
use crate::sys::{self, layout, threads, user};

/// How often the runs' folders are looked into, unless that takes long.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

struct Partition<'a> {
    link: &'a Arc<Link>,
    is_shared: bool,
    /// It has each run's folder.
    base: PathBuf,
    marks: Marks,
    controller: Controller,
    submitter: Submitter,
    trackers: IndexMap<RunId, Tracker>,
    strays_cancelled: Option<Instant>,
    /// Some folder may have outlived its run.
    needs_sweeping: bool,
    requests_in_hand: Arc<Mutex<HashSet<PathBuf>>>,
}

pub(super) fn keep(link: &Arc<Link>, inbox: &Receiver<Event>, route: &Route, orders: LinkOrders) {
    let Some(tools) = Tools::of(route) else { return };
    let mut partition = Partition {
        link,
        is_shared: orders.is_shared,
        base: sys::path(&orders.folder).to_owned(),
        marks: Marks {
            comment: format!("qspool:{:016x}:{}:", orders.spool, link.name),
            folder: format!("{}/", orders.folder),
        },
        controller: Controller::new(tools, orders.is_shared, link.events.clone()),
        submitter: Submitter::new(),
        trackers: IndexMap::new(),
        strays_cancelled: None,
        needs_sweeping: true,
        requests_in_hand: Arc::default(),
    };
    partition.follow(orders);
    let (mut told, mut synced, mut is_woken) = (Vec::new(), Instant::now(), true);
    loop {
        partition.consult_slurm();
        let began = Instant::now();
        let runs = partition.look();
        let is_quiet = partition.trackers.values().all(|tracker| tracker.is_worker() && tracker.run.remote.has_begun);
        let mut pause = if is_quiet { IDLE_INTERVAL } else { LOOK_INTERVAL.max(began.elapsed() * 10) };
        if is_woken || runs != told || synced.elapsed() >= POLL_INTERVAL {
            let report = LinkReport::new(partition.controller.contact(), runs.clone());
            let orders = match link.sync(report, Some(route)) {
                Ok(orders) => orders,
                Err(LinkExit::Dismissed) => return partition.cancel_waiting_workers(),
                Err(_) if !link.layout.database().exists() => return partition.cancel_waiting_workers(),
                Err(_) => return,
            };
            let has_launches = !orders.launches.is_empty() || !orders.worker_requests.is_empty();
            let is_needed = link.is_needed(&orders);
            (told, synced) = (runs, Instant::now());
            partition.follow(orders);
            if !is_needed && partition.is_done() {
                return;
            } else if has_launches {
                // The spool may have more.
                let _ = link.events.send(Event::Woken);
            } else if !is_needed {
                pause = LOOK_INTERVAL;
            }
        }
        is_woken = inbox.recv_timeout(pause).is_ok();
        inbox.drain();
    }
}

impl Partition<'_> {
    fn consult_slurm(&mut self) {
        if self.submitter.try_lock(&self.link.layout, &self.link.name) {
            self.controller.hurry();
        }
        for (run, outcome, when) in self.controller.hear(&mut self.submitter) {
            match (self.trackers.get_mut(&run), outcome) {
                (Some(tracker), outcome) => {
                    if outcome.as_ref().is_err_and(|refusal| matches!(refusal.class, Class::Final | Class::Uncertain)) {
                        self.controller.hurry();
                    }
                    tracker.hear_sbatch(outcome, when);
                }
                // It was deleted during the call, and a listing will show its job as a stray.
                (None, Ok(_)) => self.controller.expect_job(when),
                (None, Err(_)) => {}
            }
        }
        let is_idle = self.trackers.is_empty() && self.is_done();
        self.controller.ask_what_is_due(&self.marks, is_idle, &mut self.submitter);
    }

    /// Whether nothing of ours is left in Slurm, or on its way there.
    fn is_done(&self) -> bool {
        !self.submitter.is_busy && self.controller.is_settled() && self.strays().is_empty()
    }

    fn look(&mut self) -> Vec<(RunId, Progress)> {
        let needs = format!("{} and {}", self.base.display(), self.controller.tools.route.program);
        let site = LinkContext { is_shared: self.is_shared, needs: &needs, alone_since: self.submitter.alone_since };
        let (mut all, mut requests) = (Vec::new(), Vec::new());
        for (&id, tracker) in &mut self.trackers {
            if tracker.is_taken_back(&self.controller.listing) {
                all.push((id, Progress::Recalled));
            } else if self.submitter.has(id) {
                all.extend(self.submitter.refusal_for(id).map(|words| (id, Progress::Refused(words.to_owned()))));
            } else if let Ok((seen, asked)) =
                tracker.in_folder(|folder| (folder.look(), mailbox::unanswered(&folder.layout())))
            {
                requests.extend(asked.into_iter().map(|request| (request, tracker.run.remote.owner.clone())));
                let is_started = |job: &Job| !job.is_over() && (seen.is_claimed || job.lease().is_some());
                if tracker.run.remote.has_session
                    && !(tracker.is_carried || tracker.run.remote.has_begun)
                    && let Some(job) = tracker.job(&self.controller.listing).filter(is_started)
                {
                    let (owner, folder) = (tracker.run.remote.owner.clone(), tracker.folder.0.clone());
                    tracker.is_carried = sessions::carry(self.link, &self.controller.tools, job.id, owner, folder);
                }
                all.extend(
                    tracker.progress(seen, &mut self.controller, &site).into_iter().map(|progress| (id, progress)),
                );
            }
        }
        for (request, owner) in requests {
            self.answer(request, owner);
        }
        all
    }

    /// Each request has a thread, since one may wait for a job's end.
    fn answer(&self, request: PathBuf, owner: Option<Credentials>) {
        const MOST_IN_HAND: usize = 4096;
        let (in_hand, layout) = (self.requests_in_hand.clone(), self.link.layout.clone());
        let caller = Caller { user: owner.clone(), host: Some(self.link.name.clone()) };
        if in_hand.lock().is_ok_and(|mut paths| paths.len() < MOST_IN_HAND && paths.insert(request.clone())) {
            let path = request.clone();
            let started = threads::spawn(move || {
                if let Ok(Ok(frame)) = user::act_as(owner.as_ref(), || batch::read_plain_file(&request)) {
                    let answer = relay::answer(&layout, &frame, &caller);
                    let _ = user::act_as(owner.as_ref(), || sys::write_whole(&mailbox::answer_to(&request), &answer));
                }
                let _ = in_hand.lock().map(|mut paths| paths.remove(&request));
            });
            // The next look at the mailbox tries again.
            if started.is_err() {
                let _ = self.requests_in_hand.lock().map(|mut paths| paths.remove(&path));
            }
        }
    }

    fn follow(&mut self, LinkOrders { runs, launches, worker_requests, .. }: LinkOrders) {
        let mut before = std::mem::take(&mut self.trackers);
        for run in runs {
            let folder = Folder(self.base.join(run.remote.name(run.id)));
            let mut tracker = before.swap_remove(&run.id).unwrap_or_else(|| Tracker::new(run.clone(), folder));
            tracker.run = run;
            self.trackers.insert(tracker.run.id, tracker);
        }
        // These are cancelled by their ids, since nothing else may name them.
        let mut given_up = Vec::new();
        for gone in before.values() {
            self.needs_sweeping = true;
            if let Some(job) = gone.job(&self.controller.listing) {
                self.submitter.note_room(gone.run.remote.owner.as_ref().map(|owner| owner.uid));
                given_up.push(job);
            }
        }
        self.submitter.retain(|run| self.trackers.contains_key(&run));
        let of_host = self.controller.tools.route.options.clone();
        for (launch, request) in &launches {
            self.prepare(launch.run, role::BATCH, launch, options::for_job(launch, request, &of_host));
        }
        for (id, pool) in &worker_requests {
            self.prepare(*id, role::WORKER, pool, options::for_worker(pool, &of_host));
        }
        self.cancel_what_is_due(given_up);
        if self.needs_sweeping && self.controller.listing.asked.is_some() {
            self.needs_sweeping = !self.sweep();
        }
    }

    /// Writes the run's folder, and has it wait for `sbatch`.
    fn prepare(
        &mut self,
        id: RunId,
        role: &'static str,
        launch: &(impl serde::Serialize + Sync),
        options: Vec<String>,
    ) {
        let Some(tracker) = self.trackers.get_mut(&id).filter(|tracker| tracker.may_be_submitted()) else {
            return;
        };
        let write = |folder: &Folder| {
            layout::make_folder(&folder.0, layout::PRIVATE).and_then(|()| folder.write("launch", launch))
        };
        // Users can make folders there and cannot list them.
        let mode = if self.is_shared { 0o1733 } else { layout::PRIVATE };
        if let Err(error) = layout::make_folder(&self.base, mode).and_then(|()| tracker.in_folder(write)?) {
            let class =
                if sys::is_disk_full(&error) || sys::is_shortage(&error) { Class::Uncertain } else { Class::Final };
            let words = format!("cannot write in {}: {}", self.base.display(), sys::describe(&error));
            return tracker.hear_sbatch(Err(Refusal::new(class, words)), Instant::now());
        }
        let call = SbatchCall {
            owner: tracker.run.remote.owner.clone(),
            options,
            role,
            folder: tracker.folder.0.clone(),
            comment: format!("{}{}", self.marks.comment, tracker.name()),
        };
        self.submitter.add(id, call);
    }

    fn cancel_what_is_due(&mut self, mut to_cancel: Vec<Job>) {
        let listing = &self.controller.listing;
        to_cancel
            .extend(self.trackers.values_mut().filter_map(|tracker| tracker.pass_order_on(listing, POLL_INTERVAL)));
        // Only a later listing can show that they are still there.
        if self.strays_cancelled.is_none_or(|when| listing.is_later_than(when + IDLE_INTERVAL)) {
            let strays = self.strays();
            self.strays_cancelled = (!strays.is_empty()).then(Instant::now);
            to_cancel.extend(strays);
        }
        self.controller.cancel(&to_cancel);
    }

    /// For a host or a spool that has been removed. The workers that run leave by themselves.
    fn cancel_waiting_workers(&self) {
        for tracker in self.trackers.values().filter(|tracker| tracker.is_worker() && !tracker.run.remote.has_begun) {
            if let Some(job) = tracker.job(&self.controller.listing) {
                self.controller.tools.cancel(tracker.run.remote.owner.clone(), &[job.id]);
            }
        }
    }

    fn wanted_names(&self) -> HashSet<String> {
        self.trackers.values().map(Tracker::name).collect()
    }

    /// Our jobs in Slurm that the spool has given up.
    fn strays(&self) -> Vec<Job> {
        let (listing, wanted) = (&self.controller.listing, self.wanted_names());
        let unwanted = listing.by_run.keys().filter(|name| !wanted.contains(*name));
        unwanted.flat_map(|name| listing.naming(name)).filter(|job| !job.is_over()).cloned().collect()
    }

    /// Removes the folders of runs that have gone from both the spool and Slurm. Returns whether none is left for later.
    fn sweep(&self) -> bool {
        let (wanted, mut is_complete) = (self.wanted_names(), true);
        for entry in fs::read_dir(&self.base).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if wanted.contains(&name) {
                continue;
            } else if !self.controller.listing.naming(&name).all(Job::is_over) {
                is_complete = false;
            } else if let Ok(found) = entry.metadata() {
                let owner = self.is_shared.then(|| Credentials::new(found.uid(), found.gid()));
                let _ = user::act_as(owner.as_ref(), || sys::remove_tree(&entry.path()));
            }
        }
        is_complete
    }
}
