//! The newest rows of cache samples.

use rusqlite::params;

use super::{Store, Stored, decode, encode};
use crate::model::cache::Row;

const KEPT: i64 = 500_000;
const PAGE: u32 = 2000;

impl Store {
    pub fn add_cache_row(&self, model: &str, row: &Row) -> Stored {
        self.write("INSERT INTO cache_rows (model, record) VALUES (?, ?)", params![model, encode(row)])?;
        self.write("DELETE FROM cache_rows WHERE id <= ?", [self.connection.last_insert_rowid() - KEPT])
    }

    /// Some of those behind the row `after`, with their numbers.
    pub fn cache_rows(&self, model: &str, after: i64) -> Stored<Vec<(i64, Row)>> {
        let sql = "SELECT id, record FROM cache_rows WHERE id > ? AND model = ? ORDER BY id LIMIT ?";
        self.read(sql, params![after, model, PAGE], |row| Ok((row.get(0)?, decode(row, 1)?)))
    }

    pub fn cache_row_count(&self, model: &str) -> Stored<u32> {
        Ok(self
            .read("SELECT count(*) FROM cache_rows WHERE model = ?", [model], |row| Ok(row.get(0)?))?
            .pop()
            .unwrap_or(0))
    }
}
