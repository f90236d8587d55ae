//! Who may ask what of a shared spool.

use std::collections::BTreeSet;

use super::{Bench, deletion, edit, selection, submission};
use crate::model::config::{Kind, Mode, Object};
use crate::model::holds::Holds;
use crate::model::ids::{JobId, TaskId};
use crate::model::selection::Selection;
use crate::model::session::Visit;
use crate::model::setting::Setting;
use crate::protocol::request::{self, *};
use crate::protocol::{Action, Change, Checks, Command, Notice, Response, Seen, Subject, TaskRequest};
use crate::sys::socket::Peer;

/// Each may do all that those before it may, but for what only a job's owner may.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Who {
    Stranger,
    /// Of job 1.
    JobOwner,
    Operator,
    Manager,
    SpoolOwner,
}
use Who::*;

impl Who {
    /// No account has these numbers, so they are the names too.
    fn peer(self) -> Option<Peer> {
        (self != SpoolOwner).then_some(Peer { uid: 61_000 + self as u32, gid: 61_000 })
    }
}

fn bench() -> Bench {
    let mut bench = Bench::shared(0);
    bench.ok(Configure(Change::Add(Kind::Operator, vec![Object::named("61002")])));
    bench.ok(Configure(Change::Add(Kind::Manager, vec![Object::named("61003")])));
    assert!(!is_denied(&bench.ask_as(JobOwner.peer(), submission("").into())));
    bench
}

fn is_denied(response: &Response) -> bool {
    let is_for_rights = |text: &str| {
        let words = ["must be", "only root", "privileges", "no permission", "not allowed to resubmit", "is 61001's"];
        words.iter().any(|words| text.contains(words)) && !text.contains("interval")
    };
    match response {
        Response::Refused(refused) => is_for_rights(&refused.reason),
        Response::Report(report) => {
            report.notices.iter().any(|notice| matches!(notice, Notice::Denied(why) if is_for_rights(why)))
        }
        _ => false,
    }
}

fn alteration(setting: Setting) -> Request {
    Alter { jobs: selection("1"), settings: vec![setting], checks: Checks::default() }.into()
}

fn control(action: Action, subject: Subject, name: &str) -> Request {
    Control { commands: vec![Command { action, subject, names: vec![name.to_owned()] }], force: false }.into()
}

