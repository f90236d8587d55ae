//! Runs on other hosts. A host's link reports what it sees there, and is told all that should be there.
//!
//! A run is marked as sent before any link gets it. From then on it ends only by the host's own word or by `qdel -f`,
//! so it is never run again while it may still be running.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Spool;
use crate::model::aliases::{self, Meaning};
use crate::model::cluster::{Allocation, Cluster, Host, Via};
use crate::model::collections::InsertAll;
use crate::model::details::Environment;
use crate::model::ids::RunId;
use crate::model::job::Job;
use crate::model::launch::Launch;
use crate::model::remote::{Contact, FREE_TIME, Progress, Remote, SlurmRequest};
use crate::model::run::{Cause, Exit, Fault, Run};
use crate::model::tasks::TaskSet;
use crate::protocol::{self, LOCAL_LINK, LinkOrders, LinkReport, WantedRun};
use crate::store::Stored;
use crate::sys;
use crate::sys::layout::Layout;
use crate::sys::socket::Peer;

pub(super) const CONTACTS: &str = "contacts";
/// An answer holds no more launches than this, and none behind so many bytes of scripts.
const LAUNCHES_AT_A_TIME: usize = 32;
const BYTES_AT_A_TIME: usize = 16 << 20;
/// A task that Slurm keeps ending before it begins is submitted so often.
const MOST_SUBMISSIONS: u32 = 5;

fn ssh_environment_of(host: &str) -> String {
    format!("ssh environment {host}")
}

impl Spool {
    /// Why no job can get there, if none can.
    pub(super) fn unreachable(&self, host: &Host) -> Option<String> {
        match (host.via, self.contacts.get(&host.name)) {
            (Some(Via::Local), _) | (Some(_), Some(Contact::Up { .. })) => None,
            (Some(_), Some(Contact::Down(why))) => Some(why.clone()),
            (Some(_), None) => Some("it has not answered yet".to_owned()),
            (None, _) => Some("no way to it is known; `qspool host add` gives it one".to_owned()),
        }
    }

    pub(super) fn follow_routes(&mut self, old: &Cluster) -> Stored {
        for host in self.cluster.hosts.iter().chain(&old.hosts) {
            if self.cluster.host(&host.name).and_then(|new| new.route.as_ref())
                != old.host(&host.name).and_then(|old| old.route.as_ref())
            {
                self.header.id = if self.header.id == 0 { getrandom::u64().unwrap_or(1) } else { self.header.id };
                self.contacts.remove(&host.name);
                self.pending.links.insert(host.name.clone());
                self.store.set_fact(CONTACTS, &self.contacts)?;
                if self.cluster.host(&host.name).is_none() {
                    self.store.remove_fact(&ssh_environment_of(&host.name))?;
                }
            }
        }
        Ok(())
    }

    /// A link has no variables of its own, and `ssh` may need the user's.
    pub(super) fn keep_ssh_environment(&self, host: &str, environment: &Environment) -> Stored {
        self.store.set_fact(&ssh_environment_of(host), environment)
    }

    /// Those that runs depend on, and with `all`, every host's.
    pub fn links(&self, all: bool) -> BTreeSet<String> {
        let hosts = self.cluster.hosts.iter().filter(|host| all && host.route.is_some()).map(|host| host.name.as_str());
        let masters =
            self.runs.values().filter(|run| run.remote.is_some()).map(|run| run.grant.master.instance.host.as_str());
        let tight = self
            .runs
            .values()
            .filter(|run| self.cluster.environment_of(&run.grant).is_some_and(|environment| environment.is_tight));
        let links: BTreeSet<_> = hosts
            .chain(masters)
            .chain(tight.flat_map(|run| run.grant.hosts()).map(|host| self.link_to(host)))
            .insert_all();
        links.into_iter().map(str::to_owned).insert_all()
    }

