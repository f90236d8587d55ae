//! One run from start to end: its folders, its hooks and its program.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Stdio;

use bstr::BString;

use super::program::{self, site_command};
use super::run_file::{Entry, RunFile};
use super::shepherd::{self, Shepherd};
use super::streams::OpenStreams;
use super::watch::{Part, Watch};
use crate::model::launch::{Body, Hook, HookKind, Launch, Order};
use crate::model::run::{Cause, Exit, Fault, Status};
use crate::sys::process::Confinement;
use crate::sys::tree::Identity;
use crate::sys::{self, OnFile};

pub fn make(shepherd: &Shepherd, file: &RunFile, mut launch: Launch) -> Exit {
    if file.story().is_ok_and(|story| matches!(story.order, Order::Terminate | Order::KillNow)) {
        return Exit::killed(sys::now(), sys::now(), None);
    }
    let mut folders = Vec::new();
    let exit = prepare(shepherd, file, &mut launch, &mut folders).map(|streams| run(shepherd, file, &launch, streams));
    folders.iter().for_each(|folder| sys::remove_tree(folder));
    exit.unwrap_or_else(|fault| Exit::without_start(fault, sys::now()))
}

/// Makes what the job needs, and adds to `folders` those that must go afterwards.
fn prepare(
    shepherd: &Shepherd,
    file: &RunFile,
    launch: &mut Launch,
    folders: &mut Vec<PathBuf>,
) -> Result<OpenStreams, Fault> {
    let (layout, run) = (&shepherd.layout, launch.run);
    let unprepared = |error: sys::FileError| Fault::new(Cause::Setup, error.to_string());
    sys::layout::private_folder(&layout.job_folder(run))
        .on_file("create", &layout.job_folder(run))
        .map_err(unprepared)?;
    folders.push(layout.job_folder(run));
    if let Body::Script(script) = &launch.program.body {
        let path = layout.job_script(run);
        fs::write(&path, script)
            .and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(0o700)))
            .on_file("write", &path)
            .map_err(unprepared)?;
    }
    if let Some(text) = &launch.host_file {
        fs::write(layout.host_file(run), text).on_file("write", &layout.host_file(run)).map_err(unprepared)?;
    }
    // Looking into it needs the same permission as changing into it.
    fs::metadata(sys::path(&launch.directory).join(".")).map_err(|error| {
        Fault::new(Cause::Directory, format!("error: can't chdir to {}: {}", launch.directory, sys::describe(&error)))
    })?;
    let scratch = make_scratch(&launch.scratch).on_file("create", sys::path(&launch.scratch)).map_err(unprepared)?;
    folders.push(sys::path(&scratch).to_owned());
    let _ = file.append(&Entry::Scratch(scratch.clone()));
    let streams = OpenStreams::open(&launch.streams, layout)?;
    for (name, path) in ["stdin", "stdout", "stderr"].iter().zip(&streams.paths) {
        launch.environment.insert(format!("SGE_{}_PATH", name.to_uppercase()).into(), path.clone());
        launch.placeholders.add(&format!("{name}_path"), path.clone());
    }
    let mark = shepherd::mark(shepherd.identity, run).into();
    launch.environment.extend(
        [("TMPDIR", scratch.clone()), ("TMP", scratch), (shepherd::MARK, mark)]
            .map(|(name, value)| (name.into(), value)),
    );
    Ok(streams)
}

/// Another spool or host may have the usual name, so the folder is created exclusively.
fn make_scratch(usual: &BString) -> io::Result<BString> {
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

fn run(shepherd: &Shepherd, file: &RunFile, launch: &Launch, streams: OpenStreams) -> Exit {
    let mut watch = Watch::new(shepherd, file, launch, streams.session.as_ref());
    let mut exit = match launch.before.iter().try_for_each(|hook| run_hook(hook, launch, &streams, &mut watch)) {
        _ if watch.is_doomed() => Exit::killed(sys::now(), sys::now(), None),
        Ok(()) => run_program(shepherd, file, launch, &streams, &mut watch)
            .unwrap_or_else(|fault| Exit::without_start(fault, sys::now())),
        Err(fault) => Exit::without_start(fault, sys::now()),
    };
    for hook in launch.after.iter().filter(|_| exit.began.is_some()) {
        let fault = run_hook(hook, launch, &streams, &mut watch).err();
        exit.fault = exit.fault.or(fault);
    }
    watch.kill_what_is_left(&[]);
    streams.close();
    exit
}

fn run_program(
    shepherd: &Shepherd,
    file: &RunFile,
    launch: &Launch,
    streams: &OpenStreams,
    watch: &mut Watch<'_>,
) -> Result<Exit, Fault> {
    let mut command = program::command(launch, &shepherd.layout);
    let unopened = |error: io::Error| Fault::new(Cause::Streams, sys::describe(&error));
    streams.attach(&mut command).map_err(unopened)?;
    if program::reads_script_from_input(launch) {
        command.stdin(fs::File::open(shepherd.layout.job_script(launch.run)).map_err(unopened)?);
    }
    Confinement {
        limits: launch.limits.clone(),
        nice: launch.nice,
        threads: launch.threads.clone(),
        terminal: streams.terminal,
    }
    .impose_on(&mut command);
    // What the hooks have started is theirs, and may serve the epilog.
    let hooks_processes = if launch.before.is_empty() {
        Vec::new()
    } else {
        sys::tree::descendants().iter().map(|process| process.identity).collect()
    };
    let began = sys::now();
    let pid = command.spawn().map_err(|error| program::not_started(&command, launch, &error))?.id();
    drop(command);
    Identity::of(pid).iter().for_each(|session| drop(file.append(&Entry::Started(*session))));
    let status = watch.until_end_of(pid, Part::Program);
    let ended = sys::now();
    watch.kill_what_is_left(&hooks_processes);
    Ok(Exit { began: Some(began), ended, status, fault: watch.breach.take(), usage: watch.usage })
}

fn run_hook(hook: &Hook, launch: &Launch, streams: &OpenStreams, watch: &mut Watch<'_>) -> Result<(), Fault> {
    let (cause, name, part) = match hook.kind {
        HookKind::Prolog => (Cause::Prolog, "prolog", Part::Preparation),
        HookKind::ParallelStart => (Cause::ParallelStart, "pe_start", Part::Preparation),
        HookKind::ParallelStop => (Cause::ParallelStop, "pe_stop", Part::CleanUp),
        HookKind::Epilog => (Cause::Epilog, "epilog", Part::CleanUp),
    };
    let mut command = site_command(&hook.command, launch, &launch.placeholders);
    Confinement::default().impose_on(&mut command);
    let started = streams.attach(&mut command).and_then(|()| command.stdin(Stdio::null()).spawn());
    let pid = started
        .map_err(|error| {
            Fault::new(cause, format!("cannot start the {name} \"{}\": {}", hook.command, sys::describe(&error)))
        })?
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
