//! `qspool submit`: `qsub`, with lists of tasks and a task for each line of a file.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use bstr::{BString, ByteSlice};
use clap::{ArgAction, Args};

use super::change::change;
use super::console::{self, Exit};
use super::naming::find_one;
use super::qsub;
use super::submission::{CommandLine, Submission};
use crate::client::Client;
use crate::model::holds::Holds;
use crate::model::job::{derived_name, made_valid};
use crate::model::lines::Lines;
use crate::model::selection::JobName;
use crate::model::setting::Setting;
use crate::model::tasks::TaskRange;
use crate::protocol::request;
use crate::syntax::decode;
use crate::syntax::job_options::{Item, QSUB, SUBMIT};
use crate::syntax::options::Words;
use crate::sys;

/// The command of a job whose lines are commands.
const RUN_LINE: &str = r#"eval "$QSPOOL_LINE""#;

/// Clap reads only `--retry-failed` and `--hold`. The rest is for the help, since clap cannot read `qsub`'s options.
#[derive(Args)]
#[command(
    disable_help_flag = true,
    override_usage = "qspool submit [QSUB OPTIONS] SCRIPT [ARGUMENTS]
       qspool submit --each-line FILE [--chunk N] [QSUB OPTIONS] [COMMAND]
       qspool submit --retry-failed JOB [--hold]",
    after_help = "\
The most useful of qsub's options; `qspool submit -help` lists all:
  -cwd                     Run in the current folder, and not in your home
  -N NAME                  Name the job
  -b y                     What follows is a command, and not a script
  -l h_vmem=4G,h_rt=1:0:0  Ask for memory and time
  -pe smp 8                Ask for cores
  -t 1,2,5-9               Make an array of these tasks
  -after_ok JOBS           Start only if these jobs succeed
  -after_ok_ad JOBS        The same, task by task
  -retry N                 Run a failed task again, with twice the memory or time if it lacked that
  -max_fails N             Start no further task once N have failed
  -on_end COMMAND          Run this when the whole job has ended
  -terse                   Print only the job's number"
)]
pub struct Outline {
    /// Make a task of each line that is not empty. The line is the command, or with a COMMAND it is in $QSPOOL_LINE
    #[arg(long = "each-line", value_name = "FILE", conflicts_with = "retry_failed")]
    _each_line: Option<PathBuf>,
    /// Give each task this many lines, which it runs one after another
    #[arg(long = "chunk", value_name = "N", conflicts_with = "retry_failed")]
    _chunk: Option<NonZeroU32>,
    /// Submit the failed tasks of this job as a new job; `qspool retry` keeps the number
    #[arg(long, value_name = "JOB", required = true)]
    pub retry_failed: String,
    /// Hold the job until qrls
    #[arg(long)]
    pub hold: bool,
    /// Print help
    #[arg(long = "help", action = ArgAction::Help)]
    _help: Option<bool>,
}

/// Whether clap is to read these words.
pub fn is_for_clap(words: &[BString]) -> bool {
    let is_retry = |word: &BString| word.starts_with(b"--retry-failed");
    match words {
        [first, second, ..] if first == "--hold" => is_retry(second),
        [first, ..] => is_retry(first) || first == "--help",
        [] => false,
    }
}

