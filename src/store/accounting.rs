//! The accounting file, which gets each run's line exactly once.
//!
//! Lines are appended and synced first; the file's new length is then committed with the runs' ends.
//! After a crash between the two, the runs end again, so their first lines are cut off beforehand.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{Store, Stored};
use crate::sys::{self, OnFile};

const MARK: &str = "accounting";

/// Where the file ended at the last commit. The last line tells it from a rotated or edited one, even in a copy.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub length: u64,
    pub last_line: BString,
}

impl Mark {
    pub fn is_in(&self, file: &File) -> bool {
        let mut found = vec![0; self.last_line.len()];
        let start = self.length.saturating_sub(found.len() as u64);
        file.read_exact_at(&mut found, start).is_ok() && found == self.last_line
    }
}

pub struct AccountingFile<'a> {
    pub store: &'a Store,
    pub path: PathBuf,
}

impl AccountingFile<'_> {
    /// `header` begins a new file.
    pub fn append(&self, header: &str, lines: &str) -> Stored {
        self.store.check_claim()?;
        let append = || -> io::Result<Mark> {
            let open = || File::options().append(true).create(true).open(&self.path);
            let mut file = open()
                .or_else(|_| fs::create_dir_all(self.path.parent().unwrap_or(&self.path)).and_then(|()| open()))?;
            let is_new = file.metadata()?.len() == 0;
            file.write_all(format!("{}{lines}", if is_new { header } else { "" }).as_bytes())?;
            file.sync_data()?;
            if is_new {
                sys::sync_folder_of(&self.path)?;
            }
            let last_line = lines.split_inclusive('\n').next_back().unwrap_or_default().into();
            file.metadata().map(|now| Mark { length: now.len(), last_line })
        };
        self.store.set_fact(MARK, &append().on_file("write to", &self.path)?)
    }

    /// Cuts off what follows the committed length, if all of it is about runs that have not ended.
    ///
    /// Anything else there is somebody's own doing, such as an old cell's records, and stays.
    pub fn cut_back(&self, header: &str, is_of_live_run: impl Fn(&str) -> bool) -> Stored {
        let mark: Mark = self.store.fact(MARK)?.unwrap_or_default();

        let Ok(now) = self.path.metadata() else { return Ok(()) };
        let holds = |mark: &Mark| File::open(&self.path).is_ok_and(|file| mark.is_in(&file));
        let committed = if holds(&mark) {
            mark.length
        } else if holds(&Mark { length: header.len() as u64, last_line: header.into() }) {
            // It has been rotated, and begun anew by an append that may never have been committed.
            header.len() as u64
        } else {
            return Ok(());
        };
        let cut = || -> io::Result<()> {
            let mut file = File::options().read(true).write(true).open(&self.path)?;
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
        if now.len() > committed { Ok(cut().on_file("repair", &self.path)?) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_uncommitted_lines_of_live_runs_are_cut() {
        let folder = tempfile::tempdir().unwrap();
        let (database, path) = (folder.path().join("db"), folder.path().join("accounting"));
        let recovered = |tail: &str| {
            let store = Store::open(&database).unwrap();
            File::options().append(true).create(true).open(&path).unwrap().write_all(tail.as_bytes()).unwrap();
            AccountingFile { store: &store, path: path.clone() }.cut_back("# head\n", |line| line == "live").unwrap();
            fs::read_to_string(&path).unwrap()
        };
        let store = Store::open(&database).unwrap();
        AccountingFile { store: &store, path: path.clone() }.append("# head\n", "live\n").unwrap();
        store.commit().unwrap();
        drop(store);
        assert_eq!(recovered("live\nli"), "# head\nlive\n");
        fs::rename(&path, folder.path().join("original")).unwrap();
        assert_eq!(recovered("# head\nlive\nlive\n"), "# head\nlive\n", "a copy is the same file");
        assert_eq!(recovered("imported\n"), "# head\nlive\nimported\n");
        fs::remove_file(&path).unwrap();
        assert_eq!(recovered("live\nlive\nlive\n"), "live\nlive\nlive\n", "an edited file is left alone");
        fs::remove_file(&path).unwrap();
        assert_eq!(recovered("# head\nli"), "# head\n", "the first append after a rotation is cut too");
    }
}
