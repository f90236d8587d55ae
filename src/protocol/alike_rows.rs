//! Sending a long listing's rows without what repeats in them.

use super::views::{Listing, Row};

impl Listing {
    /// Most of a long listing is plain waiting jobs, so only what tells such a row from the one before is kept.
    pub fn add_row(&mut self, row: Row) {
        match self.rows.last_mut().filter(|last| last.is_plain() && row.is_plain() && last.is_like(&row)) {
            Some(last) => last.alike.push((row.job, row.name, row.priority, row.submitted)),
            None => self.rows.push(row),
        }
    }

    /// Undoes what `add_row` has saved.
    pub(super) fn restore_rows(&mut self) {
        let count: usize = self.rows.iter().map(|row| 1 + row.alike.len()).sum();
        if count == self.rows.len() {
            return;
        }
        for mut first in std::mem::replace(&mut self.rows, Vec::with_capacity(count)) {
            let (alike, place) = (std::mem::take(&mut first.alike), self.rows.len());
            self.rows.push(first);
            for (job, name, priority, submitted) in alike {
                let Row { ref owner, state, slots, memory, .. } = self.rows[place];
                let owner = owner.clone();
                self.rows.push(Row { job, name, priority, submitted, owner, state, slots, memory, ..Row::default() });
            }
        }
    }
}

impl Row {
    fn is_plain(&self) -> bool {
        // Without `..`, so that a new field cannot be forgotten here.
        #[rustfmt::skip]
        let Row {
            job: _, name: _, priority: _, submitted: _, owner: _, state: _, slots: _, memory: _, alike: _,
            tasks: None, error: None, run: None, standing: None, requests: None, front: None, progress: None, directory: None,
        } = self else { return false };
        true
    }

    fn is_like(&self, other: &Row) -> bool {
        (&self.owner, self.state, self.slots, self.memory) == (&other.owner, other.state, other.slots, other.memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::holds::Holds;
    use crate::model::ids::JobId;
    use crate::model::job::TaskState;
    use crate::model::time::Timestamp;

    #[test]
    fn rows_come_back_as_they_were_added() {
        let mut random = fastrand::Rng::with_seed(1);
        let rows = Vec::from_iter((1..=2000).map(|job| {
            let mut is_rare = || random.u8(..20) == 0;
            Row {
                job: JobId(job),
                name: format!("job{job}").into(),
                priority: f64::from(job % 7),
                submitted: Timestamp(job.into()),
                owner: if is_rare() { "bob" } else { "ann" }.into(),
                state: TaskState {
                    holds: if is_rare() { Holds::USER } else { Holds::empty() },
                    ..TaskState::default()
                },
                slots: 1 + u32::from(is_rare()),
                memory: is_rare().then_some(1 << 30),
                error: is_rare().then(|| "no such folder".to_owned()),
                ..Row::default()
            }
        }));
        let mut listing = Listing::default();
        for row in &rows {
            listing.add_row(row.clone());
        }
        assert!(listing.rows.len() < rows.len() / 2);
        listing.restore_rows();
        assert_eq!(format!("{:?}", listing.rows), format!("{rows:?}"));
    }
}
