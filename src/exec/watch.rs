//! Watching over a run's processes: obeying orders, enforcing limits and measuring usage.
//!
//! The shepherd adopts orphans, so the run's processes are exactly its descendants.

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::program::site_command;
use super::run_file::RunFile;
use super::shepherd::{self, Shepherd};
use crate::model::launch::{Launch, Order};
use crate::model::queue::Limited;
use crate::model::run::{Cause, Fault, Status, Usage};
use crate::model::time::finite_duration;
use crate::sys::process::{self, Reaped};
use crate::sys::signals::{Signal, wait_for_input};
use crate::sys::tree::{self, Identity};

/// Usage is sampled often at first, and later at the longer interval unless a limit hangs on it.
const FIRST_SAMPLE: Duration = Duration::from_millis(250);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const RELAXED_INTERVAL: Duration = Duration::from_secs(10);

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
enum Step {
    Sample,
    Stop,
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
    steps: Vec<(Instant, Step)>,
    obeyed: Order,
    /// CPU time at the last sample.
    sampled_cpu: f64,
    /// Of the processes that have been reaped, with the peaks of all samples.
    pub usage: Usage,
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
        let (began, usage) = (Instant::now(), Usage::default());
        Watch {
            shepherd,
            file,
            launch,
            session,
            leader: 0,
            began,
            steps: Vec::new(),
            obeyed: Order::Run,
            sampled_cpu: 0.0,
            usage,
            breach: None,
        }
    }

    pub fn is_doomed(&self) -> bool {
        matches!(self.obeyed, Order::Terminate | Order::KillNow)
    }

    pub fn until_end_of(&mut self, leader: u32, part: Part) -> Status {
        (self.leader, self.began) = (leader, Instant::now());
        self.steps.clear();
        self.plan(FIRST_SAMPLE, Step::Sample);
        if part == Part::Program {
            let limit = self.launch.limits.of(Limited::RunTime);
            for (seconds, step) in [(limit.soft, Step::SoftTimeLimit), (limit.hard, Step::HardTimeLimit)] {
                finite_duration(seconds).into_iter().for_each(|after| self.plan(after, step));
            }
        }
        loop {
            loop {
                match process::reap(&mut self.usage) {
                    Reaped::Child(pid, status) if pid == leader => return status,
                    Reaped::Child(..) => {}
                    Reaped::NoneEnded => break,
                    Reaped::NoChildren => return Status::KILLED,
                }
            }
            self.obey(part);
            while let Some(at) = self.steps.iter().position(|(due, _)| *due <= Instant::now()) {
                let (_, step) = self.steps.swap_remove(at);
                self.take(step, part);
            }
            self.sleep(part);
        }
    }

    fn plan(&mut self, after: Duration, step: Step) {
        self.steps.push((Instant::now() + after, step));
    }

    fn sleep(&mut self, part: Part) {
        let timeout = self.steps.iter().map(|(due, _)| due.saturating_duration_since(Instant::now())).min();
        let watched = Vec::from_iter([self.shepherd.inbox.as_fd()].into_iter().chain(self.session.map(AsFd::as_fd)));
        if wait_for_input(&watched, timeout).get(1) == Some(&true) {
            self.session = None;
            if part != Part::CleanUp {
                self.signal_all(Signal::SIGHUP);
                self.plan(HANG_UP_GRACE, Step::Kill);
            }
        }
        while let Some(signal) = self.shepherd.inbox.take() {
            if signal == shepherd::WAKE {
                let _ = self.shepherd.wake_the_spool();
            }
        }
    }

    fn obey(&mut self, part: Part) {
        let Ok(order) = self.file.story().map(|story| story.order) else { return };
        let was = std::mem::replace(&mut self.obeyed, order);
        if order == was {
            return;
        }
        self.steps.retain(|(_, step)| *step != Step::Stop);
        match order {
            Order::KillNow => self.signal_all(Signal::SIGKILL),
            Order::Terminate if part == Part::Program => self.terminate(),
            Order::Terminate if part == Part::Preparation => self.signal_all(Signal::SIGKILL),
            Order::Suspend if self.launch.wants_warning && part == Part::Program => {
                self.warn(Signal::SIGUSR1, Step::Stop)
            }
            Order::Suspend => self.take(Step::Stop, part),
            Order::Run | Order::Terminate => self.apply(self.launch.methods.resume.as_deref(), Signal::SIGCONT),
        }
    }

    fn terminate(&mut self) {
        if self.launch.wants_warning {
            self.warn(Signal::SIGUSR2, Step::Kill);
            // A stopped job could not act on the warning.
            self.signal_all(Signal::SIGCONT);
        } else {
            self.plan(Duration::ZERO, Step::Kill);
        }
    }

    /// A warning ends a process that does not expect it, so those that left the job's group are spared.
    fn warn(&mut self, signal: Signal, then: Step) {
        tree::send_to_group(self.leader, signal);
        self.plan(self.launch.grace, then);
    }

    fn take(&mut self, step: Step, part: Part) {
        match step {
            Step::Sample => self.sample(part),
            Step::Stop => self.apply(self.launch.methods.suspend.as_deref(), Signal::SIGSTOP),
            Step::Kill => self.apply(self.launch.methods.terminate.as_deref(), Signal::SIGKILL),
            Step::SoftTimeLimit => self.warn(Signal::SIGUSR1, Step::HardTimeLimit),
            Step::HardTimeLimit => self.exceed("its run time limit"),
        }
    }

    fn exceed(&mut self, limit: &str) {
        if self.breach.is_none() {
            self.breach = Some(Fault::new(Cause::Limit, format!("it exceeded {limit}")));
            self.terminate();
        }
    }

    /// A site's method is a signal's name or a command; without one, the usual signal is sent.
    fn apply(&self, method: Option<&str>, usual: Signal) {
        let Some(method) = method else { return self.signal_all(usual) };
        if let Ok(signal) = method.parse() {
            return self.signal_all(signal);
        }
        let mut placeholders = self.launch.placeholders.clone();
        placeholders.add("job_pid", self.leader.to_string());
        if site_command(method, self.launch, &placeholders).spawn().is_err() {
            self.signal_all(usual);
        }
    }

    fn signal_all(&self, signal: Signal) {
        /// A child may be born while the list is read. Stopped parents have no more, so a few rounds reach all.
        const ROUNDS: usize = 8;
        let mut reached = Vec::new();
        for _ in 0..if signal == Signal::SIGSTOP { ROUNDS } else { 1 } {
            let fresh: Vec<_> = tree::descendants()
                .into_iter()
                .map(|process| process.identity)
                .filter(|identity| !reached.contains(identity))
                .collect();
            if fresh.is_empty() {
                return;
            }
            fresh.iter().for_each(|identity| tree::send(identity.pid, signal));
            reached.extend(fresh);
        }
    }

    fn sample(&mut self, part: Part) {
        let limits = [Limited::Cpu, Limited::Virtual].map(|what| self.launch.limits.of(what));
        let is_limited = limits.iter().any(|limit| limit.soft.is_finite() || limit.hard.is_finite());
        self.plan(
            if is_limited {
                SAMPLE_INTERVAL
            } else {
                (self.began.elapsed() / 10).clamp(SAMPLE_INTERVAL, RELAXED_INTERVAL)
            },
            Step::Sample,
        );
        if part != Part::Program {
            return;
        }
        let mut now = Usage { virtual_memory: 0.0, transferred: 0.0, ..self.usage };
        for process in tree::descendants() {
            now.user_time += process.user_time;
            now.system_time += process.system_time;
            now.virtual_memory += process.virtual_memory;
            now.transferred += process.transferred();
        }
        now.byte_seconds += (now.cpu() - self.sampled_cpu).max(0.0) * now.virtual_memory;
        now.max_virtual_memory = now.max_virtual_memory.max(now.virtual_memory);
        now.transferred = now.transferred.max(self.usage.transferred);
        self.sampled_cpu = now.cpu();
        self.usage = Usage { user_time: self.usage.user_time, system_time: self.usage.system_time, ..now };
        let _ = rmp_serde::to_vec_named(&now)
            .map(|record| fs::write(self.shepherd.layout.usage_file(self.launch.run), record));
        // The kernel limits each process by itself; these are the limits on all of them together.
        for (limit, (used, name)) in
            limits.iter().zip([(now.cpu(), "its CPU time limit"), (now.virtual_memory, "its virtual memory limit")])
        {
            if used > limit.hard {
                self.exceed(name);
            } else if used > limit.soft {
                self.signal_all(Signal::SIGXCPU);
            }
        }
    }

    /// Returns once no descendant is left but the spared ones.
    pub fn kill_what_is_left(&mut self, spared: &[Identity]) {
        loop {
            match process::reap(&mut self.usage) {
                Reaped::Child(..) => continue,
                Reaped::NoChildren => return,
                Reaped::NoneEnded => {}
            }
            let doomed: Vec<_> = tree::descendants()
                .into_iter()
                .filter(|process| !spared.contains(&process.identity) && !process.is_zombie)
                .collect();
            if doomed.is_empty() && !spared.is_empty() {
                return;
            }
            doomed.iter().for_each(|process| tree::send(process.identity.pid, Signal::SIGKILL));
            wait_for_input(&[self.shepherd.inbox.as_fd()], Some(Duration::from_millis(50)));
            while self.shepherd.inbox.take().is_some() {}
        }
    }
}
