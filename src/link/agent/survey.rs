//! What an agent finds out about its host. All that may take long has a thread, so that no run waits for it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flume::{Receiver, Sender};
use mio::Waker;

use super::enrolment::Enrolment;
use crate::exec::sampler::Sampler;
use crate::exec::sensors::Sensors;
use crate::model::agent::{Duties, Findings, LaterRun, SensorOutcome, SensorReport};
use crate::model::cache::{Row, Sampled, Watched};
use crate::model::config::GLOBAL;
use crate::model::gpu_use::GpuReadings;
use crate::model::host_names::NamingRules;
use crate::model::load::Sensed;
use crate::model::worker::NodeResources;
use crate::protocol;
use crate::sys::gpus::Discovered;
use crate::sys::layout::Layout;
use crate::sys::resctrl::Resctrl;
use crate::sys::{self, gpus, machine, process, threads};

/// A shared folder may be mounted later than `sshd` starts, and a cleaner may take the records away.
const ROOT_INTERVAL: Duration = Duration::from_secs(10);
const GPU_INTERVAL: Duration = Duration::from_secs(10);
/// How long the first report waits for the first findings.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

enum Found {
    Root(bool),
    /// All of them, those in use, and how much.
    Gpus(Discovered, BTreeSet<String>, GpuReadings),
}

pub(super) struct Survey {
    layout: Layout,
    findings: Findings,
    found: Receiver<Found>,
    host: String,
    runs_jobs: bool,
    sensors: Sensors,
    sensed: BTreeMap<String, SensorOutcome>,
    sampler: Option<Sampler>,
    watched: Vec<Watched>,
    rows: Vec<Row>,
    needs_looking: bool,
}

impl Survey {
    pub fn begin(
        layout: &Layout,
        duties: &Duties,
        mut enrolment: Enrolment,
        later_runs: Vec<LaterRun>,
        resources: Option<NodeResources>,
        waker: Arc<Waker>,
    ) -> io::Result<Survey> {
        let ((news, found), runs_jobs) = (flume::unbounded(), duties.runs_jobs);
        repeat(ROOT_INTERVAL, news.clone(), waker.clone(), move || Found::Root(enrolment.renew()))?;
        let mut findings = Findings {
            release: protocol::release(),
            machine: sys::machine::identity(),
            generation: duties.generation,
            later_runs,
            resources,
            ..Findings::default()
        };
        let tool = if runs_jobs { gpus::find_tool() } else { None };
        let awaited = 1 + usize::from(tool.is_some());
        match tool {
            None => findings.gpus = Some(Vec::new()),
            Some(tool) => {
                let mut found = Discovered::default();
                repeat(GPU_INTERVAL, news, waker, move || {
                    // The driver may be loaded later.
                    if found.ids.is_empty() {
                        found = gpus::discover(&tool, None);
                    }
                    Found::Gpus(
                        found.clone(),
                        if found.ids.len() > 1 { gpus::in_use(&tool) } else { BTreeSet::new() },
                        gpus::read(&tool),
                    )
                })?;
            }
        }
        let deadline = Instant::now() + FIRST_PATIENCE;
        for _ in 0..awaited {
            if let Ok(first) = found.recv_deadline(deadline) {
                note(&mut findings, first);
            }
        }
        let sensors =
            Sensors::new(&if findings.has_root { Layout::at(duties.folder.as_ref()) } else { layout.clone() });
        let (sensed, sampler, watched, rows) = Default::default();
        let (layout, host) = (layout.clone(), duties.host.clone());
        Ok(Survey {
            layout,
            findings,
            found,
            host,
            runs_jobs,
            sensors,
            sensed,
            sampler,
            watched,
            rows,
            needs_looking: false,
        })
    }

    /// A new master, or a login host that becomes an execution host, needs another survey.
    pub fn suits(&self, duties: &Duties) -> bool {
        self.runs_jobs == duties.runs_jobs && self.findings.generation == duties.generation
    }

    pub fn follow(&mut self, duties: Duties) {
        self.needs_looking = !duties.sensors.is_empty() || duties.sampling.is_some();
        self.sensed.retain(|program, _| duties.sensors.contains(program));
        self.sensors.keep(duties.sensors, duties.load_report_interval);
        if self.sampler.as_ref().map(|sampler| &sampler.sampling) != duties.sampling.as_ref() {
            if let Some(Ok(resctrl)) = self.sampler.take().map(|old| Resctrl::find(&old.sampling)) {
                resctrl.remove_units(&[]);
            }
            self.sampler = duties.sampling.and_then(|sampling| Sampler::start(&self.layout, &sampling).ok());
            (self.findings.cache, self.watched) = Default::default();
        }
        if let Some(sampler) = self.sampler.as_ref()
            && self.watched != duties.watched
        {
            sampler.watch(duties.watched.clone());
            self.watched = duties.watched;
        }
    }

    /// Sensors and the sampler do not say when they have news.
    pub fn needs_looking(&self) -> bool {
        self.needs_looking
    }

    /// Takes in what the threads have found.
    pub fn findings(&mut self) -> &Findings {
        for found in self.found.try_iter() {
            note(&mut self.findings, found);
        }
        for (program, report) in self.sensors.reports() {
            let outcome = match report {
                Ok(values) => SensorOutcome::Values(own_values(values, &self.host)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => SensorOutcome::Missing,
                Err(error) => SensorOutcome::Failed(sys::describe(&error)),
            };
            self.sensed.insert(program, outcome);
        }
        let report = |(program, outcome): (&String, &SensorOutcome)| SensorReport {
            program: program.clone(),
            outcome: outcome.clone(),
        };
        self.findings.sensors = self.sensed.iter().map(report).collect();
        for sampled in self.sampler.iter().flat_map(Sampler::reports) {
            match sampled {
                Sampled::Found(hardware, note) => self.findings.cache = Some((hardware, note)),
                Sampled::Row(row) => self.rows.push(row),
            }
        }
        // A worker stays what it is until it leaves.
        self.findings.is_replaced = self.findings.resources.is_none() && process::replacement().is_some();
        &self.findings
    }

    pub fn take_rows(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.rows)
    }
}

fn repeat(
    interval: Duration,
    news: Sender<Found>,
    waker: Arc<Waker>,
    mut look: impl FnMut() -> Found + Send + 'static,
) -> io::Result<()> {
    let work = move || {
        while news.send(look()).is_ok() {
            let _ = waker.wake();
            std::thread::sleep(interval);
        }
    };
    threads::spawn(work).map(drop)
}

fn note(findings: &mut Findings, found: Found) {
    match found {
        Found::Root(has_root) => findings.has_root = has_root,
        Found::Gpus(Discovered { ids, inventory }, busy, readings) => {
            findings.gpu_readings = readings;
            (findings.gpus, findings.gpu_inventory, findings.busy_gpus) = (Some(ids), inventory, busy)
        }
    }
}

/// A sensor names its machine as that calls itself, and the spool may know it by another name.
fn own_values(mut values: Vec<Sensed>, host: &str) -> Vec<Sensed> {
    let own = machine::host_name();
    for value in
        values.iter_mut().filter(|value| value.host != GLOBAL && NamingRules::default().are_same(&value.host, &own))
    {
        host.clone_into(&mut value.host);
    }
    values
}
