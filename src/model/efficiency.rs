//! What a job's tasks have asked for beside what they have used, and what to ask for next time.

use super::aliases::{self, Meaning};
use super::cache::MEBIBYTE;
use super::complex::Debit;
use super::demand::Resource;
use super::ending::{Ending, Outcome};
use super::gpu_use::GpuUse;
use super::queue::Limited;
use super::run::Usage;

const MEMORY_HEADROOM: f64 = 1.2;
const TIME_HEADROOM: f64 = 1.5;
/// A short job's time depends more on its machine than on its work.
const LEAST_SPARE_SECONDS: f64 = 30.0;
/// A process that no sample has seen is taken to have had so much more address space than resident memory.
const UNSEEN_ADDRESS_SPACE: f64 = 64.0 * MEBIBYTE;

/// One task's last run.
pub struct Measurement {
    pub usage: Usage,
    pub gpu_use: Option<GpuUse>,
    pub seconds: f64,
    pub slots: u32,
    pub requests: Vec<Resource>,
    /// The limit that it has failed on, so that it needs more than it has shown.
    pub lacked: Option<Limited>,
    /// Otherwise it has not shown all that it needs.
    pub has_succeeded: bool,
}

impl Measurement {
    /// `None` unless it has run.
    pub fn of(ending: &Ending) -> Option<Measurement> {
        let (Outcome::Ran { slots, .. }, Some(traces)) = (&ending.outcome, &ending.traces) else { return None };
        Some(Measurement {
            usage: traces.usage,
            gpu_use: traces.gpu_use,
            seconds: ending.seconds()?,
            slots: *slots,
            requests: traces.requests.clone(),
            lacked: traces.exceeded.or(traces.was_refused_memory.then_some(Limited::Virtual)),
            has_succeeded: ending.outcome.succeeded(),
        })
    }

    /// Each with its meaning and its amount.
    fn asked(&self) -> impl Iterator<Item = (&str, Meaning, f64)> {
        self.requests.iter().filter_map(|it| Some((it.name.as_str(), aliases::meaning(&it.name)?, it.amount()?)))
    }

    /// How often a request counts.
    fn multiple(&self, meaning: Meaning) -> f64 {
        if meaning == Meaning::Memory(Debit::PerSlot) { self.slots.max(1).into() } else { 1.0 }
    }

    /// For all its slots.
    pub fn requested_memory(&self) -> Option<f64> {
        let of_memory = self.asked().filter(|(_, meaning, _)| *meaning != Meaning::RunTime);
        of_memory.map(|(_, meaning, bytes)| bytes * self.multiple(meaning)).reduce(f64::max)
    }

    pub fn requested_time(&self) -> Option<f64> {
        self.asked().find(|(_, meaning, _)| *meaning == Meaning::RunTime).map(|(.., seconds)| seconds)
    }

    /// What it should ask for under this name. A request that was ample is never raised.
    fn need(&self, name: &str, meaning: Meaning, may_lower: bool) -> f64 {
        let asked = self.asked().find(|(own, ..)| *own == name).map(|(.., amount)| amount);
        let limits_address_space = ["h_vmem", "s_vmem", "h_data"].contains(&name);
        let (ample, wanted, has_lacked) = if meaning == Meaning::RunTime {
            let ample = self.seconds * TIME_HEADROOM;
            (ample, round_time(ample.max(self.seconds + LEAST_SPARE_SECONDS)), self.lacked == Some(Limited::RunTime))
        } else {
            let Usage { max_resident, max_virtual_memory, .. } = self.usage;
            let (used, margin) =
                if limits_address_space { (max_virtual_memory, UNSEEN_ADDRESS_SPACE) } else { (0.0, 0.0) };
            let with_headroom = |bytes: f64| bytes * MEMORY_HEADROOM / self.multiple(meaning);
            let has_lacked =
                self.lacked == Some(if limits_address_space { Limited::Virtual } else { Limited::Resident });
            (
                with_headroom(used.max(max_resident)),
                round_memory(with_headroom(used.max(max_resident + margin))),
                has_lacked,
            )
        };
        match asked {
            Some(asked) if has_lacked => wanted.max(2.0 * asked),
            Some(asked) if asked >= ample => {
                if may_lower {
                    wanted.min(asked)
                } else {
                    asked
                }
            }
            _ => wanted,
        }
    }
}

/// Upwards, to a figure that a person would write.
fn round_memory(bytes: f64) -> f64 {
    let unit = if bytes > 1000.0 * MEBIBYTE { 1024.0 * MEBIBYTE } else { MEBIBYTE };
    let step = match bytes / unit {
        count if count > 100.0 => 10.0,
        count if count < 10.0 && unit > MEBIBYTE => 0.25,
        _ => 1.0,
    };
    (bytes / unit / step).ceil().max(1.0) * step * unit
}

/// Upwards, to minutes or quarters of an hour.
fn round_time(seconds: f64) -> f64 {
    let step = if seconds > 3600.0 { 900.0 } else { 60.0 };
    (seconds / step).ceil() * step
}

