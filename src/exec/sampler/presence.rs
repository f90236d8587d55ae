//! On which CPUs each run has spent its time since the last sample.

use foldhash::HashMap;

use crate::exec::run_file::RunFile;
use crate::model::cache::{Presence, Watched};
use crate::model::ids::RunId;
use crate::sys::layout::Layout;
use crate::sys::tree::{self, Process};

pub struct Census {
    layout: Layout,
    pub runs: Vec<Watched>,
    last: HashMap<RunId, Times>,
}

/// CPU seconds so far.
#[derive(Default)]
struct Times {
    /// With the processes that have ended.
    total: f64,
    /// By thread, with the CPU on which it last ran.
    threads: HashMap<u32, (usize, f64)>,
}

pub struct Use {
    run: Watched,
    /// Seconds, each with its CPU.
    seconds: Vec<(usize, f64)>,
}

impl Census {
    pub fn new(layout: &Layout) -> Census {
        Census { layout: layout.clone(), runs: Vec::new(), last: HashMap::default() }
    }

    fn times(&self, run: RunId) -> Option<Times> {
        let state =
            RunFile::open(&self.layout.run_file(run)).ok()?.state().ok().filter(|state| state.exit.is_none())?;
        let shepherd = Process::read(state.shepherd?.pid).filter(|found| Some(found.identity) == state.shepherd)?;
        let processes = tree::descendants_of(shepherd.identity.pid);
        let total = processes.iter().chain([&shepherd]).map(|process| process.user_time + process.system_time).sum();
        let threads = processes
            .iter()
            .flat_map(Process::threads)
            .map(|thread| (thread.identity.pid, (thread.processor, thread.own_time)));
        Some(Times { total, threads: threads.collect() })
    }

    pub fn take(&mut self) -> Vec<Use> {
        let (earlier, mut uses) = (std::mem::take(&mut self.last), Vec::new());
        for run in &self.runs {
            if let Some(now) = self.times(run.run) {
                uses.push(Use::between(run, earlier.get(&run.run).unwrap_or(&Times::default()), &now));
                self.last.insert(run.run, now);
            }
        }
        uses
    }
}

impl Use {
    /// The time of processes that have come and gone is taken to have been spent where the others' was.
    fn between(run: &Watched, before: &Times, now: &Times) -> Use {
        let total = (now.total - before.total).max(0.0);
        let spent = |(id, (cpu, time)): (&u32, &(usize, f64))| {
            (*cpu, time - before.threads.get(id).map_or(0.0, |(_, time)| *time))
        };
        let mut seconds: Vec<_> = match run.cpus.is_empty() {
            true => now.threads.iter().map(spent).filter(|(_, seconds)| *seconds > 0.0).collect(),
            false => run.cpus.iter().map(|cpu| (*cpu, 1.0)).collect(),
        };
        if seconds.is_empty() && total > 0.0 {
            seconds.extend(now.threads.values().map(|(cpu, _)| (*cpu, 1.0)));
        }
        let weight: f64 = seconds.iter().map(|(_, part)| part).sum();
        for (_, part) in &mut seconds {
            *part *= total / weight;
        }
        Use { run: run.clone(), seconds }
    }

    /// `None` if the run was not on any of these CPUs.
    pub fn on(&self, cpus: &[usize], elapsed: f64) -> Option<Presence> {
        let seconds = self
            .seconds
            .iter()
            .filter(|(cpu, _)| cpus.contains(cpu))
            .map(|(_, seconds)| *seconds)
            .reduce(|sum, next| sum + next)?;
        Some(Presence { run: self.run.run.to_string(), class: self.run.class.clone(), fraction: seconds / elapsed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_count_where_they_last_ran_unless_the_job_is_bound() {
        let before = Times { total: 3.0, threads: [(7, (0, 3.0))].into_iter().collect() };
        let now = Times { total: 10.0, threads: [(7, (1, 8.0)), (8, (2, 2.0))].into_iter().collect() };
        let fractions = |cpus: Vec<usize>| {
            let used = Use::between(&Watched { run: RunId::default(), class: String::new(), cpus }, &before, &now);
            [0, 1, 2].map(|cpu| used.on(&[cpu], 10.0).map(|present| present.fraction))
        };
        assert_eq!(fractions(Vec::new()), [None, Some(0.5), Some(0.2)]);
        assert_eq!(fractions(vec![0, 1]), [Some(0.35), Some(0.35), None]);
    }
}