/// Each request with the least who may ask it.
fn table() -> Vec<(Who, Request)> {
    let (one, none) = (JobId(1), Vec::<String>::new);
    let everybodys = || Selection { jobs: Vec::new(), users: vec!["*".to_owned()] };
    let hold = |kind| Alter::holds(selection("1"), kind, Holds::empty()).into();
    let booking = super::blank_booking();
    let task = TaskRequest {
        job: one,
        task: TaskId(1),
        host: "h".into(),
        command: "true".into(),
        variables: Default::default(),
        directory: None,
        paces_input: true,
    };
    vec![
        (Stranger, submission("").into()),
        (Operator, submission("-p 1").into()),
        (JobOwner, deletion("1").into()),
        (Manager, Delete { jobs: everybodys(), force: false }.into()),
        (JobOwner, hold(Holds::USER)),
        (Operator, hold(Holds::OPERATOR)),
        (Manager, hold(Holds::SYSTEM)),
        (Manager, Alter::holds(everybodys(), Holds::USER, Holds::empty()).into()),
        (JobOwner, alteration(Setting::Priority(-1))),
        (Operator, alteration(Setting::Priority(1))),
        (Operator, alteration(Setting::OverrideTickets(5))),
        (JobOwner, control(Action::Suspend, Subject::Jobs, "1")),
        (Operator, control(Action::Disable, Subject::Queues, "all.q")),
        (Operator, control(Action::Reschedule, Subject::Queues, "all.q")),
        (Manager, control(Action::Purge, Subject::Queues, "all.q")),
        (Stranger, Retry(one, Holds::empty()).into()),
        (JobOwner, Front(selection("1")).into()),
        (Manager, Dispatch.into()),
        (SpoolOwner, Link("h".into(), Box::default()).into()),
        (Stranger, Inherit(Box::new(task)).into()),
        (SpoolOwner, AccountRecord(Box::default()).into()),
        (SpoolOwner, AccountTask(String::new()).into()),
        (Manager, edit(Kind::Queue, "all.q", "slots", "1").into()),
        (
            Operator,
            Configure(Change::Members { join: true, users: vec!["ann".into()], sets: vec!["staff".into()] }).into(),
        ),
        (Manager, Import { objects: Vec::new(), accounting: Some("/nowhere".into()), last_job: one }.into()),
        (Manager, ImportHistory { accounting: Some("/nowhere".into()), last_job: one }.into()),
        (Manager, SetMode(Mode::Manual).into()),
        (Manager, ClearUsage(none()).into()),
        (Manager, ResetStatistics.into()),
        (Manager, SetSampling(None).into()),
        (Manager, SetFootprints(Default::default()).into()),
        (Manager, FindCards("/nowhere".into()).into()),
        (Manager, FindVisibleCards("/nowhere".into(), String::new()).into()),
        (Manager, Reserve { booking: Box::new(booking), only_verify: true }.into()),
        (Manager, Unreserve { names: none(), users: none(), force: false }.into()),
        (Stranger, Reservations { names: none(), users: none() }.into()),
        (Stranger, List(Box::default()).into()),
        (Stranger, Describe(vec!["1".into()]).into()),
        (Stranger, Why(one, None).into()),
        (Stranger, Wait { job: one, seen: Seen::default() }.into()),
        (Stranger, Hopeless.into()),
        (Stranger, Forecast { jobs: [JobId(1)].into_iter().collect(), of_all_tasks: true }.into()),
        (Stranger, Inventory.into()),
        (Operator, Disable(vec!["all.q".into()], "why".into()).into()),
        (Operator, Drain { hosts: vec!["*".into()], reason: None, at: None }.into()),
        (Operator, ResumeHosts(vec!["*".into()]).into()),
        (Stranger, CheckConfig(Vec::new()).into()),
        (Stranger, Gpus.into()),
        (Stranger, Events { after: 0, since: Default::default(), job: None }.into()),
        (SpoolOwner, MailFailed(Vec::new()).into()),
        (Stranger, Stuck(selection("1").jobs).into()),
        (Stranger, Logs(one).into()),
        (Stranger, Objects { kind: Kind::Queue, names: none() }.into()),
        (Stranger, WholeConfig.into()),
        (Stranger, Quotas(Default::default()).into()),
        (Stranger, Scheduler.into()),
        (Stranger, LinkedHosts.into()),
        (Stranger, Workers.into()),
        (Stranger, WorkerRecords(0).into()),
        (Stranger, Running.into()),
        (Stranger, Shares.into()),
        (Stranger, Statistics { is_scrape: true }.into()),
        (Stranger, Accounted(one).into()),
        (Stranger, ReadCommon { name: "sge_request".into(), offset: 0, most: 1 }.into()),
        (Stranger, Cache.into()),
        (Stranger, CacheRows { after: 0 }.into()),
        (Stranger, Collect.into()),
        (Stranger, IndexAccounting.into()),
        (SpoolOwner, Backup("/dev/null/nowhere".into()).into()),
        (Manager, CheckDatabase.into()),
        (SpoolOwner, TakeOver.into()),
        (SpoolOwner, StepDown.into()),
    ]
}

/// Each with all who may ask it.
fn owners_table() -> Vec<(Vec<Who>, Request)> {
    let visit = Visit { session: "s1".into(), program: "true".into(), arguments: Vec::new(), terminal_type: None };
    vec![
        (vec![JobOwner], Resubmit { jobs: selection("1"), holds: Holds::empty() }.into()),
        (vec![JobOwner], Resume { jobs: vec![(JobId(1), None)], changes: Box::default(), is_dry_run: false }.into()),
        (vec![JobOwner], Attach { job: JobId(1), task: None, visit }.into()),
        (vec![JobOwner], Script(JobId(1)).into()),
        (vec![JobOwner, Manager, SpoolOwner], alteration(Setting::Account("other".into()))),
    ]
}

#[test]
fn each_request_is_denied_to_all_who_may_not_ask_it_and_to_nobody_else() {
    let everybody = [Stranger, JobOwner, Operator, Manager, SpoolOwner];
    let mut names = BTreeSet::new();
    for who in everybody {
        let by_rank = table().into_iter().map(|(least, request)| (who >= least, request));
        let mut bench = bench();
        for (may, request) in
            by_rank.chain(owners_table().into_iter().map(|(all, request)| (all.contains(&who), request)))
        {
            let shown = format!("{request:?}");
            names.extend(shown.split('(').next().map(str::to_owned));
            let response = bench.ask_as(who.peer(), request);
            assert_eq!(!is_denied(&response), may, "{who:?} asks {shown:.200}: {response:.300?}");
            if !bench.spool.jobs.contains(JobId(1)) {
                bench = self::bench();
            }
        }
    }
    assert_eq!(names, request::Request::NAMES.iter().map(ToString::to_string).collect(), "the tables lack a request");
}
