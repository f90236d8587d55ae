//! Watching over a run's processes: obeying orders and enforcing limits.
//!
//! The shepherd adopts orphans, so the run's processes are exactly its descendants. A cgroup, where there
//! is one, makes sure of the program's: none can fork past a kill or wake itself from a suspension.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::meter::{Meter, Reading};
use super::program::site_command;
use super::run_file::{RunFile, RunFileState};
use super::shepherd::{self, Shepherd};
use crate::model::launch::{Launch, Order};
use crate::model::queue::Limited;
use crate::model::run::{Exit, Fault, Status};
use crate::model::time::finite_duration;
use crate::sys::cgroup::Cgroup;
use crate::sys::process::{self, Reaped};
use crate::sys::signals::{Signal, wait_for_input};
use crate::sys::tree::{self, Identity, Process};
use crate::sys::{self, signals, usage_file};

/// Usage is sampled often at first, and later at the longer interval unless a limit hangs on it.
const FIRST_SAMPLE: Duration = Duration::from_millis(250);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const RELAXED_INTERVAL: Duration = Duration::from_secs(10);

/// Near its limit, resident memory is sampled as if it could grow by so many bytes a second.
const FASTEST_GROWTH: f64 = 4e9;
const CLOSEST_INTERVAL: Duration = Duration::from_millis(50);
/// Processes get this long to act on `SIGSTOP`, so that they show as stopped, before their cgroup is frozen.
const FREEZE_DELAY: Duration = Duration::from_millis(500);
/// How long an interactive job has to act on its terminal's hang-up.
const HANG_UP_GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Preparation,
    Program,
    /// It runs even for a job that was deleted.
    CleanUp,
}

/// Something to do to the run's processes at a later moment.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TimedStep {
    Sample,
    Stop,
    Freeze,
    Kill,
    SoftTimeLimit,
    HardTimeLimit,
}

pub struct Watch<'a> {
    shepherd: &'a Shepherd,
    file: &'a RunFile,
    launch: &'a Launch,
    session: Option<&'a UnixStream>,
    /// The process being waited for, and since when.
    leader: u32,
    began: Instant,
    steps: Vec<(Instant, TimedStep)>,
    obeyed: Order,
    visitors: Vec<Identity>,
    /// The program's, while that runs.
    pub cgroup: Option<Cgroup>,
    pub meter: Meter,
    /// The limit that the job was killed for.
    pub breach: Option<Fault>,
}

