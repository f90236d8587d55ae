//! Making a pass, and turning its decisions into runs.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use super::Spool;
use crate::model::ids::{JobId, RunId, TaskName};
use crate::model::launch::{Effect, Order};
use crate::model::queue::{Condition, Switches};
use crate::model::remote::Remote;
use crate::model::run::{Grant, Outcome, Run};
use crate::model::statistics::Counter;
use crate::model::task_life::TaskEvent;
use crate::protocol::Dispatched;
use crate::sched::Counts;
use crate::store::Stored;
use crate::syntax::format;
use crate::sys::{self};

impl Spool {
    /// A dispatcher's pass: after a change, or because `schedule_interval` is over. Returns whether it made one.
    pub fn pass_if_due(&mut self, is_interval_over: bool) -> Stored<bool> {
        self.look_at_the_clock();
        let was_wanted = std::mem::take(&mut self.wants_pass);
        if !(was_wanted || is_interval_over) || (!self.scheduler.has_ready_jobs() && self.immediate.is_empty()) {
            return Ok(false);
        }
        // While every queue is disabled, no submission is worth a pass of its own.
        let is_disabled = |switches: &&Switches| switches.condition.contains(Condition::DISABLED);
        if !is_interval_over
            && self.immediate.is_empty()
            && self.switches.values().filter(is_disabled).count() == self.cluster.instances.len()
        {
            return Ok(false);
        }
        self.dispatch(self.cluster.policy.profile).map(|_| true)
    }

    /// How long until the next pass by the clock, if jobs wait, and until the next job's start time.
    pub fn timers(&self) -> (Option<Duration>, Option<Duration>) {
        let interval = self.scheduler.has_ready_jobs().then_some(self.cluster.policy.interval);
        (interval, self.alarms.first().map(|(due, _)| due.since(sys::now())))
    }

    /// Whether something may happen without any command.
    pub fn has_future(&mut self) -> bool {
        let waits_on_alarm = |spool: &mut Spool| {
            spool
                .situation()
                .conditions
                .iter()
                .any(|condition| !condition.is_empty() && !condition.intersects(Condition::NEEDS_A_HAND))
        };
        !self.runs.is_empty()
            || !self.alarms.is_empty()
            || self.scheduler.waits_on_load()
            || (self.scheduler.has_ready_jobs()
                && (!self.reservations.is_empty()
                    || self.cluster.hosts.iter().any(|host| host.route.is_some())
                    || self.cluster.policy.fair_share.is_some()
                    || !self.sensors().0.is_empty()
                    || waits_on_alarm(self)))
    }

    /// Whether there is something to look after even while no job runs or waits.
    pub fn needs_every_round(&self) -> bool {
        self.cache.is_on
            || self.counts_runnable()
            || !self.reservations.is_empty()
            || !self.sensed.is_empty()
            || !self.contacts.is_empty()
    }

    /// One pass, through its durable commit.
    pub(super) fn dispatch(&mut self, profile: bool) -> Stored<Dispatched> {
        let began = Instant::now();
        let decisions = self.scheduler.pass_if_all_is_ruled_out().unwrap_or_else(|| {
            let situation = self.situation();
            self.scheduler.pass(&situation)
        });
        let decided = began.elapsed();
        let mut dispatched = Dispatched::default();
        let decided_starts = decisions.starts.len();
        for (job, grant) in decisions.starts {
            dispatched.started.extend(self.start(job, &grant)?.map(|(task, name)| (task, name, grant)));
        }
        decisions.deferred.into_iter().for_each(|job| self.defer(job));
        self.give_up_on_immediate_jobs()?;
        self.write_through()?;
        // A start that earlier ones have made impossible may find another place in the next pass.
        let has_held_back = dispatched.started.len() < decided_starts;
        self.wants_pass = !dispatched.started.is_empty() && (has_held_back || self.has_share_caps());
        if profile {
            dispatched.profile = self.profile(decisions.counts, dispatched.started.len(), decided, began.elapsed());
            self.log(&dispatched.profile);
        }
        Ok(dispatched)
    }

