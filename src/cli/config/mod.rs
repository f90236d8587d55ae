//! `qspool config`: the whole configuration as YAML.

mod import;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Subcommand;

use super::console;
use crate::client::Client;
use crate::model::config::Config;
use crate::protocol::{Change, request};
use crate::render::changes;
use crate::syntax::yaml;

#[derive(Subcommand)]
pub enum Command {
    /// Print the whole configuration as YAML
    Export,
    /// Show what `apply` would change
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
        Command::Export => (yaml::export(&present), 0),
        Command::Diff { file, exit_code } => {
            let differences = changes::between(&present, &read(&file, &present)?);
            let status = u8::from(exit_code && !differences.is_empty());
            (differences, status)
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
    yaml::read(&text, present).with_context(|| file.display().to_string())
}
