//! Whether a dispatcher is needed, and how often it must look around.

use std::time::Duration;

use crate::model::config::Mode;
use crate::model::queue::Condition;
use crate::state::Spool;

/// Whether a dispatcher should be there while there is work. A shared spool's users always need one.
pub fn wants_dispatcher(spool: &Spool) -> bool {
    spool.header.is_shared() || spool.header.mode() == Mode::Auto
}

/// Whether a dispatcher would have anything to do.
pub fn has_work(spool: &Spool) -> bool {
    !spool.runs.is_empty()
        || !spool.end_commands.is_empty()
        || !spool.workers.is_empty()
        || spool.jobs.timers().next_alarm().is_some()
        || !spool.jobs.immediate().is_empty()
        || spool.scheduler().has_ready_jobs()
        || !spool.cluster().load_sensors().is_empty()
}

/// Whether something may happen without any command.
pub fn has_future(spool: &mut Spool) -> bool {
    let is_anything_running = !spool.runs.is_empty() || !spool.end_commands.is_empty() || !spool.workers.is_empty();
    if is_anything_running || spool.jobs.timers().next_alarm().is_some() || spool.scheduler().waits_on_load() {
        return true;
    }
    let cluster = spool.cluster().clone();
    let is_passing = |condition: &Condition| !condition.is_empty() && !condition.intersects(Condition::NEEDS_ADMIN);
    spool.scheduler().has_ready_jobs()
        && (!spool.reservations.is_empty()
            || cluster.hosts.iter().any(|host| host.route.is_some())
            || cluster.policy.fair_share.is_some()
            || !cluster.load_sensors().is_empty()
            || spool.situation().conditions.iter().any(is_passing))
}

/// Whether there is something to look after even while no job runs or waits.
pub fn needs_every_round(spool: &Spool) -> bool {
    spool.cache.sampling().is_some()
        || spool.cluster().counts_runnable()
        || !spool.reservations.is_empty()
        || spool.loads.has_sensed()
        || spool.hosts.has_contacts()
}

/// The time between passes by the clock, if jobs wait.
pub fn pass_interval(spool: &Spool) -> Option<Duration> {
    spool.scheduler().has_ready_jobs().then_some(spool.cluster().policy.interval)
}
