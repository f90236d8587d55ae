//! One record of the accounting file.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::ids::{JobId, ReservationId, TaskId};
use super::limits;
use super::run::{Exit, Usage};
use super::tasks::{TaskRange, TaskSet};
use super::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub queue: CompactString,
    pub host: CompactString,
    pub group: CompactString,
    pub owner: CompactString,
    pub name: CompactString,
    pub job: JobId,
    pub task: Option<TaskId>,
    pub account: CompactString,
    /// The queue's nice value.
    pub priority: i32,
    pub submitted: Timestamp,
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub failed: u32,
    pub exit_status: u32,
    pub wallclock: f64,
    /// Sites may scale it, so it need not be the sum of user and system time.
    pub cpu: f64,
    pub io_wait: f64,
    pub usage: Usage,
    pub project: Option<String>,
    pub department: CompactString,
    pub environment: Option<String>,
    pub slots: u32,
    /// Set for the parts of a tightly integrated parallel job.
    pub parallel_task: Option<String>,
    pub category: Option<String>,
    pub reservation: Option<ReservationId>,
    pub reservation_submitted: Option<Timestamp>,
}

impl Record {
    pub fn ended_as(self, exit: &Exit) -> Record {
        Record {
            began: exit.began,
            ended: exit.began.map(|_| exit.ended),
            failed: exit.fault.as_ref().map_or(0, |fault| fault.cause as u32),
            exit_status: exit.status.code().into(),
            wallclock: exit.wallclock() as f64,
            cpu: exit.usage.cpu(),
            usage: exit.usage,
            ..self
        }
    }

    /// Ends the category of a job that was killed for its resident memory; the format has no field for it.
    pub const RESIDENT_MEMORY_MARK: &str = "-killed_for resident_memory";
    /// Likewise for a run that was pushed out. The number of the job that it made way for follows.
    pub const PREEMPTED_MARK: &str = "-preempted_for";

    /// In the category of a record that stands for many tasks which never ran. A list of `FIRST-LAST/STEP` follows.
    const TASKS_MARK: &str = "-stands_for_tasks ";

    /// Makes it the one record of all these tasks.
    pub fn standing_for(self, array: TaskRange, tasks: &TaskSet) -> Record {
        let ranges = tasks
            .ranges()
            .map(|range| format!("{}-{}/{}", array.task_at(range.start), array.task_at(range.end - 1), array.step));
        let before = self.category.as_ref().map_or(String::new(), |category| format!("{category} "));
        Record { category: Some(format!("{before}{}{}", Record::TASKS_MARK, Vec::from_iter(ranges).join(","))), ..self }
    }

    /// Visits the record, or one for each task that it stands for.
    pub fn for_each_task<E>(&mut self, mut visit: impl FnMut(&Record) -> Result<(), E>) -> Result<(), E> {
        let Some((category, ranges)) = self.tasks_stood_for() else { return visit(self) };
        self.category = category;
        let tasks = ranges.into_iter().flat_map(|range| (0..range.count()).map(move |at| range.task_at(at)));
        for task in tasks.take(limits::TASKS as usize) {
            self.task = Some(task);
            visit(self)?;
        }
        Ok(())
    }

    /// Also returns the category without them.
    fn tasks_stood_for(&self) -> Option<(Option<String>, Vec<TaskRange>)> {
        if self.slots > 0 {
            return None;
        }
        let (category, list) = self.category.as_ref()?.rsplit_once(Record::TASKS_MARK)?;
        let range = |text: &str| {
            let (first, rest) = text.split_once('-')?;
            let (last, step) = rest.split_once('/')?;
            TaskRange::new(first.parse().ok()?, last.parse().ok()?, step.parse().ok()?).ok()
        };
        let ranges = list.split(',').map(range).collect::<Option<_>>()?;
        Some(((!category.is_empty()).then(|| category.trim_end().to_owned()), ranges))
    }
}

/// Where in the accounting file with this inode a job's lines can be.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Whereabouts {
    pub inode: u64,
    pub spans: Vec<std::ops::Range<u64>>,
    /// And anywhere from here on.
    pub rest: u64,
}
