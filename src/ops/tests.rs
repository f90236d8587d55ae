//! A real spool and the real pass, on a clock that the test sets. Runs end when the test says so.

mod alarms;
mod backfill;
mod cache;
mod clock;
mod dependencies;
mod failures;
mod fair_share;
mod forecast;
mod front;
mod history;
mod holes;
mod lab;
mod links;
mod preemption;
mod replay;
mod requests;
mod resumption;
mod retries;
mod rights;
mod scripts;
mod setbacks;
mod sites;
mod slices;
mod statistics;
mod versions;
mod workers;

use std::time::Duration;

use tempfile::TempDir;

use crate::model::config::{Edit, Kind};
use crate::model::ending::Ending;
use crate::model::ids::{JobId, RunId};
use crate::model::job::JobSpec;
use crate::model::reservation::Booking;
use crate::model::run::{Exit, Status, Usage};
use crate::model::selection::Selection;
use crate::model::tasks::TaskRange;
use crate::model::time::Timestamp;
use crate::ops::{self, Work};
use crate::protocol::{self, Ask, Change, Checks, Envelope, Query, Reply, Request, Response, Row, States, request};
use crate::state::{Adoption, Slice, Spool};
use crate::syntax::job_list::job_tasks;
use crate::syntax::job_options::{Item, JobOptions, QSUB};
use crate::syntax::options::Words;
use crate::sys::layout::Layout;
use crate::sys::socket::Peer;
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

fn submission(options: &str) -> request::Submit {
    let (mut parsed, mut spec) = (JobOptions::new(sys::now()), JobSpec::default());
    QSUB.read(&mut parsed, &mut Words::new(options.split_whitespace().map(Into::into))).unwrap();
    (spec.attributes.name, spec.details.command) = ("job".into(), "true".into());
    parsed.items.into_iter().for_each(|item| {
        if let Item::Set(setting) = item {
            spec.apply(setting)
        }
    });
    request::Submit { spec: Box::new(spec), checks: Checks::default() }
}

fn blank_booking() -> Booking {
    Booking {
        name: String::new(),
        account: None,
        start: Default::default(),
        end: Default::default(),
        demand: Default::default(),
        users: Vec::new(),
        hard_errors: false,
        mail_events: Default::default(),
        mail_to: Vec::new(),
    }
}

fn selection(names: &str) -> Selection {
    Selection { jobs: names.split_whitespace().map(|name| job_tasks(name).unwrap()).collect(), users: Vec::new() }
}

fn deletion(names: &str) -> request::Delete {
    request::Delete { jobs: selection(names), force: false }
}

fn edit(kind: Kind, target: &str, field: &str, value: &str) -> request::Configure {
    let (targets, fields) = (vec![target.to_owned()], vec![(field.to_owned(), value.to_owned())]);
    request::Configure(Change::Edit { kind, targets, edit: Edit::Replace, fields })
}

impl Bench {
    fn with_slots(slots: u32) -> Bench {
        Bench::new(slots, false)
    }

    /// Whoever runs the test owns it.
    fn shared(slots: u32) -> Bench {
        Bench::new(slots, true)
    }

    fn new(slots: u32, is_shared: bool) -> Bench {
        set_clock(0);
        // In memory, since a simulation commits thousands of times.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let layout = Layout::at(folder.path());
        if is_shared {
            layout.mark_as_shared().unwrap();
        }
        let mut bench = Bench { spool: Spool::open(&layout, None, Adoption::IfIdle).unwrap(), folder };
        bench.ok(edit(Kind::Queue, "all.q", "slots", &slots.to_string()));
        bench
    }

    fn ask(&mut self, request: impl Into<Request>) -> Response {
        self.ask_as(None, request.into())
    }

    fn ask_as(&mut self, peer: Option<Peer>, request: Request) -> Response {
        self.catch_up();
        let answer = Work::new(Envelope::new(None, request), peer).finish(&mut self.spool).unwrap();
        self.catch_up();
        protocol::decode_answer(&answer).unwrap()
    }

