//! Which limit a run has ended on, and where that came from.

use super::setup::Setup;
use crate::model::aliases::{self, Meaning};
use crate::model::ending::EndReason;
use crate::model::queue::{Limited, Limits};
use crate::model::refused_memory;
use crate::model::run::{Cause, Exit};
use crate::model::value::ValueType;
use crate::render::ends::{self, LimitSource};
use crate::sys::signals::Signal;

/// With less address space than this, hardly a program can be loaded.
const LEAST_ADDRESS_SPACE: f64 = (2 << 20) as f64;

#[derive(Clone, Copy)]
pub(super) struct Breach {
    pub what: Limited,
    is_soft: bool,
}

/// Those that no shepherd has enforced show only as a signal, or as a shell's exit status for one.
pub(super) fn of(exit: &Exit, limits: &Limits) -> Option<Breach> {
    if let Some(fault) = exit.fault.as_ref().filter(|fault| fault.cause != Cause::Signal) {
        return fault.limit.map(|what| Breach { what, is_soft: false });
    }
    let [cpu, time, file, space] =
        [Limited::Cpu, Limited::RunTime, Limited::FileSize, Limited::Virtual].map(|what| limits.of(what));
    let signal = Signal::try_from(i32::from(exit.status.code()) - 128).ok();
    let could_not_load = matches!(signal, Some(Signal::SIGSEGV | Signal::SIGABRT)) || exit.status.code() == 127;
    let (what, is_soft) = match signal {
        _ if could_not_load && space.hard < LEAST_ADDRESS_SPACE => (Limited::Virtual, false),
        // The kernel counts CPU time in ticks, which on a busy machine stray from our count.
        Some(Signal::SIGKILL) if exit.usage.cpu() + 0.5 >= 0.9 * cpu.hard => (Limited::Cpu, false),
        Some(Signal::SIGXCPU) if space.soft < space.hard && exit.usage.max_virtual_memory > space.soft => {
            (Limited::Virtual, true)
        }
        Some(Signal::SIGXCPU) if cpu.soft < cpu.hard => (Limited::Cpu, true),
        Some(Signal::SIGXCPU) if cpu.hard.is_finite() => (Limited::Cpu, false),
        Some(Signal::SIGUSR1) if (exit.wallclock() + 1) as f64 >= time.soft => (Limited::RunTime, true),
        Some(Signal::SIGXFSZ) if file.soft.min(file.hard).is_finite() => (Limited::FileSize, false),
        _ => return None,
    };
    Some(Breach { what, is_soft })
}

impl Breach {
    pub fn reason(self, exit: &Exit, setup: &Setup<'_>) -> String {
        let Breach { what, is_soft } = self;
        let enforced = exit.fault.as_ref().filter(|fault| fault.cause == Cause::Limit);
        let happened =
            enforced.map_or_else(|| ends::reason(EndReason::OverLimit { what, is_soft }), |fault| fault.reason.clone());
        let (name, amount) = self.limit(exit, setup);
        let source = if !amount.is_finite() {
            LimitSource::Unknown
        } else if what == Limited::RunTime && amount == setup.seconds_in_reservation() {
            LimitSource::Reservation
        } else if self.is_queues(amount, setup) {
            LimitSource::Queue(&setup.run.grant.master.instance.queue)
        } else {
            LimitSource::Job
        };
        format!("{happened} ({})", ends::limit(what, &name, amount, setup.slots_for(what), source))
    }

    /// For a run that has failed in a way that a refusal of memory would explain.
    pub fn suspected(exit: &Exit, limits: &Limits) -> Option<Breach> {
        let is_likely = exit.was_refused_memory || refused_memory::is_likely_crash(exit.status);
        let limited = [Limited::Virtual, Limited::Data].into_iter().find(|what| limits.of(*what).hard.is_finite());
        if is_likely { limited.map(|what| Breach { what, is_soft: false }) } else { None }
    }

    /// Its name, and its amount for all slots on the host.
    pub fn limit(self, exit: &Exit, setup: &Setup<'_>) -> (String, f64) {
        let limit = setup.limits().of(self.what);
        let (_, soft, hard) = Limited::ALL[self.what as usize];
        if self.what == Limited::Resident {
            // Slurm enforces all that is reserved, under whatever name.
            let is_ours = exit.fault.as_ref().is_some_and(|fault| fault.is_over_resident_limit);
            let reserved =
                || setup.spool.scheduler().needs(&setup.run.demand).memory_for(setup.run.grant.slots_on_master_host());
            let amount = if is_ours { setup.resident_limit() } else { reserved().map(|bytes| bytes as f64) };
            let is_memory = |name: &str| matches!(aliases::meaning(name), Some(Meaning::Memory(_)));
            let counts = |name: &&String| {
                if is_ours { ["h_rss", "m_mem_free"].contains(&name.as_str()) } else { is_memory(name) }
            };
            let gives_it = |name: &&String| {
                [true, false]
                    .into_iter()
                    .filter_map(|is_per_slot| setup.granted(name, ValueType::Memory, is_per_slot, None))
                    .any(|(all, _)| Some(all) == amount)
            };
            let name =
                setup.run.demand.hard.resources.iter().map(|resource| &resource.name).filter(counts).find(gives_it);
            return (name.map_or(hard, String::as_str).to_owned(), amount.unwrap_or(f64::INFINITY));
        }
        // One that outlasts `s_rt` is killed as well.
        let is_soft = self.is_soft
            || (limit.soft < limit.hard
                && (exit.wallclock() + 1) as f64 <= limit.hard
                && self.what == Limited::RunTime);
        if is_soft || (limit.hard.is_infinite() && limit.soft.is_finite()) {
            (soft.to_owned(), limit.soft)
        } else {
            (hard.to_owned(), limit.hard)
        }
    }

    fn is_queues(self, amount: f64, setup: &Setup<'_>) -> bool {
        let allowed = setup.instance.settings.limits.of(self.what);
        let slots = setup.slots_for(self.what);
        [allowed.soft, allowed.hard].map(|each| each * f64::from(slots)).contains(&amount)
    }
}
