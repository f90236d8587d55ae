//! The `-on_end` commands that wait or run. Only a few run at a time, and users take turns.

use std::collections::{BTreeMap, VecDeque};

use crate::model::end_command::{EndRun, EndedJob};
use crate::model::ids::RunId;
use crate::store::{Store, Stored};

const MOST_AT_ONCE: usize = 16;
const MOST_OF_ONE_USER: usize = 4;

#[derive(Default)]
pub struct EndCommands {
    /// By owner: their rows in the store.
    waiting: BTreeMap<String, VecDeque<i64>>,
    running: BTreeMap<RunId, Running>,
}

struct Running {
    row: i64,
    owner: String,
    run: EndRun,
}

impl EndCommands {
    pub(super) fn load(store: &Store) -> Stored<EndCommands> {
        let mut all = EndCommands::default();
        for (row, owner, run) in store.end_commands()? {
            match run {
                Some(run) => _ = all.running.insert(run.id, Running { row, owner, run }),
                None => all.waiting.entry(owner).or_default().push_back(row),
            }
        }
        Ok(all)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        self.running.keys().copied()
    }

    pub fn run(&self, id: RunId) -> Option<&EndRun> {
        self.running.get(&id).map(|running| &running.run)
    }

    pub fn job_of(&self, store: &Store, id: RunId) -> Stored<Option<EndedJob>> {
        self.running.get(&id).map(|running| store.ended_job(running.row)).transpose()
    }

    pub(super) fn add(&mut self, store: &Store, job: &EndedJob) -> Stored {
        let row = store.add_end_command(job)?;
        self.waiting.entry(job.owner.clone()).or_default().push_back(row);
        Ok(())
    }

    /// The user whose command may start now.
    pub fn next_owner(&self) -> Option<&String> {
        let count = |owner: &String| self.running.values().filter(|running| running.owner == *owner).count();
        let with_room = self.waiting.iter().filter(|(owner, _)| count(owner) < MOST_OF_ONE_USER);
        let (owner, _) = with_room.min_by_key(|(owner, rows)| (count(owner), rows.front()))?;
        (self.running.len() < MOST_AT_ONCE).then_some(owner)
    }

    /// `None` if none may start now.
    pub fn start_next(
        &mut self,
        store: &Store,
        run_for: impl FnOnce(&EndedJob) -> EndRun,
    ) -> Stored<Option<(RunId, EndedJob)>> {
        let Some(owner) = self.next_owner().cloned() else { return Ok(None) };
        let Some(row) = self.waiting.get_mut(&owner).and_then(VecDeque::pop_front) else { return Ok(None) };
        self.waiting.retain(|_, rows| !rows.is_empty());
        let job = store.ended_job(row)?;
        let run = run_for(&job);
        store.set_end_run(row, &run)?;
        let id = run.id;
        self.running.insert(id, Running { row, owner, run });
        Ok(Some((id, job)))
    }

    pub fn remove(&mut self, store: &Store, id: RunId) -> Stored {
        self.running.remove(&id).map_or(Ok(()), |running| store.remove_end_command(running.row))
    }
}
