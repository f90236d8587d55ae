//! `qspool retry`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use clap::{ArgAction, Args};

use super::console::{self, Exit};
use super::jobs::Alteration;
use super::{change, editor, naming, parse, submission};
use crate::client::Client;
use crate::model::ids::JobId;
use crate::model::job::Phase;
use crate::model::job_set::JobSet;
use crate::model::list_edit::ListName;
use crate::model::selection::JobTasks;
use crate::model::setting::Setting;
use crate::model::tasks::TaskRange;
use crate::protocol::{Amendments, Listing, Notice, Report, StoredScript, request};
use crate::syntax::directives;
use crate::syntax::job_options::{Item, JobOptions, NewScript, QSUB, RETRY};
use crate::syntax::options::Words;
use crate::sys;

/// The scripts of so many jobs are compared with their files.
const MOST_COMPARED: usize = 100;

/// For the help, the manual and the completions. `RETRY` reads the words, since clap cannot read `qalter`'s options.
#[derive(Args)]
#[command(
    disable_help_flag = true,
    after_help = "\
It takes qalter's options too, which `qspool retry -help` lists. They change the named jobs, and -l keeps their other requests."
)]
pub struct Outline {
    /// Numbers, names or patterns; 7.3 is one task of an array
    #[arg(value_name = "JOB", required = true)]
    _jobs: Vec<String>,
    /// Run this script in place of the stored one
    #[arg(long = "script", value_name = "FILE")]
    _script: Option<PathBuf>,
    /// Change the stored script in $EDITOR first
    #[arg(long = "edit")]
    _edit: bool,
    /// Hold the tasks until qrls
    #[arg(long = "hold")]
    _hold: bool,
    /// Say what would run again, and change nothing
    #[arg(long = "dry-run")]
    _dry_run: bool,
    /// Print help
    #[arg(long = "help", action = ArgAction::Help)]
    _help: Option<bool>,
}

pub fn main(words: Words) -> Result<u8> {
    let mut options = JobOptions::new(sys::now());
    parse(&RETRY, &mut options, words, |options, words| options.jobs.read_jobs(words))?;
    let Alteration { settings, foreign, checks, verify } = Alteration::of(options.items)?;
    ensure!(checks.validation.verdict_horizon().is_none(), "-w takes e, w or n here; --dry-run changes nothing");
    let mut client = Client::from_environment()?;
    let named = naming::with_tasks_of_names(&mut client, options.jobs.selection.jobs)?;
    submission::pass_foreign_options(RETRY.command, &foreign, &mut client)?;
    let jobs = jobs_meant(&named, &naming::find_named(&mut client, &named)?)?;
    let mut changes = Box::new(Amendments { settings, checks, script: None });
    let resumption = |changes, is_dry_run| request::Resume { jobs: jobs.clone(), changes, is_dry_run };
    // Nobody should edit a script for a job that is then refused.
    let foreseen = client.ask(resumption(changes.clone(), true))?;
    let mut replaced = None;
    if let Some(new_script) = options.new_script {
        let ids: JobSet = jobs.iter().map(|(id, _)| *id).collect();
        let (Some(id), 1) = (ids.first(), ids.len()) else {
            return Err(Exit::with(2, "error: a new script is for one job").into());
        };
        let stored =
            client.ask(request::Script(id))?.with_context(|| format!("job {id} is a command, and has no script"))?;
        let mut replace = |path: BString, text: BString| {
            let mut changes = changes.clone();
            changes.settings.splice(..0, changed_directives(&stored, &text)?);
            changes.script = Some((path, text));
            client.ask(resumption(changes.clone(), true))?;
            Ok(changes)
        };
        changes = match new_script {
            NewScript::File(path) => {
                let text = submission::read_script(Some(&path))?;
                replace(sys::bytes(std::path::absolute(sys::path(&path))?), text)?
            }
            NewScript::Edited => editor::edit(&stored.text, |text| {
                ensure!(!text.trim_ascii().is_empty(), "the script is empty");
                replace(stored.path.clone(), directives::runnable_script(text)?)
            })?,
        };
        replaced = Some(id);
    }
    warn_of_changed_files(&mut client, &foreseen, replaced)?;
    if verify { change::tell(foreseen) } else { change::change(&mut client, resumption(changes, false)) }
}

