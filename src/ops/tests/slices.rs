//! Long requests, cut into the smallest slices, with crashes and other requests between them.

use std::time::Duration;

use super::{Bench, START, deletion, selection, submission};
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::refusal::Validation;
use crate::model::reservation::Booking;
use crate::model::run::Status;
use crate::model::setting::Setting;
use crate::model::time::Timestamp;
use crate::ops::{self, Advance, Work};
use crate::protocol::{
    self, Action, Checks, Command, Envelope, Finished, Query, Request, Response, States, Subject, Token, request,
};
use crate::state::Slice;
use crate::sys::socket::Peer;

const TOKEN: Option<Token> = Some(Token([7; 16]));

/// Job 1 runs. Forty wait as `a`, and forty as `b` for those to succeed. Job 82 is an array that has partly failed.
fn backlog() -> Bench {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-N first"));
    bench.pass();
    for options in ["-N a -l h_vmem=100T", "-N b -after_ok a"] {
        for _ in 0..40 {
            bench.ok(submission(options));
        }
    }
    bench.ok(super::edit(crate::model::config::Kind::Queue, "all.q", "slots", "301"));
    bench.ok(submission("-N array -t 1-310"));
    for _ in bench.pass() {
        bench.end(82, |exit| exit.status = Status::Exited(1));
    }
    bench
}

fn everything() -> Query {
    let states = States { finished: Finished::All, ..States::live() };
    Query { states, with_instances: true, with_requests: true, ..Query::default() }
}

const REQUESTS: [fn() -> Request; 17] = [
    || deletion("a* nothing 1").into(),
    || deletion("2 42 array").into(),
    || deletion("b b a* b").into(),
    || request::Alter::holds(selection("*"), Holds::USER, Holds::empty()).into(),
    || {
        let settings =
            vec![Setting::Dependency(crate::model::job::DependencyKind::End, vec!["a".into(), "gone".into()])];
        request::Alter { jobs: selection("b"), settings, checks: Checks::default() }.into()
    },
    || request::Resubmit { jobs: selection("b a"), holds: Holds::empty() }.into(),
    || {
        let command = |action, name: &str| Command { action, subject: Subject::Either, names: vec![name.to_owned()] };
        request::Control {
            commands: vec![command(Action::Disable, "all.q"), command(Action::Suspend, "[fa]*t")],
            force: false,
        }
        .into()
    },
    || request::Retry(JobId(82), Holds::USER).into(),
    || super::resumption::resumption("82", "-l h_rt=9 --hold").into(),
    || submission("-hold_jid a,b*,1,gone -after_ok f*,a").into(),
    || {
        let checks = Checks { validation: Validation::OnlyEver, ..Checks::default() };
        request::Alter { jobs: selection("a b"), settings: Vec::new(), checks }.into()
    },
    || request::List(Box::new(Query { with_instances: false, ..everything() })).into(),
    || request::Describe(vec!["*".into()]).into(),
    || request::Describe(Vec::new()).into(),
    || request::Why(JobId(82), None).into(),
    || request::Hopeless.into(),
    || request::Statistics { is_scrape: true }.into(),
];

impl Bench {
    /// One step and its commit. Returns whether the answer is whole.
    pub(super) fn slice(&mut self, work: &mut Work, answer: &mut Vec<u8>) -> bool {
        let progress = work.advance(&mut self.spool, Slice::lasting(Duration::ZERO)).unwrap();
        ops::commit(&mut self.spool).unwrap();
        match progress {
            Advance::Part(part) => answer.extend(part),
            Advance::End(end) => {
                answer.extend(end);
                return true;
            }
            Advance::Later => {}
            Advance::Inquire(inquiry) => self.spool.lookups.learn(inquiry.make()),
        }
        false
    }

    fn crash(&mut self) {
        self.restart();
        ops::finish_interrupted_batches(&mut self.spool).unwrap();
        self.catch_up();
    }
}

fn work(request: Request) -> Work {
    Work::new(Envelope::new(TOKEN, request), None)
}

fn shown(answer: &[u8]) -> String {
    format!("{:?}", protocol::decode_answer(answer).unwrap())
}

#[test]
fn a_request_in_slices_does_and_says_what_it_does_at_once() {
    for request in REQUESTS {
        let (mut whole, mut sliced) = (backlog(), backlog());
        let expected = format!("{:?}", whole.ask(request()));
        let (mut work, mut answer, mut slices) = (work(request()), Vec::new(), 1);
        while !sliced.slice(&mut work, &mut answer) {
            slices += 1;
        }
        assert!(slices > 1, "{:?} took one slice", request());
        let without_paths = |text: &str, bench: &Bench| text.replace(bench.folder.path().to_str().unwrap(), "");
        assert_eq!(without_paths(&shown(&answer), &sliced), without_paths(&expected, &whole));
        assert_eq!(sliced.states(), whole.states());
    }
}

#[test]
fn after_a_crash_a_change_is_whole_or_absent_and_its_retry_gets_the_whole_answer() {
    for request in &REQUESTS[..6] {
        let mut whole = backlog();
        let (before, expected, after) = (whole.states(), format!("{:?}", whole.ask(request())), whole.states());
        let mut found_whole = 0;
        for slices in [1, 3, 8, 30] {
            let (mut bench, mut first_try) = (backlog(), work(request()));
            let is_done = (0..slices).any(|_| bench.slice(&mut first_try, &mut Vec::new()));
            bench.crash();
            let states = bench.states();
            assert!(states == before || states == after, "{:?} after {slices} slices: {states:?}", request());
            found_whole += usize::from(states == after && !is_done);
            assert_eq!(shown(&work(request()).finish(&mut bench.spool).unwrap()), expected);
            assert_eq!(bench.states(), after);
        }
        assert!(found_whole > 0, "no crash came in the middle of {:?}", request());
    }
}

