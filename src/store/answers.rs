//! The answers that changes have got, for a command that asks again, and the changes that are not yet whole.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, Stored, decode, encode};

/// Answers expire by number and size and not by age, since the clock may be set between a commit and its retry.
const ANSWERS_KEPT: i64 = 20_000;
/// A longer answer is kept as a part.
const LONGEST_ANSWER: usize = 512;
/// Besides those of unfinished batches and of the latest answer.
const BYTES_OF_PARTS_KEPT: i64 = 4 << 20;

pub enum EarlierAnswer {
    Kept(Vec<u8>),
    /// The change was made, and its long answer has given way to later ones.
    Expired,
}

impl Store {
    pub fn earlier_answer(&self, token: &[u8]) -> Stored<Option<EarlierAnswer>> {
        let found: Option<Vec<u8>> =
            self.read("SELECT reply FROM answers WHERE token = ?", [token], |row| Ok(row.get(0)?))?.pop();
        match found {
            // An empty one stands for its parts, of which the first expires first.
            Some(answer) if answer.is_empty() => {
                let sql = "SELECT serial, part FROM answer_parts WHERE token = ? ORDER BY id";
                let parts = self.read(sql, [token], |row| Ok((row.get::<_, u32>(0)?, row.get::<_, Vec<u8>>(1)?)))?;
                Ok(Some(match parts.first() {
                    Some((0, _)) => EarlierAnswer::Kept(parts.into_iter().flat_map(|(_, part)| part).collect()),
                    _ => EarlierAnswer::Expired,
                }))
            }
            found => Ok(found.map(EarlierAnswer::Kept)),
        }
    }

    /// `end` follows so many parts.
    pub fn keep_answer(&self, token: &[u8], earlier_parts: u32, mut end: &[u8]) -> Stored {
        if earlier_parts > 0 || end.len() > LONGEST_ANSWER {
            self.keep_answer_part(token, earlier_parts, end)?;
            end = &[];
        }
        self.write("REPLACE INTO answers (token, reply) VALUES (?, ?)", [token, end])?;
        self.write("DELETE FROM answers WHERE id <= ?", [self.connection.last_insert_rowid() - ANSWERS_KEPT])
    }

    /// A few old parts go with each new one, so that no step takes long.
    pub fn keep_answer_part(&self, token: &[u8], serial: u32, part: &[u8]) -> Stored {
        self.write("INSERT INTO answer_parts (token, serial, part) VALUES (?, ?, ?)", params![token, serial, part])?;
        let sql = "SELECT id, length(part) FROM answer_parts
                   WHERE token != ? AND token NOT IN (SELECT token FROM batch_positions) ORDER BY id";
        let others = self.read(sql, [token], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?)))?;
        // Small parts count as a page each, which also bounds their number.
        let size = |length: i64| length.max(4096);
        let mut excess = others.iter().map(|(_, length)| size(*length)).sum::<i64>() - BYTES_OF_PARTS_KEPT;
        for (id, length) in others.into_iter().take(4) {
            if excess > 0 {
                self.write("DELETE FROM answer_parts WHERE id = ?", [id])?;
                excess -= size(length);
            }
        }
        Ok(())
    }

    /// A batch is written once, and its position with each slice.
    pub fn add_batch(&self, token: &[u8], batch: &impl Serialize) -> Stored {
        self.write_in_format_3("INSERT INTO batches VALUES (?, ?)", params![token, encode(batch)])
    }

    pub fn set_batch_position(&self, token: &[u8], position: &impl Serialize) -> Stored {
        self.write("REPLACE INTO batch_positions VALUES (?, ?)", params![token, encode(position)])
    }

    pub fn remove_batch(&self, token: &[u8]) -> Stored {
        self.write("DELETE FROM batches WHERE token = ?", [token])?;
        self.write("DELETE FROM batch_positions WHERE token = ?", [token])
    }

    pub fn has_batch(&self, token: &[u8]) -> Stored<bool> {
        Ok(!self.read("SELECT 1 FROM batch_positions WHERE token = ?", [token], |_| Ok(()))?.is_empty())
    }

    /// Each with its position, oldest first.
    pub fn batches<B: DeserializeOwned, P: DeserializeOwned>(&self) -> Stored<Vec<(B, P)>> {
        let sql = "SELECT batches.record, batch_positions.record FROM batches JOIN batch_positions USING (token)
                   ORDER BY batches.rowid";
        self.read(sql, [], |row| Ok((decode(row, 0)?, decode(row, 1)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_answers_give_way_to_later_ones_and_are_never_given_in_part() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db")).unwrap();
        store.keep_answer(b"short", 0, b"yes").unwrap();
        for token in 0..10 {
            store.keep_answer_part(&[token], 0, &vec![token; 1 << 20]).unwrap();
            store.keep_answer(&[token], 1, b"end").unwrap();
        }
        let length = |token: &[u8]| match store.earlier_answer(token).unwrap().unwrap() {
            EarlierAnswer::Kept(answer) => Some(answer.len()),
            EarlierAnswer::Expired => None,
        };
        let whole = Some((1 << 20) + 3);
        assert_eq!([&b"short"[..], &[0], &[5], &[6], &[9]].map(length), [Some(3), None, None, whole, whole]);
    }
}
