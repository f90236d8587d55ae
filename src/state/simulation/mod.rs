//! The real scheduler and the real charges, on a simulated clock. It decides nothing itself: it lets jobs arrive and runs
//! end, and carries out what each pass has decided. Nothing here does I/O.
//!
//! `work` does what is due at the present moment, in small steps, and `advance` then moves the clock on.

mod forecast;
mod runs;
mod scenario;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use index_vec::IndexVec;

pub use forecast::Forecast;
pub use scenario::{Scenario, SimulatedEnd, SimulatedJob, SimulatedRun, Work};

use self::runs::Running;
use super::claims::Claims;
use super::situation::{calendar_condition, mark_subordinated};
use super::usage::{FairShareUsage, ShareTreeUsage};
use crate::model::cluster::Cluster;
use crate::model::collections::SortIndirectly;
use crate::model::demand::Demand;
use crate::model::ids::{InstanceId, JobId, ReservationId, RunId};
use crate::model::queue::Condition;
use crate::model::refusal::{Horizon, Refusal};
use crate::model::run::Run;
use crate::model::time::Timestamp;
use crate::sched::{Exposure, Ready, Scheduler, Situation};

/// So that a step stays short.
const MOST_STARTS: usize = 256;
/// Where priorities or caps change with time alone, so long may go by without a pass, or a quarter of the lull so far.
const LONGEST_LULL: Duration = Duration::from_secs(300);
/// If nothing has started or ended for so long and nothing is due to, the jobs that still wait never start.
const LAST_HOPE: Duration = Duration::from_secs(400 * 86_400);
/// The effort of a start or a plan, and that of each run and each category in a pass.
const FIXED_COST: usize = 100;
const RUN_COST: usize = 4;
const CATEGORY_COST: usize = 30;

pub struct Simulation {
    cluster: Rc<Cluster>,
    scheduler: Scheduler,
    situation: Situation,
    /// Those that are no consequence of calendars or subordination.
    given_conditions: IndexVec<InstanceId, Condition>,
    claims: Claims,
    fair_share: FairShareUsage,
    share_tree: ShareTreeUsage,
    /// The next comes last.
    to_come: Vec<SimulatedJob>,
    /// Those that have come, until they have ended.
    jobs: HashMap<JobId, Live>,
    successors: HashMap<JobId, Vec<JobId>>,
    /// By successor: how many of its predecessors have not ended.
    awaited: HashMap<JobId, usize>,
    /// Those that may have other tasks ready than the scheduler knows of.
    stale: Vec<JobId>,
    /// Those of the scenario that the scheduler has yet to count.
    uncounted: Vec<Run>,
    runs: BTreeMap<RunId, Running>,
    ends: BTreeSet<(Timestamp, RunId)>,
    /// The ends of the advance reservations that have not ended.
    bookings: BTreeMap<ReservationId, Timestamp>,
    next_chance: Option<Timestamp>,
    wants_pass: bool,
    /// When a job last came, or a run started or ended.
    last_change: Timestamp,
    last_serial: u64,
    /// In the order of their starts.
    pub log: Vec<SimulatedRun>,
    /// What it has cost so far. A unit is a look at one queue instance, or some ten nanoseconds.
    pub effort: usize,
}

struct Live {
    job: SimulatedJob,
    /// So many of its tasks have had a first run.
    begun: u32,
    /// The positions of those that were pushed out.
    returned: Vec<u32>,
    running: u32,
}

impl Live {
    fn waiting(&self) -> u32 {
        self.job.tasks - self.begun + self.returned.len() as u32
    }
}

