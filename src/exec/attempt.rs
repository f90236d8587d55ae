//! One run from start to end: its folders, its hooks and its program.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, fchown};
use std::process::Stdio;
use std::time::{Duration, Instant};

use bstr::BString;

use super::fault;
use super::program::{self, site_command};
use super::run_file::{Entry, RunFile};
use super::shepherd::{self, Shepherd};
use super::streams::OpenStreams;
use super::watch::{Part, Watch};
use crate::model::gpu::Gpu;
use crate::model::launch::{Body, Hook, HookKind, Launch, Order};
use crate::model::queue::Limited;
use crate::model::refused_memory;
use crate::model::run::{Cause, Exit, Fault, Status};
use crate::sys::cgroup::{self, Cgroup};
use crate::sys::device_filter::Barred;
use crate::sys::spawn::Invocation;
use crate::sys::tree::Identity;
use crate::sys::{self, FileError, OnFile, gpu_devices, layout, machine, process, user};

/// How long an epilog waits for a process to run in.
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(60);

pub fn make(shepherd: &Shepherd, file: &RunFile, mut launch: Launch) -> Exit {
    if file.state().is_ok_and(|state| matches!(state.order, Order::Terminate | Order::KillNow)) {
        return Exit::killed(sys::now(), sys::now(), None);
    }
    launch.owner = launch.owner.take().map(user::with_groups);
    let (owner, mut scratch) = (launch.owner.clone(), None);
    let exit = make_job_folder(shepherd, &launch)
        .map_err(unprepared)
        .and_then(|()| {
            let prepared = user::act_as(owner.as_ref(), || prepare(shepherd, file, &mut launch, &mut scratch));
            prepared.map_err(|error| fault(Cause::Setup, "cannot become the job's owner", &error))?
        })
        .map(|(command, streams)| run(shepherd, file, &launch, command, streams));
    match (scratch, &owner) {
        (Some(scratch), None) => shepherd.scratch.put_away(sys::path(&scratch), layout::PRIVATE),
        (Some(scratch), Some(owner)) => _ = user::act_as(Some(owner), || sys::remove_tree(sys::path(&scratch))),
        (None, _) => {}
    }
    if shepherd.is_spool_there() {
        remove_job_folder(shepherd, &launch);
    }
    exit.unwrap_or_else(|fault| Exit::without_start(fault, sys::now()))
}

fn remove_job_folder(shepherd: &Shepherd, launch: &Launch) {
    let layout = &shepherd.layout;
    if matches!(launch.program.body, Body::Script(_)) {
        let _ = fs::remove_file(layout.job_script(launch.run));
    }
    if launch.host_file.is_some() {
        let _ = fs::remove_file(layout.host_file(launch.run));
    }
    shepherd.job_folder.put_away(&layout.job_folder(launch.run), job_folder_mode(launch));
}

fn unprepared(error: FileError) -> Fault {
    fault(Cause::Setup, format_args!("cannot {} {}", error.action, error.path.display()), &error.cause)
}

fn job_folder_mode(launch: &Launch) -> u32 {
    if launch.owner.is_some() { 0o755 } else { layout::PRIVATE }
}

/// The folder stays the shepherd's, so that it can write there without following a link of the job's.
fn make_job_folder(shepherd: &Shepherd, launch: &Launch) -> Result<(), FileError> {
    let (layout, run) = (&shepherd.layout, launch.run);
    let folder = layout.job_folder(run);
    if !shepherd.job_folder.take_as(&folder) {
        let make = || shepherd.once_there_is_room(|| layout::make_folder(&folder, job_folder_mode(launch)));
        // Somebody may have removed the folder above it.
        make().or_else(|error| layout.make_folders().map_or(Err(error), |()| make())).on_file("create", &folder)?;
    }
    if let Body::Script(script) = &launch.program.body {
        let path = layout.job_script(run);
        let write = || {
            let mut file = File::options().write(true).create(true).truncate(true).mode(layout::PRIVATE).open(&path)?;
            file.write_all(script)?;
            if let Some(owner) = &launch.owner {
                fchown(&file, Some(owner.uid), Some(owner.gid))?;
            }
            Ok(())
        };
        shepherd.once_there_is_room(write).on_file("write", &path)?;
    }
    if let Some(text) = &launch.host_file {
        let path = layout.host_file(run);
        shepherd.once_there_is_room(|| fs::write(&path, text)).on_file("write", &path)?;
    }
    Ok(())
}

