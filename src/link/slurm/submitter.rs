//! The runs that wait for `sbatch`, and when it may be called for whom.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use indexmap::IndexMap;

use super::refusal::{Backoff, Class, Refusal};
use super::tools::{Submission, Tools};
use crate::model::ids::RunId;
use crate::sys::{layout::Layout, lock};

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
    waiting: IndexMap<RunId, Submission>,
    pub is_busy: bool,
    of_partition: Option<Backoff>,
    /// By uid, which a personal spool does not have.
    of_users: HashMap<Option<u32>, Backoff>,
}

fn uid(submission: &Submission) -> Option<u32> {
    submission.owner.as_ref().map(|owner| owner.uid)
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

    pub fn add(&mut self, run: RunId, submission: Submission) {
        self.waiting.insert(run, submission);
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

    /// The work of the next turn, if one is due. It tells of each call at once, since the next may hang, and ends at the
    /// first refusal that may hold for others too.
    pub fn next_turn(&mut self, tools: &Tools) -> Option<impl FnOnce(&dyn Fn(SubmitOutcome)) + Send + use<>> {
        if self.is_busy || !self.of_partition.as_ref().is_none_or(Backoff::is_over) {
            return None;
        }
        let is_due = |submission: &Submission| self.of_users.get(&uid(submission)).is_none_or(Backoff::is_over);
        let due = self.waiting.iter().filter(|(_, submission)| is_due(submission)).take(RUNS_AT_A_TIME);
        let due: Vec<_> = due.map(|(run, submission)| (*run, submission.clone())).collect();
        let (lock, tools) = (self.lock.clone().filter(|_| !due.is_empty())?, tools.clone());
        Some(move |tell: &dyn Fn(SubmitOutcome)| {
            let began = Instant::now();
            for (run, submission) in due {
                let outcome = tools.submit(&submission, &lock);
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
        let submission = self.waiting.shift_remove(&run);
        let user = submission.as_ref().and_then(uid);
        let Err(Refusal { class, words }) = outcome else {
            self.of_partition = None;
            self.of_users.remove(&user);
            return;
        };
        self.of_partition = match class {
            Class::Partition | Class::Uncertain => Some(Backoff::after(self.of_partition.as_ref(), words)),
            Class::User | Class::Final => None,
        };
        if *class == Class::User {
            self.of_users.insert(user, Backoff::after(self.of_users.get(&user), words));
        }
        // Its job goes to the back, so that it holds nobody up if the refusal was about this job after all.
        if let (Class::Partition | Class::User, Some(submission)) = (class, submission) {
            self.waiting.insert(run, submission);
            let own: Vec<_> = self.waiting.extract_if(.., |other, _| other.job == run.job).collect();
            self.waiting.extend(own);
        }
    }
}
