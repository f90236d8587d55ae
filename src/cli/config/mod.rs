//! `qspool config`: single settings, and the whole configuration as YAML.

mod import;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::Subcommand;

use super::change::tell;
use super::console;
use crate::client::Client;
use crate::model::config::Config;
use crate::protocol::{Change, request};
use crate::render::changes;
use crate::syntax::{join, setting_path, yaml};

#[derive(Subcommand)]
pub enum Command {
    /// Change settings, all or none
    Set {
        /// Such as max_reservation=20, params.FSPOLICY=DEDICATEDPS or queues.all.q.h_rt=24:0:0
        #[arg(required = true, value_name = "KEY=VALUE", allow_negative_numbers = true)]
        words: Vec<String>,
    },
    /// Give settings their defaults again, or remove entries of a list such as params
    Unset {
        /// Such as max_reservation or params.FSPOLICY
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
    },
    /// Print the whole configuration as YAML
    Export,
    /// Show what `apply` would change, and fail if it would refuse
    Diff {
        /// A YAML file, or - for standard input
        file: PathBuf,
        /// Exit with 1 if there is any difference
        #[arg(long)]
        exit_code: bool,
    },
    /// Make the spool match a file, wholly or not at all
    Apply {
        /// A YAML file, or - for standard input
        file: PathBuf,
    },
    /// Take over what Grid Engine's save_sge_config.sh has saved
    Import(import::Options),
}

pub fn main(client: &mut Client, command: Command) -> Result<u8> {
    let present = client.config()?;
    let (text, status) = match command {
        Command::Set { words } => (set(client, &present, assignments(&words)?)?, 0),
        Command::Unset { keys } => (set(client, &present, keys.into_iter().map(|key| (key, None)).collect())?, 0),
        Command::Export => (yaml::export(&present), 0),
        Command::Diff { file, exit_code } => {
            let wanted = read(&file, &present)?;
            let differences = changes::between(&present, &wanted);
            console::print(&differences)?;
            if !differences.is_empty() {
                tell(client.ask(request::CheckConfig(wanted.into_objects())).context("apply would refuse this")?)?;
            }
            return Ok(u8::from(exit_code && !differences.is_empty()));
        }
        Command::Apply { file } => {
            let wanted = read(&file, &present)?;
            let differences = changes::between(&present, &wanted);
            if !differences.is_empty() {
                client.ask(request::Configure(Change::Everything(wanted.into_objects())))?;
            }
            (if differences.is_empty() { "The spool already matches.\n".to_owned() } else { differences }, 0)
        }
        Command::Import(options) => return import::import(client, &present, &options),
    };
    console::print(text).map(|()| status)
}

fn read(file: &Path, present: &Config) -> Result<Config> {
    let text = if file == Path::new("-") {
        console::read_input().context("cannot read standard input")?
    } else {
        console::read_file(file)?
    };
    let wanted = yaml::read(&text, present).with_context(|| file.display().to_string())?;
    for surprise in changes::surprises(present, &wanted) {
        console::complain(format_args!("warning: {surprise}"));
    }
    Ok(wanted)
}

/// Words before the first `=` begin each path, as in `params A=1 B=2`. If there is none at all, the last word is the value.
fn assignments(words: &[String]) -> Result<Vec<(String, Option<String>)>> {
    let (steps, pairs) = words.split_at(words.iter().position(|word| word.contains('=')).unwrap_or(words.len()));
    let assignment = |word: &String| {
        let (key, value) = word.split_once('=').with_context(|| format!("\"{word}\" is not of the form KEY=VALUE"))?;
        Ok((join(steps.iter().map(String::as_str).chain([key]), "/"), Some(value.to_owned())))
    };
    match (steps, pairs) {
        ([key], []) => bail!("{key} needs a value: {key}=VALUE"),
        ([steps @ .., value], []) => Ok(vec![(steps.join("/"), Some(value.clone()))]),
        _ => pairs.iter().map(assignment).collect(),
    }
}

/// Returns the differences that it has made.
fn set(client: &mut Client, present: &Config, values: Vec<(String, Option<String>)>) -> Result<String> {
    let setting =
        |(key, value): (String, _)| Ok((setting_path::parse(&key).map_err(|problem| anyhow!(problem))?, value));
    client.ask(request::Configure(Change::Set(values.into_iter().map(setting).collect::<Result<_>>()?)))?;
    let differences = changes::between(present, &client.config()?);
    Ok(if differences.is_empty() { "It is so already.\n".to_owned() } else { differences })
}