impl Simulation {
    pub fn new(scenario: Scenario) -> Simulation {
        let Scenario { cluster, loads, situation, reservations, fair_share, share_tree, run_times, runs, mut jobs } =
            scenario;
        let mut scheduler = Scheduler::new(cluster.clone(), loads);
        scheduler.run_times = run_times;
        for reservation in &reservations {
            scheduler.honour(reservation);
        }
        let (mut successors, mut awaited) = (HashMap::<JobId, Vec<JobId>>::default(), HashMap::default());
        for job in jobs.iter().filter(|job| !job.predecessors.is_empty()) {
            awaited.insert(job.id, job.predecessors.len());
            for predecessor in &job.predecessors {
                successors.entry(*predecessor).or_default().push(job.id);
            }
        }
        jobs.sort_indirectly_by_key(|job| (job.arrives, job.id));
        jobs.reverse();
        Simulation {
            given_conditions: situation.conditions.clone(),
            claims: Claims::of_simulation(situation.claims.clone()),
            last_change: situation.now,
            last_serial: runs.iter().map(|run| run.id.serial).max().unwrap_or(0),
            bookings: reservations.iter().map(|reservation| (reservation.id, reservation.booking.end)).collect(),
            to_come: jobs,
            uncounted: runs,
            jobs: HashMap::default(),
            stale: Vec::new(),
            runs: BTreeMap::new(),
            ends: BTreeSet::new(),
            next_chance: None,
            wants_pass: true,
            log: Vec::new(),
            effort: 0,
            cluster,
            scheduler,
            situation,
            fair_share,
            share_tree,
            successors,
            awaited,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.situation.now
    }

    /// Does one thing that is due now. Returns whether there was any.
    pub fn work(&mut self) -> bool {
        let now = self.now();
        if let Some(job) = self.to_come.pop_if(|job| job.arrives <= now) {
            self.stale.push(job.id);
            self.jobs.insert(job.id, Live { job, begun: 0, returned: Vec::new(), running: 0 });
            self.last_change = now;
        } else if let Some(run) = self.uncounted.pop() {
            self.take_over(run);
        } else if let Some(&(_, run)) = self.ends.first().filter(|(end, _)| *end <= now) {
            self.end(run, None);
        } else if let Some((&id, _)) = self.bookings.iter().find(|(_, end)| **end <= now) {
            self.end_booking(id);
        } else if let Some(job) = self.stale.pop() {
            self.offer(job);
        } else if std::mem::take(&mut self.wants_pass) {
            self.pass();
        } else {
            return false;
        }
        self.effort += 1;
        true
    }

    /// Moves the clock to the next moment at which anything may happen. Returns whether there is one.
    pub fn advance(&mut self) -> bool {
        self.advance_past(0)
    }

    /// The same, but so many runs' ends get no pass of their own.
    fn advance_past(&mut self, ends: usize) -> bool {
        let (now, end) = (self.now(), self.ends.iter().nth(ends).or(self.ends.last()));
        let change = [self.to_come.last().map(|job| job.arrives), end.map(|(end, _)| *end)];
        let change = change.into_iter().flatten().min();
        let Some(next) = change.into_iter().chain(self.next_look()).min() else { return false };
        if change.is_none() && now.since(self.last_change) > LAST_HOPE {
            return false;
        }
        (self.situation.now, self.wants_pass) = (next, true);
        true
    }

    /// The next moment at which a job may start or go on, though nothing else has changed.
    fn next_look(&self) -> Option<Timestamp> {
        let (now, policy) = (self.now(), &self.cluster.policy);
        if self.jobs.is_empty() {
            return None;
        }
        let changes_with_time = policy.fair_share.is_some()
            || self.cluster.share_tree.is_some()
            || !policy.load_adjustments.is_empty()
            || policy.weights.waiting_time != 0.0;
        let lull = now.since(self.last_change);
        let tick = (changes_with_time && self.scheduler.has_ready_jobs()).then(|| now + LONGEST_LULL.max(lull / 4));
        let turns = self.cluster.calendars.values().filter_map(|calendar| calendar.next_turn(now));
        let turn = if lull <= LAST_HOPE { turns.min() } else { None };
        turn.into_iter()
            .chain(tick)
            .chain(self.bookings.values().copied())
            .chain(self.next_chance)
            .filter(|moment| *moment > now)
            .min()
    }

    /// Its waiting jobs are dropped. Its runs have ended with it.
    fn end_booking(&mut self, id: ReservationId) {
        self.bookings.remove(&id);
        for live in self.jobs.values_mut().filter(|live| live.job.demand.reservation == Some(id)) {
            (live.job.tasks, live.returned) = (live.begun, Vec::new());
            self.stale.push(live.job.id);
        }
        self.effort += self.jobs.len();
    }

    /// Tells the scheduler what the job has ready, or lets it go if it has ended.
    fn offer(&mut self, id: JobId) {
        let Some(live @ Live { job, running, .. }) = self.jobs.get(&id) else { return };
        let room = self.cluster.settings.room_for_tasks(job.max_running, *running);
        let tasks = if self.awaited.contains_key(&id) { 0 } else { live.waiting().min(room) };
        let ready = Ready { submitted: job.submitted, tasks, cache: Default::default() };
        if self.scheduler.offer(id, &job.demand, ready) {
            self.effort += FIXED_COST + self.cluster.instances.len();
        }
        if live.waiting() == 0 && *running == 0 && !job.is_partly_held {
            self.jobs.remove(&id);
            for successor in self.successors.remove(&id).unwrap_or_default() {
                let Some(awaited) = self.awaited.get_mut(&successor) else { continue };
                *awaited -= 1;
                if *awaited == 0 {
                    self.awaited.remove(&successor);
                    self.stale.push(successor);
                }
            }
        }
    }

    fn pass(&mut self) {
        self.follow_conditions();
        if !self.scheduler.has_ready_jobs() {
            return;
        }
        let mut decisions =
            self.scheduler.pass_if_all_is_ruled_out(&self.situation.firsts_in_line).unwrap_or_else(|| {
                self.measure_runs();
                let Simulation { scheduler, situation, runs, claims, .. } = self;
                situation.claims = claims.all().clone();
                let exposure = |id| runs.get(&id).map_or(Exposure::Safe, |running| running.exposure);
                let decisions = scheduler.pass(MOST_STARTS, situation, &exposure);
                let (runs, instances) = (RUN_COST * self.runs.len(), self.cluster.instances.len());
                self.effort += (1 + decisions.counts.reserving) * (runs + 16 * instances);
                self.effort += (1 + decisions.starts.len()) * (FIXED_COST + instances);
                decisions
            });
        self.effort += decisions.counts.categories * (CATEGORY_COST + self.cluster.instances.len() / 4);
        (self.situation.firsts_in_line, self.next_chance) = (decisions.firsts_in_line, decisions.next_chance);
        self.claims.follow_pass(std::mem::take(&mut decisions.claims), None);
        let started = decisions.starts.len();
        for (job, grant) in decisions.starts {
            self.start(job, grant);
        }
        let victims = Vec::from_iter(self.claims.all().iter().flat_map(|claim| claim.victims.iter().copied()));
        for victim in victims {
            self.end(victim, Some(SimulatedEnd::Preempted));
        }
        let may_change_more = self.cluster.has_share_caps() || self.cluster.has_subordinates || decisions.is_unfinished;
        self.wants_pass |= started >= MOST_STARTS || (started > 0 && may_change_more);
    }

    /// Those of calendars and subordination. They may suspend or resume runs.
    fn follow_conditions(&mut self) {
        let (cluster, now) = (&self.cluster, self.now());
        self.situation.conditions.clone_from(&self.given_conditions);
        if cluster.calendars.is_empty() && !cluster.has_subordinates {
            return;
        }
        for (instance, condition) in cluster.instances.iter().zip(&mut self.situation.conditions) {
            *condition |= calendar_condition(cluster, instance, now);
        }
        mark_subordinated(&self.scheduler, &mut self.situation.conditions);
        self.effort += cluster.instances.len() + self.runs.len();
        self.suspend_and_resume();
    }

    /// What stands in the way of such a job, if anything does.
    pub fn refusals(&mut self, demand: &Rc<Demand>, horizon: Horizon) -> Option<Vec<Refusal>> {
        let mut refusals = self.scheduler.explain(demand, &self.situation, horizon).err()?;
        if horizon == Horizon::Now && refusals.is_empty() {
            refusals = self.scheduler.closures(&self.situation);
        }
        Some(refusals)
    }

    /// Whether the job has come, and none of its tasks has started.
    pub fn is_waiting(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|live| live.begun == 0)
    }
}
