//! Where each job's lines are in the accounting file. It is made from the file alone, whoever wrote that, and lags
//! behind it; readers go through the rest themselves.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use bstr::io::BufReadExt;
use serde::{Deserialize, Serialize};

use super::accounting::Mark;
use super::{AccountingFile, Stored};
use crate::model::accounting::Whereabouts;
use crate::model::ids::JobId;
use crate::sys::OnFile;

const COVERED: &str = "accounting index";
/// So few bytes are quicker read than indexed.
const LEAST_INDEXED: u64 = 32 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Covered {
    inode: u64,
    end: Mark,
}

impl AccountingFile<'_> {
    /// The open file, and how far the index is about it: not at all once it has been rotated or edited.
    fn covered(&self) -> Stored<Option<(File, Covered)>> {
        let Ok((inode, file)) = File::open(&self.path).and_then(|file| Ok((file.metadata()?.ino(), file))) else {
            return Ok(None);
        };
        let known = self.store.fact(COVERED)?.filter(|known: &Covered| known.inode == inode && known.end.is_in(&file));
        Ok(Some((file, known.unwrap_or(Covered { inode, end: Mark::default() }))))
    }

    pub fn whereabouts(&self, job: JobId) -> Stored<Whereabouts> {
        let Some((_, Covered { inode, end })) = self.covered()? else { return Ok(Whereabouts::default()) };
        let sql = "SELECT start, end FROM accounting_index WHERE job = ? AND start < ? ORDER BY start";
        let span = |row: &rusqlite::Row<'_>| Ok(row.get::<_, i64>(0)? as u64..row.get::<_, i64>(1)? as u64);
        Ok(Whereabouts { inode, spans: self.store.read(sql, (job.0, end.length as i64), span)?, rest: end.length })
    }

    /// Goes on for about `most` bytes. Returns whether there may be more.
    pub fn extend_index(&self, most: u64, job_of: impl Fn(&[u8]) -> Option<JobId>) -> Stored<bool> {
        let Some((mut file, mut covered)) = self.covered()? else { return Ok(false) };
        let (start, end, mut spans) = (covered.end.length, &mut covered.end, Vec::<(JobId, Range<u64>)>::new());
        if file.metadata().map_or(0, |file| file.len()) < start + LEAST_INDEXED {
            return Ok(false);
        }
        let note = |line: &[u8]| -> io::Result<bool> {
            if !line.ends_with(b"\n") {
                return Ok(false);
            }
            let span = end.length..end.length + line.len() as u64;
            (end.length, end.last_line) = (span.end, line[line.len().saturating_sub(1024)..].into());
            match (job_of(line), spans.last_mut()) {
                (Some(job), Some((last, before))) if job == *last && before.end == span.start => before.end = span.end,
                (job, _) => spans.extend(job.map(|job| (job, span))),
            }
            Ok(end.length - start < most)
        };
        let read =
            file.seek(SeekFrom::Start(start)).and_then(|_| BufReader::new(file).for_byte_line_with_terminator(note));
        read.on_file("read", &self.path)?;
        if start == 0 {
            self.store.write("DELETE FROM accounting_index", [])?;
        }
        for (job, span) in spans {
            self.store
                .write("REPLACE INTO accounting_index VALUES (?, ?, ?)", (job.0, span.start as i64, span.end as i64))?;
        }
        self.store.set_fact(COVERED, &covered)?;
        Ok(covered.end.length - start >= most)
    }
}
