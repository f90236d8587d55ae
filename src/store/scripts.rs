//! Long scripts. Each is written in parts before its job exists, is shared by the job's copies, and is read only for a start.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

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

#[derive(Default)]
pub(super) struct Scripts {
    /// Those that are being written.
    new: RefCell<Vec<Weak<ScriptId>>>,
    /// Some may have no job any more.
    pub has_lost_jobs: Cell<bool>,
}

/// Whether the script is to be stored apart.
pub fn has_long_script(details: &Details) -> bool {
    details.script.as_ref().is_some_and(|text| text.len() > PART)
}

impl Store {
    /// Takes a long script out of the details, and writes its first part.
    pub fn begin_script(&self, details: &mut Details) -> Stored<NewScript> {
        let text = std::mem::take(details.script.get_or_insert_default());
        let last = self.read("SELECT max(script) FROM script_parts", [], |row| Ok(row.get::<_, Option<u32>>(0)?))?;
        let id = Rc::new(ScriptId(last[0].map_or(1, |last| last.wrapping_add(1))));
        self.scripts.new.borrow_mut().push(Rc::downgrade(&id));
        details.long_script = Some(*id);
        let mut script = NewScript { id, text, stored_parts: 0 };
        self.add_script_part(&mut script)?;
        Ok(script)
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

    pub fn may_have_unused_scripts(&self) -> bool {
        self.scripts.has_lost_jobs.get() || self.scripts.new.borrow().iter().any(|id| id.strong_count() == 0)
    }

    /// Removes one whose jobs have gone, or whose submission has failed. Returns whether there was one.
    pub fn remove_unused_script(&self) -> Stored<bool> {
        if !self.may_have_unused_scripts() {
            return Ok(false);
        }
        let mut new = self.scripts.new.borrow_mut();
        new.retain(|id| id.strong_count() > 0);
        let is_new = |id: &ScriptId| new.iter().any(|new| new.upgrade().as_deref() == Some(id));
        let sql =
            "SELECT script FROM script_parts WHERE serial = 0 AND script NOT IN (SELECT script FROM long_scripts)";
        let unused = self.read(sql, [], |row| Ok(ScriptId(row.get(0)?)))?;
        let found = unused.into_iter().find(|id| !is_new(id));
        self.scripts.has_lost_jobs.set(found.is_some());
        let Some(id) = found else { return Ok(false) };
        self.write("DELETE FROM script_parts WHERE script = ?", [id.0])?;
        Ok(true)
    }
}
