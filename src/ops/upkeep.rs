//! What the spool's holder does without being asked: catching up, committing, and following the clock and its sensors.

use std::io;

use super::context::Context;
use super::job::end_abandoned;
use super::run::{end_commands, give_up_on_unknown_hosts, review_orders, size_pools_if_due, tend_workers, throttle};
use super::scheduler_log::log_error;
use super::{Failure, OpResult, events, reservation};
use crate::model::cache::Sampled;
use crate::model::load::Sensed;
use crate::model::queue::QueueSettings;
use crate::protocol::{Report, request};
use crate::render::events::Happening;
use crate::render::log::Trouble;
use crate::state::{Committed, SamplerState, Slice, Spool};
use crate::store::Stored;

/// Of the accounting file, at one step.
const BYTES_INDEXED: u64 = 256 << 10;

/// Whether ends of jobs, or the time, have consequences that have not been drawn yet.
pub fn is_behind(spool: &Spool) -> bool {
    spool.jobs.count_abandonments() > 0
        || spool.has_stale_offers()
        || spool.store.may_have_unused_scripts()
        || end_commands::is_any_due(spool)
}

pub fn catch_up(spool: &mut Spool, slice: Slice) -> Stored {
    spool.update_now();
    end_abandoned(spool, 0, slice)?;
    spool.refresh_offers(slice);
    end_commands::start_those_due(spool)?;
    while spool.store.remove_unused_script()? && !slice.is_over() {}
    Ok(())
}

/// Commits, and keeps the effects for the next `commit` to hand out.
pub fn save(spool: &mut Spool) -> Stored {
    review_orders(spool)?;
    spool.commit_as_it_is()
}

/// Commits, and hands out what must now happen in the world.
pub fn commit(spool: &mut Spool) -> Stored<Committed> {
    save(spool)?;
    Ok(spool.outbox.take())
}

/// Acts on what only time and load change. The dispatcher calls it every second, and so does `qspool dispatch`.
pub fn tick(spool: &mut Spool) -> Stored {
    spool.update_now();
    reservation::follow_the_clock(spool)?;
    spool.events.look_for_uncopied();
    spool.measure_runs_if_due();
    spool.measure_gpus();
    spool.prune_history()?;
    give_up_on_unknown_hosts(spool)?;
    tend_workers(spool)?;
    size_pools_if_due(spool)?;
    spool.jobs.forget_old_searches();
    spool.accounting.extend_index(&spool.store, 4 * BYTES_INDEXED)?;
    let is_changeable = |settings: &QueueSettings| {
        settings.calendar.is_some() || !settings.suspend_thresholds.is_empty() || !settings.load_thresholds.is_empty()
    };
    let now = spool.now();
    if spool.claims.take_preemption_due(now) {
        spool.ask_for_pass();
    }
    if spool.hosts.expire_shortages(now)
        || spool.cluster().instances.iter().any(|instance| is_changeable(&instance.settings))
        || spool.runs.iter().any(|run| run.throttled)
        || spool.cluster().counts_runnable()
    {
        let situation = spool.situation();
        throttle(spool, &situation);
        let cluster = spool.cluster().clone();
        for (id, condition, holds) in spool.follow_situation(situation) {
            let instance = &cluster.instances[id].name;
            events::record_on(spool, &instance.host, Happening::QueueCondition { instance, condition, holds });
        }
    }
    Ok(())
}

pub(super) fn index_accounting(spool: &mut Spool, cx: &Context, _: &request::IndexAccounting) -> OpResult<Report> {
    while spool.accounting.extend_index(&spool.store, BYTES_INDEXED)? {
        if cx.slice.is_over() {
            return Err(Failure::SliceOver);
        }
    }
    Ok(cx.report(spool, Vec::new()))
}

/// A sensor that fails reports nothing, so no job starts on its old values.
pub fn take_sensor_report(spool: &mut Spool, program: String, report: io::Result<Vec<Sensed>>) {
    if let Err(error) = &report {
        log_error(spool, &Trouble::Sensor { program: &program, error });
    }
    if spool.loads.note_health(&program, report.is_ok())
        && let Err(error) = &report
    {
        events::record_here(spool, Happening::SensorFailed { program: &program, error: &crate::sys::describe(error) });
    }
    spool.note_sensor_report(program, report.unwrap_or_default());
}

pub fn take_cache_sample(spool: &mut Spool, sampled: Sampled) -> Stored {
    let known = spool.cache.sampler();
    match sampled {
        Sampled::Row(_) if known.hardware.domains.is_empty() => Ok(()),
        Sampled::Row(row) => {
            let model = known.hardware.model.clone();
            spool.cache.add_rows(&spool.store, &model, &[row])
        }
        Sampled::Found(mut hardware, note) => {
            if !spool.cluster().hosts.iter().any(|host| host.capabilities().is_local) {
                hardware.domains.clear();
            }
            // While resctrl is away, what was learnt stays with the last model.
            if hardware.domains.is_empty() {
                hardware.model.clone_from(&known.hardware.model);
            }
            let state = SamplerState { hardware, note, ..known.clone() };
            if state == *known { Ok(()) } else { spool.set_sampler(state) }
        }
    }
}
