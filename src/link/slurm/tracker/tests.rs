//! A tracker against listings that are made up, and a real folder. None of Slurm's commands is run.

use std::fs;

use super::*;
use crate::link::slurm::Tools;
use crate::model::ids::{JobId, RunId};
use crate::model::remote::{Gateway, Remote, Route};

/// One thing that happens to a run.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// `sbatch` names job 7.
    Submitted,
    Refused(Class),
    /// `squeue` shows one job that names the run, in this state.
    Listed(&'static str),
    /// `squeue` shows it held after a failed launch.
    ListedAsHeld,
    Unlisted,
    /// `squeue` shows a running job 7 without our marks, submitted at this second.
    ListedUnmarked(i64),
    /// `squeue` shows a running job with our marks, of another user.
    ListedForStranger,
    /// An earlier link's `sbatch` is still running.
    NotAlone,
    /// The batch process claims the folder, or writes that the run goes on or has ended.
    Claims,
    SaysRunning,
    SaysEnded,
    /// So many seconds pass.
    Wait(u64),
    Shared,
    /// The spool wants the run back, wants it ended, has heard that it runs, or knows that it has an epilog.
    Recalled,
    Deleted,
    HasBegun,
    NeedsTime,
}

use Step::*;

struct Scene {
    tracker: Tracker,
    controller: Controller,
    site: LinkContext<'static>,
    _folder: tempfile::TempDir,
}

impl Scene {
    /// The link looks after each step but the last.
    fn after(steps: &[Step]) -> Scene {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("launch"), "").unwrap();
        let run =
            WantedRun { id: RunId { job: JobId(1), ..RunId::default() }, order: Order::Run, remote: Remote::default() };
        let gateway = Gateway::Slurm { partition: String::new(), configuration: None };
        let route = Route {
            gateway,
            options: Vec::new(),
            tool: String::new(),
            program: String::new(),
            folder: None,
            pool: None,
        };
        let mut scene = Scene {
            tracker: Tracker::new(run, Folder(folder.path().to_owned())),
            controller: Controller::new(Tools::of(&route).unwrap(), false, flume::unbounded().0),
            site: LinkContext { is_shared: false, needs: "", alone_since: Some(next_instant()) },
            _folder: folder,
        };
        for step in steps {
            scene.report();
            scene.take(*step);
        }
        scene
    }

    fn take(&mut self, step: Step) {
        let Scene { tracker, controller, site, .. } = self;
        let job = Job {
            id: "7".to_owned(),
            uid: user::uid(),
            state: "RUNNING".to_owned(),
            run: Some(tracker.name()),
            ..Job::default()
        };
        let mut list = |jobs| controller.listing = Listing::of(jobs, next_instant());
        let say = |word: Progress| tracker.folder.write("progress", &word).unwrap();
        match step {
            Submitted => tracker.hear_sbatch(Ok(job.id), next_instant()),
            Refused(class) => tracker.hear_sbatch(Err(Refusal::new(class, "no")), next_instant()),
            ListedAsHeld => {
                list(vec![Job { state: "PENDING".to_owned(), reason: "launch_failed_requeued_held".to_owned(), ..job }])
            }
            Listed(state) => list(vec![Job { state: state.to_owned(), ..job }]),
            Unlisted => list(Vec::new()),
            ListedUnmarked(second) => {
                list(vec![Job { run: None, submitted: Some(Timestamp::from_seconds(second)), ..job }])
            }
            ListedForStranger => list(vec![Job { uid: job.uid + 1, ..job }]),
            NotAlone => site.alone_since = None,
            Claims => fs::create_dir(tracker.folder.layout().folder).unwrap(),
            SaysRunning => say(Progress::Running { began: Timestamp(0), usage: None }),
            SaysEnded => say(Progress::Ended(Exit::killed(Timestamp(0), Timestamp(0), None))),
            Wait(seconds) => {
                let moments = [
                    &mut tracker.called,
                    &mut tracker.over_since,
                    &mut tracker.cancel_at,
                    &mut controller.listing.asked,
                    &mut site.alone_since,
                ];
                for moment in moments.into_iter().flatten().chain([&mut tracker.word_since]) {
                    *moment -= Duration::from_secs(seconds);
                }
            }
            Shared => site.is_shared = true,
            Recalled => tracker.run.remote.is_recalled = true,
            Deleted => tracker.run.order = Order::Terminate,
            HasBegun => tracker.run.remote.has_begun = true,
            NeedsTime => tracker.run.remote.needs_time = true,
        }
    }

    fn report(&mut self) -> String {
        let seen = self.tracker.folder.look();
        let outline = |progress| match progress {
            Progress::InSlurm(id, _) => Some(format!("job {id}")),
            Progress::Suspended(is_so) => is_so.then(|| "suspended".to_owned()),
            Progress::Running { .. } => Some("running".to_owned()),
            Progress::Ended(Exit { fault: Some(fault), .. }) => Some(format!("ended: {:?}", fault.cause)),
            Progress::Ended(_) => Some("ended".to_owned()),
            Progress::NotBegun(_) => Some("not begun".to_owned()),
            other => Some(format!("{other:?}").to_lowercase()),
        };
        let all = self.tracker.progress(seen, &mut self.controller, &self.site);
        Vec::from_iter(all.into_iter().filter_map(outline)).join(", ")
    }

    fn can_never_begin(&self) -> bool {
        self.tracker.folder.layout().folder.is_symlink()
    }
}

/// Later than any that was taken before, however coarse the clock.
fn next_instant() -> Instant {
    let before = Instant::now();
    std::iter::repeat_with(Instant::now).find(|now| *now > before).unwrap()
}

