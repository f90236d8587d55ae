//! Arrays whose records are too large to be written for each task.

use super::{Bench, deletion, selection, submission};
use crate::model::holds::Holds;
use crate::model::run::{Cause, Fault};
use crate::protocol::request;

#[test]
fn an_array_full_of_holes_is_stored_by_its_events_and_comes_back_as_it_was() {
    let mut bench = Bench::with_slots(2);
    bench.ok(submission("-t 1-600"));
    bench.ok(deletion("1.1-600:2"));
    bench.ok(request::Alter::holds(selection("1.6-600:6"), Holds::USER, Holds::empty()));
    let (mut events, mut started) = (Vec::new(), Vec::new());
    while !bench.pass().is_empty() || !bench.spool.runs.is_empty() {
        let task = bench.spool.runs.iter().next().unwrap().id.task.0;
        started.push(task);
        bench.end(1, |exit| {
            exit.fault = task.is_multiple_of(50).then(|| Fault::new(Cause::Streams, format!("no file {task}")))
        });
        events.push(bench.spool.store.task_events().unwrap().len());
        if task.is_multiple_of(140) {
            let before = bench.states();
            bench.restart();
            assert_eq!(bench.states(), before);
        }
    }
    assert!(started.into_iter().eq((2..=600).step_by(2).filter(|task| task % 6 != 0)));
    assert!(bench.states().contains(&"1.50,100,200,250,350,400,500,550:Eqw".to_owned()));
    let rewrites = events.windows(2).filter(|pair| pair[1] <= pair[0]).count();
    assert!((1..20).contains(&rewrites), "{events:?}");
    bench.ok(deletion("1"));
    assert!(bench.spool.store.task_events().unwrap().is_empty());
}
