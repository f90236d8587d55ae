//! A Slurm host's pool: how many workers it may ask for, and what one of them can hold.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::Timestamp;

pub const MOST_WORKERS: u32 = 1000;
/// Slurm's limits are in minutes.
pub const SHORTEST_TIME: Duration = Duration::from_secs(60);
pub const USUAL_TIME: Duration = Duration::from_secs(3600);
pub const USUAL_IDLE: Duration = Duration::from_secs(60);
/// The most of a worker's time that is allowed for its start.
const LONGEST_START: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub most: u32,
    pub slots: u32,
    pub time: Duration,
    /// A worker that has had no task for so long leaves.
    pub idle: Duration,
    /// In bytes. Without it, Slurm's default holds.
    pub memory: Option<u64>,
    pub gpus: u32,
}

/// What a new worker can hold. A job that needs more goes to Slurm by itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub slots: u32,
    /// `None` until a worker has found out.
    pub memory: Option<u64>,
    pub gpus: u32,
    /// The longest `h_rt`.
    pub time: Duration,
}

impl Pool {
    /// As the last worker has found it, if that was asked for alike, and else as far as the request tells.
    pub fn shape_after(&self, last: Option<&(Pool, Shape)>) -> Shape {
        let asked = Shape { slots: self.slots, memory: self.memory, gpus: self.gpus, time: usable_time(self.time) };
        last.filter(|(pool, _)| pool.asks_like(self)).map_or(asked, |(_, shape)| *shape)
    }

    pub fn asks_like(&self, other: &Pool) -> bool {
        *self == Pool { most: self.most, idle: self.idle, ..*other }
    }
}

/// Of an allocation of this length.
pub fn usable_time(length: Duration) -> Duration {
    length - LONGEST_START.min(length / 10)
}

/// What a host's last workers have had.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precedent {
    /// What they were asked for under.
    pub pool: Pool,
    pub shape: Shape,
    /// The very last one's.
    time: Duration,
    pub since: Timestamp,
}

impl Precedent {
    /// One worker's short time may be chance, as under `--time-min`, so the longer of two counts.
    pub fn after(earlier: Option<&Precedent>, pool: Pool, found: Shape, now: Timestamp) -> Precedent {
        let before =
            earlier.filter(|earlier| earlier.pool.asks_like(&pool)).map_or(usable_time(pool.time), |it| it.time);
        Precedent { pool, shape: Shape { time: found.time.max(before), ..found }, time: found.time, since: now }
    }
}
