//! Long scripts. Each is written in parts before its job exists, is shared by the job's copies, and is read only for a start.

use std::rc::Rc;

use bstr::BString;
use rusqlite::params;

use super::{Store, Stored};
use crate::model::details::Details;
use crate::model::ids::{JobId, ScriptId};

/// In bytes. A script that is no longer stays in its job's details.
const PART: usize = 512 << 10;

/// A long script on its way into the store. While this lives, its parts are kept though no job has them.
pub struct NewScript {
    id: Rc<ScriptId>,
    text: BString,
    stored_parts: u32,
}

impl Store {
    /// Takes the script out of the details if it is long, and writes its first part.
    pub fn begin_script(&self, details: &mut Details) -> Stored<Option<NewScript>> {
        let Some(text) = details.script.as_mut().filter(|text| text.len() > PART) else { return Ok(None) };
        let last = self.read("SELECT max(script) FROM script_parts", [], |row| Ok(row.get::<_, Option<u32>>(0)?))?;
        let id = Rc::new(ScriptId(last[0].map_or(1, |last| last.wrapping_add(1))));
        self.new_scripts.borrow_mut().push(Rc::downgrade(&id));
        details.long_script = Some(*id);
        let mut script = NewScript { id, text: std::mem::take(text), stored_parts: 0 };
        self.add_script_part(&mut script)?;
        Ok(Some(script))
    }

    /// Returns whether a part was left.
    pub fn add_script_part(&self, script: &mut NewScript) -> Stored<bool> {
        let Some(part) = script.text.chunks(PART).nth(script.stored_parts as usize) else { return Ok(false) };
        self.write("INSERT INTO script_parts VALUES (?, ?, ?)", params![script.id.0, script.stored_parts, part])?;
        script.stored_parts += 1;
        Ok(true)
    }

    pub fn details_with_script(&self, job: JobId) -> Stored<Details> {
        let mut details = self.details(job)?;
        if let Some(id) = details.long_script.take() {
            let text = details.script.get_or_insert_default();
            self.read("SELECT part FROM script_parts WHERE script = ? ORDER BY serial", [id.0], |row| {
                text.extend_from_slice(row.get_ref(0)?.as_blob().map_err(rusqlite::Error::from)?);
                Ok(())
            })?;
        }
        Ok(details)
    }

    pub(super) fn long_script_of(&self, job: JobId) -> Stored<Option<ScriptId>> {
        Ok(self.read("SELECT script FROM long_scripts WHERE job = ?", [job.0], |row| Ok(ScriptId(row.get(0)?)))?.pop())
    }

    /// Removes one whose jobs have gone, or whose submission has failed. Returns whether there was one.
    pub fn remove_unused_script(&self) -> Stored<bool> {
        let mut new = self.new_scripts.borrow_mut();
        new.retain(|id| id.strong_count() > 0);
        let is_new = |id: &ScriptId| new.iter().any(|new| new.upgrade().as_deref() == Some(id));
        let sql =
            "SELECT script FROM script_parts WHERE serial = 0 AND script NOT IN (SELECT script FROM long_scripts)";
        let unused = self.read(sql, [], |row| Ok(ScriptId(row.get(0)?)))?;
        let Some(id) = unused.into_iter().find(|id| !is_new(id)) else { return Ok(false) };
        self.write("DELETE FROM script_parts WHERE script = ?", [id.0])?;
        Ok(true)
    }
}
