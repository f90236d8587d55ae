//! Commands and links of earlier versions of the protocol, which used `rmp_serde`.

use serde::{Deserialize, Serialize};

use super::{Bench, selection, submission};
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::msgpack;
use crate::ops::Work;
use crate::protocol::{self, Envelope, Notice, Request, Response, request};
use crate::syntax;

#[test]
fn a_request_without_fields_is_understood_in_both_directions() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Earlier {
        Collect,
        Why(JobId, Option<()>),
    }
    let read = |request: &Earlier| msgpack::decode::<Request>(&rmp_serde::to_vec_named(request).unwrap()).unwrap();
    for earlier in [Earlier::Collect, Earlier::Why(JobId(3), None)] {
        assert_eq!(rmp_serde::from_slice::<Earlier>(&msgpack::encode(&read(&earlier))).unwrap(), earlier);
    }
}

#[test]
fn an_earlier_command_gets_a_notice_for_each_task_and_records_as_lines() {
    let mut bench = Bench::with_slots(1);
    bench.ok(submission("-t 1-500"));
    bench.pass();
    let mut ask = |request: Request| {
        let answer = Work::new(Envelope::new(None, request), None).finish(&mut bench.spool).unwrap();
        (answer.len(), protocol::decode(&protocol::answer_for_version(answer, 3)).unwrap())
    };
    let (size, Response::Report(report)) =
        ask(request::Alter::holds(selection("1"), Holds::USER, Holds::empty()).into())
    else {
        panic!()
    };
    assert!(size < 500 && report.notices.len() == 500, "{size} bytes for {} notices", report.notices.len());
    assert!(report.notices.iter().all(|notice| matches!(notice, Notice::Altered { .. })));
    let (_, Response::Running(running)) = ask(request::Running.into()) else { panic!() };
    assert_eq!(syntax::accounting::parse(running.lines[0].trim_end()).unwrap().job, JobId(1));
}
