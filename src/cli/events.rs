//! `qspool events`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::output::Output;
use super::when::moment;
use super::{console, naming};
use crate::client::Client;
use crate::model::ids::JobId;
use crate::model::time::Timestamp;
use crate::protocol::request;
use crate::render::events;
use crate::render::form::Form;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Events {
    /// From this moment on: 2027-03-29, 2027-03-29T16:00, or a time ago such as 7d or 12h
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only those of the job with this number or name
    #[arg(long)]
    job: Option<String>,
    /// Go on to show new ones; with --json, one object on each line
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    output: Output,
}

pub fn main(client: &mut Client, Events { since, job, follow, output }: Events) -> Result<()> {
    let (since, job) = (since.unwrap_or_default(), job.map(|word| number_of(client, &word)).transpose()?);
    let (mut after, mut listed, is_json) = (0, Vec::new(), output.form() == Form::Json);
    loop {
        let ask = |client: &mut Client| client.ask(request::Events { after, since, job });
        let page = if follow { client.outlasting_absence(ask)? } else { ask(client)? };
        match (is_json, follow) {
            (false, _) => console::print(page.events.iter().map(|(_, event)| events::line(event)).collect::<String>())?,
            (true, true) => console::print(page.events.iter().map(events::json_line).collect::<String>())?,
            (true, false) => listed.extend(page.events),
        }
        after = page.last;
        if page.has_more {
            continue;
        } else if !follow {
            return if is_json { console::print(events::json_list(&listed)) } else { Ok(()) };
        }
        std::thread::sleep(POLL_INTERVAL);
        client.check_spool_remains()?;
    }
}

/// The log may remember a number that the history has forgotten.
fn number_of(client: &mut Client, word: &str) -> Result<JobId> {
    word.parse().or_else(|_| Ok(naming::find_one(client, word)?.0))
}
