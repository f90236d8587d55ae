//! Load sensors: a site's programs that answer each empty line with `begin`, `HOST:NAME:VALUE` lines and `end`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flume::{Receiver, RecvTimeoutError, Sender};

use crate::model::load::Sensed;
use crate::sys::dialogue::Dialogue;
use crate::sys::layout::Layout;
use crate::sys::{machine, threads};

/// How long a sensor may take over one report.
const PATIENCE: Duration = Duration::from_secs(20);

type Report = (String, io::Result<Vec<Sensed>>);

/// Each sensor is asked by a thread of its own, so that a slow one delays nothing.
pub struct Sensors {
    layout: Layout,
    interval: Duration,
    /// Dropping a sender stops its thread.
    running: BTreeMap<String, (Sender<()>, JoinHandle<()>)>,
    channel: (Sender<Report>, Receiver<Report>),
}

impl Sensors {
    pub fn new(layout: &Layout) -> Sensors {
        Sensors {
            layout: layout.clone(),
            interval: Duration::ZERO,
            running: BTreeMap::new(),
            channel: flume::unbounded(),
        }
    }

    /// Starts and stops sensors until exactly these run.
    pub fn keep(&mut self, programs: BTreeSet<String>, interval: Duration) {
        let is_same_interval = std::mem::replace(&mut self.interval, interval) == interval;
        self.running.retain(|program, _| is_same_interval && programs.contains(program));
        for program in programs.into_iter().filter(|program| !self.running.contains_key(program)).collect::<Vec<_>>() {
            let ((stop, stopped), reports, (layout, name)) =
                (flume::unbounded(), self.channel.0.clone(), (self.layout.clone(), program.clone()));
            let thread = threads::spawn(move || {
                let mut dialogue = None;
                while reports.send((name.clone(), ask(&mut dialogue, &name, &layout))).is_ok()
                    && stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
                {}
                if let Some(dialogue) = &dialogue {
                    dialogue.say("quit\n");
                }
            });
            self.running.extend(thread.map(|thread| (program, (stop, thread))));
        }
    }

    /// What has been reported since the last call.
    pub fn reports(&self) -> Vec<Report> {
        self.channel.1.try_iter().collect()
    }

    /// Stops them all, each after one report at least.
    pub fn finish(mut self) -> Vec<Report> {
        for (stop, thread) in std::mem::take(&mut self.running).into_values() {
            drop(stop);
            let _ = thread.join();
        }
        self.reports()
    }
}

/// A sensor that fails is started anew for the next report.
fn ask(running: &mut Option<Dialogue>, program: &str, layout: &Layout) -> io::Result<Vec<Sensed>> {
    let start = || {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", super::SYSTEM_PATH)
            .env("SGE_ROOT", &layout.root)
            .env("SGE_CELL", &layout.cell)
            .env("ARC", machine::arch());
        Dialogue::start(command)
    };
    let mut dialogue = running.take().map_or_else(start, Ok)?;
    dialogue.say("\n");
    let (deadline, mut values) = (Instant::now() + PATIENCE, Vec::new());
    loop {
        let line = dialogue.listen(deadline)?;
        match String::from_utf8_lossy(&line).trim().splitn(3, ':').collect::<Vec<_>>()[..] {
            ["end"] => break,
            [host, name, value] => {
                values.push(Sensed { host: host.to_owned(), name: name.to_owned(), value: value.trim().to_owned() })
            }
            _ => {}
        }
    }
    *running = Some(dialogue);
    Ok(values)
}
