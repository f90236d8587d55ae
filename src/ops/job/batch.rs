//! One change to many jobs, queues or reservations, made in slices. What a verb does to one job is in the file of its name.
//!
//! A batch that outlasts a slice is stored with that slice's changes, and its position with each further one. The next
//! holder of the spool completes it before it answers anybody, so after a crash it is whole or absent. Meanwhile no job
//! of the owners concerned starts: one that is yet to be deleted or held must not be set free by those before it.

use serde::{Deserialize, Serialize};

use super::alter::Memo;
use super::targets::{Target, TargetSearch, Targets};
use super::{abandon, alter, control, delete, front, resubmit, revive};
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::setting::Setting;
use crate::model::tasks::TaskRange;
use crate::model::time::Timestamp;
use crate::ops::context::{Caller, Context};
use crate::ops::{Failure, LongOperation, OpResult, Step, reservation};
use crate::protocol::{Action, Amendments, Checks, Command, Notice, Rank, Report, Subject, Token, request};
use crate::state::Spool;
use crate::store::Stored;

pub(in crate::ops) struct Batch {
    search: TargetSearch,
    plan: Plan,
    position: Position,
    memo: Memo,
    is_stored: bool,
    /// It has ended more jobs' successors than its slice had time for, and is answered only once they have gone.
    awaits_abandonments: bool,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    token: Option<Token>,
    caller: Caller,
    /// One for each option of the command.
    verbs: Vec<Verb>,
    targets: Targets,
}

#[derive(Serialize, Deserialize)]
enum Verb {
    Delete { force: bool },
    Alter { settings: Vec<Setting>, checks: Checks },
    Resubmit { holds: Holds },
    Resume(Amendments),
    Front(Timestamp),
    Control { action: Action, force: bool },
    Disable { reason: String },
    Unreserve { force: bool },
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    target: usize,
    /// The last of its jobs that is done.
    job: JobId,
}

pub(in crate::ops) fn begin_resubmit(_: &mut Spool, cx: &Context, request: &request::Resubmit) -> OpResult<Batch> {
    Ok(Batch::new(cx, TargetSearch::for_selection(&request.jobs), vec![Verb::Resubmit { holds: request.holds }]))
}

pub(in crate::ops) fn begin_alter(_: &mut Spool, cx: &Context, request: &request::Alter) -> OpResult<Batch> {
    let verb = Verb::Alter { settings: request.settings.clone(), checks: request.checks };
    Ok(Batch::new(cx, TargetSearch::for_selection(&request.jobs), vec![verb]))
}

pub(in crate::ops) fn begin_delete(_: &mut Spool, cx: &Context, request: &request::Delete) -> OpResult<Batch> {
    Ok(Batch::new(cx, TargetSearch::for_selection(&request.jobs), vec![Verb::Delete { force: request.force }]))
}

pub(in crate::ops) fn begin_front(spool: &mut Spool, cx: &Context, request: &request::Front) -> OpResult<Batch> {
    Ok(Batch::new(cx, TargetSearch::for_selection(&request.0), vec![Verb::Front(front::next_moment(spool))]))
}

pub(in crate::ops) fn begin_control(_: &mut Spool, cx: &Context, request: &request::Control) -> OpResult<Batch> {
    let verbs = request.commands.iter().map(|command| Verb::Control { action: command.action, force: request.force });
    Ok(Batch::new(cx, TargetSearch::for_commands(&request.commands), verbs.collect()))
}

pub(in crate::ops) fn begin_disable(
    _: &mut Spool,
    cx: &Context,
    request::Disable(names, reason): &request::Disable,
) -> OpResult<Batch> {
    let command = Command { action: Action::Disable, subject: Subject::Queues, names: names.clone() };
    Ok(Batch::new(cx, TargetSearch::for_commands(&[command]), vec![Verb::Disable { reason: reason.clone() }]))
}

pub(in crate::ops) fn begin_unreserve(_: &mut Spool, cx: &Context, request: &request::Unreserve) -> OpResult<Batch> {
    let search = TargetSearch::for_reservations(&request.names, &request.users);
    Ok(Batch::new(cx, search, vec![Verb::Unreserve { force: request.force }]))
}

/// Each with its caller and its token.
pub(in crate::ops) fn interrupted_batches(spool: &Spool) -> Stored<Vec<(Batch, Caller, Token)>> {
    let resumed = |(plan, position): (Plan, Position)| {
        let caller = plan.caller.clone();
        let token = plan.token?;
        Some((Batch { position, is_stored: true, ..Batch::with_plan(TargetSearch::default(), plan) }, caller, token))
    };
    Ok(spool.store.batches()?.into_iter().filter_map(resumed).collect())
}

impl LongOperation for Batch {
    type Reply = Report;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Report>> {
        self.search.finish(spool, cx, &mut self.plan.targets)?;
        let mut notices = Vec::new();
        let is_done = self.go_on(spool, cx, &mut notices)?;
        let report = cx.report(spool, notices);
        // Without a token it only gives verdicts.
        match self.plan.token {
            Some(token) if !is_done => self.store(spool, token)?,
            Some(token) if self.is_stored => {
                spool.store.remove_batch(&token.0)?;
                for owner in self.plan.paused_owners() {
                    spool.resume_jobs_of(owner);
                }
            }
            _ => {}
        }
        Ok(if is_done { Step::End(report) } else { Step::Part(report) })
    }
}

