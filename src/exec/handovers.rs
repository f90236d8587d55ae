//! The runs that have been handed to a shepherd. By this list a run file that was removed is told from one that was
//! never made.
//!
//! Its file holds their serial numbers. It is not synced, since it speaks only of runs of this boot.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use foldhash::HashSet;

use crate::model::ids::RunId;
use crate::sys::layout::Layout;
use crate::sys::{self};

/// The file is written anew once it has so many numbers of runs that are over.
const MOST_STALE: usize = 1024;

pub struct Handovers {
    path: PathBuf,
    serials: HashSet<u64>,
    /// `None` if it has to be written anew.
    file: Option<File>,
    stale: usize,
}

impl Handovers {
    /// Without the file, any of the `known` runs may have begun.
    pub fn open(layout: &Layout, known: &[RunId]) -> Handovers {
        let (path, serials) = (layout.handovers(), known.iter().map(|run| run.serial).collect());
        let mut handovers = Handovers { path, serials, file: None, stale: 0 };
        let (mut bytes, opened) = (Vec::new(), File::options().read(true).append(true).open(&handovers.path));
        if let Ok(file) = opened.and_then(|mut file| file.read_to_end(&mut bytes).map(|_| file)) {
            let (entries, torn) = bytes.as_chunks();
            let listed: HashSet<u64> = entries.iter().copied().map(u64::from_le_bytes).collect();
            handovers.serials.retain(|serial| listed.contains(serial));
            handovers.stale = entries.len() - handovers.serials.len();
            handovers.file = torn.is_empty().then_some(file);
        } else {
            let _ = handovers.rewrite();
        }
        handovers
    }

    pub fn contains(&self, run: RunId) -> bool {
        self.serials.contains(&run.serial)
    }

    /// Before the shepherd gets the run.
    pub fn add(&mut self, run: RunId) -> io::Result<()> {
        if !self.serials.insert(run.serial) {
            return Ok(());
        }
        let written = match &mut self.file {
            Some(file) if self.stale < MOST_STALE.max(self.serials.len()) => file.write_all(&run.serial.to_le_bytes()),
            _ => self.rewrite(),
        };
        if written.is_err() {
            self.serials.remove(&run.serial);
            self.file = None;
        }
        written
    }

    /// For a run whose file shows that no shepherd has begun it.
    pub fn take_back(&mut self, run: RunId) -> io::Result<()> {
        if self.serials.remove(&run.serial) {
            self.rewrite().inspect_err(|_| _ = self.serials.insert(run.serial))?;
        }
        Ok(())
    }

    /// For a run that is over.
    pub fn forget(&mut self, run: RunId) {
        self.stale += usize::from(self.serials.remove(&run.serial));
    }

    /// Writes the file again if it was taken away.
    pub fn keep_in_place(&mut self) {
        if !self.file.as_ref().is_some_and(|file| sys::is_at(file, &self.path)) {
            let _ = self.rewrite();
        }
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let bytes: Vec<u8> = self.serials.iter().flat_map(|serial| serial.to_le_bytes()).collect();
        self.file = None;
        sys::write_whole(&self.path, &bytes)?;
        (self.file, self.stale) = (Some(File::options().append(true).open(&self.path)?), 0);
        Ok(())
    }
}
