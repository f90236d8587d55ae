//! The scheduler's statistics, and the gauges that a scrape adds.

use std::collections::BTreeMap;

use crate::model::ids::JobId;
use crate::model::job::Phase;
use crate::ops::context::Context;
use crate::ops::{Failure, LongOperation, OpResult, Step, run};
use crate::protocol::{StatisticsView, request};
use crate::state::Spool;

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
