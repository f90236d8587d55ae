//! `-on_end`: starting a job's command on the spool's own machine, and hearing of its end.

use std::time::Duration;

use bstr::BString;

use super::{environment, resource_ids};
use crate::model::end_command::{EndRun, EndedJob};
use crate::model::ids::{RunId, TaskId};
use crate::model::launch::{Body, Effect, Launch, Program};
use crate::model::queue::{Limit, Limited, StartMode};
use crate::model::run::Exit;
use crate::model::streams::{Destination, Streams};
use crate::ops::{events, scheduler_log};
use crate::render::events::{Happening, Tasks};
use crate::render::log::Trouble;
use crate::state::Spool;
use crate::store::Stored;
use crate::sys;

const SHELL: &str = "/bin/sh";
/// The job's folder may be gone, or on another machine.
const IN_FOLDER: &str = r#"cd -- "$0" 2>/dev/null || cd; exec /bin/sh -c "$1""#;

/// A backup that is only being looked at starts none.
pub(in crate::ops) fn is_any_due(spool: &Spool) -> bool {
    spool.end_commands.next_owner().is_some() && !spool.site.is_copy()
}

pub(in crate::ops) fn start_those_due(spool: &mut Spool) -> Stored {
    while is_any_due(spool) {
        let (serial, started, boot) = (spool.header.take_run_serial(), spool.now(), spool.header.boot().to_owned());
        let run_for = |job: &EndedJob| EndRun { id: RunId { job: job.id, task: TaskId(0), serial }, started, boot };
        let Some((id, job)) = spool.end_commands.start_next(&spool.store, run_for)? else { break };
        if spool.cluster().settings.end_command_time.is_zero() {
            spool.end_commands.remove(&spool.store, id)?;
        } else {
            spool.outbox.add(Effect::Launch(Box::new(launch(spool, id, &job))));
        }
    }
    Ok(())
}

pub(super) fn end(spool: &mut Spool, id: RunId, exit: &Exit) -> Stored {
    if exit.fault.is_some() || exit.status.code() != 0 {
        scheduler_log::log_error(spool, &Trouble::EndCommand { job: id.job, exit });
        if let Some(job) = spool.end_commands.job_of(&spool.store, id)? {
            events::record_here(spool, Happening::EndCommandFailed(Tasks::whole(job.id, &job.owner), exit));
        }
    }
    spool.outbox.add(Effect::Forget(id));
    spool.end_commands.remove(&spool.store, id)
}

pub(super) fn launch(spool: &Spool, run: RunId, job: &EndedJob) -> Launch {
    let (EndedJob { details, tally, .. }, layout) = (job, spool.layout());
    let home = details.origin.variable("HOME").cloned().unwrap_or_else(|| "/".into());
    let mut environment = environment::of_owner(details, &job.owner, home.clone(), SHELL.into());
    let path = details.origin.variable("PATH").cloned().unwrap_or_else(|| environment::DEFAULT_PATH.into());
    environment.entry("PATH".into()).or_insert(path);
    let counts = [
        ("JOB_ID", job.id.0),
        ("QSPOOL_TASKS", job.tasks),
        ("QSPOOL_DONE", tally.done),
        ("QSPOOL_FAILED", tally.failed),
        ("QSPOOL_DELETED", tally.deleted),
        ("QSPOOL_UNRUN", tally.unrun),
    ];
    let texts = [("JOB_NAME", job.name.as_str()), ("QSPOOL_STATUS", job.status()), ("SGE_CELL", &layout.cell)];
    let mut facts = Vec::from_iter(counts.map(|(name, count)| (name, BString::from(count.to_string()))));
    facts.extend(texts.map(|(name, text)| (name, text.into())));
    facts.push(("SGE_ROOT", sys::bytes(&layout.root)));
    facts.extend(details.origin.variable("QSPOOL_ROOT").map(|_| ("QSPOOL_ROOT", sys::bytes(&layout.root))));
    let (folder, command) =
        (details.directory.clone().unwrap_or(home), details.end_command.clone().unwrap_or_default());
    let time = Limit { soft: f64::INFINITY, hard: spool.cluster().settings.end_command_time.as_secs_f64() };
    let nowhere = Destination { path: "/dev/null".into(), default_name: BString::default() };
    Launch {
        run,
        owner: spool.header.credentials(details.origin.uid, details.origin.gid),
        program: Program {
            body: Body::Direct(SHELL.into()),
            arguments: vec!["-c".into(), IN_FOLDER.into(), folder, command],
            chosen_shell: None,
            queue_shell: SHELL.into(),
            start_mode: StartMode::Unix,
            login_shells: Vec::new(),
            path_front: BString::default(),
        },
        environment,
        facts: facts.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        directory: "/".into(),
        streams: Streams::Files { input: None, output: nowhere, errors: None, terminal: false },
        scratch: format!("/tmp/{}.on_end", job.id).into(),
        host_file: None,
        limits: [(Limited::RunTime, time)].into_iter().collect(),
        process_limits: Vec::new(),
        resident_limit: None,
        may_use_cgroup: spool.cluster().global.settings.use_cgroups,
        only_gpus: spool
            .cluster()
            .host(spool.header.host())
            .and_then(|host| resource_ids::only_gpus(spool.cluster(), host, None)),
        nice: 0,
        umask: details.umask,
        makes_folders: false,
        threads: Vec::new(),
        wants_warning: false,
        grace: Duration::ZERO,
        before: Vec::new(),
        after: Vec::new(),
        methods: Default::default(),
        placeholders: Default::default(),
        placement: None,
    }
}
