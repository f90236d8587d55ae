//! Having a JSV script check a job, and perhaps correct it.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use bstr::{BString, ByteSlice};

use super::support_files;
use crate::model::ids::JobId;
use crate::model::job::JobSpec;
use crate::model::launch::user_and_program;
use crate::protocol::Refused;
use crate::syntax::jsv;
use crate::sys::dialogue::Dialogue;
use crate::sys::layout::Layout;
use crate::sys::user::Account;
use crate::sys::{self};

/// Unless `SGE_JSV_TIMEOUT` gives other seconds.
const PATIENCE: Duration = Duration::from_secs(10);

pub enum Context<'a> {
    /// Named by `-jsv`, for this command, which prints what the script logs.
    Client(&'a str, fn(&[u8])),
    /// Named by `jsv_url`, for the job that is likely to get this number.
    Server(JobId),
}

/// A script that fails rejects the job.
pub fn verify(
    url: &str,
    context: &Context<'_>,
    account: &Account,
    spec: &mut JobSpec,
    layout: &Layout,
) -> Result<(), Refused> {
    // This may be the first command, before there is a spool. A script that misses them says so itself.
    let _ = support_files::provide_utilities(layout);
    match start(url, context, layout).and_then(|script| converse(script, context, account, spec)) {
        Ok(None) => Ok(()),
        Ok(Some(why)) => Err(Refused::because(why)),
        Err(error) => Err(Refused::because(format!("the JSV script {url} failed: {}", sys::describe(&error)))),
    }
}

pub fn script_path(url: &str) -> &Path {
    Path::new(user_and_script(url).1)
}

fn user_and_script(url: &str) -> (Option<&str>, &str) {
    user_and_program(url.strip_prefix("script:").unwrap_or(url))
}

fn start(url: &str, context: &Context<'_>, layout: &Layout) -> io::Result<Dialogue> {
    let (user, path) = user_and_script(url);
    let mut command = Command::new(path);
    if matches!(context, Context::Server(_)) && layout.is_shared() {
        command.env_clear().env("PATH", format!("{}:{}", layout.programs().display(), super::SYSTEM_PATH));
        if let Some(name) = user {
            super::as_site_user(name)?.impose_on(&mut command)?;
        }
    }
    command.env("SGE_ROOT", &layout.root).env("SGE_CELL", &layout.cell);
    Dialogue::start(command)
}

/// Returns the reason if the job is rejected.
fn converse(
    mut script: Dialogue,
    context: &Context<'_>,
    account: &Account,
    spec: &mut JobSpec,
) -> io::Result<Option<String>> {
    let patience = std::env::var("SGE_JSV_TIMEOUT")
        .ok()
        .and_then(|seconds| seconds.parse::<u32>().ok())
        .map_or(PATIENCE, |seconds| Duration::from_secs(seconds.into()));
    let deadline = Instant::now() + patience;
    spec.demand.owner.clone_from(&account.name);
    let (mut parameters, mut corrected, mut wants_environment) = (jsv::parameters(spec), spec.clone(), false);
    let mut has_edits = false;
    script.say("START\n");
    let verdict = loop {
        let line = script.listen(deadline)?;
        has_edits |= matches!(words(&line).0, b"PARAM" | b"ENV");
        match words(&line) {
            (b"SEND", b"ENV", _) => wants_environment = true,
            (b"STARTED", ..) => script.say(description(spec, context, account, wants_environment)),
            (b"PARAM", name, _)
                if ["VERSION", "CONTEXT", "CLIENT", "USER", "GROUP", "JOB_ID"].contains(&&*name.to_str_lossy()) => {}
            (b"PARAM", name, b"") => drop(parameters.shift_remove(&*name.to_str_lossy())),
            (b"PARAM", name, value) => drop(parameters.insert(name.to_str_lossy().into_owned(), unescaped(value))),
            (b"ENV", change, rest) => {
                let (name, value) = rest.split_once_str(" ").unwrap_or((rest, b""));
                if let Some(exported) = &mut corrected.details.exported {
                    exported.remove(name.as_bstr());
                }
                corrected.details.variables.shift_remove(name.as_bstr());
                corrected.details.variables.extend((change != b"DEL").then(|| (name.into(), Some(unescaped(value)))));
            }
            (b"LOG", _, text) => {
                if let Context::Client(_, log) = context {
                    log(text);
                }
            }
            (b"", ..) => {}
            (b"RESULT", b"STATE", rest) => break BString::from(rest),
            (b"RESULT", ..) => break line[b"RESULT".len()..].trim_ascii().into(),
            (b"ERROR", ..) => return Err(io::Error::other(line[b"ERROR".len()..].trim_ascii().to_str_lossy())),
            _ => {
                return Err(io::Error::other(format!(
                    "it said \"{}\", which is not part of the protocol",
                    line.as_bstr()
                )));
            }
        }
    };
    script.say("QUIT\n");
    match verdict.split_once_str(" ").unwrap_or((&verdict, b"")) {
        (b"ACCEPT", _) if !has_edits => Ok(None),
        (b"ACCEPT" | b"CORRECT", _) => jsv::corrected(&corrected, &parameters, sys::now())
            .map(|new| *spec = new)
            .map(|()| None)
            .map_err(io::Error::other),
        (_, b"") => Ok(Some("the job was rejected by a JSV script".to_owned())),
        (_, why) => Ok(Some(why.to_str_lossy().into_owned())),
    }
}

/// A line's first two words, and the rest.
fn words(line: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let mut parts = line.splitn_str(3, " ");
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// The protocol has one value to a line, so a line end within one travels as `\n`.
fn unescaped(value: &[u8]) -> BString {
    value.replace("\\n", "\n").into()
}

fn description(spec: &JobSpec, context: &Context<'_>, account: &Account, with_environment: bool) -> Vec<u8> {
    let line = |head: String, value: &[u8]| {
        [head.replace('\n', " ").as_bytes(), b" ", &value.replace("\n", "\\n"), b"\n"].concat()
    };
    let (side, client, job) = match context {
        Context::Client(command, _) => ("client", *command, None),
        Context::Server(job) => ("server", "qmaster", Some(job.to_string())),
    };
    let fixed =
        [("VERSION", "1.0"), ("CONTEXT", side), ("CLIENT", client), ("USER", &account.name), ("GROUP", &account.group)];
    let mut text: Vec<u8> = fixed
        .into_iter()
        .chain(job.as_deref().map(|job| ("JOB_ID", job)))
        .flat_map(|(name, value)| line(format!("PARAM {name}"), value.as_bytes()))
        .collect();
    text.extend(jsv::parameters(spec).iter().flat_map(|(name, value)| line(format!("PARAM {name}"), value)));
    if with_environment {
        let given = spec.details.variables.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        for (name, value) in spec.details.exported.iter().flatten().chain(given) {
            text.extend(line(format!("ENV ADD {name}"), value));
        }
    }
    [text, b"BEGIN\n".to_vec()].concat()
}
