//! Any program may write to the socket, so no request may bring the dispatcher down.

use super::{Bench, edit, submission};
use crate::model::config::Kind;
use crate::model::ids::JobId;
use crate::model::setting::Setting;
use crate::mutation::fuzz;
use crate::protocol::{Checks, Query, Request, States, request};

#[test]
fn mutated_requests_are_answered_or_refused() {
    let listing = Query {
        states: States::live(),
        with_instances: true,
        with_standing: true,
        with_requests: true,
        ..Query::default()
    };
    let requests: [Request; 8] = [
        submission(
            "-t 1-9:2 -tc 2 -pe smp 1-2 -l h_rt=60,mem_free=1M -soft -q all.q -p -5 -js 3 -binding linear:1 -R y",
        )
        .into(),
        submission("-t 1-9:3 -hold_jid_ad 1 -a 202001010000 -m e -o out").into(),
        request::Alter {
            jobs: JobId(1).into(),
            settings: vec![Setting::Priority(-3), Setting::MaxRunning(4)],
            checks: Checks::default(),
        }
        .into(),
        request::List(Box::new(listing)).into(),
        request::Describe(vec!["j*".into()]).into(),
        request::Delete { jobs: JobId(2).into(), force: true }.into(),
        edit(Kind::Queue, "all.q", "h_rt", "1:0:0").into(),
        edit(Kind::Queue, "all.q", "load_thresholds", "np_load_avg=99").into(),
    ];
    // JSON, since a mutation of it is far likelier to be a request than one of MessagePack.
    let samples = requests.map(|request| serde_json::to_vec(&request).unwrap());
    let (mut bench, mut served) = (Bench::with_slots(4), 0);
    fuzz(3000, &samples, |input| {
        let Ok(request) = serde_json::from_slice::<Request>(input) else { return false };
        served += 1;
        if served % 50 == 0 {
            bench = Bench::with_slots(4);
        }
        bench.ask(request);
        bench.pass().into_iter().take(1).for_each(|job| bench.end(job, |_| {}));
        true
    });
}
