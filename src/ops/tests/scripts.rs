//! Long scripts, and passes whose launches are large.

use bstr::BString;

use super::{Bench, deletion, selection, submission};
use crate::model::holds::Holds;
use crate::model::ids::JobId;
use crate::model::launch::{Body, Effect};
use crate::model::setting::Setting;
use crate::ops::{self, Work};
use crate::protocol::{Checks, Envelope, request};

fn script(bytes: usize) -> BString {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    std::iter::repeat_with(|| random.u8(..)).take(bytes).collect::<Vec<_>>().into()
}

fn with_script(options: &str, text: &BString) -> request::Submit {
    let mut submit = submission(options);
    submit.spec.details.script = Some(text.clone());
    submit
}

impl Bench {
    /// The scripts that a dispatcher's own pass launches.
    fn launched_scripts(&mut self) -> Vec<BString> {
        ops::pass_if_due(&mut self.spool, true).unwrap();
        let script = |effect| match effect {
            Effect::Launch(launch) => match launch.program.body {
                Body::Script(text) => Some(text),
                _ => None,
            },
            _ => None,
        };
        ops::commit(&mut self.spool).unwrap().effects.into_iter().filter_map(script).collect()
    }

    fn remove_unused_scripts(&mut self) -> usize {
        (0..).take_while(|_| self.spool.store.remove_unused_script().unwrap()).count()
    }
}

#[test]
fn a_long_script_outlives_its_job_in_an_altered_copy_and_goes_with_that() {
    let (mut bench, text) = (Bench::with_slots(1), script(1_300_000));
    bench.ok(with_script("-h", &script(500_000)));
    assert_eq!(bench.format(), 2);
    bench.ok(with_script("", &text));
    assert_eq!(bench.format(), 3, "the earlier release would run an empty script");
    bench.ok(request::Resubmit { jobs: selection("2"), holds: Holds::empty() });
    bench.ok(deletion("2"));
    bench.ok(request::Alter { jobs: JobId(3).into(), settings: vec![Setting::Merge(true)], checks: Checks::default() });
    bench.restart();
    assert_eq!(bench.remove_unused_scripts(), 0);
    assert!(bench.launched_scripts() == [text]);
    bench.end(3, |_| {});
    assert!(ops::is_behind(&bench.spool));
    assert_eq!(bench.remove_unused_scripts(), 1);
    assert!(!ops::is_behind(&bench.spool));
}

#[test]
fn the_parts_of_a_script_are_kept_while_it_is_submitted_and_no_longer() {
    let (mut bench, text) = (Bench::with_slots(2), script(1_300_000));
    let begin = |bench: &mut Bench, text| {
        let mut work = Work::new(Envelope::new(None, with_script("", text)), None);
        assert!(!bench.slice(&mut work, &mut Vec::new()));
        work
    };
    let other = script(600_000);
    let (finished, dropped) = (begin(&mut bench, &text), begin(&mut bench, &other));
    assert_eq!(bench.remove_unused_scripts(), 0);
    drop(dropped);
    let mut refused = Work::new(Envelope::new(None, with_script("-P absent", &other)), None);
    assert!(bench.slice(&mut refused, &mut Vec::new()), "it is refused before any part is written");
    assert_eq!(bench.remove_unused_scripts(), 1);
    finished.finish(&mut bench.spool).unwrap();
    assert!(bench.launched_scripts() == [text]);
}

#[test]
fn an_array_with_a_long_script_starts_in_several_passes() {
    let mut bench = Bench::with_slots(99);
    bench.ok(with_script("-t 1-7", &script(800_000)));
    assert_eq!([(); 4].map(|()| bench.launched_scripts().len()), [3, 3, 1, 0]);
}
