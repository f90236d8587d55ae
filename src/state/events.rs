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
    /// The file may lack events, and surely lacks those behind this one.
    uncopied_after: Option<EventNumber>,
    has_looked_for_uncopied: bool,
}

impl Events {
    pub fn add(&mut self, event: Event) {
        self.unsaved.push(event);
    }

    pub fn flush(&mut self, store: &Store) -> Stored {
        for event in std::mem::take(&mut self.unsaved) {
            let before = store.add_event(&event)? - 1;
            self.uncopied_after = Some(self.uncopied_after.map_or(before, |known| known.min(before)));
        }
        Ok(())
    }

    /// For what an earlier holder had no time to copy. It does nothing the second time.
    pub fn look_for_uncopied(&mut self) {
        if !std::mem::replace(&mut self.has_looked_for_uncopied, true) {
            self.uncopied_after.get_or_insert(EventNumber::MAX);
        }
    }

    /// After a commit. If the file cannot be written, the next event brings these along.
    pub(super) fn copy_to_file(&mut self, store: &Store, layout: &Layout) -> Stored {
        let Some(known) = self.uncopied_after.take() else { return Ok(()) };
        let noted = fs::read_to_string(layout.messages_position()).ok().and_then(|text| text.trim().parse().ok());
        // A restored database may be behind the file.
        let mut after = known.min(noted.unwrap_or(0));
        loop {
            let page = store.events(after, Timestamp(i64::MIN))?;
            let Some(&(last, _)) = page.last() else { return Ok(()) };
            let lines: String = page.iter().flat_map(|(_, event)| event).map(messages::line).collect();
            if append(layout, &lines, last).is_err() || page.len() < EVENT_PAGE {
                return Ok(());
            }
            after = last;
        }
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
