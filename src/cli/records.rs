//! Reading an accounting file, in one pass and in constant memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;
use bstr::io::BufReadExt;
use flate2::bufread::MultiGzDecoder;

use super::console;
use crate::model::accounting::Record;
use crate::model::accounting::Whereabouts;
use crate::model::ids::JobId;
use crate::syntax::accounting;
use crate::sys::OnFile;

const BUFFER: usize = 1 << 18;

#[derive(Default)]
pub struct Scan {
    /// Other jobs' records may be left out.
    pub job: Option<JobId>,
    /// All else may be left unread.
    pub only: Option<Whereabouts>,
    /// Only so many of the file's bytes are read.
    pub length: Option<u64>,
    /// Progress is shown, and a file without a single whole record is an error.
    pub is_for_report: bool,
}

impl Scan {
    /// `-` is standard input. Damaged lines are counted, and reported at the end.
    pub fn run(&self, path: &Path, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        // Most lines are of other jobs, and one look for the number spares them being taken apart.
        let needle = self.job.map_or(String::new(), |id| format!(":{id}:"));
        let finder = memchr::memmem::Finder::new(&needle);
        let (mut number, mut damaged, mut outcome, mut has_records) = (0_u64, None, Ok(()), false);
        let mut each_line = |line: &[u8]| -> io::Result<bool> {
            number += 1;
            let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
            if !line.is_empty() && !line.starts_with(b"#") && (line.starts_with(b"{") || finder.find(line).is_some()) {
                match accounting::parse(&line.to_str_lossy()) {
                    Some(mut record) => (outcome, has_records) = (record.for_each_task(&mut visit), true),
                    None => damaged.get_or_insert((number, 0_u64)).1 += 1,
                }
            }
            Ok(outcome.is_ok())
        };
        match self.open(path).and_then(|mut source| source.for_byte_line(&mut each_line)) {
            // Only the decompressor's errors are not the system's.
            Err(error) if error.raw_os_error().is_none() && has_records => {
                console::complain(format_args!(
                    "warning: {} is damaged from line {number} on: {error}",
                    path.display()
                ));
            }
            read => read.on_file("read", path)?,
        }
        if self.is_for_report && damaged.is_some() && !has_records {
            anyhow::bail!(
                "{} holds no accounting record. It must be plain text or gzipped; `-` reads a pipe",
                path.display()
            );
        }
        if let Some((first, count)) = damaged {
            let is_whole = self.only.as_ref().is_none_or(|only| only.rest == 0);
            let place = if is_whole { format!("the first of them line {first} of") } else { "in".to_owned() };
            console::complain(format_args!("warning: {count} damaged line(s) left out, {place} {}", path.display()));
        }
        outcome
    }

    /// It need not, once somebody has sorted the file in place.
    fn begins_own_line(&self, file: &File, start: u64) -> bool {
        let mut bytes = [0; 4096];
        let length = file.read_at(&mut bytes, start.saturating_sub(1)).unwrap_or(0);
        let line = if start == 0 { Some(&bytes[..length]) } else { bytes[..length].strip_prefix(b"\n") };
        line.and_then(|line| ByteSlice::lines(line).next()).and_then(accounting::job_of) == self.job
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn BufRead>> {
        const GZIP: &[u8] = b"\x1f\x8b";
        if let Some(Whereabouts { inode, spans, rest: rest @ 1.. }) = &self.only
            && let Some(file) =
                File::open(path).ok().filter(|file| file.metadata().is_ok_and(|file| file.ino() == *inode))
            && spans.iter().all(|span| self.begins_own_line(&file, span.start))
        {
            let spans = spans.iter().cloned().chain(Some(*rest..u64::MAX)).collect();
            return Ok(Box::new(BufReader::with_capacity(BUFFER / 4, Excerpts { file, spans })));
        }
        let mut source =
            BufReader::with_capacity(BUFFER, console::open_with_progress(path, self.length, self.is_for_report)?);
        Ok(match source.fill_buf()?.starts_with(GZIP) {
            true => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(source))),
            false => Box::new(source),
        })
    }
}

/// Parts of a file, read as one.
struct Excerpts {
    file: File,
    spans: VecDeque<Range<u64>>,
}

impl Read for Excerpts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(span) = self.spans.front_mut() else { return Ok(0) };
        let most = (span.end - span.start).min(buffer.len() as u64) as usize;
        let read = self.file.read_at(&mut buffer[..most], span.start)?;
        span.start += read as u64;
        if span.is_empty() {
            self.spans.pop_front();
        }
        Ok(read)
    }
}
