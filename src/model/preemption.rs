//! Pre-emption by requeue: which queues push jobs out of which, and the room that is kept for a job meanwhile.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::ids::{JobId, RunId};
use super::run::Grant;

#[derive(Clone, Debug, Default)]
pub struct Preemption {
    /// By queue: those that a job which waits for it may push jobs out of.
    pub victim_queues: BTreeMap<String, Vec<String>>,
    /// No run is pushed out before it has lasted so long.
    pub after: Duration,
}

impl Preemption {
    /// Some queues of which each pushes the next out, and the last is the first again.
    pub fn circle(&self) -> Option<Vec<&str>> {
        let mut left = BTreeMap::from_iter(self.victim_queues.iter().map(|(queue, victims)| (queue.as_str(), victims)));
        // A queue with no victim among those that are left is in no circle.
        while let Some((&last, _)) =
            left.iter().find(|(_, victims)| victims.iter().all(|it| !left.contains_key(it.as_str())))
        {
            left.remove(last);
        }
        let mut path = vec![*left.keys().next()?];
        loop {
            let next = left[path.last()?].iter().find(|victim| left.contains_key(victim.as_str()))?;
            let first = path.iter().position(|queue| queue == next);
            path.push(next);
            if let Some(first) = first {
                return Some(path.split_off(first));
            }
        }
    }
}

/// Room that is kept for one waiting task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub job: JobId,
    pub demand: Rc<Demand>,
    pub grant: Grant,
    /// The runs that must end first. Some may be ending for another reason.
    pub victims: Vec<RunId>,
}
