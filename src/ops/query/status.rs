//! Figures of the spool as a whole: its scheduler, what runs, fair share, the statistics and the cache.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::accounting::Whereabouts;
use crate::model::cache;
use crate::model::details::Details;
use crate::model::fair_share::{DEFAULT, Holder};
use crate::model::ids::JobId;
use crate::model::job::Phase;
use crate::model::run::Exit;
use crate::ops::context::Context;
use crate::ops::{Failure, LongOperation, OpResult, Step, run, upkeep};
use crate::protocol::{CacheView, RunningRecords, SchedulerStatus, ShareView, StatisticsView, request};
use crate::state::{SamplerState, Spool};

pub(in crate::ops) fn scheduler(spool: &mut Spool, cx: &Context, _: &request::Scheduler) -> OpResult<SchedulerStatus> {
    Ok(SchedulerStatus {
        mode: spool.header.mode(),
        pid: cx.is_served.then(std::process::id),
        spool: spool.layout().folder.display().to_string(),
        shared: spool.header.is_shared(),
        running: spool.runs.len(),
        waiting: spool.jobs.waiting_tasks(),
    })
}

pub(in crate::ops) fn running(spool: &mut Spool, _: &Context, _: &request::Running) -> OpResult<RunningRecords> {
    upkeep::save(spool)?;
    let mut records = Vec::new();
    for run in spool.runs.iter().filter(|run| !run.is_on_its_way()) {
        let exit =
            Exit { usage: spool.usage_of(run).unwrap_or_default(), ..Exit::killed(run.started, spool.now(), None) };
        if let Some(job) = spool.jobs.get(run.id.job) {
            records.push(run::record_of_run(spool, job, &Details::default(), run, &exit));
        }
    }
    Ok(RunningRecords { records, lines: Vec::new(), accounted: spool.accounting.length() })
}

pub(in crate::ops) fn accounted(
    spool: &mut Spool,
    _: &Context,
    request::Accounted(job): &request::Accounted,
) -> OpResult<Whereabouts> {
    Ok(spool.accounting.whereabouts(&spool.store, *job)?)
}

/// Of everybody who has usage, a target or a job.
pub(in crate::ops) fn shares(spool: &mut Spool, _: &Context, _: &request::Shares) -> OpResult<Option<Vec<ShareView>>> {
    spool.charge_running_cpu();
    spool.situation();
    let (Some(policy), usage) = (&spool.cluster().policy.fair_share, &spool.scheduler().delivered) else {
        return Ok(None);
    };
    let mut views = Vec::new();
    for holder in Holder::ALL {
        let targeted = policy.targets[holder as usize].keys().filter(|name| *name != DEFAULT);
        let with_jobs = spool.jobs.demands().flat_map(|demand| Holder::of(demand)).filter(|(kind, _)| *kind == holder);
        let mut names = BTreeSet::new();
        names.extend(usage.by_holder[holder as usize].keys().chain(targeted).map(String::as_str));
        names.extend(with_jobs.map(|(_, name)| name));
        views.extend(names.into_iter().map(|name| ShareView {
            holder,
            name: name.to_owned(),
            position: policy.position(usage, holder, name),
        }));
    }
    Ok(Some(views))
}

/// For a scrape it counts the waiting tasks in slices.
#[derive(Default)]
pub(in crate::ops) struct StatisticsReader {
    is_scrape: bool,
    last_job: JobId,
    waiting: u64,
    held: u64,
    in_error: u64,
}

pub(in crate::ops) fn statistics(
    _: &mut Spool,
    _: &Context,
    request: &request::Statistics,
) -> OpResult<StatisticsReader> {
    Ok(StatisticsReader { is_scrape: request.is_scrape, ..StatisticsReader::default() })
}

impl LongOperation for StatisticsReader {
    type Reply = Box<StatisticsView>;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Box<StatisticsView>>> {
        let mut view = Box::<StatisticsView>::default();
        if self.is_scrape {
            self.count_waiting(spool, cx)?;
            (view.tasks, view.slots) = (self.tasks_by_state(spool), slots_by_queue(spool));
        }
        let now = spool.now();
        view.reading = spool.counters.read(self.is_scrape, spool.config.cluster(), now);
        Ok(Step::End(view))
    }
}

impl StatisticsReader {
    fn count_waiting(&mut self, spool: &Spool, cx: &Context) -> OpResult {
        for job in spool.jobs.after(self.last_job) {
            for (state, tasks) in spool.waiting_groups(job) {
                let counter = match state.phase {
                    Phase::Error => &mut self.in_error,
                    _ if state.holds.is_empty() => &mut self.waiting,
                    _ => &mut self.held,
                };
                *counter += u64::from(tasks.count());
            }
            self.last_job = job.id;
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(())
    }

    fn tasks_by_state(&self, spool: &mut Spool) -> Vec<(String, u64)> {
        let situation = spool.situation();
        let suspensions = run::suspensions(spool, &situation);
        let suspended =
            spool.runs.iter().filter(|run| suspensions.contains_key(&run.id) || run.is_suspended_by_slurm()).count()
                as u64;
        let running = spool.runs.len() as u64 - suspended;
        let counts = [
            ("waiting", self.waiting),
            ("held", self.held),
            ("error", self.in_error),
            ("running", running),
            ("suspended", suspended),
        ];
        counts.map(|(state, count)| (state.to_owned(), count)).into()
    }
}

/// Those in use, and all.
fn slots_by_queue(spool: &Spool) -> BTreeMap<String, (u64, u64)> {
    let mut slots = BTreeMap::new();
    slots.extend(spool.cluster().queues.iter().map(|name| (name.clone(), (0, 0))));
    for share in spool.runs.iter().flat_map(|run| run.grant.shares()) {
        if let Some((used, _)) = slots.get_mut(&share.instance.queue) {
            *used += u64::from(share.slots);
        }
    }
    for instance in &spool.cluster().instances {
        if let Some((_, all)) = slots.get_mut(&instance.name.queue) {
            *all += u64::from(instance.settings.slots);
        }
    }
    slots
}

pub(in crate::ops) fn cache(spool: &mut Spool, _: &Context, _: &request::Cache) -> OpResult<CacheView> {
    let SamplerState { is_on, sampling, hardware, note } = spool.cache.sampler().clone();
    let rows = spool.store.cache_row_count(&hardware.model)?;
    Ok(CacheView { is_on, sampling, note, mode: spool.header.mode(), rows, classes: spool.cache.classes() })
}

pub(in crate::ops) fn cache_rows(
    spool: &mut Spool,
    _: &Context,
    request: &request::CacheRows,
) -> OpResult<Vec<(i64, cache::Row)>> {
    Ok(spool.store.cache_rows(&spool.cache.sampler().hardware.model, request.after)?)
}
