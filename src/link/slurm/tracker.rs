//! Following one run or worker: which of Slurm's jobs it is, and what to tell the spool of it. None of this must outlive the link.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use super::controller::{Controller, Listing};
use super::listing::Job;
use super::refusal::{Class, Refusal};
use super::verdict::{self, Evidence, Verdict};
use crate::link::batch::{Folder, Sighting};
use crate::model::ids::WorkerId;
use crate::model::launch::Order;
use crate::model::progress::Progress;
use crate::model::run::{Cause, Exit, Fault};
use crate::model::time::Timestamp;
use crate::protocol::WantedRun;
use crate::sys::{self, user};

/// After so many calls of `sbatch` that may or may not have submitted it, a run counts as refused.
const MOST_DOUBTS: u32 = 8;
/// How long a run's own word of its end waits for Slurm's, which may hang on a node or a controller.
const LATE_RELEASE: Duration = Duration::from_secs(10);

pub(super) struct Tracker {
    pub run: WantedRun,
    pub folder: Folder,
    /// The one that `sbatch` gave.
    id: Option<String>,
    /// When Slurm says that job was submitted. A controller that was killed gives out its last ids again.
    listed_as_of: Option<Option<Timestamp>>,
    /// A listing from before this says nothing of the run.
    called: Option<Instant>,
    doubts: u32,
    /// The words of a refusal that is final.
    rejection: Option<String>,
    last_word: Option<(Progress, Timestamp)>,
    word_since: Instant,
    /// Since when Slurm has been done with it.
    over_since: Option<Instant>,
    written_order: Order,
    cancel_at: Option<Instant>,
    /// Its session has a thread that carries it.
    pub is_carried: bool,
}

impl Tracker {
    pub fn new(run: WantedRun, folder: Folder) -> Tracker {
        Tracker {
            id: run.remote.slurm.clone().map(|(id, _)| id),
            run,
            folder,
            listed_as_of: None,
            called: None,
            doubts: 0,
            rejection: None,
            last_word: None,
            word_since: Instant::now(),
            over_since: None,
            written_order: Order::Run,
            cancel_at: None,
            is_carried: false,
        }
    }

    pub fn name(&self) -> String {
        self.run.remote.name(self.run.id)
    }

    /// The folder is its owner's, so it is entered with the owner's rights.
    pub fn in_folder<T: Send>(&self, act: impl FnOnce(&Folder) -> T + Send) -> std::io::Result<T> {
        user::act_as(self.run.remote.owner.as_ref(), || act(&self.folder))
    }

    pub fn is_worker(&self) -> bool {
        WorkerId::of_run(self.run.id).is_some()
    }

    pub fn may_be_submitted(&self) -> bool {
        self.id.is_none() && self.rejection.is_none()
    }

    pub fn hear_sbatch(&mut self, outcome: Result<String, Refusal>, when: Instant) {
        self.called = Some(when);
        match outcome {
            Ok(id) => self.id = Some(id),
            Err(Refusal { class: Class::Uncertain, .. }) if self.doubts + 1 < MOST_DOUBTS => self.doubts += 1,
            Err(Refusal { class: Class::Uncertain | Class::Final, words }) => self.rejection = Some(words),
            Err(Refusal { class: Class::Partition | Class::User, .. }) => {}
        }
    }

    /// Of several, one that is not over, or else the latest.
    pub fn job(&self, listing: &Listing) -> Option<Job> {
        let (name, uid) = (self.name(), self.run.remote.owner.as_ref().map_or_else(user::uid, |owner| owner.uid));
        if let Some(id) = self.id.clone()
            && self.called.is_some_and(|called| !listing.is_later_than(called))
        {
            return Some(Job { id, uid, state: "PENDING".to_owned(), reason: "None".to_owned(), ..Job::default() });
        }
        let is_same = |job: &&Job| job.run.is_none() && self.listed_as_of.is_none_or(|known| known == job.submitted);
        let unnamed = self.id.as_ref().and_then(|id| listing.by_id.get(id)).filter(is_same);
        let own = listing.naming(&name).chain(unnamed).filter(|job| job.uid == uid);
        own.max_by_key(|job| (!job.is_over(), job.id.len(), &job.id)).cloned()
    }

    /// For a run that is held, changed or deleted. Returns whether it has not begun, and now never can.
    pub fn is_taken_back(&self, listing: &Listing) -> bool {
        // Slurm cancels a job that it is known to have.
        let is_deleted_on_its_way =
            || self.run.order == Order::Terminate && self.job(listing).is_none_or(|job| job.is_over());
        let is_unwanted = !self.run.remote.has_begun && (self.run.remote.is_recalled || is_deleted_on_its_way());
        is_unwanted && self.in_folder(Folder::recall).unwrap_or(false)
    }

    pub fn progress(&mut self, seen: Sighting, controller: &mut Controller, site: &LinkContext<'_>) -> Vec<Progress> {
        let all = self.progress_as_run(seen, controller, site);
        if !self.is_worker() {
            return all;
        }
        let with_journal = |progress| match progress {
            Progress::Ended(exit) => {
                let journal = self.in_folder(|folder| folder.read("journal").ok());
                Progress::Left(exit, journal.ok().flatten().unwrap_or_default())
            }
            other => other,
        };
        let lease = self.job(&controller.listing).and_then(|job| job.lease());
        // The lease comes before any end, which is charged by it.
        lease.map(Progress::Allocated).into_iter().chain(all.into_iter().map(with_journal)).collect()
    }

