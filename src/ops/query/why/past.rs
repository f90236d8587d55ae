//! How a job's tasks have ended.

use indexmap::IndexMap;

use super::{few, narrowed};
use crate::model::collections::SortIndirectly;
use crate::model::ending::{Ending, Outcome};
use crate::model::finding::{End, Finding, MOST_SPELT_OUT, Omitted};
use crate::model::queue::Limited;
use crate::model::refused_memory;
use crate::model::tasks::{TaskRange, TaskSet};

/// What the endings of the tasks in question come to.
#[derive(Default)]
pub(super) struct Past {
    pub name: Option<String>,
    alike: IndexMap<End, Alike>,
    pub last: Option<Ending>,
}

/// Tasks that have ended in one way.
struct Alike {
    tasks: TaskSet,
    first: Ending,
    peak: Option<(Limited, f64)>,
}

impl Past {
    pub fn add(&mut self, mut ending: Ending, range: Option<TaskRange>) {
        self.name.get_or_insert_with(|| ending.name.clone());
        ending.tasks = narrowed(ending.tasks, ending.array, range);
        if ending.tasks.is_empty() {
            return;
        }
        let how = match &ending.outcome {
            Outcome::Withdrawn if ending.error.is_none() && ending.tried.overlaps(&ending.tasks) => {
                End::DeletedBetweenRuns
            }
            Outcome::Withdrawn => End::Withdrawn(ending.error.clone()),
            Outcome::Failed { reason, .. } => End::NeverRan(reason.clone()),
            Outcome::Ran { deleted: true, .. } => End::DeletedWhileRunning,
            Outcome::Ran { reason: Some(reason), is_over_limit, .. } => {
                End::Spoiled { reason: reason.clone(), is_over_limit: *is_over_limit }
            }
            Outcome::Ran { status, .. } => End::Exited(*status),
        };
        let alike = self.alike.entry(how).or_insert_with(|| Alike {
            tasks: TaskSet::default(),
            first: ending.clone(),
            peak: None,
        });
        alike.tasks.add(&ending.tasks);
        alike.peak = alike.peak.into_iter().chain(peak_of(&ending)).max_by(|left, right| left.1.total_cmp(&right.1));
        self.last = Some(ending);
    }

    /// The first of each kind of failure, or else the last ending of a job that is over.
    pub fn worth_quoting(&self, is_over: bool) -> Vec<&Ending> {
        let failures = self.alike.iter().filter(|(how, _)| how.is_failure()).take(MOST_SPELT_OUT + 1);
        let mut logged = Vec::from_iter(failures.map(|(_, alike)| &alike.first));
        if logged.is_empty() && is_over {
            logged.extend(&self.last);
        }
        logged
    }

    /// Failures come first.
    pub fn findings(&self, can_be_retried: bool) -> Vec<Finding> {
        let Some(last) = &self.last else { return Vec::new() };
        let mut alike = Vec::from_iter(&self.alike);
        alike.sort_indirectly_by_key(|(how, _)| !how.is_failure());
        let finding = |(how, Alike { tasks, peak, first }): (&End, &Alike)| Finding::Ended {
            how: how.clone(),
            tasks: last.array.map(|array| (array, tasks.clone())),
            at: last.ended,
            peak: *peak,
            // The command then suggests a retry with more.
            can_be_retried: can_be_retried && first.traces.as_ref().is_none_or(|traces| !traces.was_refused_memory),
            needed: if let Outcome::Failed { needed, .. } = first.outcome { needed } else { None },
        };
        let mut found =
            few(alike.into_iter().take(MOST_SPELT_OUT + 1).map(finding).collect(), self.alike.len(), Omitted::Ends);
        found.extend(self.alike.values().find_map(|alike| address_space_of(&alike.first)));
        found
    }
}

fn peak_of(ending: &Ending) -> Option<(Limited, f64)> {
    let (Outcome::Ran { began, .. }, Some(traces)) = (&ending.outcome, &ending.traces) else { return None };
    let used = match traces.exceeded? {
        Limited::RunTime => ending.ended.since(*began).as_secs_f64().round(),
        Limited::Cpu => traces.usage.cpu().round(),
        Limited::Resident => traces.usage.max_resident,
        Limited::Virtual => traces.usage.max_virtual_memory,
        _ => return None,
    };
    traces.exceeded.zip(Some(used).filter(|used| *used > 0.0))
}

/// A program that is refused memory often crashes.
fn address_space_of(ending: &Ending) -> Option<Finding> {
    let Outcome::Ran { status, is_over_limit: false, deleted: false, .. } = ending.outcome else { return None };
    let limit = ending.traces.as_ref()?.address_space?;
    refused_memory::is_likely_crash(status).then_some(Finding::AddressSpace(limit))
}