#[test]
fn a_job_that_is_yet_to_be_deleted_does_not_start_while_other_users_jobs_do() {
    let (mut bench, [ann, bob]) = (Bench::shared(9), [61_001, 61_002].map(|uid| Some(Peer { uid, gid: uid })));
    for (peer, options) in [(ann, "-h"), (ann, "-h"), (ann, "-hold_jid 1"), (ann, ""), (bob, "")] {
        bench.ask_as(peer, submission(options).into());
    }
    let mut work = Work::new(Envelope::new(TOKEN, deletion("1 2 3")), ann);
    while bench.spool.jobs.contains(JobId(1)) {
        bench.slice(&mut work, &mut Vec::new());
    }
    assert_eq!(bench.pass(), [5]);
    while !bench.slice(&mut work, &mut Vec::new()) {}
    assert_eq!(bench.pass(), [4]);
}

#[test]
fn naming_another_users_jobs_does_not_hold_them_up() {
    let (mut bench, [ann, bob]) = (Bench::shared(9), [61_001, 61_002].map(|uid| Some(Peer { uid, gid: uid })));
    for _ in 0..3 {
        bench.ask_as(bob, submission("").into());
    }
    let (mut work, mut answer) = (Work::new(Envelope::new(TOKEN, deletion("1 2 3")), ann), Vec::new());
    while answer.is_empty() {
        assert!(!bench.slice(&mut work, &mut answer));
    }
    assert_eq!(bench.pass(), [1, 2, 3]);
}

#[test]
fn a_job_that_ends_during_a_listing_is_in_it_once() {
    for slices in 1..6 {
        let (mut bench, mut answer) = (backlog(), Vec::new());
        let mut work = work(request::List(Box::new(everything())).into());
        assert!(!(0..slices).any(|_| bench.slice(&mut work, &mut answer)));
        bench.end(1, |_| {});
        while !bench.slice(&mut work, &mut answer) {}
        let Ok(Response::Listing(listing)) = protocol::decode_answer(&answer) else { panic!() };
        let jobs = listing.rows.iter().map(|row| row.job).chain(listing.finished.iter().map(|ending| ending.job));
        assert_eq!(jobs.filter(|job| job.0 == 1).count(), 1, "after {slices} slices");
    }
}

#[test]
fn the_successors_of_a_failed_job_never_start_whenever_the_spool_crashes() {
    let mut bench = Bench::with_slots(9);
    for options in ["", "-after_ok 1", "-after_ok 1", "-after_ok 2", "-hold_jid 4"] {
        bench.ok(submission(options));
    }
    let mut work = work(deletion("1").into());
    bench.slice(&mut work, &mut Vec::new());
    assert_eq!(bench.spool.jobs.len(), 3);
    bench.restart();
    assert!(!bench.spool.scheduler().has_ready_jobs());
    assert_eq!(bench.pass(), [5]);
    assert_eq!(bench.states(), ["5:r"]);
}

#[test]
fn deleting_reservations_takes_all_their_jobs_along_whenever_the_spool_crashes() {
    let unreserve = || request::Unreserve { names: vec!["1".into(), "2".into()], users: Vec::new(), force: false };
    for slices in [1, 2, 5, 9] {
        let mut bench = Bench::with_slots(9);
        let (start, end) = (Timestamp::from_seconds(START + 100), Timestamp::from_seconds(START + 900));
        for id in 1..=2 {
            let booking = Box::new(Booking { start, end, ..Booking::default() });
            bench.ok(request::Reserve { booking, only_verify: false });
            for _ in 0..5 {
                bench.ok(submission(&format!("-ar {id} -l h_rt=10")));
            }
        }
        bench.ok(submission("-h"));
        let mut first_try = work(unreserve().into());
        assert!(!(0..slices).any(|_| bench.slice(&mut first_try, &mut Vec::new())));
        bench.crash();
        let left = (bench.spool.reservations.len(), bench.states().len());
        assert!(left == (2, 11) || left == (0, 1), "{left:?} after {slices} slices");
        let answer = shown(&work(unreserve().into()).finish(&mut bench.spool).unwrap());
        assert_eq!((answer.matches("Unreserved").count(), bench.states()), (2, vec!["11:hqw".to_owned()]));
    }
}

#[test]
fn a_change_of_the_configuration_waits_until_the_last_one_has_been_planned_for() {
    let (mut bench, owner) = (backlog(), Some(Peer { uid: crate::sys::user::uid(), gid: 0 }));
    let change = || {
        let request = super::edit(crate::model::config::Kind::Queue, "all.q", "seq_no", "1");
        Work::new(Envelope::new(None, request), owner)
    };
    assert!(bench.slice(&mut change(), &mut Vec::new()));
    let mut second = change();
    assert!(!(0..9).any(|_| bench.slice(&mut second, &mut Vec::new())));
    bench.catch_up();
    assert!(bench.slice(&mut second, &mut Vec::new()));
}