    /// Starts the job's first ready task, and returns its name and the job's, unless there is no room for it after all.
    fn start(&mut self, id: JobId, grant: &Grant) -> Stored<Option<(TaskName, String)>> {
        let Some(job) = self.jobs.get(&id) else { return Ok(None) };
        let Some(position) = self.ready_tasks(job).first() else { return Ok(None) };
        if self.shortage_on(&grant.master.instance.host).is_some() {
            return Ok(None);
        }
        let Some(resource_ids) = self.choose_items(&job.demand, grant) else { return Ok(None) };
        let (task, details) = (job.range().task_at(position), self.store.details(id)?);
        let only = job.range().only(task);
        let remote = self
            .cluster
            .host(&grant.master.instance.host)
            .and_then(|host| host.route.as_ref())
            .map(|_| Remote { ticket: getrandom::u64().unwrap_or(self.header.last_run), ..Remote::default() });
        self.header.last_run += 1;
        let mut run = Run {
            id: RunId { job: id, task, serial: self.header.last_run },
            started: self.now,
            boot: self.header.boot.clone(),
            demand: job.demand.clone(),
            grant: grant.clone(),
            restarted: job.tasks.restarted.overlaps(&only),
            cores: details
                .binding
                .as_ref()
                .filter(|_| remote.is_none())
                .and_then(|binding| self.choose_cores(job, binding, grant))
                .unwrap_or_default(),
            resource_ids,
            suspended: false,
            throttled: false,
            displaced: remote.is_some(),
            equivalents: None,
            charged: None,
            remote: remote.clone(),
            original: None,
            stop_reason: None,
        };
        let started = (job.task_name(task), job.attributes.name.clone());
        let first_wait =
            (!run.restarted && !job.tasks.tried.overlaps(&only)).then(|| self.now.seconds() - job.submitted.seconds());
        self.scheduler.occupy(run.id, &run.demand, grant, job.submitted, run.started);
        self.scheduler.set_tenancy(run.id, self.tenancy(&run));
        self.pending.review_orders |= self.cluster.has_subordinates;
        let mail = self.mail_for_start(job, &run, &details);
        let launch = remote.is_none().then(|| self.launch(job, &run, details)).flatten();
        self.pending.links.extend(remote.map(|_| grant.master.instance.host.clone()));
        self.pending
            .committed
            .effects
            .extend(launch.map(|launch| Effect::Launch(Box::new(launch))).into_iter().chain(mail));
        if let Some(seconds) = first_wait {
            self.count(Counter::Started, 1);
            self.count(Counter::TimeToStart, seconds.try_into().unwrap_or(0));
        }
        self.begin_charging(&mut run);
        self.store.put_run(&run)?;
        self.orders.insert(run.id, Order::Run);
        self.runs.insert(run.id, run);
        self.transition(id, &only, &TaskEvent::Started);
        Ok(Some(started))
    }

    fn give_up_on_immediate_jobs(&mut self) -> Stored {
        while let Some(id) = self.immediate.pop_first() {
            if let Some(waiting) =
                self.jobs.get(&id).map(|job| job.tasks.waiting.clone()).filter(|waiting| !waiting.is_empty())
            {
                self.end_tasks(id, waiting, Outcome::Failed { reason: Outcome::NOT_AT_ONCE.to_owned() })?;
                self.settle(id)?;
            }
        }
        Ok(())
    }

    fn profile(&self, counts: Counts, started: usize, decided: Duration, whole: Duration) -> String {
        let Counts { sequential, with_soft_requests, parallel, reserving, categories } = counts;
        let head = format!("{}|schedd|{}|P|PROF:", format::listing_time(self.now), self.header.host);
        let jobs = sequential + with_soft_requests + parallel;
        format!(
            "{head} job dispatching took {:.3} s ({sequential} fast, {with_soft_requests} comp, {parallel} pe, {reserving} res)\n\
             {head} schedd run took: {:.6} s (jobs: {jobs}, categories: {categories}, started: {started})\n",
            decided.as_secs_f64(),
            whole.as_secs_f64(),
        )
    }

    /// The log is opened for each entry, since it may be removed or rotated at any time.
    fn log(&self, lines: &str) {
        let path = self.layout.scheduler_log();
        let _ = path.parent().filter(|folder| !folder.exists()).map(|_| self.layout.make_folders());
        let _ =
            File::options().append(true).create(true).open(path).and_then(|mut file| file.write_all(lines.as_bytes()));
    }

    pub fn log_error(&self, error: &dyn std::fmt::Display) {
        self.log(&format!("{}|schedd|{}|E|{error}\n", format::listing_time(sys::now()), self.header.host));
    }
}
