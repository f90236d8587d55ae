//! The session: which jobs it has submitted, and whose results it has handed out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Instant;

use serde_json::{Value, json};

use crate::child::call;
use crate::errors::{Code, Failure, Outcome};

const ALL: &str = "DRMAA_JOB_IDS_SESSION_ALL";
const ANY: &str = "DRMAA_JOB_IDS_SESSION_ANY";

/// A single value is a list of one.
pub type Template = BTreeMap<String, Vec<String>>;

#[derive(Default)]
struct Session {
    contact: String,
    /// Those whose results have not been handed out.
    open: BTreeSet<String>,
    /// Results that are known already.
    ended: BTreeMap<String, Value>,
    disposed: BTreeSet<String>,
}

/// It is never held during a call.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);

fn with<T>(act: impl FnOnce(&mut Session) -> T) -> Outcome<T> {
    Ok(SESSION.lock().ok().and_then(|mut session| session.as_mut().map(act)).ok_or(Code::NoSession)?)
}

pub fn require() -> Outcome {
    with(|_| ())
}

/// With an earlier session's contact string, it takes over those of that session's jobs that have not ended.
pub fn begin(contact: &str) -> Outcome {
    let opened = call(&json!({"open": {"contact": contact}}))?;
    let contact = opened["contact"].as_str().unwrap_or_default().to_owned();
    let mut session = SESSION.lock().ok().filter(|session| session.is_none()).ok_or(Code::AlreadyActive)?;
    *session = Some(Session { contact, open: strings(&opened["jobs"]).into_iter().collect(), ..Session::default() });
    Ok(())
}

pub fn end() -> Outcome {
    Ok(SESSION.lock().ok().and_then(|mut session| session.take()).map(drop).ok_or(Code::NoSession)?)
}

pub fn contact() -> String {
    with(|session| session.contact.clone()).unwrap_or_default()
}

pub fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

pub fn submit(template: &Template, bulk: Option<[u32; 3]>) -> Outcome<Vec<String>> {
    let contact = with(|session| session.contact.clone())?;
    let jobs = strings(&call(&json!({"submit": {"template": template, "bulk": bulk, "contact": contact}}))?);
    with(|session| session.open.extend(jobs.clone())).map(|()| jobs)
}

pub fn status(job: &str) -> Outcome<Value> {
    require().and_then(|()| call(&json!({"status": {"job": job}})))
}

/// With the session's own jobs in place of `everything`.
fn expanded(jobs: &[String], everything: &str) -> Outcome<Vec<String>> {
    with(|session| {
        let each = |job: &String| if job == everything { session.open.clone() } else { [job.clone()].into() };
        jobs.iter().flat_map(each).collect::<BTreeSet<_>>().into_iter().collect()
    })
}

pub fn control(job: &str, action: &str) -> Outcome {
    match call(&json!({"control": {"jobs": expanded(&[job.to_owned()], ALL)?, "action": action}})) {
        Err(Failure(Code::InvalidJob | Code::Suspend | Code::Resume, _)) if job == ALL => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn collect(jobs: &[String], all: bool, seconds: Option<u64>) -> Outcome {
    let Value::Object(results) = call(&json!({"wait": {"jobs": jobs, "all": all, "seconds": seconds}}))? else {
        return Ok(());
    };
    with(|session| session.ended.extend(results.into_iter().filter(|(job, _)| !session.disposed.contains(job))))
}

impl Session {
    fn dispose(&mut self, job: &str) -> Option<(String, Value)> {
        let result = self.ended.remove_entry(job)?;
        self.open.remove(job);
        self.disposed.insert(job.to_owned());
        Some(result)
    }
}

pub fn synchronize(jobs: &[String], seconds: Option<u64>, dispose: bool) -> Outcome {
    let jobs = expanded(jobs, ALL)?;
    collect(&jobs, true, seconds)?;
    with(|session| {
        if dispose {
            for job in &jobs {
                _ = session.dispose(job);
            }
        }
    })
}

/// Each result is handed out once, even among threads.
pub fn wait(job: &str, seconds: Option<u64>) -> Outcome<(String, Value)> {
    let began = Instant::now();
    loop {
        let take = |session: &mut Session| {
            let known = if job == ANY {
                session.ended.keys().find(|job| session.open.contains(*job)).cloned()
            } else {
                Some(job.to_owned())
            };
            session.dispose(&known?)
        };
        if let Some(result) = with(take)? {
            return Ok(result);
        }
        let jobs = expanded(&[job.to_owned()], ANY)?;
        if jobs.is_empty() || with(|session| session.disposed.contains(job))? {
            return Err(Failure(Code::InvalidJob, format!("the result of {job} has been handed out already")));
        }
        // Another thread may add to the session, so its jobs are looked up anew each second.
        let left = seconds.map(|seconds| seconds.saturating_sub(began.elapsed().as_secs()));
        let slice = if job == ANY { Some(left.map_or(1, |left| left.min(1))) } else { left };
        match collect(&jobs, false, slice) {
            Err(Failure(Code::Timeout, _)) if slice != left => {}
            outcome => outcome?,
        }
    }
}
