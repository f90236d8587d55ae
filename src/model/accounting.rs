//! One record of the accounting file.

use compact_str::CompactString;

use super::ids::{JobId, ReservationId, TaskId};
use super::run::Exit;
use super::run::Usage;
use super::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq)]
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
}

/// Where in the accounting file with this inode a job's lines can be.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Whereabouts {
    pub inode: u64,
    pub spans: Vec<std::ops::Range<u64>>,
    /// And anywhere from here on.
    pub rest: u64,
}
