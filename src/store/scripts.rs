//! Long scripts, and the lines of `--each-line`. Each is written in parts before its job exists, is shared by the job's
//! copies, and is read only for a start.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

use bstr::BString;
use rusqlite::params;

use super::{Store, Stored};
use crate::model::details::Details;
use crate::model::ids::{JobId, ScriptId, TaskId};

/// In bytes. A script that is no longer stays in its job's details.
const PART: usize = 512 << 10;
/// Each start reads one.
const PART_OF_LINES: usize = 16 << 10;

/// A long script on its way into the store. While this lives, its parts are kept though no job has them.
pub struct NewScript {
    id: Rc<ScriptId>,
    text: BString,
    /// Those that are still to be written, each with its serial number.
    parts: VecDeque<(u32, Range<usize>)>,
}

#[derive(Default)]
pub(super) struct Scripts {
    /// Those that are being written.
    new: RefCell<Vec<Weak<ScriptId>>>,
    /// Some may have no job any more.
    pub has_lost_jobs: Cell<bool>,
}

/// Whether a script or lines have yet to be stored apart.
pub fn has_long_text(details: &Details) -> bool {
    has_long_script(details) || details.lines.as_ref().is_some_and(|lines| lines.stored.is_none())
}

fn has_long_script(details: &Details) -> bool {
    details.script.as_ref().is_some_and(|text| text.len() > PART)
}

/// Each is known by the number of its first line.
fn parts_of_lines(text: &[u8]) -> VecDeque<(u32, Range<usize>)> {
    let mut parts = VecDeque::<(u32, Range<usize>)>::new();
    for (number, line) in (0..).zip(text.split_inclusive(|byte| *byte == b'\n')) {
        let start = parts.back().map_or(0, |(_, bytes)| bytes.end);
        match parts.back_mut().filter(|(_, bytes)| bytes.len() < PART_OF_LINES) {
            Some((_, bytes)) => bytes.end += line.len(),
            None => parts.push_back((number, start..start + line.len())),
        }
    }
    parts
}

impl Store {
    /// Takes a long script out of the details, or else their lines, and writes the first part.
    pub fn begin_script(&self, details: &mut Details) -> Stored<NewScript> {
        let last = self.read("SELECT max(script) FROM script_parts", [], |row| Ok(row.get::<_, Option<u32>>(0)?))?;
        let id = Rc::new(ScriptId(last[0].map_or(1, |last| last.wrapping_add(1))));
        self.scripts.new.borrow_mut().push(Rc::downgrade(&id));
        let (text, parts);
        if has_long_script(details) {
            (details.long_script, text) = (Some(*id), std::mem::take(details.script.get_or_insert_default()));
            parts = (0..).zip((0..text.len()).step_by(PART).map(|start| start..text.len().min(start + PART))).collect();
        } else {
            let lines = details.lines.get_or_insert_default();
            (lines.stored, text) = (Some(*id), std::mem::take(&mut lines.text));
            parts = parts_of_lines(&text);
        }
        let mut script = NewScript { id, text, parts };
        self.add_script_part(&mut script)?;
        Ok(script)
    }

    /// Returns whether a part was left. Small ones go together.
    pub fn add_script_part(&self, script: &mut NewScript) -> Stored<bool> {
        let mut written = 0;
        while written < PART
            && let Some((serial, bytes)) = script.parts.pop_front()
        {
            written += bytes.len();
            self.write("INSERT INTO script_parts VALUES (?, ?, ?)", params![script.id.0, serial, &script.text[bytes]])?;
        }
        Ok(written > 0)
    }

    /// With the script, and the lines of this task.
    pub fn details_for(&self, job: JobId, task: TaskId) -> Stored<Details> {
        self.with_lines_of(task, self.details_with_script(job)?)
    }

    pub fn with_lines_of(&self, task: TaskId, mut details: Details) -> Stored<Details> {
        if let Some(lines) = &mut details.lines {
            let wanted = lines.numbers_of(task);
            let sql = "SELECT serial, part FROM script_parts WHERE script = ?1 AND serial < ?3
                       AND serial >= (SELECT max(serial) FROM script_parts WHERE script = ?1 AND serial <= ?2) ORDER BY serial";
            self.read(sql, [lines.stored.unwrap_or_default().0, wanted.start, wanted.end], |row| {
                let part = row.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?;
                let numbered = (row.get::<_, u32>(0)?..).zip(part.split_inclusive(|byte| *byte == b'\n'));
                lines.text.extend(numbered.filter(|(number, _)| wanted.contains(number)).flat_map(|(_, line)| line));
                Ok(())
            })?;
        }
        Ok(details)
    }

    pub(super) fn lines_of(&self, job: JobId) -> Stored<Option<ScriptId>> {
        Ok(self.read("SELECT script FROM job_lines WHERE job = ?", [job.0], |row| Ok(ScriptId(row.get(0)?)))?.pop())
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
            "SELECT script FROM script_parts WHERE serial = 0
                   AND script NOT IN (SELECT script FROM long_scripts) AND script NOT IN (SELECT script FROM job_lines)";
        let unused = self.read(sql, [], |row| Ok(ScriptId(row.get(0)?)))?;
        let found = unused.into_iter().find(|id| !is_new(id));
        self.scripts.has_lost_jobs.set(found.is_some());
        let Some(id) = found else { return Ok(false) };
        self.write("DELETE FROM script_parts WHERE script = ?", [id.0])?;
        Ok(true)
    }
}
