//! `qspool __drmaa`: does one call of `libdrmaa.so`, which is read as JSON and answered on the last line.
//!
//! The library stays out of the spool, since any descriptor that its host closed could drop the database's locks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::console;
use super::submission::Submission;
use crate::client::{ABSENCE_PAUSE, Client, ClientError};
use crate::model::details::{HostPath, PathList};
use crate::model::ending::{Ending, Outcome};
use crate::model::holds::Holds;
use crate::model::ids::{JobId, TaskName};
use crate::model::job::{Phase, Suspension, made_valid};
use crate::model::run::Status;
use crate::model::selection::{JobName, JobTasks, Selection};
use crate::model::tasks::TaskRange;
use crate::protocol::{self, Action, Effected, Listing, Notice, Query, Row, States, Subject, request};
use crate::render::notices;
use crate::syntax::job_list::job_tasks;
use crate::syntax::job_options::{JobOptions, QSUB};
use crate::syntax::options::{Stop, Words};
use crate::syntax::{arguments, format};
use crate::sys;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    /// From a library of the first release.
    Init,
    /// Returns the contact string, and the live jobs that have been submitted under it.
    Open {
        contact: String,
    },
    /// A single value is a list of one.
    Submit {
        template: BTreeMap<String, Vec<String>>,
        bulk: Option<(u32, u32, u32)>,
        contact: Option<String>,
    },
    Status {
        job: String,
    },
    Control {
        jobs: Vec<String>,
        action: ControlAction,
    },
    /// Returns all that have ended, once any or all have.
    Wait {
        jobs: Vec<String>,
        all: bool,
        seconds: Option<u64>,
    },
}

/// By the name that the library has a number for.
struct Failure(&'static str, String);

type CallResult<T = Value> = Result<T, Failure>;

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Failure {
        let is_denial = matches!(error, ClientError::Refused(_)) && !error.is_absence();
        Failure(if is_denial { "denied" } else { "communication" }, error.to_string())
    }
}

pub fn main() -> Result<u8> {
    let call = serde_json::from_slice(&console::read_input()?)?;
    let reply = match Client::from_environment().map_err(Failure::from).and_then(|mut client| answer(&mut client, call))
    {
        Ok(value) => json!({"value": value}),
        Err(Failure(error, text)) => json!({"error": error, "text": text}),
    };
    console::print(format!("\n{reply}\n")).map(|()| 0)
}

fn answer(client: &mut Client, call: Call) -> CallResult {
    match call {
        Call::Init => Ok(client.scheduler()?.spool.into()),
        Call::Open { contact } => open(client, contact),
        Call::Submit { template, bulk, contact } => submit(client, &template, bulk, contact),
        Call::Status { job } => status(client, &job).map(Value::from),
        Call::Control { jobs, action } => control(client, &jobs, action).map(|()| Value::Null),
        Call::Wait { jobs, all, seconds } => wait(client, &jobs, all, seconds.map(Duration::from_secs)),
    }
}

/// A contact string that names no session begins a new one.
fn open(client: &mut Client, contact: String) -> CallResult {
    const LONGEST_CONTACT: usize = 512;
    if contact.len() > LONGEST_CONTACT {
        return Err(Failure("value", format!("a contact string has at most {LONGEST_CONTACT} bytes")));
    } else if !contact.starts_with("session=") {
        let (host, number) = (client.scheduler()?.host, getrandom::u64().unwrap_or(sys::now().0 as u64));
        return Ok(json!({"contact": format!("session={host}.{}.{number}", std::process::id()), "jobs": []}));
    }
    let listing =
        client.list(Query { states: States::live(), drmaa_session: Some(contact.clone()), ..Query::default() })?;
    let names = |row: &Row| match &row.tasks {
        Some((range, tasks)) => tasks.numbers().map(|at| format!("{}.{}", row.job, range.task_at(at))).collect(),
        None => vec![row.job.to_string()],
    };
    Ok(json!({"contact": contact, "jobs": Vec::from_iter(listing.rows.iter().flat_map(names))}))
}

