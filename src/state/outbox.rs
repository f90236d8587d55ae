//! What must happen in the world once the changes so far are committed.

use std::collections::BTreeSet;

use crate::model::ids::JobId;
use crate::model::launch::Effect;
use crate::model::run::Run;

#[derive(Default)]
pub struct Outbox {
    due: Committed,
    /// The links that have news to fetch.
    links: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Committed {
    /// In the order in which they must happen.
    pub effects: Vec<Effect>,
    /// The jobs whose waiters may have news.
    pub jobs: BTreeSet<JobId>,
}

impl Outbox {
    pub fn add(&mut self, effect: Effect) {
        self.due.effects.push(effect);
    }

    /// A link asks for its runs and their orders, so it only needs waking.
    pub fn add_for(&mut self, run: &Run, effect: Effect) {
        if run.remote.is_some() { self.wake_link(&run.link()) } else { self.add(effect) }
    }

    pub fn wake_link(&mut self, link: &str) {
        self.links.insert(link.to_owned());
    }

    /// For a link that is just being told all there is.
    pub fn cancel_wake(&mut self, link: &str) {
        self.links.remove(link);
    }

    pub fn tell_waiters(&mut self, job: JobId) {
        self.due.jobs.insert(job);
    }

    pub fn take(&mut self) -> Committed {
        self.due.effects.extend(std::mem::take(&mut self.links).into_iter().map(Effect::Wake));
        std::mem::take(&mut self.due)
    }
}