/// All that touches a path of the job's choosing, and so is done as its owner. `scratch` gets the folder to remove.
fn prepare(
    shepherd: &Shepherd,
    file: &RunFile,
    launch: &mut Launch,
    scratch: &mut Option<BString>,
) -> Result<(Invocation, OpenStreams), Fault> {
    // Looking into it needs the same permission as changing into it.
    fs::metadata(sys::path(&launch.directory).join(".")).map_err(|error| {
        Fault::new(Cause::Directory, format!("error: can't chdir to {}: {}", launch.directory, sys::describe(&error)))
    })?;
    let made = if shepherd.scratch.take_as(sys::path(&launch.scratch)) {
        Ok(launch.scratch.clone())
    } else {
        make_scratch(&launch.scratch)
    };
    let made = made.on_file("create", sys::path(&launch.scratch)).map_err(unprepared)?;
    let scratch = scratch.insert(made).clone();
    let _ = file.append(&Entry::Scratch(scratch.clone()));
    let streams = OpenStreams::open(launch, &shepherd.layout)?;
    for (name, path) in ["stdin", "stdout", "stderr"].iter().zip(&streams.paths) {
        launch.facts.insert(format!("SGE_{}_PATH", name.to_uppercase()).into(), path.clone());
        launch.placeholders.add(&format!("{name}_path"), path.clone());
    }
    launch.facts.extend(streams.display.clone().map(|display| ("DISPLAY".into(), display.into())));
    program::complete_environment(launch, scratch, shepherd.identity, &shepherd.layout);
    Ok((program::command(launch, &shepherd.layout), streams))
}

/// Another spool or host may have the usual name, so the folder is created exclusively.
pub(super) fn make_scratch(usual: &BString) -> io::Result<BString> {
    let mut path = usual.clone();
    loop {
        match DirBuilder::new().mode(0o700).create(sys::path(&path)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                path =
                    [usual, format!(".{:08x}", getrandom::u32().map_err(io::Error::other)?).as_bytes()].concat().into()
            }
            other => return other.map(|()| path),
        }
    }
}

fn run(shepherd: &Shepherd, file: &RunFile, launch: &Launch, command: Invocation, streams: OpenStreams) -> Exit {
    let mut watch = Watch::new(shepherd, file, launch, streams.session.as_ref().or(shepherd.lifeline.as_ref()));
    let mut exit = match launch.before.iter().try_for_each(|hook| run_hook(hook, launch, &streams, &mut watch)) {
        _ if watch.is_told_to_stop() => Exit::killed(sys::now(), sys::now(), None),
        Ok(()) => run_program(shepherd, file, launch, command, &streams, &mut watch)
            .unwrap_or_else(|fault| Exit::without_start(fault, sys::now())),
        Err(fault) => Exit::without_start(fault, sys::now()),
    };
    if exit.began.is_some() {
        for hook in &launch.after {
            let fault = run_hook(hook, launch, &streams, &mut watch).err();
            exit.fault = exit.fault.or(fault);
        }
    }
    watch.kill_what_is_left(&[]);
    streams.close();
    exit
}