fn submit(
    client: &mut Client,
    template: &BTreeMap<String, Vec<String>>,
    bulk: Option<(u32, u32, u32)>,
    contact: Option<String>,
) -> CallResult {
    let many = |name: &str| template.get(&format!("drmaa_{name}")).map_or(&[][..], Vec::as_slice);
    let one = |name: &str| many(name).first().filter(|value| !value.is_empty());
    let (invalid, denied) =
        (|why: String| Failure("value", why), |error: anyhow::Error| Failure("denied", error.to_string()));
    let mut words: Vec<String> = ["-b", "y", "-shell", "n"].map(str::to_owned).into();
    let native = shell_words::split(one("native_specification").map_or("", String::as_str))
        .map_err(|error| invalid(error.to_string()))?;
    let stop = QSUB.read(&mut JobOptions::new(sys::now()), &mut Words::new(native.iter().cloned().map(Into::into)));
    if stop.map_err(|error| Failure("denied", error.to_string()))? != Stop::End {
        return Err(Failure("denied", "the native specification holds a word that belongs to no option".to_owned()));
    }
    words.extend(native);
    let options = [
        ("-N", one("job_name").map(|name| made_valid(name))),
        ("-j", one("join_files").cloned()),
        ("-l", one("wct_hlimit").map(|time| format!("h_rt={}", duration(time)))),
        ("-l", one("wct_slimit").map(|time| format!("s_rt={}", duration(time)))),
        ("-M", Some(many("v_email").join(",")).filter(|list| !list.is_empty())),
        ("-m", one("block_email").filter(|blocks| *blocks == "1").map(|_| "n".to_owned())),
        ("-t", bulk.map(|(first, last, step)| format!("{first}-{last}:{step}"))),
        ("-wd", one("wd").map(|path| filled_in(path))),
    ];
    words.extend(
        options
            .into_iter()
            .filter_map(|(option, value)| Some(["-hard".to_owned(), option.to_owned(), value?]))
            .flatten(),
    );
    words.extend(one("js_state").filter(|state| *state == "drmaa_hold").map(|_| "-h".to_owned()));
    words.push(
        one("remote_command")
            .ok_or_else(|| Failure("denied", "the template has no drmaa_remote_command".to_owned()))?
            .clone(),
    );
    let words = Words::new(words.into_iter().chain(many("v_argv").iter().cloned()).map(Into::into));
    let mut submission = Submission::read(&QSUB, words, client, false).map_err(denied)?;
    let spec = &mut submission.spec;
    spec.attributes.drmaa_session = contact.map(Into::into);
    for (name, paths) in [
        ("input_path", &mut spec.details.input),
        ("output_path", &mut spec.details.output),
        ("error_path", &mut spec.details.errors),
    ] {
        // The host before the colon says where the file is, and ours are shared.
        let path = one(name).map(|path| {
            path.split_once(':').filter(|(host, _)| !host.contains('/')).map_or(path.as_str(), |(_, path)| path)
        });
        if let Some(path) = path {
            *paths = PathList(vec![HostPath { host: None, path: filled_in(path).into() }]);
        }
    }
    spec.details.variables.extend(
        many("v_env")
            .iter()
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.into(), Some(value.into()))),
    );
    if let Some(time) = one("start_time") {
        spec.attributes.start_after = Some(arguments::partial_time(time, sys::now()).map_err(invalid)?);
    }
    let submitted =
        submission.send("qsub", client).map_err(denied)?.notices.into_iter().find_map(|notice| match notice {
            Notice::Submitted { job, array, .. } => Some((job, array)),
            _ => None,
        });
    Ok(
        match submitted
            .ok_or_else(|| Failure("denied", "the options only verify, and nothing was submitted".to_owned()))?
        {
            (job, Some(range)) if bulk.is_some() => {
                (0..range.count()).map(|at| format!("{job}.{}", range.task_at(at))).collect()
            }
            (job, _) => json!([job.to_string()]),
        },
    )
}

/// `[[h:]m:]s` as `h:m:s`.
fn duration(text: &str) -> String {
    "0:".repeat(2_usize.saturating_sub(text.matches(':').count())) + text
}

fn filled_in(path: &str) -> String {
    path.replace("$drmaa_hd_ph$", "$HOME").replace("$drmaa_wd_ph$", ".").replace("$drmaa_incr_ph$", "$TASK_ID")
}

/// One task, or without a range, a whole job.
struct Named(JobId, Option<TaskRange>);

impl Named {
    fn parse(text: &str) -> CallResult<Named> {
        match job_tasks(text) {
            Ok(JobTasks { job: JobName::Number(id), tasks }) => Ok(Named(id, tasks)),
            _ => Err(unknown(text)),
        }
    }

    fn is_among(&self, job: JobId, tasks: Option<(TaskRange, &crate::model::tasks::TaskSet)>) -> bool {
        self.0 == job && self.1.zip(tasks).is_none_or(|(wanted, (range, tasks))| range.select(wanted).overlaps(tasks))
    }
}

fn unknown(job: &str) -> Failure {
    Failure("job", format!("there is no job {job}"))
}

