//! `qspool simulate`.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;

use super::output::Output;
use super::records::Scan;
use super::when::moment;
use super::{console, submission};
use crate::client::Client;
use crate::model::accounting::Record;
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Kind};
use crate::model::machines::Machines;
use crate::model::time::Timestamp;
use crate::ops;
use crate::protocol::request;
use crate::render::form::Form;
use crate::render::plot;
use crate::render::replay::Report;
use crate::replay::workload::{Workload, WorkloadReader};
use crate::replay::{self, ReplayOptions, figures, setup};
use crate::syntax::config::{fresh, ignored};
use crate::syntax::{swf, yaml};
use crate::sys::layout::{ACCOUNTING, Layout};
use crate::sys::{OnFile, machine};

#[derive(Args)]
pub struct Simulate {
    /// Accounting files, or logs in the Standard Workload Format; they may be gzipped [default: the spool's accounting]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only jobs submitted from this moment on: 2027-03, 2027-03-29T16:00, or a time ago such as 30d
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only jobs submitted before this moment
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Use this configuration, in the form of `qspool config export`, and not the spool's
    #[arg(long, value_name = "FILE.yaml")]
    config: Option<PathBuf>,
    /// Set these among the scheduler's params, in both configurations, as in BACKFILL=EASY
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = parameter)]
    params: Vec<(String, String)>,
    /// Replay under this configuration too, and name who gains and who loses by it
    #[arg(long, value_name = "OTHER.yaml")]
    compare: Option<PathBuf>,
    /// Draw busy slots and waiting jobs over time, and the spread of the waits
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Write each run's start and end
    #[arg(long, value_name = "FILE.csv")]
    runs: Option<PathBuf>,
    /// Also measure how far the expected starts of `qspool why` would have been off
    #[arg(long)]
    estimates: bool,
    #[command(flatten)]
    output: Output,
}

fn parameter(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("a parameter is like BACKFILL=EASY")?;
    let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
    if ignored::is_scheduler_parameter(&key) {
        Ok((key, value))
    } else {
        Err(format!("the scheduler has no parameter {key}"))
    }
}

pub fn main(options: Simulate) -> Result<String> {
    options.check_outputs()?;
    let workload = options.read_workload()?;
    let (configurations, machines) = options.configurations(&workload)?;
    let mut clusters = Vec::new();
    for (title, config) in configurations {
        let config =
            setup::with_parameters(&config, &options.params).map_err(|problem| anyhow!("--params: {problem}"))?;
        clusters.push((Rc::new(setup::cluster(config, &machines, &workload).context(title.clone())?), title));
    }
    let replay = |(cluster, title): (Rc<Cluster>, String)| {
        let bar = console::progress(Some(workload.count_tasks() as u64), "replaying {wide_bar} {pos}/{len} jobs");
        let is_lenient = submission::checks().lenient || cluster.settings.lenient;
        let manner = ReplayOptions {
            admit: &|demand| ops::normalise_requests(&cluster, demand, is_lenient),
            progress: &|started| bar.set_position(started as u64),
            checks_estimates: options.estimates,
        };
        (title.replace(char::is_control, " "), replay::replay(&workload, &cluster, &machines, &manner))
    };
    let replays = Vec::from_iter(clusters.into_iter().map(replay));
    let logged = replays.first().map_or(Vec::new(), |(_, first)| figures::as_logged(&workload, &first.runs));
    let report = Report { workload: &workload, replays: &replays, logged: &logged };
    if let Some(path) = &options.plot {
        fs::write(path, plot::svg(&report.columns())?).on_file("write", path)?;
    }
    if let Some(path) = &options.runs {
        fs::write(path, report.csv()).on_file("write", path)?;
    }
    Ok(match options.output.form() {
        Form::Json => report.json(),
        form => report.text(form),
    })
}