#[test]
fn the_spool_is_told_what_slurm_and_the_folder_show() {
    for (steps, report) in [
        // A run is handed over again only if a listing from after every `sbatch` lacks it.
        (&[][..], ""),
        (&[Unlisted], "missing"),
        (&[NotAlone, Unlisted], ""),
        (&[Unlisted, Refused(Class::Uncertain)], ""),
        (&[Refused(Class::Uncertain), Unlisted], "missing"),
        (&[Refused(Class::Uncertain), Listed("PENDING")], "job 7"),
        (&[Refused(Class::Final), Unlisted], "ended: Rejected"),
        // Which job is the run's.
        (&[Unlisted, Submitted], "job 7"),
        (&[Listed("PENDING")], "job 7"),
        (&[ListedForStranger], "missing"),
        (&[Submitted, ListedUnmarked(1), ListedUnmarked(1)], "job 7"),
        (&[Submitted, ListedUnmarked(1), ListedUnmarked(2)], "not begun"),
        // It leaves Slurm without having begun.
        (&[Submitted, Unlisted], ""),
        (&[Submitted, Unlisted, Wait(20)], "not begun"),
        (&[Submitted, Listed("PENDING"), Unlisted], "not begun"),
        (&[Submitted, Listed("NODE_FAIL")], "not begun"),
        (&[Submitted, ListedAsHeld], "not begun"),
        (&[Submitted, Listed("CANCELLED")], "ended: Signal"),
        // It has begun.
        (&[Submitted, Claims, SaysRunning, Listed("RUNNING")], "job 7, running"),
        (&[Submitted, Claims, SaysRunning, Listed("SUSPENDED")], "job 7, suspended, running"),
        (&[Submitted, Claims, Listed("NODE_FAIL")], "ended: Lost"),
        (&[Submitted, HasBegun, Listed("NODE_FAIL")], "ended: Lost"),
        (&[Submitted, Claims, SaysRunning, Listed("COMPLETED")], "running"),
        (&[Submitted, Claims, SaysRunning, Listed("COMPLETED"), Wait(75)], "ended: Lost"),
        (&[Submitted, Claims, SaysRunning, Listed("COMPLETED"), SaysEnded], "ended"),
        // Its own word of its end waits for Slurm's, but not for a node or a controller that hangs.
        (&[Submitted, Claims, SaysEnded, Listed("COMPLETING")], "job 7"),
        (&[Submitted, Claims, SaysEnded, Listed("COMPLETING"), Wait(10)], "ended"),
        (&[Submitted, Claims, SaysEnded, Listed("RUNNING"), Wait(10)], "job 7"),
        (&[Submitted, Claims, Listed("RUNNING"), SaysEnded, Wait(10)], "ended"),
        (&[Shared, Submitted, Claims, Listed("RUNNING"), SaysEnded, Wait(10)], "job 7"),
    ] {
        let mut scene = Scene::after(steps);
        assert_eq!(scene.report(), report, "{steps:?}");
        assert_eq!(scene.can_never_begin(), ["not begun", "ended: Rejected"].contains(&report), "{steps:?}");
    }
}

#[test]
fn a_run_is_submitted_until_slurm_has_it_or_surely_will_not() {
    let doubts = [Refused(Class::Uncertain); MOST_DOUBTS as usize];
    for (steps, may_be_submitted) in [
        (&[Submitted][..], false),
        (&[Listed("PENDING"), Wait(0)], false),
        (&[Refused(Class::Final)], false),
        (&[Refused(Class::Partition); 20], true),
        (&[Refused(Class::User); 20], true),
        (&doubts[1..], true),
        (&doubts, false),
    ] {
        assert_eq!(Scene::after(steps).tracker.may_be_submitted(), may_be_submitted, "{steps:?}");
    }
}

#[test]
fn a_run_is_taken_back_only_with_its_claim() {
    for (steps, is_taken_back) in [
        (&[Submitted][..], false),
        (&[Submitted, Recalled], true),
        (&[Submitted, Claims, Recalled], false),
        (&[Submitted, HasBegun, Recalled], false),
        (&[Deleted], true),
        (&[Submitted, Deleted], false),
        (&[Submitted, Deleted, Listed("CANCELLED")], true),
    ] {
        let scene = Scene::after(steps);
        assert_eq!(scene.tracker.is_taken_back(&scene.controller.listing), is_taken_back, "{steps:?}");
        assert_eq!(scene.can_never_begin(), is_taken_back, "{steps:?}");
    }
}

#[test]
fn a_deleted_run_is_cancelled_once_it_has_had_its_time() {
    // Whether it is cancelled at once, 30 seconds later and 60 seconds after that.
    for (steps, cancels) in [
        (&[Submitted][..], [false, false, false]),
        (&[Deleted], [false, false, false]),
        (&[Submitted, Deleted], [true, false, true]),
        (&[Submitted, NeedsTime, Deleted], [true, false, true]),
        (&[Submitted, HasBegun, Deleted], [true, false, true]),
        (&[Submitted, NeedsTime, HasBegun, Deleted], [false, false, true]),
    ] {
        let mut scene = Scene::after(steps);
        let cancelled = [0, 30, 60].map(|seconds| {
            scene.take(Wait(seconds));
            scene.tracker.pass_order_on(&scene.controller.listing, Duration::from_secs(60)).is_some()
        });
        assert_eq!(cancelled, cancels, "{steps:?}");
        assert_eq!(
            scene.tracker.folder.read::<Order>("order").unwrap_or_default(),
            scene.tracker.run.order,
            "{steps:?}"
        );
    }
}
