//! Asking the scheduler for a pass.

use super::{Slice, Spool};
use crate::model::cluster::Cluster;
use crate::model::run::Run;
use crate::sched::{Decisions, Exposure};

/// Unless the job says, its queue decides.
fn is_rerunnable(run: &Run, rerun: Option<bool>, cluster: &Cluster) -> bool {
    let by_queue = || cluster.instance(&run.grant.master.instance).is_some_and(|instance| instance.settings.rerun);
    rerun.unwrap_or_else(by_queue)
}

/// Of a run that can be reached and has not been told to end. `rerun` is its job's `-r`.
pub(super) fn exposure_by_rerun(run: &Run, rerun: Option<bool>, cluster: &Cluster) -> Exposure {
    // A session cannot run again, and tasks that have started together would not do so again.
    let can_return = !run.demand.attached && !run.demand.is_concurrent() && !run.demand.immediate;
    if can_return && is_rerunnable(run, rerun, cluster) { Exposure::Rerunnable } else { Exposure::Safe }
}

impl Spool {
    pub fn is_rerunnable(&self, run: &Run) -> bool {
        is_rerunnable(run, self.jobs.get(run.id.job).and_then(|job| job.attributes.rerun), self.cluster())
    }

    /// A pass's decisions. Its claims hold at once, and its starts take nothing until they become runs.
    pub fn decide(&mut self, most_starts: usize) -> Decisions {
        self.plan_categories(Slice::UNLIMITED);
        let firsts_in_line = self.backfilling.firsts_in_line();
        let mut decisions = self.scheduler.pass_if_all_is_ruled_out(firsts_in_line).unwrap_or_else(|| {
            let situation = self.situation();
            let Spool { scheduler, runs, jobs, hosts, config, .. } = self;
            let exposure = |run: &Run| {
                let cluster = config.cluster();
                let is_reachable = cluster.host(run.host()).is_some_and(|host| hosts.unreachable(host).is_none());
                match run.stop_reason {
                    _ if !is_reachable || run.is_on_its_way() => Exposure::Safe,
                    Some(_) => Exposure::Leaving,
                    None => exposure_by_rerun(run, jobs.get(run.id.job).and_then(|job| job.attributes.rerun), cluster),
                }
            };
            scheduler.pass(most_starts, &situation, &|id| runs.get(id).map_or(Exposure::Safe, exposure))
        });
        self.claims.follow_pass(std::mem::take(&mut decisions.claims), decisions.next_chance);
        decisions
    }
}