    fn progress_as_run(
        &mut self,
        seen: Sighting,
        controller: &mut Controller,
        site: &LinkContext<'_>,
    ) -> Vec<Progress> {
        if seen.word.is_some() && seen.word != self.last_word {
            (self.last_word, self.word_since) = (seen.word, Instant::now());
            if self.is_worker() || matches!(self.last_word, Some((Progress::Ended(_), _))) {
                controller.hurry();
            }
        }
        let (listing, job) = (&controller.listing, self.job(&controller.listing));
        if let Some(job) = job.as_ref().filter(|job| listing.by_id.contains_key(&job.id)) {
            (self.id, self.listed_as_of) = (Some(job.id.clone()), Some(job.submitted));
        }
        let is_known =
            site.alone_since.is_some_and(|alone| listing.is_later_than(self.called.unwrap_or(alone).max(alone)));
        let has_ended =
            matches!(self.last_word, Some((Progress::Ended(_), _))) && self.word_since.elapsed() >= LATE_RELEASE;
        let is_slurm_silent = !listing.is_later_than(self.word_since) && !site.is_shared;
        match job {
            Some(job) if has_ended && job.state == "COMPLETING" => self.conclude(Some(&job), seen.is_claimed, site),
            // Somebody has requeued a worker, which never begins twice.
            Some(job)
                if self.is_worker()
                    && has_ended
                    && job.state == "PENDING"
                    && listing.is_later_than(self.word_since) =>
            {
                self.conclude(None, seen.is_claimed, site)
            }
            _ if has_ended && is_slurm_silent => self.conclude(None, seen.is_claimed, site),
            // It keeps its slots until Slurm has let go of it too, so that quotas hold there.
            Some(job) if !job.is_over() && !job.is_held_after_failure() => {
                self.over_since = None;
                let (is_suspended, running) = (job.is_suspended(), self.running(Some(&job), site));
                let mut all = vec![Progress::InSlurm(job.id, job.reason), Progress::Suspended(is_suspended)];
                all.extend(running);
                all
            }
            job if is_known || job.is_some() => self.conclude(job.as_ref(), seen.is_claimed, site),
            _ => Vec::new(),
        }
    }

    fn running(&self, job: Option<&Job>, site: &LinkContext<'_>) -> Option<Progress> {
        let Some((Progress::Running { began, usage }, _)) = self.last_word else { return None };
        let allocated = if site.is_shared { job.and_then(|job| job.allocation?.start) } else { None };
        Some(Progress::Running { began: allocated.unwrap_or(began), usage: usage.map(|usage| usage.plausible()) })
    }

    fn conclude(&mut self, job: Option<&Job>, is_claimed: bool, site: &LinkContext<'_>) -> Vec<Progress> {
        let over_since = *self.over_since.get_or_insert_with(Instant::now);
        let evidence = Evidence {
            job,
            id: self.id.as_deref(),
            was_listed: self.listed_as_of.is_some(),
            word: self.last_word.clone(),
            has_begun: is_claimed || self.run.remote.has_begun,
            has_folder: self.last_word.is_some() || self.in_folder(Folder::has_launch).unwrap_or(true),
            // A worker that is killed writes nothing more, and its tasks must not wait for that.
            silence: match job {
                Some(job) if self.is_worker() && is_claimed && job.state == "FAILED" => Duration::MAX,
                _ => over_since.max(self.word_since).elapsed(),
            },
            is_shared: site.is_shared,
            needs: site.needs,
            now: sys::now(),
        };
        let is_recalled = || self.in_folder(|folder| folder.recall() || !folder.has_launch()).unwrap_or(false);
        Vec::from_iter(match (verdict::judge(&evidence), &self.rejection) {
            (Verdict::Ended(exit), _) => Some(Progress::Ended(exit)),
            (Verdict::NotBegun(exit), _) if is_recalled() => Some(Progress::NotBegun(exit)),
            (Verdict::Missing, Some(words)) if is_recalled() => {
                Some(Progress::Ended(Exit::without_start(Fault::new(Cause::Rejected, words), evidence.now)))
            }
            (Verdict::Missing, None) => {
                self.over_since = None;
                Some(Progress::Missing)
            }
            _ => self.running(job, site),
        })
    }

    /// Leaves the run's order in its folder. Returns its job if that is to be cancelled now.
    pub fn pass_order_on(&mut self, listing: &Listing, repeat_after: Duration) -> Option<Job> {
        let WantedRun { order, ref remote, .. } = self.run;
        if self.written_order != order
            && self.in_folder(|folder| folder.write("order", &order)).is_ok_and(|done| done.is_ok())
        {
            self.written_order = order;
        }
        // A job that wants a warning or an epilog gets time to end by its order.
        let grace = Duration::from_secs(if remote.needs_time && remote.has_begun { 90 } else { 0 });
        if order != Order::Terminate || *self.cancel_at.get_or_insert_with(|| Instant::now() + grace) > Instant::now() {
            return None;
        }
        let job = self.job(listing)?;
        self.cancel_at = Some(Instant::now() + repeat_after);
        Some(job)
    }
}

/// What holds for all runs of the link.
pub(super) struct LinkContext<'a> {
    pub is_shared: bool,
    /// What the nodes must share with this machine.
    pub needs: &'a str,
    /// When the last `sbatch` of an earlier link had ended.
    pub alone_since: Option<Instant>,
}