/// Enough for each of the tasks, under the names that they have used. Memory comes first.
/// Unless one has succeeded, nothing is lowered and no request is added.
pub fn suggestion(tasks: &[Measurement]) -> Vec<(String, Meaning, f64)> {
    let has_success = tasks.iter().any(|task| task.has_succeeded);
    let mut names = Vec::<(&str, Meaning)>::new();
    for (name, meaning, _) in tasks.iter().flat_map(Measurement::asked) {
        // A soft limit beside a hard one is the script's own matter.
        if !names.contains(&(name, meaning)) && !name.starts_with("s_") {
            names.push((name, meaning));
        }
    }
    for usual @ (_, meaning) in [("mem_free", Meaning::Memory(Debit::PerJob)), ("h_rt", Meaning::RunTime)] {
        if has_success && names.iter().all(|(_, other)| other.kind() != meaning.kind()) {
            names.push(usual);
        }
    }
    names.sort_by_key(|(_, meaning)| *meaning == Meaning::RunTime);
    let most = |(name, meaning): (&str, Meaning)| {
        Some((
            name.to_owned(),
            meaning,
            tasks.iter().map(|task| task.need(name, meaning, has_success)).reduce(f64::max)?,
        ))
    };
    names.into_iter().filter_map(most).collect()
}

/// The part of their GPUs' time that the tasks have computed, as far as it was measured.
pub fn gpu_efficiency(tasks: &[Measurement]) -> Option<f64> {
    let sum = |part: fn(GpuUse) -> f64| tasks.iter().filter_map(|task| task.gpu_use).map(part).sum::<f64>();
    let measured = sum(|used| used.measured_seconds);
    (measured > 0.0).then(|| sum(|used| used.busy_seconds) / measured)
}

/// The part of their slots' time that the tasks have computed.
pub fn cpu_efficiency(tasks: &[Measurement]) -> Option<f64> {
    let held: f64 = tasks.iter().map(|task| task.seconds * f64::from(task.slots)).sum();
    (held > 0.0).then(|| tasks.iter().map(|task| task.usage.cpu()).sum::<f64>() / held)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(requests: &[(&str, &str)], slots: u32, [resident, address_space]: [f64; 2], seconds: f64) -> Measurement {
        let requests = requests.iter().map(|(name, value)| Resource { name: (*name).into(), value: (*value).into() });
        let usage = Usage {
            max_resident: resident * MEBIBYTE,
            max_virtual_memory: address_space * MEBIBYTE,
            ..Usage::default()
        };
        Measurement {
            gpu_use: None,
            usage,
            seconds,
            slots,
            requests: requests.collect(),
            lacked: None,
            has_succeeded: true,
        }
    }

    fn suggested(tasks: &[Measurement]) -> Vec<String> {
        let unit = |meaning| if meaning == Meaning::RunTime { 1.0 } else { MEBIBYTE };
        suggestion(tasks).iter().map(|(name, meaning, amount)| format!("{name}={}", amount / unit(*meaning))).collect()
    }

    #[test]
    fn each_name_gets_what_it_limits_with_headroom_for_the_neediest_task() {
        let asked = [("h_rt", "86400"), ("h_vmem", "8G"), ("h_rss", "8G")];
        let tasks = [task(&asked, 4, [1000.0, 2000.0], 100.0), task(&asked, 4, [200.0, 300.0], 3000.0)];
        assert_eq!(suggested(&tasks), ["h_vmem=600", "h_rss=1280", "h_rt=4500"]);
        assert_eq!(tasks[0].requested_memory(), Some(32.0 * 1024.0 * MEBIBYTE));
        assert_eq!(suggested(&[task(&[], 1, [10.0, 0.0], 1.0)]), ["mem_free=12", "h_rt=60"]);
    }

    #[test]
    fn an_ample_request_is_not_raised_and_one_that_was_too_small_doubles() {
        let mut tasks = [task(&[("h_vmem", "50M"), ("h_rt", "10")], 1, [5.0, 9.0], 1.0)];
        assert_eq!(suggested(&tasks), ["h_vmem=50", "h_rt=10"]);
        tasks[0].lacked = Some(Limited::Virtual);
        assert_eq!(suggested(&tasks), ["h_vmem=100", "h_rt=10"]);
    }

    #[test]
    fn a_request_is_lowered_only_after_a_success() {
        let failed = |requests| Measurement { has_succeeded: false, ..task(requests, 1, [5.0, 9.0], 1.0) };
        let asked = [("h_rss", "8G"), ("h_rt", "7200")];
        assert_eq!(suggested(&[failed(&asked)]), ["h_rss=8192", "h_rt=7200"]);
        assert_eq!(suggested(&[Measurement { lacked: Some(Limited::RunTime), ..failed(&asked[1..]) }]), ["h_rt=14400"]);
        assert_eq!(suggested(&[failed(&asked), task(&asked, 1, [10.0, 20.0], 1.0)]), ["h_rss=12", "h_rt=60"]);
    }
}
