//! An array's tasks, kept as ranges so that its size costs nothing.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::ids::TaskId;
use super::limits;
use super::number_set::NumberSet;

/// `first-last:step`, with `first <= last` and `step >= 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "UncheckedRange")]
pub struct TaskRange {
    pub first: u32,
    pub last: u32,
    pub step: u32,
}

/// A range as a request holds it, which any program may have written.
#[derive(Deserialize)]
struct UncheckedRange {
    first: u32,
    last: u32,
    step: u32,
}

impl TryFrom<UncheckedRange> for TaskRange {
    type Error = String;

    fn try_from(UncheckedRange { first, last, step }: UncheckedRange) -> Result<TaskRange, String> {
        TaskRange::new(first, last, step)
    }
}

impl TaskRange {
    /// The one task of a job that is no array.
    pub const SINGLE: TaskRange = TaskRange { first: 1, last: 1, step: 1 };

    pub fn new(first: u32, last: u32, step: u32) -> Result<TaskRange, String> {
        if first == 0 || step == 0 {
            Err("0 is no task id and no step".to_owned())
        } else if first > last {
            Err("the range ends before it begins".to_owned())
        } else if last > limits::TASK_ID || step > limits::TASK_ID {
            Err(format!("task ids end at {}", limits::TASK_ID))
        } else {
            Ok(TaskRange { first, last, step })
        }
    }

    /// The range that has exactly the tasks of all these, if there is one.
    pub fn union(ranges: &[TaskRange]) -> Option<TaskRange> {
        TaskRange::covering(ranges).filter(|(whole, tasks)| tasks.count() == whole.count()).map(|(whole, _)| whole)
    }

    /// The smallest range that has the tasks of all these, and which of its tasks they are.
    pub fn covering(ranges: &[TaskRange]) -> Option<(TaskRange, TaskSet)> {
        /// Ranges with a longer step than their union's are compared task by task.
        const MOST_INTERLEAVED: u32 = 1_000_000;
        let first = ranges.iter().map(|range| range.first).min()?;
        let last = ranges.iter().map(|range| range.task_at(range.count() - 1).0).max()?;
        let own_step = |range: &TaskRange| if range.count() > 1 { range.step } else { 0 };
        let step =
            ranges.iter().flat_map(|range| [range.first - first, own_step(range)]).fold(0, common_divisor).max(1);
        let (whole, mut covered, mut room) = (TaskRange { first, last, step }, Vec::new(), MOST_INTERLEAVED);
        for range in ranges {
            let start = (range.first - first) / step;
            if own_step(range) <= step {
                covered.push(start..start + range.count());
            } else {
                room = room.checked_sub(range.count())?;
                covered.extend((0..range.count()).map(|at| start + at * (range.step / step)).map(|at| at..at + 1));
            }
        }
        // A set of many ranges is a bitmap, whose size follows the range's.
        (covered.len() == 1 || whole.count() <= limits::TASKS).then(|| (whole, covered.into_iter().collect()))
    }

    pub fn count(self) -> u32 {
        ((self.last - self.first) / self.step).saturating_add(1)
    }

    pub fn task_at(self, position: u32) -> TaskId {
        TaskId(self.first + position * self.step)
    }

    pub fn position_of(self, task: TaskId) -> Option<u32> {
        let offset = task.0.checked_sub(self.first)?;
        (task.0 <= self.last && offset.is_multiple_of(self.step)).then_some(offset / self.step)
    }

    pub fn all(self) -> TaskSet {
        TaskSet::of(0..self.count())
    }

    pub fn only(self, task: TaskId) -> TaskSet {
        self.position_of(task).map(|position| position..position + 1).into_iter().collect()
    }

    /// Those of our tasks that `wanted` names.
    pub fn select(self, wanted: TaskRange) -> TaskSet {
        let Some(span) = wanted.last.min(self.last).checked_sub(self.first) else { return TaskSet::default() };
        let within = wanted.first.saturating_sub(self.first).div_ceil(self.step)..span / self.step + 1;
        if wanted.step == 1 {
            return TaskSet::of(within);
        }
        within.filter(|&at| wanted.position_of(self.task_at(at)).is_some()).map(|at| at..at + 1).collect()
    }

    /// Those of our tasks whose share of the indices overlaps a share of `theirs` in the array `other`.
    pub fn overlapping(self, other: TaskRange, theirs: &TaskSet) -> TaskSet {
        if self == other {
            return theirs.clone();
        }
        let position = |index: u32| index.clamp(self.first, self.last).saturating_sub(self.first) / self.step;
        let ours = |range: Range<u32>| {
            let last = other.task_at(range.end - 1).0.saturating_add(other.step - 1);
            position(other.task_at(range.start).0)..position(last) + 1
        };
        theirs.ranges().map(ours).collect()
    }

    /// As Grid Engine prints them: `1-5:2`, `7`, `6,8`.
    pub fn describe(self, set: &TaskSet) -> String {
        let (mut parts, mut ranges) = (Vec::new(), set.ranges().peekable());
        while let Some(range) = ranges.next() {
            let (start, mut end, mut stride) = (range.start, range.end - 1, 1);
            // Single tasks at equal distances are a range with a longer step.
            if start == end {
                stride = ranges.peek().map_or(1, |next| next.start - start);
                while ranges.next_if(|next| next.len() == 1 && next.start - end == stride).is_some() {
                    end += stride;
                }
            }
            let (first, last) = (self.task_at(start), self.task_at(end));
            parts.push(match (end - start) / stride {
                0 => first.to_string(),
                1 => format!("{first},{last}"),
                _ => format!("{first}-{last}:{}", self.step * stride),
            });
        }
        parts.join(",")
    }
}

fn common_divisor(left: u32, right: u32) -> u32 {
    if right == 0 { left } else { common_divisor(right, left % right) }
}

impl fmt::Display for TaskRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}:{}", self.first, self.last, self.step)
    }
}

/// Positions within a job's `TaskRange`.
pub type TaskSet = NumberSet;

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn selection_respects_both_steps() {
        let array = TaskRange { first: 2, last: 20, step: 3 };
        let pick = |first, last, step| array.describe(&array.select(TaskRange { first, last, step }));
        assert_eq!(pick(1, 12, 1), "2-11:3");
        assert_eq!(pick(2, 99, 2), "2-20:6");
        assert_eq!(pick(3, 4, 1), "");
        assert_eq!(pick(1, 1, 1), "");
    }

    #[test]
    fn chunks_of_different_sizes_overlap() {
        let (fine, coarse) = (TaskRange { first: 1, last: 6, step: 1 }, TaskRange { first: 1, last: 6, step: 2 });
        assert_eq!(fine.describe(&fine.overlapping(coarse, &coarse.only(TaskId(3)))), "3,4");
        assert_eq!(coarse.describe(&coarse.overlapping(fine, &fine.only(TaskId(6)))), "5");
    }
}
