//! A real spool and the real pass, on a clock that the test sets. Runs end when the test says so.

use std::rc::Rc;

mod alarms;
mod cache;
mod clock;
mod fair_share;
mod history;
mod links;
mod requests;
mod setbacks;
mod statistics;

use tempfile::TempDir;

use super::{Adoption, Spool};
use crate::model::config::{Edit, Kind};
use crate::model::ids::RunId;
use crate::model::job::JobSpec;
use crate::model::run::{Exit, Status, Usage};
use crate::model::time::Timestamp;
use crate::protocol::{self, Change, Checks, Envelope, Request, Response};
use crate::syntax::job_options::{Item, JobOptions, QSUB};
use crate::syntax::options::Words;
use crate::sys::layout::Layout;
use crate::sys::user::Account;
use crate::sys::{self, CLOCK};

/// Midnight UTC, and a multiple of four days.
const START: i64 = 1_800_230_400;

struct Bench {
    spool: Spool,
    folder: TempDir,
}

fn set_clock(second: i64) {
    CLOCK.set(Some(Timestamp::from_seconds(START + second)));
}

fn submission(options: &str) -> Request {
    let (mut parsed, mut spec) = (JobOptions::new(sys::now()), JobSpec::default());
    QSUB.read(&mut parsed, &mut Words::new(options.split_whitespace().map(Into::into))).unwrap();
    (spec.attributes.name, spec.details.command) = ("job".to_owned(), "true".into());
    parsed.items.into_iter().for_each(|item| {
        if let Item::Set(setting) = item {
            spec.apply(setting)
        }
    });
    Request::Submit { spec: Box::new(spec), checks: Checks::default() }
}

fn edit(kind: Kind, target: &str, field: &str, value: &str) -> Request {
    let (targets, fields) = (vec![target.to_owned()], vec![(field.to_owned(), value.to_owned())]);
    Request::Configure(Change::Edit { kind, targets, edit: Edit::Replace, fields })
}

impl Bench {
    fn with_slots(slots: u32) -> Bench {
        set_clock(0);
        // In memory, since a simulation commits thousands of times.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let mut bench =
            Bench { spool: Spool::open(&Layout::at(folder.path()), None, Adoption::IfIdle).unwrap(), folder };
        bench.ok(edit(Kind::Queue, "all.q", "slots", &slots.to_string()));
        bench
    }

    fn ask(&mut self, request: Request) -> Response {
        let answer = self.spool.answer(Envelope { token: None, request }, None).unwrap();
        self.spool.commit().unwrap();
        protocol::decode(&answer).unwrap()
    }

    #[track_caller]
    fn ok(&mut self, request: Request) -> Response {
        match self.ask(request) {
            Response::Refused(refused) => panic!("{refused}"),
            response => response,
        }
    }

    /// Returns the jobs that it has started.
    fn pass(&mut self) -> Vec<u32> {
        let Response::Dispatched(pass) = self.ok(Request::Dispatch) else { panic!() };
        pass.started.iter().map(|(task, ..)| task.job.0).collect()
    }

    fn restart(&mut self) {
        self.spool.reload().unwrap();
    }

    /// In a personal spool, its owner is every caller.
    fn submit_as(&mut self, user: &str, options: &str) {
        let other = Rc::new(Account { name: user.to_owned(), ..Account::clone(&self.spool.owner) });
        let owner = std::mem::replace(&mut self.spool.owner, other);
        self.ok(submission(options));
        self.spool.owner = owner;
    }

    fn fake_proc(&mut self, file: &str, text: &str) {
        self.spool.proc = self.folder.path().join("proc");
        std::fs::create_dir_all(self.spool.proc.join("pressure")).unwrap();
        std::fs::write(self.spool.proc.join(file), text).unwrap();
    }

    /// Ends the job's first run now, with an exit that `change` may alter.
    fn end(&mut self, job: u32, change: impl FnOnce(&mut Exit)) {
        let run = self.spool.runs().find(|run| run.id.job.0 == job).unwrap().id;
        self.end_run(run, change);
    }

    fn end_run(&mut self, run: RunId, change: impl FnOnce(&mut Exit)) {
        let began = self.spool.run(run).map(|run| run.started);
        let mut exit = Exit {
            began,
            ended: sys::now(),
            lasted: None,
            status: Status::Exited(0),
            fault: None,
            usage: Usage::default(),
        };
        change(&mut exit);
        self.spool.end_run(run, exit).unwrap();
        self.spool.commit().unwrap();
    }
}