/// `None` where there is none, since a replay must not create one.
fn existing_spool() -> Result<Option<Client>> {
    let layout = Layout::from_environment()?;
    Ok((layout.is_relayed() || layout.is_shared() || layout.database().exists()).then(|| Client::of_existing(layout)))
}

impl Simulate {
    /// `--plot *.gz` must not write over the first of the logs.
    fn check_outputs(&self) -> Result<()> {
        for (option, path, ending) in [("--plot", &self.plot, "svg"), ("--runs", &self.runs, "csv")] {
            let Some(path) = path else { continue };
            let has_ending = path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
            ensure!(has_ending || path.starts_with("/dev"), "{option} writes a file whose name ends in .{ending}");
        }
        Ok(())
    }

    fn read_workload(&self) -> Result<Workload> {
        let period = self.since.unwrap_or(Timestamp(i64::MIN))..self.until.unwrap_or(Timestamp(i64::MAX));
        ensure!(!period.is_empty(), "--since must lie before --until");
        let reader = RefCell::new(WorkloadReader::new(period));
        let add_record = |record: &Record| {
            reader.borrow_mut().add_record(record);
            Ok(())
        };
        let add_line = |line: &str| swf::parse(line).map(|line| reader.borrow_mut().add_line(line)).is_some();
        let scan = Scan { is_for_report: true, other_format: Some(&add_line), ..Scan::default() };
        for path in &self.files {
            reader.borrow_mut().begin_file();
            scan.run(path, add_record)?;
        }
        if self.files.is_empty() {
            let mut client =
                existing_spool()?.context("there is no spool here whose history could be replayed; name a file")?;
            if let length @ 1.. = client.ask(request::Running)?.accounted
                && let Some(file) = client.open_common(ACCOUNTING)?
            {
                Scan { length: Some(length), ..scan }.run_own(file, add_record)?;
            }
        }
        let workload = reader.into_inner().finish();
        if workload.has_accounting && workload.has_standard_log {
            bail!("accounting files and logs in the Standard Workload Format cannot be replayed together");
        } else if workload.jobs.is_empty() {
            let has_period = self.since.is_some() || self.until.is_some();
            bail!("no job {}has run, so there is nothing to replay", if has_period { "of this period " } else { "" });
        }
        Ok(workload)
    }

    /// Each with its title.
    fn configurations(&self, workload: &Workload) -> Result<(Vec<(String, Config)>, Machines)> {
        // Another site's log owes nothing to the spool, and a file needs it only to know more of the hosts.
        let spool = match &self.config {
            _ if workload.has_standard_log => None,
            Some(_) => ask_spool().ok().flatten(),
            None => ask_spool()?,
        };
        let title = if spool.is_some() { "this spool" } else { "a new spool" };
        let new = || (fresh::config(&machine::host_name(), machine::processors(), "root"), Machines::default());
        let (present, machines) = spool.unwrap_or_else(new);
        let mut all = vec![match &self.config {
            Some(path) => read_config(path, &present)?,
            None if workload.has_standard_log => {
                let slots = workload
                    .max_procs
                    .context("the log has no `; MaxProcs:` line, so --config must give its machine")?;
                ("the log's host".to_owned(), setup::plain_machine(slots))
            }
            None => (title.to_owned(), present.clone()),
        }];
        if let Some(path) = &self.compare {
            all.push(read_config(path, &present)?);
        }
        Ok((all, machines))
    }
}

fn ask_spool() -> Result<Option<(Config, Machines)>> {
    let Some(mut client) = existing_spool()? else { return Ok(None) };
    Ok(Some((client.config()?, *client.ask(request::Inventory)?)))
}

fn read_config(path: &Path, present: &Config) -> Result<(String, Config)> {
    let title = path.display().to_string();
    let config = yaml::read(&console::read_file(path)?, present).context(title.clone())?;
    ensure!(
        config.all(Kind::Queue).next().is_some(),
        "{title} has no queue; `qspool config export` gives a whole file to start from"
    );
    Ok((title, config))
}
