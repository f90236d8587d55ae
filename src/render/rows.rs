//! How a listing's rows become lines, which text and XML share.

use std::sync::LazyLock;

use indexmap::IndexMap;
use smallvec::{SmallVec, smallvec};

use super::Style;
use crate::model::ending::Ending;
use crate::model::ids::{InstanceName, JobId};
use crate::model::job::{Phase, TaskState};
use crate::model::time::Timestamp;
use crate::protocol::{Row, StandingView};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Master,
    Slave,
}

impl Part {
    pub fn word(self) -> &'static str {
        if self == Part::Master { "MASTER" } else { "SLAVE" }
    }
}

pub struct Line<'a> {
    pub row: &'a Row,
    pub instance: Option<&'a InstanceName>,
    pub slots: u32,
    /// Given with one line for each slot.
    pub part: Option<Part>,
    /// A further slot in the same instance, for which the job's own columns stay empty.
    pub is_repeat: bool,
    pub tasks: Option<String>,
}

impl Line<'_> {
    pub fn time(&self) -> Timestamp {
        self.row.run.as_ref().map_or(self.row.submitted, |run| run.started)
    }
}

/// The texts of the last line's priority and time, which take longer to print than all else and are often the next one's too.
pub struct Repeated {
    print_time: fn(Timestamp) -> String,
    priority: (f64, String),
    second: (Option<i64>, String),
}

impl Repeated {
    pub fn new(print_time: fn(Timestamp) -> String) -> Repeated {
        Repeated { print_time, priority: (f64::NAN, String::new()), second: (None, String::new()) }
    }

    pub fn priority(&mut self, priority: f64) -> &str {
        if self.priority.0.to_bits() != priority.to_bits() || priority.is_nan() {
            self.priority = (priority, format!("{priority:.5}"));
        }
        &self.priority.1
    }

    pub fn time(&mut self, time: Timestamp) -> &str {
        if self.second.0 != Some(time.seconds()) {
            self.second = (Some(time.seconds()), (self.print_time)(time));
        }
        &self.second.1
    }
}

/// All zeroes if it was not asked for.
pub fn standing(row: &Row) -> &StandingView {
    static NONE: LazyLock<StandingView> = LazyLock::new(StandingView::default);
    row.standing.as_deref().unwrap_or(&NONE)
}

/// A row's lines: all of them, or those in the instances that `within` accepts.
pub fn lines<'a>(
    row: &'a Row,
    style: &Style,
    within: Option<&dyn Fn(&InstanceName) -> bool>,
) -> SmallVec<[Line<'a>; 1]> {
    let tasks = || row.tasks.as_ref().map(|(range, set)| range.describe(set));
    let line = |instance, slots, part, is_repeat| Line { row, instance, slots, part, is_repeat, tasks: tasks() };
    let Some(run) = &row.run else {
        return match &row.tasks {
            Some((range, set)) if style.each_task => {
                let single = |at| Line {
                    row,
                    instance: None,
                    slots: row.slots,
                    part: None,
                    is_repeat: false,
                    tasks: Some(range.task_at(at).to_string()),
                };
                set.numbers().map(single).collect()
            }
            _ => smallvec![line(None, row.slots, None, false)],
        };
    };
    if within.is_none() && !style.each_slot {
        return smallvec![line(Some(&run.grant.master.instance), row.slots, None, false)];
    }
    let mut lines = SmallVec::new();
    for (at, share) in
        run.grant.shares().enumerate().filter(|(_, share)| within.is_none_or(|within| within(&share.instance)))
    {
        if style.each_slot {
            let count = share.slots + u32::from(at == 0 && !run.script_takes_slot);
            lines.extend((0..count).map(|slot| {
                line(
                    Some(&share.instance),
                    1,
                    Some(if (at, slot) == (0, 0) { Part::Master } else { Part::Slave }),
                    slot > 0,
                )
            }));
        } else {
            lines.push(line(Some(&share.instance), share.slots, None, false));
        }
    }
    lines
}

/// Running rows by the instances that they use, each in the listing's order.
pub fn by_instance(rows: &[Row]) -> IndexMap<&InstanceName, Vec<&Row>> {
    let mut grouped = IndexMap::<_, Vec<_>>::new();
    for row in rows {
        for share in row.run.iter().flat_map(|run| run.grant.shares()) {
            grouped.entry(&share.instance).or_default().push(row);
        }
    }
    grouped
}

pub fn waiting(rows: &[Row]) -> impl Iterator<Item = &Row> {
    rows.iter().filter(|row| row.run.is_none())
}

/// One for each job that has finished tasks.
pub fn finished(endings: &[Ending]) -> Vec<Row> {
    let mut ended = IndexMap::<JobId, Row>::new();
    for ending in endings {
        let row = ended.entry(ending.job).or_insert_with(|| Row {
            job: ending.job,
            name: ending.name.as_str().into(),
            owner: ending.owner.as_str().into(),
            state: TaskState { phase: Phase::Finished, ..TaskState::default() },
            submitted: ending.submitted,
            slots: 1,
            tasks: ending.array.map(|range| (range, Default::default())),
            ..Row::default()
        });
        if let Some((_, tasks)) = &mut row.tasks {
            tasks.add(&ending.tasks);
        }
    }
    ended.into_values().collect()
}