/// A pattern with wildcards stands only for the jobs that have failed, and not for those that were deleted.
fn jobs_meant(named: &[JobTasks], listing: &Listing) -> Result<Vec<(JobId, Option<TaskRange>)>> {
    let ended = listing.finished.iter().filter(|ending| ending.outcome.failed());
    let parked = listing.rows.iter().filter(|row| row.state.phase == Phase::Error);
    let failed: JobSet = ended.map(|ending| ending.job).chain(parked.map(|row| row.job)).collect();
    let (patterns, exact): (Vec<_>, Vec<_>) = named.iter().cloned().partition(naming::has_wildcards);
    let mut jobs = naming::numbered(&exact, listing);
    jobs.extend(naming::numbered(&patterns, listing).into_iter().filter(|(job, _)| failed.contains(*job)));
    ensure!(!jobs.is_empty(), "no job that matches has failed");
    Ok(jobs)
}

/// The directives that differ from the stored script's. Unchanged ones must not undo the command line or `qalter`.
fn changed_directives(stored: &StoredScript, text: &[u8]) -> Result<Vec<Setting>> {
    let prefix = stored.directive_prefix.as_ref().map_or(&b"#$"[..], |prefix| prefix);
    let items = |script: &[u8]| -> Result<Vec<Item>> {
        let mut options = JobOptions::new(sys::now());
        directives::read_script(&QSUB, &mut options, script, prefix)?;
        Ok(options.items.into_iter().flat_map(entry_by_entry).collect())
    };
    let (old, mut new) = (items(&stored.text).unwrap_or_default(), items(text)?);
    if new.len() < old.len() {
        console::complain("warning: the job keeps what the directives that were removed have set");
    }
    new.retain(|item| !old.contains(item));
    Ok(Alteration::of(new)?.settings.into_iter().flat_map(keeping_other_variables).collect())
}

fn entry_by_entry(item: Item) -> Vec<Item> {
    match item {
        Item::Set(Setting::Resources(strength, requests)) => {
            requests.into_iter().map(|request| Item::Set(Setting::Resources(strength, vec![request]))).collect()
        }
        Item::Set(Setting::Variables(variables)) => {
            variables.into_iter().map(|variable| Item::Set(Setting::Variables(vec![variable]))).collect()
        }
        other => vec![other],
    }
}

fn keeping_other_variables(setting: Setting) -> Vec<Setting> {
    let Setting::Variables(variables) = setting else { return vec![setting] };
    variables.into_iter().map(|(key, value)| Setting::Entry { list: ListName::Variables, key, value }).collect()
}

/// Whoever has mended a script's file expects the mended one to run.
fn warn_of_changed_files(client: &mut Client, foreseen: &Report, replaced: Option<JobId>) -> Result<()> {
    let resumed = |notice: &Notice| if let Notice::Resumed { job, .. } = notice { Some(*job) } else { None };
    let jobs: JobSet = foreseen.notices.iter().filter_map(resumed).filter(|job| Some(*job) != replaced).collect();
    for job in jobs.iter().take(MOST_COMPARED) {
        let Some(stored) = client.ask(request::Script(job))? else { continue };
        let path = sys::path(&stored.directory).join(sys::path(&stored.path));
        let on_disk = path.is_file().then(|| submission::read_script(Some(&sys::bytes(&path))).ok()).flatten();
        if on_disk.is_some_and(|text| text != stored.text) {
            console::complain(format_args!(
                "warning: {} differs from the script that job {job} runs; to run the file, use `qspool retry --script {} {job}`",
                path.display(),
                shell_words::quote(&sys::bytes(&path).to_str_lossy())
            ));
        }
    }
    Ok(())
}
