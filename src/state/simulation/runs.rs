//! The runs of a simulation: their starts, suspensions and ends, and what they are charged.

use std::rc::Rc;
use std::time::Duration;

use super::Simulation;
use super::scenario::{SimulatedEnd, SimulatedRun, Work};
use crate::model::ids::{JobId, RunId, TaskId};
use crate::model::queue::{Condition, Limited};
use crate::model::run::{Exit, Grant, Run, Usage};
use crate::model::time::{Timestamp, finite_duration};
use crate::sched::Exposure;
use crate::state::pass::exposure_by_rerun;
use crate::state::run_changes::set_price;

pub(super) struct Running {
    pub run: Run,
    pub exposure: Exposure,
    /// `None` if it is only expected.
    recorded: Option<Work>,
    is_over_limit: bool,
    course: PlannedEnd,
    /// `None` for one that had started before the simulation.
    in_log: Option<usize>,
}

#[derive(Clone, Copy)]
enum PlannedEnd {
    EndsAt(Timestamp),
    /// With the time that it has left.
    Suspended(Duration),
    /// Nothing is known of its end.
    Endless,
}

impl Running {
    /// One that is only expected keeps its slots busy.
    fn usage(&self, now: Timestamp) -> Usage {
        let elapsed = now.since(self.run.started);
        let cpu_seconds = elapsed.as_secs_f64() * f64::from(self.run.grant.slots());
        self.recorded.unwrap_or(Work { duration: elapsed, cpu_seconds, ..Work::default() }).usage_after(elapsed)
    }
}

impl Simulation {
    pub(super) fn start(&mut self, job: JobId, grant: Grant) {
        let now = self.now();
        let Some(live) = self.jobs.get_mut(&job) else { return };
        let position = live.returned.pop().unwrap_or_else(|| {
            live.begun += 1;
            live.begun - 1
        });
        let recorded = live.job.recorded.get(position as usize).copied();
        self.last_serial += 1;
        self.log.push(SimulatedRun { job, position, slots: grant.slots(), started: now, end: None });
        let id = RunId { job, task: TaskId(position + 1), serial: self.last_serial };
        let mut run = Run::new(id, now, "", live.job.demand.clone(), grant);
        set_price(&mut run, &self.scheduler);
        self.fair_share.begin_charging(&run, now);
        self.claims.redeem(job);
        self.count(run, recorded, Some(self.log.len() - 1));
    }

    /// For a run of the scenario, which fair share is charging already.
    pub(super) fn take_over(&mut self, run: Run) {
        self.count(run, None, None);
    }

    fn count(&mut self, run: Run, recorded: Option<Work>, in_log: Option<usize>) {
        let now = self.now();
        let live = self.jobs.get_mut(&run.id.job);
        let (submitted, rerun) = live.map_or((run.started, None), |live| {
            live.running += 1;
            (live.job.submitted, live.job.rerun)
        });
        self.scheduler.occupy(run.id, &run.demand, &run.counted_grant(), submitted, run.started);
        let needs = self.scheduler.needs_of_run(run.id);
        let of_queue =
            self.cluster.instance(&run.grant.master.instance).map(|it| it.settings.limits.of(Limited::RunTime));
        let own = needs.and_then(|needs| needs.own_time_limit(&self.cluster));
        let of_booking = run.demand.reservation.and_then(|id| self.bookings.get(&id)).map(|end| end.since(run.started));
        let limit =
            [own, of_queue.and_then(|limit| finite_duration(limit.hard)), of_booking].into_iter().flatten().min();
        let wanted = match recorded {
            Some(work) => Some(work.duration),
            None => needs.and_then(|needs| self.scheduler.likely_duration(needs, now.since(run.started))),
        };
        let course = match wanted.into_iter().chain(limit).min() {
            _ if run.stop_reason.is_some() => PlannedEnd::EndsAt(now),
            Some(duration) if !run.suspended => PlannedEnd::EndsAt((run.started + duration).max(now)),
            _ => PlannedEnd::Endless,
        };
        if let PlannedEnd::EndsAt(end) = course {
            self.ends.insert((end, run.id));
        }
        let is_over_limit = wanted.zip(limit).is_some_and(|(wanted, limit)| wanted > limit);
        let exposure = exposure_by_rerun(&run, rerun, &self.cluster);
        self.stale.push(run.id.job);
        self.last_change = now;
        self.runs.insert(run.id, Running { run, exposure, recorded, is_over_limit, course, in_log });
    }

