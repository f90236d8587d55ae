//! The `--json` option of each `qspool` subcommand that reports.

use std::io::IsTerminal;

use clap::Args;

use crate::render::form::Form;

#[derive(Args)]
pub struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Output {
    /// Whether a person reads it, with colours or without.
    pub fn is_for_terminal(&self) -> bool {
        !self.json && std::io::stdout().is_terminal()
    }

    pub fn form(&self) -> Form {
        if self.json {
            Form::Json
        } else if self.is_for_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) {
            Form::Coloured
        } else {
            Form::Plain
        }
    }
}
