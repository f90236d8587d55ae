//! The accounting file, which gets each run's line exactly once.
//!
//! Lines are appended and synced first; the file's new length is then committed with the runs' ends.
//! After a crash between the two, the runs end again, so their first lines are cut off beforehand.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Store, Stored};
use crate::sys::OnFile;

const MARK: &str = "accounting";

/// How long which file was at the last commit.
#[derive(Default, Serialize, Deserialize)]
struct Mark {
    inode: u64,
    length: u64,
}

pub struct AccountingFile<'a> {
    pub store: &'a Store,
    pub path: &'a Path,
}

impl AccountingFile<'_> {
    /// `header` begins a new file.
    pub fn append(&self, header: &str, lines: &str) -> Stored {
        let append = || -> io::Result<Mark> {
            let mut file = File::options().append(true).create(true).open(self.path)?;
            let is_new = file.metadata()?.len() == 0;
            file.write_all(format!("{}{lines}", if is_new { header } else { "" }).as_bytes())?;
            file.sync_data()?;
            if is_new {
                File::open(self.path.parent().unwrap_or(self.path))?.sync_all()?;
            }
            file.metadata().map(|now| Mark { inode: now.ino(), length: now.len() })
        };
        self.store.set_fact(MARK, &append().on_file("write to", self.path)?)
    }

    /// Cuts off what follows the committed length, if all of it is about runs that have not ended.
    ///
    /// Anything else there is somebody's own doing, such as an old cell's records, and stays.
    pub fn cut_back(&self, is_of_live_run: impl Fn(&str) -> bool) -> Stored {
        let mark: Mark = self.store.fact(MARK)?.unwrap_or_default();
        let Ok(now) = self.path.metadata() else { return Ok(()) };
        let was_rotated = now.ino() != mark.inode || now.len() < mark.length;
        let committed = if was_rotated { 0 } else { mark.length };
        let cut = || -> io::Result<()> {
            let mut file = File::options().read(true).write(true).open(self.path)?;
            file.seek(SeekFrom::Start(committed))?;
            let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
            // A last line without its end is a torn write.
            while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                if !line.starts_with(b"#") && !is_of_live_run(String::from_utf8_lossy(&line).trim_end()) {
                    return Ok(());
                }
                line.clear();
            }
            file.set_len(committed)
        };
        if now.len() > committed { Ok(cut().on_file("repair", self.path)?) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_uncommitted_lines_of_live_runs_are_cut() {
        let folder = tempfile::tempdir().unwrap();
        let (database, path) = (folder.path().join("db"), folder.path().join("accounting"));
        let recovered = |tail: &str| {
            let store = Store::open(&database).unwrap();
            File::options().append(true).create(true).open(&path).unwrap().write_all(tail.as_bytes()).unwrap();
            AccountingFile { store: &store, path: &path }.cut_back(|line| line == "live").unwrap();
            fs::read_to_string(&path).unwrap()
        };
        let store = Store::open(&database).unwrap();
        AccountingFile { store: &store, path: &path }.append("# head\n", "first\n").unwrap();
        store.commit().unwrap();
        drop(store);
        assert_eq!(recovered("live\nli"), "# head\nfirst\n");
        assert_eq!(recovered("imported\n"), "# head\nfirst\nimported\n");
        fs::rename(&path, folder.path().join("rotated")).unwrap();
        assert_eq!(recovered("# head\nlive\n"), "");
    }
}
