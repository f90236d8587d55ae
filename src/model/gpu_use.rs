//! How busy GPUs are: the latest reading of a host's cards, and what the readings add up to for a run.

use serde::{Deserialize, Serialize};

use super::gpu::Card;
use super::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuReadings {
    /// By the clock of their host.
    pub taken: Timestamp,
    pub cards: Vec<GpuReading>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuReading {
    pub number: u32,
    /// In bytes.
    pub memory_used: Option<u64>,
    /// The part of the last moment in which it computed, from 0 to 1.
    pub utilisation: Option<f64>,
}

impl GpuReadings {
    /// The driver reports no use of a MIG instance.
    pub fn of(&self, card: &Card) -> Option<&GpuReading> {
        let number: u32 = card.name.parse().ok()?;
        self.cards.iter().find(|reading| reading.number == number)
    }
}

/// Each reading of a run's cards stands for the time since the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuUse {
    /// Summed over its cards, as is the next.
    pub measured_seconds: f64,
    pub busy_seconds: f64,
    /// On any one card, in bytes.
    pub most_memory: u64,
    pub until: Timestamp,
}

impl GpuUse {
    pub fn add<'a>(&mut self, readings: impl Iterator<Item = &'a GpuReading>, taken: Timestamp) {
        let seconds = taken.since(std::mem::replace(&mut self.until, taken)).as_secs_f64();
        for reading in readings {
            self.most_memory = self.most_memory.max(reading.memory_used.unwrap_or(0));
            if let Some(part) = reading.utilisation.filter(|part| (0.0..=1.0).contains(part)) {
                self.measured_seconds += seconds;
                self.busy_seconds += seconds * part;
            }
        }
    }
}
