//! `qspool retry`. It finds what is to be resumed and checks all of that, and only then changes anything.

use std::rc::Rc;

use super::alter::Memo;
use super::batch::Batch;
use super::downstream::DownstreamSearch;
use super::targets::{Revival, Target, Targets};
use super::{abandon, revive};
use crate::model::ids::JobId;
use crate::model::job_set::JobSet;
use crate::model::setting::Setting;
use crate::model::tasks::{TaskRange, TaskSet};
use crate::ops::context::Context;
use crate::ops::{Failure, LongOperation, OpResult, Step, deny};
use crate::protocol::{Amendments, Denial, Notice, Report, request};
use crate::state::Spool;

pub(in crate::ops) struct Resumption {
    /// Those that have yet to be looked up.
    names: Vec<(JobId, Option<TaskRange>)>,
    changes: Amendments,
    is_dry_run: bool,
    search: DownstreamSearch,
    is_found: bool,
    memo: Memo,
    /// How many of the revivals have passed their checks.
    checked: usize,
    warnings: Vec<Notice>,
    batch: Option<Batch>,
}

pub(in crate::ops) fn resume(_: &mut Spool, _: &Context, request: &request::Resume) -> OpResult<Resumption> {
    let mut search = DownstreamSearch::default();
    for setting in &request.changes.settings {
        if let Setting::Dependency(kind, _) = &*setting.plain() {
            search.replaced.push(*kind);
        }
    }
    Ok(Resumption {
        names: request.jobs.clone(),
        changes: Amendments::clone(&request.changes),
        is_dry_run: request.is_dry_run,
        search,
        is_found: false,
        memo: Memo::default(),
        checked: 0,
        warnings: Vec::new(),
        batch: None,
    })
}

impl LongOperation for Resumption {
    type Reply = Report;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Report>> {
        if let Some(batch) = &mut self.batch {
            return batch.step(spool, cx);
        }
        if !self.is_found {
            self.look_up_names(spool, cx)?;
            self.search.finish(spool, cx)?;
            self.is_found = true;
        }
        let remarks = self.remarks()?;
        self.check_revivals(spool, cx)?;
        let revivals = std::mem::take(&mut self.search.revivals);
        if self.is_dry_run {
            let mut notices = std::mem::take(&mut self.warnings);
            notices.extend(revivals.iter().filter_map(|revival| self.foreseen(revival)).chain(remarks));
            return Ok(Step::End(cx.report(spool, notices)));
        }
        let owners = revivals.iter().filter_map(|revival| self.search.jobs.get(&revival.job));
        let owners = owners.map(|job| job.demand.owner.clone()).collect();
        let list = revivals.into_iter().map(Target::Revival).chain(remarks.into_iter().map(Target::Missing));
        let targets = Targets { list: list.map(|target| (0, target)).collect(), owners };
        self.batch.insert(Batch::resuming(cx, targets, std::mem::take(&mut self.changes))).step(spool, cx)
    }
}

impl Resumption {
    fn look_up_names(&mut self, spool: &mut Spool, cx: &Context) -> OpResult {
        // What is about to end for want of a predecessor must have ended before it is looked for.
        if !self.names.is_empty() && !abandon::end_abandoned(spool, 0, cx.slice)? {
            return Err(Failure::SliceOver);
        }
        while let Some(&(id, range)) = self.names.last() {
            match revive::live_or_kept(spool, id)? {
                Some(job) if !cx.caller.owns(&job.demand.owner) => {
                    return deny(Denial::MayNotRetry { job: id, owner: job.demand.owner.clone() });
                }
                Some(job) => {
                    if let Some(range) = range.filter(|range| job.range().select(*range).is_empty()) {
                        return deny(Denial::NoTaskInRange(id, range));
                    }
                    self.search.jobs.insert(id, Rc::new(job));
                }
                None => match spool.store.succeeded(id)? {
                    Some(true) => {}
                    Some(false) => return deny(Denial::ScriptNotKept(id)),
                    None => return deny(Denial::NoJobToRetry(id)),
                },
            }
            self.search.named.entry(id).or_default().push(range);
            self.names.pop();
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(())
    }

    /// What is said of the jobs that stay as they are. It refuses if a named one cannot be resumed, or none needs to be.
    fn remarks(&self) -> OpResult<Vec<Notice>> {
        let DownstreamSearch { named, revivals, left_out, .. } = &self.search;
        let resumed: JobSet = revivals.iter().map(|revival| revival.job).collect();
        let mut remarks = Vec::new();
        for &job in named.keys().filter(|id| !resumed.contains(**id)) {
            match left_out.get(&job) {
                Some(&(_, needed)) => return deny(Denial::ResumptionNeedsPredecessor { job, needed }),
                None => remarks.push(Notice::NothingToResume(job)),
            }
        }
        if let Some(&job) = named.keys().next()
            && resumed.is_empty()
        {
            return deny(Denial::NoFailedTask(job));
        }
        for (&job, (tasks, needed)) in left_out {
            remarks.push(Notice::NotResumed { job, tasks: self.as_tasks_of(job, tasks), needed: *needed });
        }
        Ok(remarks)
    }

    fn check_revivals(&mut self, spool: &mut Spool, cx: &Context) -> OpResult {
        self.memo.verdicts = Default::default();
        while let Some(revival) = self.search.revivals.get(self.checked) {
            self.warnings.extend(revive::check(spool, cx, revival, &self.changes, &mut self.memo)?.warnings);
            self.checked += 1;
            self.memo.forget_job();
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(())
    }

    fn foreseen(&self, Revival { job, tasks, .. }: &Revival) -> Option<Notice> {
        let name = self.search.jobs.get(job)?.attributes.name.to_string();
        Some(Notice::Resumed { job: *job, name, tasks: self.as_tasks_of(*job, tasks), is_dry_run: true })
    }

    /// `None` unless the job is an array.
    fn as_tasks_of(&self, job: JobId, tasks: &TaskSet) -> Option<(TaskRange, TaskSet)> {
        Some((self.search.jobs.get(&job)?.attributes.array?, tasks.clone()))
    }
}
