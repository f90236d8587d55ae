//! `qspool cache`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Subcommand;
use foldhash::HashMap;

use super::console;
use super::output::Output;
use crate::client::Client;
use crate::estimate::{self, Observations};
use crate::model::cache::{self, ClassEstimate, Row, Sampling};
use crate::protocol::request;
use crate::render::cache as render;
use crate::render::form::Form;
use crate::syntax::cache_rows;
use crate::sys::resctrl::Resctrl;
use crate::sys::{self, OnFile};

#[derive(Subcommand)]
pub enum Command {
    /// Say whether this machine can be sampled, and whether it is
    Status(Output),
    /// Sample the caches, and place jobs by what is learnt
    On {
        /// Where resctrl is mounted
        #[arg(long, value_name = "FOLDER", default_value = "/sys/fs/resctrl")]
        resctrl: PathBuf,
        /// Where the kernel describes the CPUs
        #[arg(long, value_name = "FOLDER", default_value = "/sys/devices/system/cpu")]
        cpus: PathBuf,
        /// The time between two samples
        #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = positive)]
        interval: f64,
    },
    /// Stop sampling and placing by the cache; the rows are kept
    Off,
    /// Fit the spool's rows, and show each job class's footprint
    Estimates(Output),
    /// Print the spool's rows as CSV
    Export,
    /// Fit rows that were collected anywhere
    Fit {
        /// As `export` writes it; - for standard input
        file: PathBuf,
        /// The size of the cache that was sampled
        #[arg(long, value_name = "C", value_parser = positive)]
        cache_mib: f64,
        #[command(flatten)]
        output: Output,
    },
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| *number > 0.0 && *number < 1e9)
        .ok_or("it takes a plain number above zero, without a unit")
}

pub fn main(command: Command) -> Result<String> {
    let client = Client::from_environment;
    let show = |observations, output: Output| {
        render::estimates(&fit(observations), output.form(), std::io::stdout().is_terminal())
    };
    let switch =
        |sampling| client().and_then(|mut client| client.ask(request::SetSampling(sampling))).map(|_| Form::Plain);
    let form = match command {
        Command::Fit { file, cache_mib, output } => return Ok(show(read_file(&file, cache_mib)?, output)),
        Command::Estimates(output) => return Ok(show(read_spool(&mut client()?)?, output)),
        Command::Export => {
            console::print(render::rows(&[], true))?;
            return each_page(&mut client()?, |rows| console::print(render::rows(rows, false))).map(|()| String::new());
        }
        Command::Status(output) => output.form(),
        Command::Off => switch(None)?,
        Command::On { resctrl, cpus, interval } => {
            let absolute = |path: &Path| std::path::absolute(path).map(sys::bytes).on_file("find", path);
            switch(Some(Sampling {
                resctrl: absolute(&resctrl)?,
                cpus: absolute(&cpus)?,
                interval: Duration::from_secs_f64(interval),
            }))?
        }
    };
    let view = client()?.ask(request::Cache)?;
    let found = Resctrl::find(&view.sampling).map(|resctrl| (resctrl.hardware.clone(), resctrl.events()));
    Ok(render::status(&view, found.map_err(|missing| missing.to_string()), form))
}

/// Brings the estimates that placement uses up to date.
pub fn refit(client: &mut Client) -> Result<()> {
    let footprints = cache::footprints(&fit(read_spool(client)?));
    client.ask(request::SetFootprints(footprints))?;
    Ok(())
}

fn fit(observations: Observations) -> Vec<ClassEstimate> {
    let progress = console::progress(Some(estimate::STEPS), "fitting {wide_bar} {percent}%");
    observations.fit(&|| progress.inc(1))
}

fn each_page(client: &mut Client, mut visit: impl FnMut(&[(i64, Row)]) -> Result<()>) -> Result<()> {
    let mut page = client.ask(request::CacheRows { after: 0 })?;
    while let Some((last, _)) = page.last() {
        visit(&page)?;
        page = client.ask(request::CacheRows { after: *last })?;
    }
    Ok(())
}

fn read_spool(client: &mut Client) -> Result<Observations> {
    let mut observations = Observations::default();
    each_page(client, |rows| {
        for (_, row) in rows {
            observations.add(row);
        }
        Ok(())
    })?;
    Ok(observations)
}

fn read_file(path: &Path, cache_mebibytes: f64) -> Result<Observations> {
    let source = console::open_with_progress(path, true).on_file("read", path)?;
    let (mut observations, mut rows) = (Observations::default(), HashMap::<Box<str>, u32>::default());
    let (mut seen, mut largest) = (foldhash::HashSet::default(), 0.0_f64);
    let add = |line: cache_rows::Line<'_>| {
        let row = *rows.entry(line.row.into()).or_insert_with(|| observations.add_row(line.readings, cache_mebibytes));
        if observations.readings(row) != line.readings {
            return Err(format!("its readings differ from those on an earlier line of row {}", line.row));
        }
        largest = largest.max(line.readings.occupancy.unwrap_or(0.0));
        match line.run {
            Some((run, class, fraction)) if !seen.insert((row, observations.add_run(row, run, class, fraction))) => {
                Err(format!("run {run} is in row {} twice", line.row))
            }
            _ => Ok(()),
        }
    };
    cache_rows::read(source, add).with_context(|| path.display().to_string())?;
    if largest > 1.25 * cache_mebibytes {
        console::complain(format_args!(
            "warning: a reading of {largest} MiB does not fit a cache of {cache_mebibytes}; check --cache-mib and the unit"
        ));
    }
    Ok(observations)
}
