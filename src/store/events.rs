//! The event log's table.

use super::{Store, Stored, decode};
use crate::model::event::{Event, EventNumber};
use crate::model::ids::JobId;
use crate::model::time::Timestamp;
use crate::msgpack::encode;

/// So many events are read at a time.
pub const EVENT_PAGE: usize = 1024;

/// Events about jobs have a bound of their own, so that a mass deletion cannot push the others out.
const KEPT_OF_JOBS: i64 = 100_000;
const KEPT_OF_OTHERS: i64 = 20_000;
const PRUNING_STEP: i64 = 1024;

impl Store {
    /// Returns the number of the last. The others have those just before it.
    pub fn add_events(&self, events: &[Event]) -> Stored<EventNumber> {
        let row = |event: &Event| {
            let job = |at: usize| event.parties.get(at).map(|party| party.job.0);
            [event.time.0.into(), job(0).into(), job(1).into(), encode(event).into()]
        };
        self.insert_all("INSERT INTO events (time, job, other_job, record)", &Vec::from_iter(events.iter().map(row)))?;
        let number = self.connection.last_insert_rowid();
        if number % PRUNING_STEP < events.len() as i64 && number > KEPT_OF_OTHERS {
            self.write("DELETE FROM events WHERE id <= ? AND +job NOT NULL", [number - KEPT_OF_JOBS])?;
            let sql = "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE job IS NULL ORDER BY id DESC LIMIT -1 OFFSET ?)";
            self.write(sql, [KEPT_OF_OTHERS])?;
        }
        Ok(number)
    }

    /// A page from behind the event `after`. Those from before `since` are not read.
    pub fn events(&self, after: EventNumber, since: Timestamp) -> Stored<Vec<(EventNumber, Option<Event>)>> {
        let sql = "SELECT id, time, record FROM events WHERE id > ? ORDER BY id LIMIT ?";
        self.read(sql, [after, EVENT_PAGE as i64], |row| {
            Ok((row.get(0)?, if Timestamp(row.get(1)?) >= since { Some(decode(row, 2)?) } else { None }))
        })
    }

    /// The last few that concern the job, oldest first.
    pub fn last_events_of(&self, job: JobId, most: usize) -> Stored<Vec<Event>> {
        let sql =
            "SELECT id, record FROM events WHERE job = ?1 UNION ALL SELECT id, record FROM events WHERE other_job = ?1
            ORDER BY id DESC LIMIT ?2";
        let mut events = self.read(sql, [job.0, most as u32], |row| decode(row, 1))?;
        events.reverse();
        Ok(events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::event::{EventKind, Party};

    #[test]
    fn the_log_is_bounded_and_a_flood_about_jobs_spares_the_other_events() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db")).unwrap();
        let add = |count, parties: Vec<Party>| {
            let (time, host, text) = Default::default();
            let event = Event { time, kind: EventKind::Kill, user: None, host, parties, text };
            for some in vec![event; count as usize].chunks(100) {
                store.add_events(some).unwrap();
            }
        };
        add(KEPT_OF_OTHERS + 50, Vec::new());
        add(KEPT_OF_JOBS + 3 * PRUNING_STEP, vec![Party { job: JobId(1), owner: String::new() }]);
        let counts = store
            .read("SELECT count(job), count(*) - count(job) FROM events", [], |row| Ok((row.get(0)?, row.get(1)?)));
        let (of_jobs, of_others): (i64, i64) = counts.unwrap()[0];
        assert!((KEPT_OF_JOBS..KEPT_OF_JOBS + PRUNING_STEP).contains(&of_jobs), "{of_jobs}");
        assert_eq!(of_others, KEPT_OF_OTHERS);
    }
}