pub fn main(words: Words) -> Result<u8> {
    let (mut typed, mut client) = (CommandLine::read(&SUBMIT, words)?, Client::from_environment()?);
    warn_of_slips(&typed);
    let per_task = typed.options.lines_per_task.map(NonZeroU32::get);
    let Some(file) = typed.options.file_of_lines.take() else {
        ensure!(per_task.is_none(), Exit::with(2, "qsub: --chunk goes only with --each-line"));
        return qsub::submit(Submission::of(&QSUB, typed, &mut client, false)?, client);
    };
    let lines = Lines { text: read_lines(&file)?, per_task: per_task.unwrap_or(1), stored: None };
    let operand = typed.words.iter().find(|word| *word != "--").cloned();
    let items = &mut typed.options.items;
    let has_typed_tasks = items.iter().any(|item| matches!(item, Item::Set(Setting::Array(_) | Setting::TaskList(..))));
    match &operand {
        None => {
            items.extend([Item::Binary(true), Item::Set(Setting::NoShell(false))]);
            typed.words = Words::new([RUN_LINE.into()]);
        }
        Some(_) if items.iter().any(|item| matches!(item, Item::Binary(_))) => {}
        Some(operand) => items.push(Item::Binary(!is_script(sys::path(operand)))),
    }
    let mut submission = Submission::of(&QSUB, typed, &mut client, false)?;
    let attributes = &mut submission.spec.attributes;
    if operand.is_none() && !submission.is_named {
        attributes.name =
            made_valid(&derived_name(if file == "-" { "STDIN" } else { file.to_str().unwrap_or("lines") }, true))
                .into();
    }
    if !has_typed_tasks {
        if attributes.array.is_some() {
            console::complain("warning: every line gets a task; only a -t on the command line chooses among them");
        }
        let all = TaskRange::new(1, lines.count_tasks(), 1).map_err(|why| anyhow!(why))?;
        (attributes.array, attributes.selected) = (Some(all), None);
    }
    submission.spec.details.lines = Some(lines);
    qsub::submit(submission, client)
}

/// These make a job that runs, though hardly as it was meant.
fn warn_of_slips(CommandLine { options, words, .. }: &CommandLine) {
    let is_for_script = || words.iter().next().is_some_and(|first| is_script(sys::path(first)));
    let has = |text: &str| words.iter().any(|word| word.contains_str(text));
    let slip = match options.file_of_lines {
        None if words.iter().any(|word| word.starts_with(b"--each-line")) => {
            "--each-line stands behind the script, and so is only an argument of that"
        }
        Some(_) if has("{}") && !has("QSPOOL_LINE") && !is_for_script() => {
            "{} is not replaced; the line is in $QSPOOL_LINE"
        }
        Some(_) if has("$QSPOOL_LINE") && is_for_script() && !options.items.contains(&Item::Binary(true)) => {
            "a script's arguments are not expanded; use $QSPOOL_LINE inside the script"
        }
        _ => return,
    };
    console::complain(format_args!("warning: {slip}"));
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read(&mut start)).is_ok() && start != *b"\x7fELF"
}

/// Those that are not empty, each with a newline.
fn read_lines(file: &BString) -> Result<BString> {
    let bytes = if file == "-" { console::read_input()? } else { console::read_file(sys::path(file))? };
    let (mut kept, is_utf8) = (BString::default(), bytes.is_utf8());
    for (number, line) in (1..).zip(decode(&bytes).lines()) {
        let is_text = !line.contains('\0') && (is_utf8 || !line.contains(char::REPLACEMENT_CHARACTER));
        ensure!(is_text, "line {number} of {file} is not UTF-8 text");
        // Old Macs end their lines with a carriage return.
        for line in line.split('\r').filter(|line| !str::trim(line).is_empty()) {
            kept.extend_from_slice(line.as_bytes());
            kept.push(b'\n');
        }
    }
    ensure!(!kept.is_empty(), "{file} has no lines, so nothing was submitted");
    Ok(kept)
}

/// `--retry-failed`
pub fn copy_failed(client: &mut Client, job: &str, is_held: bool) -> Result<u8> {
    let (id, tasks) = find_one(client, job)?;
    if let Some(range) = tasks {
        let array = client.find(vec![JobName::Number(id)])?.finished.first().and_then(|ending| ending.array);
        ensure!(
            array.is_none_or(|array| array.select(range) == array.all()),
            "all failed tasks are tried again, so name the job as {id}"
        );
    }
    change(client, request::Retry(id, if is_held { Holds::USER } else { Holds::empty() }))
}
