//! The room that is kept for jobs which pre-empt others.

use std::rc::Rc;

use super::singleton::Singleton;
use crate::model::ids::JobId;
use crate::model::preemption::Claim;
use crate::model::time::Timestamp;
use crate::store::{Store, Stored};

pub struct Claims {
    all: Singleton<Rc<Vec<Claim>>>,
    /// As the last pass has found it.
    next_chance: Option<Timestamp>,
}

impl Claims {
    pub(super) fn load(store: &Store) -> Stored<Claims> {
        Ok(Claims { all: Singleton::load(store, "claims")?, next_chance: None })
    }

    pub(super) fn of_simulation(all: Rc<Vec<Claim>>) -> Claims {
        Claims { all: Singleton::unstored(all), next_chance: None }
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.all.flush(store)
    }

    pub fn all(&self) -> &Rc<Vec<Claim>> {
        &self.all
    }

    pub fn of(&self, job: JobId) -> impl Iterator<Item = &Claim> {
        self.all.iter().filter(move |claim| claim.job == job)
    }

    pub(super) fn follow_pass(&mut self, claims: Vec<Claim>, next_chance: Option<Timestamp>) {
        self.next_chance = next_chance;
        if claims != **self.all {
            *self.all.edit() = Rc::new(claims);
        }
    }

    /// For a task of the job that has started.
    pub(super) fn redeem(&mut self, job: JobId) {
        if let Some(at) = self.all.iter().position(|claim| claim.job == job) {
            Rc::make_mut(self.all.edit()).remove(at);
        }
    }

    /// For a job that has left the spool. Returns whether it had any.
    pub(super) fn forget(&mut self, job: JobId) -> bool {
        let has_any = self.of(job).next().is_some();
        if has_any {
            Rc::make_mut(self.all.edit()).retain(|claim| claim.job != job);
        }
        has_any
    }

    /// Whether a run that a job waits for has become old enough to be pushed out. The caller then asks for a pass.
    pub fn take_preemption_due(&mut self, now: Timestamp) -> bool {
        self.next_chance.take_if(|moment| *moment <= now).is_some()
    }
}
