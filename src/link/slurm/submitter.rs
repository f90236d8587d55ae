//! The runs that wait for `sbatch`, and when it may be called for whom.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use indexmap::IndexMap;

use super::refusal::{Class, Refusal, SbatchPause};
use super::tools::{SbatchCall, Tools};
use crate::model::ids::RunId;
use crate::sys::layout::Layout;
use crate::sys::lock;

/// One turn of `sbatch` calls takes no further run after so many, or after so long.
const RUNS_AT_A_TIME: usize = 32;
const TURN: Duration = Duration::from_millis(500);

/// Slurm's id, or why there is none, and when `sbatch` said so.
pub(super) type SubmitOutcome = (RunId, Result<String, Refusal>, Instant);

pub(super) struct Submitter {
    /// Each `sbatch` holds it, so that a link knows of any that its predecessor has left running.
    lock: Option<Arc<File>>,
    /// Since when there has been none of those.
    pub alone_since: Option<Instant>,
    /// They stay here during their turn.
    waiting: IndexMap<RunId, SbatchCall>,
    pub is_busy: bool,
    of_partition: Option<SbatchPause>,
    /// By uid, which a personal spool does not have.
    of_users: HashMap<Option<u32>, SbatchPause>,
}

fn uid(call: &SbatchCall) -> Option<u32> {
    call.owner.as_ref().map(|owner| owner.uid)
}

impl Submitter {
    pub fn new() -> Submitter {
        let (waiting, of_users) = Default::default();
        Submitter { lock: None, alone_since: None, waiting, is_busy: false, of_partition: None, of_users }
    }

    /// Returns whether it has just got the lock.
    pub fn try_lock(&mut self, layout: &Layout, link: &str) -> bool {
        if self.lock.is_some() {
            return false;
        }
        let file = lock::open(&layout.link_lock(link).with_extension("sbatch")).ok();
        self.lock = file.filter(|file| lock::try_lock(file).unwrap_or(false)).map(Arc::new);
        self.alone_since = self.lock.as_ref().map(|_| Instant::now());
        self.lock.is_some()
    }

    pub fn add(&mut self, run: RunId, call: SbatchCall) {
        self.waiting.insert(run, call);
    }

    pub fn has(&self, run: RunId) -> bool {
        self.waiting.contains_key(&run)
    }

    pub fn retain(&mut self, is_wanted: impl Fn(RunId) -> bool) {
        self.waiting.retain(|run, _| is_wanted(*run));
    }

    /// The words of the refusal that a run waits out.
    pub fn refusal_for(&self, run: RunId) -> Option<&str> {
        let backoff = self.of_partition.as_ref().or(self.of_users.get(&uid(self.waiting.get(&run)?)))?;
        Some(&backoff.words)
    }

    /// One of this user's jobs has left Slurm.
    pub fn note_room(&mut self, user: Option<u32>) {
        if let Some(backoff) = self.of_users.get_mut(&user) {
            backoff.cut_short();
        }
    }

    /// The runs that `sbatch` may be called for now.
    fn due(&self) -> Vec<(RunId, SbatchCall)> {
        if self.is_busy || !self.of_partition.as_ref().is_none_or(SbatchPause::is_over) {
            return Vec::new();
        }
        let is_due = |call: &SbatchCall| self.of_users.get(&uid(call)).is_none_or(SbatchPause::is_over);
        let due = self.waiting.iter().filter(|(_, call)| is_due(call)).take(RUNS_AT_A_TIME);
        due.map(|(run, call)| (*run, call.clone())).collect()
    }

    /// The work of the next turn, if one is due. It tells of each call at once, since the next may hang, and ends at the
    /// first refusal that may hold for others too.
    pub fn next_turn(&mut self, tools: &Tools) -> Option<impl FnOnce(&dyn Fn(SubmitOutcome)) + Send + use<>> {
        let due = self.due();
        if due.is_empty() {
            return None;
        }
        let (lock, tools) = (self.lock.clone()?, tools.clone());
        Some(move |tell: &dyn Fn(SubmitOutcome)| {
            let began = Instant::now();
            for (run, call) in due {
                let outcome = tools.submit(&call, &lock);
                let must_pause = outcome.as_ref().is_err_and(|refusal| refusal.class != Class::Final);
                tell((run, outcome, Instant::now()));
                if must_pause || began.elapsed() >= TURN {
                    break;
                }
            }
        })
    }

