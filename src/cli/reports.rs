//! `qspool usage` and `qspool stats`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};

use super::output::Output;
use super::records::Scan;
use super::when::moment;
use crate::client::Client;
use crate::model::accounting::Record;
use crate::model::config::{GLOBAL, Kind, Object};
use crate::model::occupation::{Grouping, Occupation};
use crate::model::time::Timestamp;
use crate::protocol::{RunningRecords, request};
use crate::render::{statistics, usage};
use crate::syntax::resolve::marked_as_gpus;
use crate::sys::layout::ACCOUNTING;

#[derive(Args)]
pub struct Usage {
    /// What to sum by: one key, or two as in user,month
    #[arg(long, default_value = "user", value_delimiter = ',')]
    by: Vec<Grouping>,
    /// From this moment on: 2027-03, 2027-03-29, 2027-03-29T16:00, or a time ago such as 7d or 12h
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Up to this moment; a day or month means its beginning
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Read these accounting files, which may be gzipped, and not the spool
    #[arg(long, value_name = "ACCOUNTING", num_args = 1..)]
    file: Vec<PathBuf>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    output: Output,
}

impl ValueEnum for Grouping {
    fn value_variants<'a>() -> &'a [Grouping] {
        use Grouping::*;
        &[User, Group, Project, Queue, Host, Name, Month]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.noun().into())
    }
}

pub fn usage(Usage { by, since, until, file, csv, output }: Usage) -> Result<String> {
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        bail!("--since must lie before --until");
    }
    if by.len() > 2 || by.first() == by.get(1) {
        bail!("--by takes one key or two different ones, such as user,month");
    }
    let mut occupation = Occupation::new(by.clone(), since, until);
    let mut client = if file.is_empty() { Some(Client::from_environment()?) } else { None };
    if let Some(client) = &mut client {
        let is_per_slot = |complex: &Object| complex.fields.get("consumable").is_some_and(|kind| kind == "YES");
        let complexes = client.objects(Kind::Complex, &[])?;
        occupation.per_slot = complexes.into_iter().filter(is_per_slot).map(|complex| complex.name).collect();
        occupation.of_gpus =
            client.objects(Kind::Settings, &[GLOBAL.to_owned()])?.iter().flat_map(marked_as_gpus).collect();
    }
    let mut add = |record: &Record| {
        occupation.add(record);
        Ok(())
    };
    let scan = Scan { is_for_report: true, ..Scan::default() };
    for path in &file {
        scan.run(path, &mut add)?;
    }
    if let Some(mut client) = client {
        let RunningRecords { records, accounted, .. } = client.ask(request::Running)?;
        for record in &records {
            add(record)?;
        }
        if accounted > 0
            && let Some(file) = client.open_common(ACCOUNTING)?
        {
            Scan { length: Some(accounted), ..scan }.run_own(file, add)?;
        }
        let mut next = Some(0);
        while let Some(after) = next {
            let costs = client.ask(request::WorkerRecords(after))?;
            for record in &costs.records {
                occupation.add_worker(record);
            }
            next = costs.next;
        }
    }
    let rows = occupation.rows();
    Ok(if csv {
        usage::hours_as_csv(&rows, &by)
    } else {
        usage::hours(&rows, &by, output.form(), std::io::stdout().is_terminal())
    })
}

#[derive(Args)]
pub struct Stats {
    /// Which of HTCondor's vocabularies; among the old names, JobsSubmitted and its kin are the recent values
    #[arg(long, default_value = "new")]
    names: Names,
    /// Print Prometheus's text format
    #[arg(long, conflicts_with_all = ["json", "names"])]
    prometheus: bool,
    /// Set all counters to zero first
    #[arg(long)]
    reset: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Names {
    New,
    Old,
}

pub fn stats(Stats { names, prometheus, reset, output }: Stats) -> Result<String> {
    let mut client = Client::from_environment()?;
    if reset {
        client.ask(request::ResetStatistics)?;
    }
    let view = client.ask(request::Statistics { is_scrape: prometheus })?;
    let listing = || statistics::listing(&statistics::figures(&view.reading, names == Names::Old), output.form());
    Ok(if prometheus { statistics::prometheus(&view) } else { listing() })
}
