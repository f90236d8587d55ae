//! Writing a large file beside the spool. A commit waits for whatever else the disk is flushing, so such a file is
//! flushed in steps as it grows.

use std::fs::File;
use std::io::{self, Read};

const STEP_BYTES: u64 = 2 << 20;

pub struct GrowingFile {
    file: File,
    flushed_bytes: u64,
}

impl GrowingFile {
    pub fn new(file: File) -> GrowingFile {
        GrowingFile { file, flushed_bytes: 0 }
    }

    /// Sees what others write to the file too.
    pub fn flush_if_grown(&mut self) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        if length >= self.flushed_bytes + STEP_BYTES {
            self.file.sync_data()?;
            self.flushed_bytes = length;
        }
        Ok(())
    }

    /// All of the source is on the disk when this returns.
    pub fn fill_from(mut self, mut source: impl Read) -> io::Result<()> {
        while io::copy(&mut source.by_ref().take(STEP_BYTES), &mut self.file)? > 0 {
            self.flush_if_grown()?;
        }
        self.file.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_several_steps_is_whole() {
        for length in [0, STEP_BYTES, 2 * STEP_BYTES + 7] {
            let source: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
            let target = tempfile::NamedTempFile::new().unwrap();
            GrowingFile::new(target.reopen().unwrap()).fill_from(source.as_slice()).unwrap();
            assert!(std::fs::read(target.path()).unwrap() == source, "{length} bytes");
        }
    }
}