    /// A run goes on waiting here only if Slurm has surely not taken it, and may yet.
    pub fn hear(&mut self, run: RunId, outcome: &Result<String, Refusal>) {
        let call = self.waiting.shift_remove(&run);
        let user = call.as_ref().and_then(uid);
        let Err(Refusal { class, words }) = outcome else {
            self.of_partition = None;
            self.of_users.remove(&user);
            return;
        };
        self.of_partition = match class {
            Class::Partition | Class::Uncertain => Some(SbatchPause::after(self.of_partition.as_ref(), words)),
            Class::User | Class::Final => None,
        };
        if *class == Class::User {
            self.of_users.insert(user, SbatchPause::after(self.of_users.get(&user), words));
        }
        // Its job goes to the back, so that it holds nobody up if the refusal was about this job after all.
        if let (Class::Partition | Class::User, Some(call)) = (class, call) {
            self.waiting.insert(run, call);
            let own: Vec<_> = self.waiting.extract_if(.., |other, _| other.job == run.job).collect();
            self.waiting.extend(own);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::credentials::Credentials;
    use crate::model::ids::JobId;

    const ANN: u32 = 1;
    const BOB: u32 = 2;
    /// The job and the owner of each run that waits. Runs are known by their positions here.
    const RUNS: [(u32, u32); 4] = [(1, ANN), (1, ANN), (2, ANN), (3, BOB)];

    fn run(position: usize) -> RunId {
        RunId { job: JobId(RUNS[position].0), serial: position as u64, ..RunId::default() }
    }

    /// After `sbatch` has answered for these runs, with an id or a refusal.
    fn after(answers: &[(usize, Option<Class>)]) -> Submitter {
        let mut submitter = Submitter::new();
        for (position, (_, uid)) in RUNS.into_iter().enumerate() {
            let (options, folder, comment, role) = Default::default();
            submitter.add(
                run(position),
                SbatchCall { owner: Some(Credentials::new(uid, uid)), options, folder, comment, role },
            );
        }
        for (position, class) in answers {
            submitter.hear(run(*position), &class.map_or(Ok("7".to_owned()), |class| Err(Refusal::new(class, "no"))));
        }
        submitter
    }

    fn positions(runs: impl Iterator<Item = RunId>) -> String {
        runs.map(|run| run.serial.to_string()).collect()
    }

    fn due(submitter: &Submitter) -> String {
        positions(submitter.due().into_iter().map(|(run, _)| run))
    }

    #[test]
    fn a_refusal_holds_up_those_whom_it_may_concern() {
        use Class::{Final, Partition, Uncertain, User};
        // The runs that wait, those that are told of a refusal, and those that `sbatch` is called for next.
        for (answers, waiting, refused, next) in [
            (&[][..], "0123", "", "0123"),
            (&[(0, None)], "123", "", "123"),
            (&[(0, Some(Final))], "123", "", "123"),
            (&[(0, Some(Uncertain))], "123", "123", ""),
            (&[(0, Some(Partition))], "2310", "2310", ""),
            (&[(0, Some(User))], "2310", "210", "3"),
            (&[(0, Some(User)), (3, None)], "210", "210", ""),
            (&[(0, Some(User)), (2, None)], "310", "", "310"),
            (&[(0, Some(Partition)), (3, None)], "210", "", "210"),
            (&[(0, Some(Partition)), (3, Some(Final))], "210", "", "210"),
            (&[(0, Some(Partition)), (3, Some(User))], "2103", "3", "210"),
        ] {
            let submitter = after(answers);
            let all = || submitter.waiting.keys().copied();
            let told = all().filter(|run| submitter.refusal_for(*run).is_some());
            assert_eq!([positions(all()), positions(told), due(&submitter)], [waiting, refused, next], "{answers:?}");
        }
    }

    #[test]
    fn a_user_is_tried_again_when_one_of_their_jobs_has_left_slurm() {
        for (user, next) in [(ANN, "2310"), (BOB, "3")] {
            let mut submitter = after(&[(0, Some(Class::User))]);
            submitter.note_room(Some(user));
            assert_eq!(due(&submitter), next);
        }
    }

    #[test]
    fn no_run_is_in_two_turns_at_once() {
        assert_eq!(due(&Submitter { is_busy: true, ..after(&[]) }), "");
    }
}