/// What a listing has of each job, by number.
struct Found<'a>(BTreeMap<JobId, (Vec<&'a Row>, Vec<&'a Ending>)>, BTreeMap<TaskName, &'a Ending>);

enum TaskRecord<'a> {
    Live(&'a Row),
    Ended(&'a Ending),
}

impl<'a> Found<'a> {
    fn new(listing: &'a Listing) -> Found<'a> {
        let mut found = Found(BTreeMap::new(), BTreeMap::new());
        for row in &listing.rows {
            found.0.entry(row.job).or_default().0.push(row);
        }
        for ending in &listing.finished {
            found.0.entry(ending.job).or_default().1.push(ending);
            found.1.extend(
                ending.task_ids().filter(Option::is_some).map(|task| (TaskName { job: ending.job, task }, ending)),
            );
        }
        found
    }

    fn place(&self, text: &str) -> CallResult<TaskRecord<'a>> {
        let named = Named::parse(text)?;
        let task = named.1.map(|range| range.task_at(0));
        let (rows, endings) = self.0.get(&named.0).ok_or_else(|| unknown(text))?;
        let single = self.1.get(&TaskName { job: named.0, task }).map(|ending| TaskRecord::Ended(ending));
        let live = || {
            rows.iter()
                .find(|row| named.is_among(row.job, row.tasks.as_ref().map(|(range, tasks)| (*range, tasks))))
                .map(|row| TaskRecord::Live(row))
        };
        let whole = || {
            endings
                .iter()
                .filter(|ending| task.is_none() || ending.array.is_none())
                .min_by_key(|ending| ending.outcome.succeeded())
                .map(|ending| TaskRecord::Ended(ending))
        };
        single.or_else(live).or_else(whole).ok_or_else(|| unknown(text))
    }
}

fn look_up(client: &mut Client, jobs: &[String]) -> CallResult<Listing> {
    Ok(find(client, &numbers(jobs)?)?)
}

fn numbers(jobs: &[String]) -> CallResult<Vec<JobId>> {
    let mut ids = jobs.iter().map(|job| Named::parse(job).map(|named| named.0)).collect::<CallResult<Vec<_>>>()?;
    ids.dedup();
    Ok(ids)
}

fn find(client: &mut Client, ids: &[JobId]) -> Result<Listing, ClientError> {
    if ids.is_empty() {
        Ok(Listing::default())
    } else {
        client.find(ids.iter().copied().map(JobName::Number).collect())
    }
}

fn status(client: &mut Client, job: &str) -> CallResult<&'static str> {
    let state = match Found::new(&look_up(client, &[job.to_owned()])?).place(job)? {
        TaskRecord::Ended(Ending {
            outcome: Outcome::Ran { status: Status::Exited(_), deleted: false, .. }, ..
        }) => {
            return Ok("done");
        }
        TaskRecord::Ended(_) => return Ok("failed"),
        TaskRecord::Live(row) => row.state,
    };
    Ok(match (state.phase, state.holds.contains(Holds::USER), !(state.holds - Holds::USER).is_empty()) {
        (Phase::Error, ..) => "failed",
        (Phase::Suspended(Suspension::Job), ..) => "user_suspended",
        (Phase::Suspended(_), ..) => "system_suspended",
        (Phase::Running | Phase::Finished, ..) => "running",
        (Phase::Waiting, true, true) => "user_system_on_hold",
        (Phase::Waiting, true, false) => "user_on_hold",
        (Phase::Waiting, false, true) => "system_on_hold",
        (Phase::Waiting, false, false) => "queued",
    })
}

