//! One change to many jobs or queues, made in slices.
//!
//! A batch that outlasts a slice is stored with that slice's changes, and its position with each further one. The next
//! holder of the spool completes it before it answers anybody, so after a crash it is whole or absent. Meanwhile no job
//! of the owners concerned starts: one that is yet to be deleted or held must not be set free by those before it.

use serde::{Deserialize, Serialize};

use super::targets::{Search, Target, Targets};
use super::verdict::Verdicts;
use super::{abandon, alter, control, copy, delete};
use crate::model::ids::JobId;
use crate::model::job::Holds;
use crate::model::setting::Setting;
use crate::model::tasks::TaskRange;
use crate::ops::context::{Caller, Context};
use crate::ops::{Failure, LongOperation, OpResult, Step};
use crate::protocol::{Action, Checks, Notice, Rank, Report, Token, request};
use crate::state::Spool;
use crate::store::Stored;

/// The changes are written after so many jobs, so that the time for that counts towards the slice.
const JOBS_BETWEEN_FLUSHES: usize = 128;

pub(in crate::ops) struct Batch {
    search: Search,
    plan: Plan,
    position: Position,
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
    Control { action: Action, force: bool },
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Position {
    target: usize,
    /// The last of its jobs that is done.
    job: JobId,
}

pub(in crate::ops) fn begin_delete(_: &mut Spool, cx: &Context, request: &request::Delete) -> OpResult<Batch> {
    Ok(Batch::new(cx, Search::for_selection(&request.jobs), vec![Verb::Delete { force: request.force }]))
}

pub(in crate::ops) fn begin_alter(_: &mut Spool, cx: &Context, request: &request::Alter) -> OpResult<Batch> {
    let verb = Verb::Alter { settings: request.settings.clone(), checks: request.checks };
    Ok(Batch::new(cx, Search::for_selection(&request.jobs), vec![verb]))
}

pub(in crate::ops) fn begin_resubmit(_: &mut Spool, cx: &Context, request: &request::Resubmit) -> OpResult<Batch> {
    Ok(Batch::new(cx, Search::for_selection(&request.jobs), vec![Verb::Resubmit { holds: request.holds }]))
}

pub(in crate::ops) fn begin_control(_: &mut Spool, cx: &Context, request: &request::Control) -> OpResult<Batch> {
    let verbs = request.commands.iter().map(|command| Verb::Control { action: command.action, force: request.force });
    Ok(Batch::new(cx, Search::for_commands(&request.commands), verbs.collect()))
}

/// Each with its caller and its token.
pub(in crate::ops) fn interrupted_batches(spool: &Spool) -> Stored<Vec<(Batch, Caller, Token)>> {
    let resumed = |(plan, position): (Plan, Position)| {
        let (caller, token) = (plan.caller.clone(), plan.token?);
        Some((
            Batch { search: Search::default(), plan, position, is_stored: true, awaits_abandonments: false },
            caller,
            token,
        ))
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
    fn new(cx: &Context, search: Search, verbs: Vec<Verb>) -> Batch {
        let plan = Plan { token: cx.token, caller: cx.caller.clone(), verbs, targets: Targets::default() };
        Batch { search, plan, position: Position::default(), is_stored: false, awaits_abandonments: false }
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
    fn go_on(&mut self, spool: &mut Spool, cx: &Context, notices: &mut Vec<Notice>) -> Stored<bool> {
        if self.awaits_abandonments && !abandon::end_abandoned(spool, 0, cx.slice)? {
            return Ok(false);
        }
        let (mut verdicts, others_abandonments) = (Verdicts::default(), spool.jobs.count_abandonments());
        for done in 1.. {
            let Some((option, target)) = self.plan.targets.list.get(self.position.target) else { break };
            let verb = &self.plan.verbs[*option];
            let mut next = Position { target: self.position.target + 1, job: JobId(0) };
            let outcome = match (target, verb) {
                (Target::Jobs(jobs, tasks), _) => {
                    let id = jobs.after(self.position.job).unwrap_or_default();
                    if jobs.after(id).is_some() {
                        next = Position { job: id, ..self.position };
                    }
                    verb.apply(spool, cx, id, *tasks, &mut verdicts)
                }
                (Target::Queue(instance), Verb::Control { action, force }) => {
                    control::queue(spool, cx, instance, *action, *force)
                }
                (Target::Queue(_), _) => Ok(Vec::new()),
                (Target::Missing(notice), _) => Ok(vec![notice.clone()]),
            };
            match outcome {
                Ok(more) => notices.extend(more),
                Err(Failure::Denied(denial)) => notices.push(denial.into()),
                Err(Failure::SliceOver | Failure::Needs(_)) => return Ok(false),
                Err(Failure::Store(error)) => return Err(error),
            }
            self.position = next;
            self.awaits_abandonments = !abandon::end_abandoned(spool, others_abandonments, cx.slice)?;
            if self.awaits_abandonments {
                return Ok(false);
            }
            if done % JOBS_BETWEEN_FLUSHES == 0 {
                spool.flush_jobs()?;
            }
            if cx.slice.is_over() {
                break;
            }
        }
        Ok(self.position.target == self.plan.targets.list.len())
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
        verdicts: &mut Verdicts,
    ) -> OpResult<Vec<Notice>> {
        match self {
            Verb::Delete { force } => delete::job(spool, cx, id, tasks, *force),
            Verb::Alter { settings, checks } => alter::job(spool, cx, id, tasks, settings, *checks, verdicts),
            Verb::Resubmit { holds } => copy::resubmit(spool, cx, id, tasks, *holds),
            Verb::Control { action, force } => control::job(spool, cx, id, tasks, *action, *force),
        }
    }
}
