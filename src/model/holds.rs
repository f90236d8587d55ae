//! What keeps a waiting task from being scheduled.

use serde::{Deserialize, Serialize};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Holds: u8 {
        const USER = 1;
        const OPERATOR = 2;
        const SYSTEM = 4;
        /// Waits for other jobs to end.
        const JOBS = 8;
        /// Waits for tasks of another array.
        const TASKS = 16;
        /// Its start time lies ahead, which `qstat` does not show as `h`.
        const TIME = 32;
    }
}