impl<'a> Watch<'a> {
    pub fn new(
        shepherd: &'a Shepherd,
        file: &'a RunFile,
        launch: &'a Launch,
        session: Option<&'a UnixStream>,
    ) -> Watch<'a> {
        Watch {
            shepherd,
            file,
            launch,
            session,
            leader: 0,
            began: Instant::now(),
            steps: Vec::new(),
            obeyed: Order::Run,
            visitors: Vec::new(),
            cgroup: None,
            meter: Meter::default(),
            breach: None,
        }
    }

    pub fn is_told_to_stop(&self) -> bool {
        matches!(self.obeyed, Order::Terminate | Order::KillNow)
    }

    pub fn until_end_of(&mut self, leader: u32, part: Part) -> Status {
        (self.leader, self.began) = (leader, Instant::now());
        self.steps.clear();
        if part == Part::Program {
            self.plan(self.until_memory_is_due(0.0).min(FIRST_SAMPLE), TimedStep::Sample);
            let limit = self.launch.limits.of(Limited::RunTime);
            for (seconds, step) in [(limit.soft, TimedStep::SoftTimeLimit), (limit.hard, TimedStep::HardTimeLimit)] {
                if let Some(after) = finite_duration(seconds) {
                    self.plan(after, step);
                }
            }
        }
        loop {
            loop {
                match process::reap(&mut self.meter.usage) {
                    Reaped::Child(pid, status) if pid == leader => return status,
                    Reaped::Child(..) => {}
                    Reaped::NoneEnded => break,
                    Reaped::NoChildren => return Status::KILLED,
                }
            }
            self.obey(part);
            while let Some(at) = self.steps.iter().position(|(due, _)| *due <= Instant::now()) {
                let (_, step) = self.steps.swap_remove(at);
                self.take(step);
            }
            self.sleep(part);
        }
    }

    /// Waits as an ordinary `open` of a named pipe would. Returns the run's exit if it must end first.
    pub fn until_writer_of(&mut self, pipe: &File) -> Option<Exit> {
        let (began, stopwatch) = (sys::now(), Instant::now());
        let limit = finite_duration(self.launch.limits.of(Limited::RunTime).hard);
        loop {
            self.obey(Part::Preparation);
            if self.is_told_to_stop() {
                return Some(Exit::killed(began, sys::now(), None));
            } else if limit.is_some_and(|limit| stopwatch.elapsed() >= limit) {
                let fault =
                    Fault::over(Limited::RunTime, "it exceeded its run time limit, with no writer to its input");
                return Some(Exit::killed(began, sys::now(), Some(fault)));
            } else if self.obeyed == Order::Run && process::has_had_writer(pipe) {
                return None;
            }
            self.steps.clear();
            self.plan(CLOSEST_INTERVAL, TimedStep::Sample);
            self.sleep(Part::Preparation);
        }
    }

    fn plan(&mut self, after: Duration, step: TimedStep) {
        self.steps.push((Instant::now() + after, step));
    }

    fn sleep(&mut self, part: Part) {
        let timeout = self.steps.iter().map(|(due, _)| due.saturating_duration_since(Instant::now())).min();
        let watched = Vec::from_iter([self.shepherd.inbox.as_fd()].into_iter().chain(self.session.map(AsFd::as_fd)));
        if wait_for_input(&watched, timeout).get(1) == Some(&true) {
            self.session = None;
            if part != Part::CleanUp {
                self.signal_all(Signal::SIGHUP);
                self.plan(HANG_UP_GRACE, TimedStep::Kill);
            }
        }
        while let Some(signal) = self.shepherd.inbox.take() {
            if signal == shepherd::WAKE {
                let _ = self.shepherd.wake_the_spool();
            } else if signal == shepherd::ORDER {
                self.shepherd.keep_in_place(self.file, self.launch.run);
            }
        }
    }

    fn obey(&mut self, part: Part) {
        let Ok(RunFileState { order, visitors, .. }) = self.file.state() else { return };
        self.visitors = visitors;
        let was = std::mem::replace(&mut self.obeyed, order);
        if order == was {
            return;
        }
        self.steps.retain(|(_, step)| !matches!(step, TimedStep::Stop | TimedStep::Freeze));
        self.freeze(false);
        match order {
            Order::KillNow => self.signal_all(Signal::SIGKILL),
            Order::Terminate if part == Part::Program => self.terminate(),
            Order::Terminate if part == Part::Preparation => self.signal_all(Signal::SIGKILL),
            Order::Suspend if self.launch.wants_warning && part == Part::Program => {
                self.warn(Signal::SIGUSR1, TimedStep::Stop)
            }
            Order::Suspend => self.take(TimedStep::Stop),
            Order::Run | Order::Terminate => self.apply(self.launch.methods.resume.as_deref(), Signal::SIGCONT),
        }
    }

    fn freeze(&self, is_frozen: bool) {
        if let Some(cgroup) = &self.cgroup {
            cgroup.freeze(is_frozen);
        }
    }

    fn terminate(&mut self) {
        if self.launch.wants_warning {
            self.warn(Signal::SIGUSR2, TimedStep::Kill);
        } else {
            self.plan(Duration::ZERO, TimedStep::Kill);
        }
        // A stopped job could act on no signal but SIGKILL.
        if self.launch.wants_warning || self.launch.methods.terminate.is_some() {
            self.steps.retain(|(_, step)| !matches!(step, TimedStep::Stop | TimedStep::Freeze));
            self.freeze(false);
            self.signal_all(Signal::SIGCONT);
        }
    }

    /// A warning ends a process that does not expect it, so those that left the job's group are spared.
    fn warn(&mut self, signal: Signal, then: TimedStep) {
        tree::send_to_group(self.leader, signal);
        self.plan(self.launch.grace, then);
    }

    fn take(&mut self, step: TimedStep) {
        match step {
            TimedStep::Sample => self.sample(),
            TimedStep::Stop if self.launch.methods.suspend.is_some() => {
                self.apply(self.launch.methods.suspend.as_deref(), Signal::SIGSTOP)
            }
            TimedStep::Stop => {
                self.signal_all(Signal::SIGSTOP);
                self.plan(FREEZE_DELAY, TimedStep::Freeze);
            }
            TimedStep::Freeze => self.freeze(true),
            TimedStep::Kill => self.apply(self.launch.methods.terminate.as_deref(), Signal::SIGKILL),
            TimedStep::SoftTimeLimit => self.warn(Signal::SIGUSR1, TimedStep::HardTimeLimit),
            TimedStep::HardTimeLimit => self.exceed(Limited::RunTime, "its run time limit"),
        }
    }

    fn exceed(&mut self, what: Limited, limit: &str) {
        if self.breach.is_none() {
            self.breach = Some(Fault::over(what, format!("it exceeded {limit}")));
            self.terminate();
        }
    }

    /// A site's method is a signal or a command; without one, the usual signal is sent.
    fn apply(&self, method: Option<&str>, usual: Signal) {
        let Some(method) = method else { return self.signal_all(usual) };
        if let Some(signal) = signals::named(method) {
            return self.signal_all(signal);
        }
        let mut placeholders = self.launch.placeholders.clone();
        placeholders.add("job_pid", self.leader.to_string());
        if site_command(method, self.launch, &placeholders).and_then(|mut command| command.spawn()).is_err() {
            self.signal_all(usual);
        }
    }

    fn signal_all(&self, signal: Signal) {
        if let Some(cgroup) = &self.cgroup
            && signal == Signal::SIGKILL
        {
            cgroup.kill();
        }
        tree::signal_descendants(signal);
        for guest in self.guests() {
            tree::send(guest.identity.pid, signal);
        }
    }

    /// The processes of `qspool attach`. Their visitors end them once the program has ended.
    fn guests(&self) -> Vec<Process> {
        let present = self.visitors.iter().filter(|visitor| visitor.is_alive());
        present.flat_map(|visitor| tree::descendants_of(visitor.pid)).collect()
    }

    fn until_memory_is_due(&self, resident: f64) -> Duration {
        let seconds = self.launch.resident_limit.map_or(f64::INFINITY, |limit| (limit - resident) / FASTEST_GROWTH);
        finite_duration(seconds.max(0.0)).map_or(Duration::MAX, |due| due.max(CLOSEST_INTERVAL))
    }

    fn sample(&mut self) {
        let stopwatch = Instant::now();
        let Reading { usage, resident } = self.meter.sample(self.guests(), self.cgroup.as_ref());
        if self.shepherd.is_spool_there() {
            usage_file::write(&self.shepherd.layout.usage_file(self.launch.run), &usage);
            self.shepherd.keep_in_place(self.file, self.launch.run);
        } else if self.shepherd.is_remote {
            self.signal_all(Signal::SIGKILL);
        }
        let limits = [Limited::Cpu, Limited::Virtual].map(|what| self.launch.limits.of(what));
        let is_limited = limits.iter().any(|limit| limit.soft.is_finite() || limit.hard.is_finite());
        let usual = (self.began.elapsed() / 10)
            .clamp(SAMPLE_INTERVAL, if is_limited { SAMPLE_INTERVAL } else { RELAXED_INTERVAL });
        // Sampling a large job is slow, and must stay a small part of the machine's work.
        self.plan(usual.min(self.until_memory_is_due(resident)).max(stopwatch.elapsed() * 10), TimedStep::Sample);
        if self.launch.resident_limit.is_some_and(|limit| resident > limit) {
            // It gets no warning, since it would go on growing meanwhile.
            self.breach.get_or_insert_with(|| Fault {
                is_over_resident_limit: true,
                ..Fault::over(Limited::Resident, "it exceeded its resident memory limit")
            });
            self.signal_all(Signal::SIGKILL);
        }
        // The kernel limits each process by itself; these are the limits on all of them together.
        let uses = [
            (Limited::Cpu, usage.cpu(), "its CPU time limit"),
            (Limited::Virtual, usage.virtual_memory, "its virtual memory limit"),
        ];
        for (limit, (what, used, name)) in limits.iter().zip(uses) {
            if used > limit.hard {
                self.exceed(what, name);
            } else if used > limit.soft {
                self.signal_all(Signal::SIGXCPU);
            }
        }
    }

    /// Returns once no descendant is left but the spared ones.
    pub fn kill_what_is_left(&mut self, spared: &[Identity]) {
        self.kill_descendants(spared);
        if let Some(cgroup) = self.cgroup.take() {
            let used = cgroup.cpu_times();
            self.meter.settle(used);
            let kept = cgroup.recycle(used);
            let _ = self.shepherd.cgroup.lock().map(|mut spare| *spare = kept);
        }
    }

    fn kill_descendants(&mut self, spared: &[Identity]) {
        loop {
            match process::reap(&mut self.meter.usage) {
                Reaped::Child(..) => continue,
                Reaped::NoChildren => return,
                Reaped::NoneEnded => {}
            }
            let victims: Vec<_> = tree::descendants()
                .into_iter()
                .filter(|process| !spared.contains(&process.identity) && !process.is_zombie)
                .collect();
            if victims.is_empty() && !spared.is_empty() {
                return;
            }
            if let Some(cgroup) = &self.cgroup {
                cgroup.kill();
            }
            for process in victims {
                tree::send(process.identity.pid, Signal::SIGKILL);
            }
            wait_for_input(&[self.shepherd.inbox.as_fd()], Some(Duration::from_millis(50)));
            while self.shepherd.inbox.take().is_some() {}
        }
    }
}