fn run_program(
    shepherd: &Shepherd,
    file: &RunFile,
    launch: &Launch,
    command: Invocation,
    streams: &OpenStreams,
    watch: &mut Watch<'_>,
) -> Result<Exit, Fault> {
    if let Some(exit) = streams.input_pipe().and_then(|pipe| watch.until_writer_of(pipe)) {
        return Ok(exit);
    }
    let unopened = |error: io::Error| fault(Cause::Streams, "cannot read the script", &error);
    let script = if program::reads_script_from_input(launch) {
        Some(File::open(shepherd.layout.job_script(launch.run)).map_err(unopened)?)
    } else {
        None
    };
    let [input, output, errors] = &streams.files;
    let descriptors = [script.as_ref().unwrap_or(input), output, errors].map(AsFd::as_fd);
    let bounds = program::bounds(launch, streams.terminal);
    // What the hooks have started is theirs, and may serve the epilog.
    let hooks_processes = if launch.before.is_empty() {
        Vec::new()
    } else {
        sys::tree::descendants().iter().map(|process| process.identity).collect()
    };
    watch.cgroup = make_cgroup(shepherd, file, launch);
    let limits_memory = [Limited::Virtual, Limited::Data].iter().any(|what| launch.limits.of(*what).hard.is_finite());
    let earlier_errors = if limits_memory { streams.length_of_errors() } else { None };
    let (began, stopwatch) = (sys::now(), Instant::now());
    let started = command.spawn(descriptors, bounds, watch.cgroup.as_ref());
    let started = started.map_err(|error| program::not_started(&command, launch, &error));

    let status = started.map(|pid| {
        if let Some(session) = Identity::of(pid) {
            let _ = file.append(&Entry::Started(session));
        }
        watch.until_end_of(pid, Part::Program)
    });
    let (ended, lasted) = (sys::now(), Some(stopwatch.elapsed()));
    watch.kill_what_is_left(&hooks_processes);
    let status = status?;
    let speaks_of_memory = |start| {
        let said = user::act_as(launch.owner.as_ref(), || streams.errors_since(start));
        said.and_then(|said| said).is_ok_and(|said| said.lines().any(refused_memory::is_complaint))
    };
    Ok(Exit {
        was_refused_memory: status.code() != 0 && earlier_errors.is_some_and(speaks_of_memory),
        began: Some(began),
        ended,
        lasted,
        status,
        fault: watch.breach.take(),
        usage: watch.meter.usage,
    })
}

/// It is named in the run's file first, so that recovery finds it.
fn make_cgroup(shepherd: &Shepherd, file: &RunFile, launch: &Launch) -> Option<Cgroup> {
    if !launch.may_use_cgroup {
        return None;
    }
    let parent = shepherd.cgroups.as_ref()?;
    let (mut kept, barred) = (shepherd.cgroup.lock().ok()?.take(), barred_devices(launch.only_gpus.as_deref()));
    if let Some(unfit) = kept.take_if(|kept| kept.barred != barred) {
        unfit.remove();
    }
    let new = || cgroup::path_for(parent, &shepherd::mark(shepherd.identity, launch.run));
    let path = kept.as_ref().map_or_else(new, |kept| kept.path.clone());
    file.append(&Entry::Cgroup(path.clone())).ok()?;
    kept.or_else(|| Some(Cgroup::create(&path).ok()?.barring(barred)))
}

pub(super) fn barred_devices(only_gpus: Option<&[Gpu]>) -> Vec<Barred> {
    match only_gpus {
        Some(own) if user::uid() == user::ROOT => gpu_devices::barred_beside(own, machine::PROC.as_ref()),
        _ => Vec::new(),
    }
}

fn run_hook(hook: &Hook, launch: &Launch, streams: &OpenStreams, watch: &mut Watch<'_>) -> Result<(), Fault> {
    let (cause, name, part) = match hook.kind {
        HookKind::Prolog => (Cause::Prolog, "prolog", Part::Preparation),
        HookKind::ParallelStart => (Cause::ParallelStart, "pe_start", Part::Preparation),
        HookKind::ParallelStop => (Cause::ParallelStop, "pe_stop", Part::CleanUp),
        HookKind::Epilog => (Cause::Epilog, "epilog", Part::CleanUp),
    };
    let start = || {
        let mut command = site_command(&hook.command, launch, &launch.placeholders)?;
        streams.attach(&mut command)?;
        command.stdin(Stdio::null()).spawn()
    };
    // A run that has not begun can simply wait again, but nothing would make up for its epilog.
    let patience = if part == Part::CleanUp { CLEAN_UP_PATIENCE } else { Duration::ZERO };
    let pid = process::outlasting_shortage(patience, start)
        .map_err(|error| fault(cause, format_args!("cannot start the {name} \"{}\"", hook.command), &error))?
        .id();
    let status = watch.until_end_of(pid, part);
    let cause = match status {
        Status::Exited(0) => return Ok(()),
        Status::Exited(99) => Cause::Rescheduled,
        Status::Exited(100) => Cause::Application,
        _ => cause,
    };
    Err(Fault::new(cause, format!("exit_status of {name} = {}", status.code())))
}