impl Batch {
    fn new(cx: &Context, search: TargetSearch, verbs: Vec<Verb>) -> Batch {
        let plan = Plan { token: cx.token, caller: cx.caller.clone(), verbs, targets: Targets::default() };
        Batch::with_plan(search, plan)
    }

    pub(super) fn resuming(cx: &Context, targets: Targets, changes: Amendments) -> Batch {
        let plan = Plan { token: cx.token, caller: cx.caller.clone(), verbs: vec![Verb::Resume(changes)], targets };
        Batch::with_plan(TargetSearch::default(), plan)
    }

    fn with_plan(search: TargetSearch, plan: Plan) -> Batch {
        Batch {
            search,
            plan,
            position: Position::default(),
            memo: Memo::default(),
            is_stored: false,
            awaits_abandonments: false,
        }
    }

    fn store(&mut self, spool: &mut Spool, token: Token) -> Stored {
        if !std::mem::replace(&mut self.is_stored, true) {
            spool.store.add_batch(&token.0, &self.plan)?;
            for owner in self.plan.paused_owners() {
                spool.pause_jobs_of(owner);
            }
        }
        spool.store.set_batch_position(&token.0, &self.position)
    }

    /// Returns whether all is done.
    fn go_on(&mut self, spool: &mut Spool, cx: &Context, notices: &mut Vec<Notice>) -> OpResult<bool> {
        if self.awaits_abandonments && !abandon::end_abandoned(spool, 0, cx.slice)? {
            return Ok(false);
        }
        let others_abandonments = spool.jobs.count_abandonments();
        let began_at = self.position;
        self.memo.verdicts = Default::default();
        while self.position.target < self.plan.targets.list.len() {
            let (outcome, next) = self.change_next(spool, cx);
            match outcome {
                Ok(more) => notices.extend(more),
                Err(Failure::Denied(denial)) => notices.push(denial.into()),
                // What this slice has changed is stored first. The next one then finds the same need.
                Err(Failure::Needs(_)) if self.position != began_at => return Ok(false),
                Err(Failure::SliceOver) => return Ok(false),
                Err(failure) => return Err(failure),
            }
            self.position = next;
            self.memo.forget_job();
            self.awaits_abandonments = !abandon::end_abandoned(spool, others_abandonments, cx.slice)?;
            if self.awaits_abandonments {
                return Ok(false);
            }
            spool.flush_jobs_if_many()?;
            if cx.slice.is_over() {
                break;
            }
        }
        Ok(self.position.target == self.plan.targets.list.len())
    }

    /// Changes one job, queue or reservation, and returns the position behind it too.
    fn change_next(&mut self, spool: &mut Spool, cx: &Context) -> (OpResult<Vec<Notice>>, Position) {
        let Position { target: at, job: last } = self.position;
        let (option, target) = &self.plan.targets.list[at];
        let verb = &self.plan.verbs[*option];
        let next_target = Position { target: at + 1, job: JobId(0) };
        if let Some((jobs, tasks)) = self.plan.targets.jobs(at)
            && let Some(id) = jobs.after(last)
        {
            let next = if jobs.after(id).is_some() { Position { target: at, job: id } } else { next_target };
            return (verb.apply(spool, cx, id, tasks, &mut self.memo), next);
        }
        let outcome = match (target, verb) {
            (Target::Queue(instance), Verb::Control { action, force }) => {
                control::queue(spool, cx, instance, *action, *force, None)
            }
            (Target::Queue(instance), Verb::Disable { reason }) => {
                control::queue(spool, cx, instance, Action::Disable, false, Some(reason))
            }
            (Target::Reservation(id), Verb::Unreserve { force }) => reservation::delete(spool, cx, *id, *force),
            (Target::Revival(revival), Verb::Resume(changes)) => {
                revive::job(spool, cx, revival, changes, &mut self.memo)
            }
            (Target::Missing(notice), _) => Ok(vec![notice.clone()]),
            _ => Ok(Vec::new()),
        };
        (outcome, next_target)
    }
}

impl Plan {
    /// Naming another user's jobs, which is then refused, must not hold them up. Copying a job is no reason to either.
    fn paused_owners(&self) -> impl Iterator<Item = &String> {
        let changes_jobs = !matches!(self.verbs[..], [Verb::Resubmit { .. }]);
        let may_change =
            move |owner: &&String| changes_jobs && (self.caller.owns(owner) || self.caller.rank >= Rank::Operator);
        self.targets.owners.iter().filter(may_change)
    }
}

impl Verb {
    fn apply(
        &self,
        spool: &mut Spool,
        cx: &Context,
        id: JobId,
        tasks: Option<TaskRange>,
        memo: &mut Memo,
    ) -> OpResult<Vec<Notice>> {
        match self {
            Verb::Delete { force } => delete::job(spool, cx, id, tasks, *force),
            Verb::Alter { settings, checks } => alter::job(spool, cx, id, tasks, settings, *checks, memo),
            Verb::Resubmit { holds } => resubmit::job(spool, cx, id, tasks, *holds, &mut memo.predecessors),
            Verb::Front(moment) => front::job(spool, cx, id, tasks, *moment),
            Verb::Control { action, force } => control::job(spool, cx, id, tasks, *action, *force),
            Verb::Resume(_) | Verb::Disable { .. } | Verb::Unreserve { .. } => Ok(Vec::new()),
        }
    }
}