    /// Without a reason, its time is up.
    pub(super) fn end(&mut self, id: RunId, reason: Option<SimulatedEnd>) {
        let now = self.now();
        let Some(running) = self.runs.remove(&id) else { return };
        let Running { run, recorded, is_over_limit, course, in_log, .. } = &running;
        let reason = reason.unwrap_or(if *is_over_limit { SimulatedEnd::Killed } else { SimulatedEnd::Finished });
        if let PlannedEnd::EndsAt(end) = course {
            self.ends.remove(&(*end, id));
        }
        self.scheduler.vacate(id);
        let exit = Exit { usage: running.usage(now), ..Exit::killed(run.started, now, None) };
        self.fair_share.stop_charging(run, now);
        self.fair_share.settle(run, &exit, now);
        if self.cluster.share_tree.is_some() {
            self.share_tree.forget(id);
            self.share_tree.charge(&self.cluster, run, &exit.usage, now, now);
        }
        if recorded.is_some() && reason != SimulatedEnd::Preempted {
            self.scheduler.learn(&run.demand, exit.seconds());
        }
        if let Some(at) = in_log {
            self.log[*at].end = Some((now, reason));
        }
        if let Some(live) = self.jobs.get_mut(&id.job) {
            live.running -= 1;
            if reason == SimulatedEnd::Preempted || run.is_preempted() {
                live.returned.push(id.task.0.saturating_sub(1));
            }
        }
        self.relieve_hosts_of(run);
        self.stale.push(id.job);
        (self.last_change, self.wants_pass) = (now, true);
    }

    /// An overloaded host is taken to recover with the first run that ends there.
    fn relieve_hosts_of(&mut self, run: &Run) {
        for (instance, condition) in self.cluster.instances.iter().zip(&mut self.given_conditions) {
            if condition.contains(Condition::ALARM) && run.grant.slots_on(&instance.name.host) > 0 {
                condition.remove(Condition::ALARM);
            }
        }
    }

    /// Brings what the scheduler knows of everybody's usage up to date.
    pub(super) fn measure_runs(&mut self) {
        let (now, has_tree) = (self.now(), self.cluster.share_tree.is_some());
        if has_tree || self.fair_share.charges_cpu() {
            for running in self.runs.values_mut() {
                let (usage, run) = (running.usage(now), &mut running.run);
                run.charged = self.fair_share.charge_cpu(run, usage.cpu(), now, now).or(run.charged);
                if has_tree {
                    self.share_tree.measure(&self.cluster, run, &usage, now);
                }
            }
            self.scheduler.spending = self.share_tree.total(&self.cluster, now);
        }
        if let Some(delivered) = self.fair_share.delivered(now) {
            self.effort += delivered.by_holder.iter().map(|named| named.len()).sum::<usize>() * 8;
            self.scheduler.delivered = Rc::new(delivered);
        }
    }

    /// A run stands still while one of its queues is suspended.
    pub(super) fn suspend_and_resume(&mut self) {
        let now = self.now();
        for Running { run, course, .. } in self.runs.values_mut() {
            let is_stopped = self.cluster.stops(&run.grant, &self.situation.conditions);
            match *course {
                PlannedEnd::EndsAt(end) if is_stopped => {
                    self.ends.remove(&(end, run.id));
                    *course = PlannedEnd::Suspended(end.since(now));
                }
                PlannedEnd::Suspended(left) if !is_stopped => {
                    self.ends.insert((now + left, run.id));
                    *course = PlannedEnd::EndsAt(now + left);
                }
                _ => continue,
            }
            self.fair_share.stop_charging(run, now);
            run.displaced = is_stopped;
            self.fair_share.begin_charging(run, now);
        }
    }
}
