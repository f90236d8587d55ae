//! The process that sees one task of a parallel job through. All of the task's processes end with it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use bstr::{BStr, BString};

use super::{attempt, role};
use crate::model::parallel_task::Task;
use crate::model::run::{Cause, Exit, Fault, Status, Usage};
use crate::protocol::{self, TaskTraffic};
use crate::sys::cgroup::{self, Cgroup};
use crate::sys::confinement::Confinement;
use crate::sys::layout::Layout;
use crate::sys::process::{self, Reaped};
use crate::sys::signals::{Inbox, Signal, wait_for_input};
use crate::sys::{self, os_str, threads, tree, user};

/// Returns the stream on which it expects its `Task`.
pub fn spawn(layout: &Layout) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = process::own_program(role::TASK, &layout.folder);
    command.stdin(std::os::fd::OwnedFd::from(theirs));
    process::spawn_detached(command).map(|()| ours)
}

pub fn main() -> io::Result<()> {
    process::shed_inheritance();
    let children = Inbox::open(&[Signal::SIGCHLD])?;
    let stream = UnixStream::from(process::take_passed_descriptors()?.0);
    process::adopt_orphans()?;
    let mut task: Task = protocol::receive(&stream)?;
    task.owner = task.owner.map(user::with_groups);
    let scratch = user::act_as(task.owner.as_ref(), || attempt::make_scratch(&task.scratch)).and_then(|made| made);
    let exit = scratch.and_then(|scratch| {
        let cgroup = make_cgroup(&task);
        let exit = run(&task, &scratch, cgroup.as_ref(), &stream, &children);
        if let Some(cgroup) = cgroup {
            cgroup.remove();
        }
        user::act_as(task.owner.as_ref(), || sys::remove_tree(sys::path(&scratch))).and(exit)
    });
    let unstarted =
        |error| Fault::new(Cause::Shell, format!("cannot start it in {}: {}", task.directory, sys::describe(&error)));
    protocol::send(
        &stream,
        &TaskTraffic::Exit(exit.unwrap_or_else(|error| Exit::without_start(unstarted(error), sys::now()))),
    )
}

/// A task needs one only to be kept from others' GPUs.
fn make_cgroup(task: &Task) -> Option<Cgroup> {
    let barred = attempt::barred_devices(task.only_gpus.as_deref());
    if barred.is_empty() {
        return None;
    }
    let path = cgroup::path_for(&cgroup::usable_parent()?, &format!("task-{:016x}", getrandom::u64().ok()?));
    Some(Cgroup::create(&path).ok()?.barring(barred))
}

fn run(
    task: &Task,
    scratch: &BString,
    cgroup: Option<&Cgroup>,
    stream: &UnixStream,
    children: &Inbox,
) -> io::Result<Exit> {
    let shell = task.environment.get(BStr::new("SHELL")).map_or(&b"/bin/sh"[..], |shell| shell);
    let mut command = Command::new(os_str(shell));
    command
        .arg("-c")
        .arg(os_str(&task.command))
        .env_clear()
        .envs(task.environment.iter().map(|(name, value)| (os_str(name), os_str(value))));
    command
        .env("TMPDIR", os_str(scratch))
        .env("TMP", os_str(scratch))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    if let Some(cgroup) = cgroup {
        cgroup.admit(&mut command)?;
    }
    let (user, directory) = (task.owner.clone(), Some(task.directory.clone()));
    Confinement {
        user,
        directory,
        limits: task.limits.clone(),
        process_limits: task.process_limits.clone(),
        nice: task.nice,
        ..Confinement::default()
    }
    .impose_on(&mut command)?;
    let (began, stopwatch, sender) = (sys::now(), Instant::now(), Arc::new(Mutex::new(stream.try_clone()?)));
    let mut child = command.spawn()?;
    let (input, orders) = (child.stdin.take(), stream.try_clone()?);
    let (reporter, is_paced) = (sender.clone(), task.paces_input);
    let report_taken = move |chunks| {
        if is_paced {
            let _ = reporter.lock().map(|stream| protocol::send(&*stream, &TaskTraffic::InputTaken(chunks)));
        }
    };
    threads::spawn(move || obey(orders, input, report_taken))?;
    let outputs = [
        child.stdout.take().map(|output| pump(output, TaskTraffic::Output, sender.clone())),
        child.stderr.take().map(|errors| pump(errors, TaskTraffic::Errors, sender)),
    ];
    let (mut usage, mut status) = (Usage::default(), None);
    loop {
        match process::reap(&mut usage) {
            Reaped::Child(pid, ended) => status = status.or((pid == child.id()).then_some(ended)),
            Reaped::NoChildren => break,
            Reaped::NoneEnded => {
                if status.is_some() {
                    tree::signal_descendants(Signal::SIGKILL);
                }
                wait_for_input(&[std::os::fd::AsFd::as_fd(children)], status.map(|_| Duration::from_millis(50)));
                while children.take().is_some() {}
            }
        }
    }
    for thread in outputs.into_iter().flatten().flatten() {
        let _ = thread.join();
    }
    let (status, lasted) = (status.unwrap_or(Status::KILLED), Some(stopwatch.elapsed()));
    Ok(Exit { began: Some(began), ended: sys::now(), lasted, status, fault: None, usage, was_refused_memory: false })
}

/// Input is written by a further thread, so that a task which does not read can still be killed.
fn obey(stream: UnixStream, input: Option<ChildStdin>, report_taken: impl Fn(u64) + Send + 'static) {
    let (sender, chunks) = flume::bounded::<BString>(1024);
    let feed = move |mut input: ChildStdin| -> io::Result<()> {
        report_taken(0);
        for (count, chunk) in (1..).zip(chunks.iter().take_while(|chunk| !chunk.is_empty())) {
            input.write_all(&chunk)?;
            report_taken(count);
        }
        Ok(())
    };
    let _ = threads::spawn(move || input.map(feed));
    loop {
        match protocol::receive(&stream) {
            Ok(TaskTraffic::Input(chunk)) => _ = sender.send(chunk),
            Ok(TaskTraffic::Suspend(true)) => tree::signal_descendants(Signal::SIGSTOP),
            Ok(TaskTraffic::Suspend(false)) => tree::signal_descendants(Signal::SIGCONT),
            _ => break,
        }
    }
    tree::signal_descendants(Signal::SIGKILL);
}

fn pump(
    mut from: impl Read + Send + 'static,
    wrap: fn(BString) -> TaskTraffic,
    to: Arc<Mutex<UnixStream>>,
) -> io::Result<thread::JoinHandle<()>> {
    threads::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(read @ 1..) = from.read(&mut buffer) {
            let _ = to.lock().map(|stream| protocol::send(&*stream, &wrap(buffer[..read].into())));
        }
    })
}
