//! `qspool efficiency`.

use anyhow::Result;
use clap::Args;

use super::list::{keep_ended_since, keep_named_tasks};
use super::output::Output;
use super::when::moment;
use super::{console, naming};
use crate::client::Client;
use crate::model::pattern;
use crate::model::time::Timestamp;
use crate::protocol::{Finished, Query, States};
use crate::render::efficiency;
use crate::sys;

/// How far back it looks if nothing says which jobs are meant, in milliseconds.
const USUAL_PERIOD: i64 = 24 * 3_600_000;

#[derive(Args)]
pub struct Efficiency {
    /// Numbers or names; 7.3 is one task of an array [default: your jobs of the last day]
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// All jobs whose name matches, such as 'align*'
    #[arg(long, short, value_name = "PATTERN")]
    name: Option<String>,
    /// The jobs that have run since then: 2h, 7d, 2027-03-29 or 2027-03-29T16:00
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// These users' jobs, or with '*' everybody's
    #[arg(long, short, value_delimiter = ',')]
    user: Vec<String>,
    #[command(flatten)]
    output: Output,
}

pub fn main(client: &mut Client, Efficiency { jobs, name, since, user, output }: Efficiency) -> Result<()> {
    let (named, now) = (naming::parse(client, &jobs)?, sys::now());
    let is_unbounded = jobs.is_empty() && name.is_none() && user.is_empty();
    let mut listing = client.list(Query {
        users: if user.is_empty() && !named.is_empty() { vec!["*".to_owned()] } else { user },
        states: States { finished: Finished::All, ..States::live() },
        jobs: named.iter().map(|named| named.job.clone()).collect(),
        with_progress: true,
        ..Query::default()
    })?;
    naming::require_known(client, &named, &listing)?;
    keep_named_tasks(&mut listing, &named);
    if let Some(wanted) = &name {
        listing.rows.retain(|row| pattern::matches(wanted, &row.name));
        listing.finished.retain(|ending| pattern::matches(wanted, &ending.name));
    }
    if named.is_empty() {
        // Nobody has asked after the jobs that have not run.
        listing.rows.retain(|row| row.run.is_some());
        listing.finished.retain(|ending| ending.seconds().is_some());
    }
    if let Some(since) = since.or(is_unbounded.then_some(Timestamp(now.0 - USUAL_PERIOD))) {
        keep_ended_since(&mut listing, since, true);
    }
    console::print(efficiency::jobs(&listing, now, output.form(), output.is_for_terminal()))
}