    pub(super) fn link_to<'a>(&self, host: &'a str) -> &'a str {
        if self.cluster.host(host).is_some_and(|host| host.route.is_some()) { host } else { LOCAL_LINK }
    }

    fn folder_for(&self, host: &Host) -> Option<PathBuf> {
        let base = match (&host.route.as_ref()?.folder, host.via) {
            (Some(folder), _) => PathBuf::from(folder),
            (None, Some(Via::Slurm)) => self.layout.folder.join("spool"),
            (None, _) => PathBuf::from("/var/tmp"),
        };
        Some(base.join(format!("qspool-{:016x}-{}", self.header.id, host.name)))
    }

    /// Under Slurm each run has a remote run folder of its own, which is its owner's.
    pub(super) fn layout_for(&self, run: &Run) -> Layout {
        let host = self.cluster.host(&run.grant.master.instance.host);
        match (host.and_then(|host| self.folder_for(host)), &run.remote) {
            (Some(folder), Some(remote)) if host.is_some_and(|host| host.via == Some(Via::Slurm)) => {
                Layout::remote(&folder.join(remote.name(run.id)))
            }
            (Some(folder), _) => Layout::remote(&folder),
            (None, _) => self.layout.clone(),
        }
    }

    fn runs_on(&self, host: &str) -> Vec<Run> {
        self.runs
            .values()
            .filter(|run| run.remote.is_some() && run.grant.master.instance.host == host)
            .cloned()
            .collect()
    }

    pub(super) fn hear_link(&mut self, name: &str, report: LinkReport, has_dispatcher: bool) -> Stored<LinkOrders> {
        let cluster = self.cluster.clone();
        let mut orders = LinkOrders { spool: self.header.id, is_shared: self.is_shared, ..LinkOrders::default() };
        if let Some((host, folder)) = cluster.host(name).and_then(|host| Some((host, self.folder_for(host)?))) {
            // A link of an older release leaves when it is told no route. One over SSH may be carrying parallel tasks.
            if report.version < protocol::VERSION && (host.via == Some(Via::Slurm) || !self.links(false).contains(name))
            {
                return Ok(orders);
            }
            let boot = report.contact.map(|contact| self.note_contact(name, contact)).transpose()?.flatten();
            if boot.is_none() {
                orders.environment = self.store.fact(&ssh_environment_of(name))?.unwrap_or_default();
            }
            let mut missing = BTreeSet::new();
            for (id, progress) in report.runs {
                missing.extend(self.note_progress(name, id, progress, boot.as_ref())?.then_some(id));
            }
            orders.launches = boot.map(|boot| self.hand_out(name, &boot, &missing)).transpose()?.unwrap_or_default();
            (orders.route, orders.folder, orders.is_wanted) = (host.route.clone(), sys::bytes(folder), has_dispatcher);
        }
        // The link removes whatever the answer does not name, so the answer must be what is on disk.
        self.write_through()?;
        self.pending.links.remove(name);
        orders.is_wanted |= self.links(false).contains(name);
        for run in
            self.runs_on(name).into_iter().filter(|run| run.remote.as_ref().is_some_and(|remote| remote.sent.is_some()))
        {
            let order = self.orders.get(&run.id).copied().unwrap_or_default();
            orders.runs.extend(run.remote.map(|remote| WantedRun { id: run.id, order, remote }));
        }
        Ok(orders)
    }

    /// Returns the boot id of a host that is up.
    fn note_contact(&mut self, host: &str, contact: Contact) -> Stored<Option<String>> {
        let outline = |contact: &Contact| match contact {
            Contact::Up { sample, .. } => Ok((sample.processors, sample.memory.total)),
            Contact::Down(why) => Err(why.clone()),
        };
        let before = self.contacts.insert(host.to_owned(), contact.clone());
        if before.as_ref().map(outline) != Some(outline(&contact)) {
            self.store.set_fact(CONTACTS, &self.contacts)?;
            (self.loads_read, self.wants_pass) = (None, true);
        }
        let Contact::Up { boot, .. } = contact else {
            // Those that were placed there on older news have not left, and can go elsewhere.
            for run in
                self.runs_on(host).iter().filter(|run| run.remote.as_ref().is_some_and(|remote| remote.sent.is_none()))
            {
                self.take_back(run.id)?;
            }
            return Ok(None);
        };
        Ok(Some(boot))
    }

    fn take_back(&mut self, run: RunId) -> Stored {
        self.release(run)?;
        self.wait_again(run);
        Ok(())
    }

    /// These tasks show as waiting, so a hold or a change must still reach them.
    pub(super) fn recall(&mut self, job: &Job, tasks: &TaskSet) -> Stored {
        let is_meant = |run: &&Run| {
            run.is_on_its_way() && run.stop_reason.is_none() && tasks.overlaps(&job.range().only(run.id.task))
        };
        for run in self.runs_of(job.id).filter(is_meant).cloned().collect::<Vec<_>>() {
            if run.remote.as_ref().is_some_and(|remote| remote.sent.is_none()) {
                self.take_back(run.id)?;
            } else {
                self.change_run(run.id, |run| run.remote.iter_mut().for_each(|remote| remote.is_recalled = true))?;
                self.pending.links.insert(run.grant.master.instance.host);
            }
        }
        Ok(())
    }

    /// Returns whether the run is to be handed out again.
    fn note_progress(&mut self, host: &str, id: RunId, progress: Progress, boot: Option<&String>) -> Stored<bool> {
        let run = self.runs.get(&id).filter(|run| run.grant.master.instance.host == host).cloned();
        let Some((mut remote, run)) = run.and_then(|run| Some((run.remote.clone()?, run))) else { return Ok(false) };
        let mut started = run.started;
        match progress {
            Progress::Missing | Progress::Recalled | Progress::NotBegun(_) if run.stop_reason.is_some() => {
                return self.end_run(id, Exit::killed(self.now, self.now, None)).map(|()| false);
            }
            Progress::Recalled => return self.take_back(id).map(|()| false),
            Progress::Missing if boot.is_none() || (!remote.has_begun && remote.sent.as_ref() == boot) => {
                return Ok(true);
            }
            Progress::Missing => {
                let fault = Fault::new(Cause::Lost, format!("{host} has restarted, or lost its files"));
                return self.end_run(id, Exit::killed(run.started, self.now, Some(fault))).map(|()| false);
            }
            Progress::Ended(exit) => return self.end_remote_run(&run, exit).map(|()| false),
            Progress::NotBegun(exit) => return self.try_again(&run, exit).map(|()| false),
            Progress::InSlurm(slurm_id, reason) => (remote.slurm, remote.refusal) = (Some((slurm_id, reason)), None),
            Progress::Refused(words) => remote.refusal = Some(words),
            Progress::Suspended(is_suspended) => remote.is_suspended = is_suspended,
            Progress::Running { began, usage } => {
                self.remote_usage.extend(usage.map(|usage| (id, usage)));
                if !std::mem::replace(&mut remote.has_begun, true) {
                    started = began.max(run.started).min(self.now);
                    self.pending.committed.jobs.insert(id.job);
                    if run.displaced {
                        self.charge_unseen(&run, started, self.now);
                    }
                }
            }
        }
        if run.remote.as_ref() != Some(&remote) {
            self.change_run(id, |run| (run.remote, run.started) = (Some(remote), started))?;
            self.scheduler.move_start(id, started);
        }
        Ok(false)
    }

    /// For a run that Slurm has ended before it began. It leaves a record only if its nodes are to be charged for.
    fn try_again(&mut self, run: &Run, exit: Exit) -> Stored {
        let reason = exit.fault.as_ref().map_or(String::new(), |fault| fault.reason.clone());
        if self.setbacks.returns_of(run.id) + 1 >= MOST_SUBMISSIONS {
            return self.end_remote_run(run, exit);
        }
        self.log_error(&format_args!("job {} is submitted again: {reason}", self.name_of(run.id)));
        if exit.began.is_some() {
            return self.end_remote_run(run, Exit { fault: Some(Fault::new(Cause::Rescheduled, reason)), ..exit });
        }
        self.back_off(run.id);
        self.take_back(run.id)
    }

    fn end_remote_run(&mut self, run: &Run, mut exit: Exit) -> Stored {
        let is_owners_word = self.is_shared && run.remote.as_ref().is_some_and(|remote| remote.slurm.is_some());
        if is_owners_word && !run.is_on_its_way() && exit.ended.since(run.started) >= FREE_TIME {
            // It was seen to run, whatever its files say once Slurm has forgotten it.
            exit.began = Some(exit.began.map_or(run.started, |began| began.min(run.started)));
        }
        match &mut exit.fault {
            // Slurm's way to cancel a job takes its shepherd too.
            Some(Fault { cause: Cause::Lost | Cause::Signal, .. }) if run.stop_reason.is_some() => exit.fault = None,
            Some(Fault { cause: Cause::Directory | Cause::Streams, reason, .. }) => {
                *reason += &format!(
                    " (on {}, which must share users' files with this machine)",
                    run.grant.master.instance.host
                );
            }
            _ => {}
        }
        if let Some(began) = exit.began.filter(|_| run.displaced && run.is_on_its_way()) {
            self.charge_unseen(run, began, exit.ended);
        }
        self.end_run(run.id, exit)
    }

    fn hand_out(&mut self, host: &str, boot: &str, missing: &BTreeSet<RunId>) -> Stored<Vec<(Launch, SlurmRequest)>> {
        let (mut launches, mut bytes) = (Vec::new(), 0);
        let is_due =
            |run: &Run| missing.contains(&run.id) || run.remote.as_ref().is_some_and(|remote| remote.sent.is_none());
        for run in self.runs_on(host).into_iter().filter(is_due).take(LAUNCHES_AT_A_TIME) {
            let (Some(job), details) = (self.jobs.get(&run.id.job), self.store.details(run.id.job)?) else { continue };
            bytes += details.script.as_ref().map_or(0, |script| script.len());
            let owner = self.account_of(Peer { uid: details.origin.uid, gid: details.origin.gid });
            let launch = self.launch(job, &run, details);
            let needs_time = launch.as_ref().is_some_and(|launch| launch.wants_warning || !launch.after.is_empty());
            launches.extend(launch.map(|launch| (launch, self.wishes(&run, &job.attributes.name))));
            let (sent, owner) = (Some(boot.to_owned()), self.credentials(owner.uid, owner.gid));
            self.change_run(run.id, |run| {
                run.remote = run.remote.take().map(|remote| Remote { sent, owner, needs_time, ..remote })
            })?;
            if bytes > BYTES_AT_A_TIME {
                break;
            }
        }
        Ok(launches)
    }

    fn wishes(&self, run: &Run, name: &str) -> SlurmRequest {
        let (needs, slots, complexes) = (self.scheduler.needs(&run.demand), run.grant.slots(), &self.cluster.complexes);
        let cards = aliases::kin(Meaning::Gpus).filter_map(|name| complexes.find(name));
        SlurmRequest {
            name: name.to_owned(),
            slots,
            slots_per_node: self.cluster.environment_of(&run.grant).and_then(|environment| {
                match environment.allocation {
                    Allocation::OneHost => None,
                    Allocation::PerHost(each) => Some(each),
                    Allocation::FillUp | Allocation::RoundRobin => Some(0),
                }
            }),
            memory: needs.memory_for(slots),
            gpus: cards
                .map(|id| complexes[id].number(needs.consumes(id, slots, true)).ceil() as u32)
                .max()
                .unwrap_or(0),
        }
    }

    /// For `qstat -j`.
    pub(super) fn whereabouts(&self, run: &Run) -> Option<String> {
        let (remote, task, host) = (run.remote.as_ref()?, self.name_of(run.id), &run.grant.master.instance.host);
        Some(match (&remote.slurm, self.cluster.host(host).and_then(|host| self.unreachable(host))) {
            (_, Some(why)) => format!("job {task} is on host \"{host}\", which cannot be reached: {why}"),
            (Some((id, _)), None) if remote.is_suspended => {
                format!("job {task} is suspended by Slurm, as its job {id}")
            }
            (Some((id, _)), None) if remote.has_begun => format!("job {task} runs as Slurm job {id}"),
            (Some((id, reason)), None) => format!("job {task} waits as Slurm job {id}, reason: {reason}"),
            (None, None) if remote.has_begun => return None,
            (None, None) => match &remote.refusal {
                Some(words) => format!("job {task} waits until Slurm takes it: {words}"),
                None => format!("job {task} is on its way to host \"{host}\""),
            },
        })
    }
}
