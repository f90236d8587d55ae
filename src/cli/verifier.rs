//! Having a JSV script check a job, and perhaps correct it.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::console::{self, Exit};
use crate::exec::furnish;
use crate::model::ids::JobId;
use crate::model::job::JobSpec;
use crate::syntax::jsv;
use crate::sys::dialogue::Dialogue;
use crate::sys::layout::Layout;
use crate::sys::user::{self, Account};
use crate::sys::{self};

/// Unless `SGE_JSV_TIMEOUT` gives other seconds.
const PATIENCE: Duration = Duration::from_secs(10);

pub enum Context<'a> {
    /// Named by `-jsv`, for this command.
    Client(&'a str),
    /// Named by `jsv_url`, for the job that is likely to get this number.
    Server(JobId),
}

/// A rejection ends the command, and so does a script that fails.
pub fn verify(url: &str, context: &Context<'_>, spec: &mut JobSpec, layout: &Layout) -> Result<()> {
    let rejection = |why: String| Exit::with(1, format!("Unable to run job: {why}\nExiting."));
    // This may be the first command, before there is a spool. A script that misses them says so itself.
    let _ = furnish::provide_utilities(layout);
    match converse(url, context, spec, layout) {
        Ok(None) => Ok(()),
        Ok(Some(why)) => Err(rejection(why).into()),
        Err(error) => Err(rejection(format!("the JSV script {url} failed: {error:#}")).into()),
    }
}

/// Returns the reason if the job is rejected.
fn converse(url: &str, context: &Context<'_>, spec: &mut JobSpec, layout: &Layout) -> Result<Option<String>> {
    let path = url.strip_prefix("script:").unwrap_or(url);
    let mut command =
        Command::new(path.split_once('@').filter(|(user, _)| !user.contains('/')).map_or(path, |(_, path)| path));
    command.env("SGE_ROOT", &layout.root).env("SGE_CELL", &layout.cell);
    let mut script = Dialogue::start(command).map_err(|error| anyhow::anyhow!(sys::describe(&error)))?;
    let patience = std::env::var("SGE_JSV_TIMEOUT")
        .ok()
        .and_then(|seconds| seconds.parse::<u32>().ok())
        .map_or(PATIENCE, |seconds| Duration::from_secs(seconds.into()));
    let (account, deadline) = (Account::own(user::name_from_environment), Instant::now() + patience);
    spec.demand.owner.clone_from(&account.name);
    let (mut parameters, mut corrected, mut wants_environment) = (jsv::parameters(spec), spec.clone(), false);
    let mut has_edits = false;
    script.say("START\n");
    let verdict = loop {
        let line = script.listen(deadline)?;
        has_edits |= matches!(words(&line).0, b"PARAM" | b"ENV");
        match words(&line) {
            (b"SEND", b"ENV", _) => wants_environment = true,
            (b"STARTED", ..) => script.say(description(spec, context, &account, wants_environment)),
            (b"PARAM", name, _)
                if ["VERSION", "CONTEXT", "CLIENT", "USER", "GROUP", "JOB_ID"].contains(&&*name.to_str_lossy()) => {}
            (b"PARAM", name, b"") => drop(parameters.shift_remove(&*name.to_str_lossy())),
            (b"PARAM", name, value) => drop(parameters.insert(name.to_str_lossy().into_owned(), unescaped(value))),
            (b"ENV", change, rest) => {
                let (name, value) = rest.split_once_str(" ").unwrap_or((rest, b""));
                corrected.details.exported.iter_mut().for_each(|exported| drop(exported.remove(name.as_bstr())));
                corrected.details.variables.shift_remove(name.as_bstr());
                corrected.details.variables.extend((change != b"DEL").then(|| (name.into(), Some(unescaped(value)))));
            }
            (b"LOG", _, text) if matches!(context, Context::Client(_)) => console::print([text, b"\n"].concat())?,
            (b"LOG", ..) | (b"", ..) => {}
            (b"RESULT", b"STATE", rest) => break BString::from(rest),
            (b"RESULT", ..) => break line[b"RESULT".len()..].trim_ascii().into(),
            (b"ERROR", ..) => anyhow::bail!("{}", line[b"ERROR".len()..].trim_ascii().as_bstr()),
            _ => anyhow::bail!("it said \"{}\", which is not part of the protocol", line.as_bstr()),
        }
    };
    script.say("QUIT\n");
    match verdict.split_once_str(" ").unwrap_or((&verdict, b"")) {
        (b"ACCEPT", _) if !has_edits => Ok(None),
        (b"ACCEPT" | b"CORRECT", _) => jsv::corrected(&corrected, &parameters, sys::now())
            .map(|new| *spec = new)
            .map(|()| None)
            .map_err(anyhow::Error::msg),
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
        Context::Client(command) => ("client", *command, None),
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
    let given = spec.details.variables.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    text.extend(
        spec.details
            .exported
            .iter()
            .flatten()
            .chain(given)
            .filter(|_| with_environment)
            .flat_map(|(name, value)| line(format!("ENV ADD {name}"), value)),
    );
    [text, b"BEGIN\n".to_vec()].concat()
}