    fn catch_up(&mut self) {
        ops::catch_up(&mut self.spool, Slice::UNLIMITED).unwrap();
        ops::commit(&mut self.spool).unwrap();
    }

    #[track_caller]
    fn ok<R: Ask>(&mut self, request: R) -> R::Reply {
        match self.ask(request) {
            Response::Refused(refused) => panic!("{refused}"),
            response => R::Reply::from_response(response).unwrap(),
        }
    }

    /// Returns the jobs that it has started.
    fn pass(&mut self) -> Vec<u32> {
        self.ok(request::Dispatch).started.iter().map(|(task, ..)| task.job.0).collect()
    }

    /// Everybody's live jobs, as `NUMBER:STATE`, or for an array `NUMBER.TASKS:STATE`.
    fn states(&mut self) -> Vec<String> {
        let query = Query { users: vec!["*".to_owned()], states: States::live(), ..Query::default() };
        let mut rows = self.ok(request::List(Box::new(query))).rows;
        rows.sort_by_key(|row| row.job);
        let tasks = |row: &Row| {
            row.tasks.as_ref().map_or(String::new(), |(array, tasks)| format!(".{}", array.describe(tasks)))
        };
        rows.iter().map(|row| format!("{}{}:{}", row.job, tasks(row), row.state.letters())).collect()
    }

    /// Of the spool as it is committed.
    fn format(&mut self) -> u32 {
        self.spool.store.save_log().unwrap();
        let header = std::fs::read(self.spool.layout().database()).unwrap();
        u32::from_be_bytes(header[60..64].try_into().unwrap())
    }

    fn restart(&mut self) {
        self.spool.reload().unwrap();
    }

    /// In a personal spool, its owner is every caller.
    fn submit_as(&mut self, user: &str, options: &str) {
        let owner = self.spool.header.rename_owner(user);
        self.ok(submission(options));
        self.spool.header.rename_owner(&owner);
    }

    /// An advance reservation of ten minutes, so many seconds from now.
    fn reserve_in(&mut self, seconds: u64, options: &str) {
        let (start, demand) =
            (self.spool.now() + Duration::from_secs(seconds), submission(options).spec.demand.clone());
        let booking =
            Booking { start, end: start + Duration::from_secs(600), demand: demand.into(), ..blank_booking() };
        self.ok(request::Reserve { booking: Box::new(booking), only_verify: false });
    }

    fn fake_proc(&mut self, file: &str, text: &str) {
        let folder = self.folder.path().join("proc");
        std::fs::create_dir_all(folder.join("pressure")).unwrap();
        std::fs::write(folder.join(file), text).unwrap();
        self.spool.loads.read_proc_from(folder);
    }

    /// Ends the job's first run now, with an exit that `change` may alter.
    fn end(&mut self, job: u32, change: impl FnOnce(&mut Exit)) {
        let run = self.spool.runs.iter().find(|run| run.id.job.0 == job).unwrap().id;
        self.end_run(run, change);
    }

    fn end_task(&mut self, job: u32, task: u32, status: u8) {
        let run = self.spool.runs.iter().find(|run| (run.id.job.0, run.id.task.0) == (job, task)).unwrap().id;
        self.end_run(run, |exit| exit.status = Status::Exited(status));
    }

    /// The job's history, as `TASKS:FATE`.
    fn fates(&mut self, job: u32) -> Vec<String> {
        let endings = self.spool.store.endings_of(JobId(job), 0).unwrap();
        let tasks = |ending: &Ending| ending.array.unwrap_or(TaskRange::SINGLE).describe(&ending.tasks);
        endings.iter().map(|(_, ending)| format!("{}:{:?}", tasks(ending), ending.fate())).collect()
    }

    fn end_run(&mut self, run: RunId, change: impl FnOnce(&mut Exit)) {
        let began = self.spool.runs.get(run).map(|run| run.started);
        let mut exit = Exit {
            began,
            ended: sys::now(),
            lasted: None,
            status: Status::Exited(0),
            fault: None,
            usage: Usage::default(),
            was_refused_memory: false,
        };
        change(&mut exit);
        ops::end_run(&mut self.spool, run, exit).unwrap();
        self.catch_up();
    }
}
