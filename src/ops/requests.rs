//! Which operation answers each request.

use super::context::Context;
use super::{LongOperation, OpResult, Step, backup, config, drain, events, job, query, reservation, run, upkeep};
use crate::protocol::{Ask, Reply, Request, Response};
use crate::state::Spool;

/// A long operation's `step`, whatever the type of its reply.
pub(super) type Steps = Box<dyn FnMut(&mut Spool, &Context) -> OpResult<Step<Response>>>;

pub(super) enum Begun {
    Whole(Response),
    Sliced(Steps),
}

pub(super) fn begin(spool: &mut Spool, cx: &Context, request: &Request) -> OpResult<Begun> {
    let call = Call { spool, cx };
    match request {
        Request::Submit(it) => call.sliced(job::submit, it),
        Request::Resubmit(it) => call.sliced(job::begin_resubmit, it),
        Request::Alter(it) => call.sliced(job::begin_alter, it),
        Request::Delete(it) => call.sliced(job::begin_delete, it),
        Request::Control(it) => call.sliced(job::begin_control, it),
        Request::Disable(it) => call.sliced(job::begin_disable, it),
        Request::Front(it) => call.sliced(job::begin_front, it),
        Request::Retry(it) => call.sliced(job::begin_copy_of_failed, it),
        Request::Resume(it) => call.sliced(job::resume, it),

        Request::Dispatch(it) => call.whole(run::dispatch, it),
        Request::Link(it) => call.whole(run::hear_link, it),
        Request::Inherit(it) => call.whole(run::grant_task, it),
        Request::Attach(it) => call.whole(run::attach, it),
        Request::AccountRecord(it) => call.whole(run::account_task, it),
        Request::AccountTask(it) => call.whole(run::account_task_by_line, it),

        Request::Configure(it) => call.whole(config::configure, it),
        Request::CheckConfig(it) => call.whole(config::check_whole, it),
        Request::Import(it) => call.whole(config::import, it),
        Request::ImportHistory(it) => call.whole(config::import_history, it),
        Request::SetMode(it) => call.whole(config::set_mode, it),
        Request::ClearUsage(it) => call.whole(config::clear_usage, it),
        Request::ResetStatistics(it) => call.whole(config::reset_statistics, it),
        Request::SetSampling(it) => call.whole(config::set_sampling, it),
        Request::SetFootprints(it) => call.whole(config::set_footprints, it),
        Request::FindCards(it) => call.whole(config::find_gpus, it),
        Request::FindVisibleCards(it) => call.whole(config::find_visible_gpus, it),

        Request::Drain(it) => call.whole(drain::drain, it),
        Request::ResumeHosts(it) => call.whole(drain::resume, it),
        Request::Reserve(it) => call.whole(reservation::reserve, it),
        Request::Unreserve(it) => call.sliced(job::begin_unreserve, it),
        Request::Reservations(it) => call.whole(query::reservations, it),

        Request::List(it) => call.sliced(query::list, it),
        Request::Describe(it) => call.sliced(query::describe, it),
        Request::Why(it) => call.sliced(query::why, it),
        Request::Forecast(it) => call.sliced(query::forecast, it),
        Request::Wait(it) => call.whole(query::wait, it),
        Request::Hopeless(it) => call.sliced(query::hopeless, it),
        Request::Stuck(it) => call.sliced(query::stuck, it),
        Request::Logs(it) => call.sliced(query::logs, it),
        Request::Script(it) => call.whole(job::stored_script, it),

        Request::Events(it) => call.whole(query::events, it),
        Request::MailFailed(it) => call.whole(events::note_mail_failures, it),
        Request::Objects(it) => call.whole(query::objects, it),
        Request::WholeConfig(it) => call.whole(query::whole_config, it),
        Request::Inventory(it) => call.whole(query::inventory, it),
        Request::Quotas(it) => call.sliced(query::quotas, it),
        Request::Scheduler(it) => call.whole(query::scheduler, it),
        Request::Workers(it) => call.whole(query::workers, it),
        Request::WorkerRecords(it) => call.whole(query::worker_records, it),
        Request::LinkedHosts(it) => call.whole(query::linked_hosts, it),
        Request::Gpus(it) => call.whole(query::gpus, it),
        Request::Running(it) => call.whole(query::running, it),
        Request::Shares(it) => call.whole(query::shares, it),
        Request::Statistics(it) => call.sliced(query::statistics, it),
        Request::Accounted(it) => call.whole(query::accounted, it),
        Request::ReadCommon(it) => call.whole(query::read_common, it),
        Request::Cache(it) => call.whole(query::cache, it),
        Request::CacheRows(it) => call.whole(query::cache_rows, it),

        Request::IndexAccounting(it) => call.whole(upkeep::index_accounting, it),
        Request::TakeOver(it) => call.whole(run::take_over, it),
        Request::Backup(it) => call.sliced(backup::back_up, it),
        Request::CheckDatabase(it) => call.sliced(backup::check_database, it),
        // What these ask for, the spool's holder does itself.
        Request::Collect(_) | Request::StepDown(_) => Ok(Begun::Whole(Response::Done)),
    }
}

/// It checks that an operation gives the reply that its request declares.
struct Call<'a> {
    spool: &'a mut Spool,
    cx: &'a Context,
}

type Operation<R, T> = fn(&mut Spool, &Context, &R) -> OpResult<T>;

impl Call<'_> {
    fn whole<R: Ask>(self, operation: Operation<R, R::Reply>, request: &R) -> OpResult<Begun> {
        Ok(Begun::Whole(operation(self.spool, self.cx, request)?.into_response()))
    }

    fn sliced<R: Ask, L>(self, operation: Operation<R, L>, request: &R) -> OpResult<Begun>
    where
        L: LongOperation<Reply = R::Reply> + 'static,
    {
        Ok(Begun::Sliced(steps_of(operation(self.spool, self.cx, request)?)))
    }
}

pub(super) fn steps_of(mut operation: impl LongOperation<Reply: Reply> + 'static) -> Steps {
    Box::new(move |spool, cx| {
        Ok(match operation.step(spool, cx)? {
            Step::Part(part) => Step::Part(part.into_response()),
            Step::End(end) => Step::End(end.into_response()),
        })
    })
}