fn selection(jobs: &[String]) -> CallResult<Selection> {
    let jobs =
        jobs.iter().map(|job| Named::parse(job).map(|Named(id, tasks)| JobTasks { job: JobName::Number(id), tasks }));
    Ok(Selection { jobs: jobs.collect::<CallResult<_>>()?, users: Vec::new() })
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ControlAction {
    Suspend,
    Resume,
    Hold,
    Release,
    Terminate,
}

/// With several jobs, those that have ended meanwhile are no fault.
fn control(client: &mut Client, names: &[String], action: ControlAction) -> CallResult<()> {
    let jobs = selection(names)?;
    let holds = |set, release| request::Alter::holds(jobs.clone(), set, release);
    let switch = |action| request::Control {
        commands: vec![protocol::Command { action, subject: Subject::Jobs, names: names.to_vec() }],
        force: false,
    };
    let report = match action {
        // With no jobs, a request would mean all of the user's.
        _ if names.is_empty() => return Ok(()),
        ControlAction::Suspend => client.ask(switch(Action::Suspend))?,
        ControlAction::Resume => client.ask(switch(Action::Unsuspend))?,
        ControlAction::Hold => client.ask(holds(Holds::USER, Holds::empty()))?,
        ControlAction::Release => client.ask(holds(Holds::empty(), Holds::USER))?,
        ControlAction::Terminate => client.ask(request::Delete { jobs: jobs.clone(), force: false })?,
    };
    let failure = |notice: &Notice| match notice {
        Notice::Denied(why) => Some(Failure("authorisation", why.clone())),
        _ if names.len() > 1 => None,
        Notice::NotStarted(_) | Notice::Task { result: Effected::AlreadySo, .. }
            if matches!(action, ControlAction::Suspend | ControlAction::Resume) =>
        {
            Some(Failure(
                if action == ControlAction::Suspend { "suspend" } else { "resume" },
                notices::line(notice, &report),
            ))
        }
        _ => notice.is_failure().then(|| unknown(&names[0])),
    };
    report.notices.iter().find_map(failure).map_or(Ok(()), Err)
}

/// A job in the error state would never end, so it is deleted and counts as aborted. The history keeps the cause.
fn wait(client: &mut Client, jobs: &[String], all: bool, patience: Option<Duration>) -> CallResult {
    /// A look that has taken long may have waited for the master, and says nothing of its cost.
    const LONGEST_PAUSE: Duration = Duration::from_secs(5);
    let (began, ids, mut pause) = (Instant::now(), numbers(jobs)?, Duration::from_millis(2));
    loop {
        let (asked, mut parked) = (Instant::now(), Vec::new());
        match find(client, &ids) {
            // The jobs go on meanwhile.
            Err(error) if error.is_absence() => pause = ABSENCE_PAUSE,
            listing => {
                let listing = listing?;
                let (found, mut ended) = (Found::new(&listing), serde_json::Map::new());
                for job in jobs {
                    match found.place(job)? {
                        TaskRecord::Ended(ending) => _ = ended.insert(job.clone(), result(ending)),
                        TaskRecord::Live(row) => parked.extend(row.error.as_ref().map(|_| job.clone())),
                    }
                }
                control(client, &parked, ControlAction::Terminate)?;
                if ended.len() == jobs.len() || (!all && !ended.is_empty()) {
                    return Ok(ended.into());
                }
                pause = pause.max((asked.elapsed() * 5).min(LONGEST_PAUSE));
            }
        }
        if parked.is_empty() && patience.is_some_and(|patience| began.elapsed() >= patience) {
            return Err(Failure("timeout", "the time is up, and the job has not ended".to_owned()));
        } else if !sys::process::has_reader() {
            return Err(Failure("communication", "the caller has gone".to_owned()));
        }
        std::thread::sleep(pause);
        client.check_spool_remains()?;
        pause = Duration::from_millis(250).min(pause * 2);
    }
}

fn result(ending: &Ending) -> Value {
    let used = ending.traces.as_ref().map(|traces| traces.usage).unwrap_or_default();
    let (status, began) = if let Outcome::Ran { status, began, .. } = ending.outcome {
        (Some(status), began)
    } else {
        (None, ending.ended)
    };
    let signal = if let Some(Status::Signalled(signal)) = status { signal } else { 0 };
    let usage = [
        ("submission_time", ending.submitted.seconds() as f64),
        ("start_time", began.seconds() as f64),
        ("end_time", ending.ended.seconds() as f64),
        ("exit_status", status.map_or(0, Status::code).into()),
        ("signal", signal.into()),
        ("ru_wallclock", ending.ended.since(began).as_secs_f64()),
        ("cpu", used.cpu()),
        ("ru_utime", used.user_time),
        ("ru_stime", used.system_time),
        ("ru_maxrss", used.max_resident / 1024.0),
        ("ru_minflt", used.minor_faults as f64),
        ("ru_majflt", used.major_faults as f64),
        ("ru_inblock", used.blocks_in as f64),
        ("ru_oublock", used.blocks_out as f64),
        ("ru_nvcsw", used.voluntary_switches as f64),
        ("ru_nivcsw", used.forced_switches as f64),
        ("mem", used.byte_seconds / format::GIBIBYTE),
        ("io", used.transferred / format::GIBIBYTE),
        ("vmem", 0.0),
        ("maxvmem", used.max_virtual_memory),
    ];
    let is_aborted = matches!(ending.outcome, Outcome::Ran { deleted: true, .. });
    let code = if signal == 0 && !is_aborted { status.map(Status::code) } else { None };
    json!({"code": code, "aborted": is_aborted, "signal": (signal > 0).then_some(signal), "usage": usage.map(|(name, value)| format!("{name}={value:.4}"))})
}
