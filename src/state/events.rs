//! The event log. An event is committed with the change that it tells of, and is then copied to the `messages` file.
//!
//! A small file beside that one has the number of the last event in it, so a crash may repeat lines but loses none.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use crate::model::event::{Event, EventNumber};
use crate::model::time::Timestamp;
use crate::store::{EVENT_PAGE, Store, Stored};
use crate::syntax::messages;
use crate::sys::layout::Layout;

/// Past this size the file becomes `messages.1`, in place of the one before.
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Default)]
pub struct Events {
    unsaved: Vec<Event>,
    uncopied: Option<Uncopied>,
    /// The file may lack an earlier holder's events.
    must_look: bool,
    has_looked: bool,
}

/// The events that were stored since the last commit.
struct Uncopied {
    after: EventNumber,
    last: EventNumber,
    lines: String,
}

impl Events {
    pub fn add(&mut self, event: Event) {
        self.unsaved.push(event);
    }

    pub fn flush(&mut self, store: &Store) -> Stored {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let events = std::mem::take(&mut self.unsaved);
        let last = store.add_events(&events)?;
        let before = last - events.len() as EventNumber;
        let new = self.uncopied.get_or_insert(Uncopied { after: before, last, lines: String::new() });
        new.last = last;
        messages::add_lines(&mut new.lines, &events);
        Ok(())
    }

    /// For what an earlier holder had no time to copy. It does nothing the second time.
    pub fn look_for_uncopied(&mut self) {
        self.must_look |= !std::mem::replace(&mut self.has_looked, true);
    }

    /// After a commit. If the file cannot be written, the next event brings these along.
    pub(super) fn copy_to_file(&mut self, store: &Store, layout: &Layout) -> Stored {
        let new = self.uncopied.take();
        if !std::mem::take(&mut self.must_look) && new.is_none() {
            return Ok(());
        }
        let noted = fs::read_to_string(layout.messages_position()).ok().and_then(|text| text.trim().parse().ok());
        let noted: EventNumber = noted.unwrap_or(0);
        match new {
            // A restored database may be behind the file.
            Some(Uncopied { after, last, lines }) if noted >= after => _ = append(layout, &lines, last),
            _ => copy_from_store(store, layout, noted)?,
        }
        Ok(())
    }
}

fn copy_from_store(store: &Store, layout: &Layout, mut after: EventNumber) -> Stored {
    loop {
        let page = store.events(after, Timestamp(i64::MIN))?;
        let Some(&(last, _)) = page.last() else { return Ok(()) };
        let mut lines = String::new();
        messages::add_lines(&mut lines, page.iter().flat_map(|(_, event)| event));
        if append(layout, &lines, last).is_err() || page.len() < EVENT_PAGE {
            return Ok(());
        }
        after = last;
    }
}

/// The file is opened each time, since it may be removed or rotated.
fn append(layout: &Layout, lines: &str, last: EventNumber) -> io::Result<()> {
    let path = layout.messages();
    match path.metadata() {
        Ok(file) if file.len() > LARGEST_FILE => fs::rename(&path, path.with_extension("1"))?,
        Ok(_) => {}
        Err(_) => _ = layout.make_folders(),
    }
    let open = |path: &Path, appends| File::options().write(true).append(appends).create(true).mode(0o600).open(path);
    open(&path, true)?.write_all(lines.as_bytes())?;
    open(&layout.messages_position(), false)?.write_all_at(format!("{last:20}\n").as_bytes(), 0)
}
