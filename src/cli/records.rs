//! Reading an accounting file, in one pass and in constant memory.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;
use bstr::io::BufReadExt;
use flate2::bufread::MultiGzDecoder;

use super::console;
use crate::client::CommonFile;
use crate::model::accounting::{Record, Whereabouts};
use crate::model::ids::JobId;
use crate::syntax::accounting;
use crate::sys::OnFile;

const BUFFER: usize = 1 << 18;

#[derive(Default)]
pub struct Scan<'a> {
    /// Other jobs' records may be left out.
    pub job: Option<JobId>,
    /// All else may be left unread.
    pub only: Option<Whereabouts>,
    /// Only so many of the file's bytes are read.
    pub length: Option<u64>,
    /// Progress is shown, and a file without a single whole record is an error.
    pub is_for_report: bool,
    /// It gets each line that is no accounting record, and says whether it could read that.
    pub other_format: Option<&'a dyn Fn(&str) -> bool>,
}

impl Scan<'_> {
    /// `-` is standard input.
    pub fn run(&self, path: &Path, visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let source =
            console::open_with_progress(path, self.is_for_report).and_then(decompressed).on_file("read", path)?;
        self.read(path, source, visit)
    }

    /// The spool's own file.
    pub fn run_own(&self, file: CommonFile<'_>, visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let path = file.path.clone();
        let source: Box<dyn BufRead> = match &self.only {
            Some(Whereabouts { inode, spans, rest: rest @ 1.. })
                if *inode == file.inode && spans.iter().all(|span| self.begins_own_line(&file, span.start)) =>
            {
                Box::new(BufReader::with_capacity(
                    BUFFER / 4,
                    file.excerpts(spans.iter().cloned().chain(Some(*rest..u64::MAX))),
                ))
            }
            _ => {
                let shown = if self.is_for_report { self.length } else { None };
                decompressed(console::with_progress(file.up_to(self.length.unwrap_or(u64::MAX)), shown))
                    .on_file("read", &path)?
            }
        };
        self.read(&path, source, visit)
    }

    /// Damaged lines are counted, and reported at the end.
    fn read(
        &self,
        path: &Path,
        mut source: Box<dyn BufRead + '_>,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        // Most lines are of other jobs, and one look for the number spares them being taken apart.
        let needle = self.job.map_or(String::new(), |id| format!(":{id}:"));
        let finder = memchr::memmem::Finder::new(&needle);
        let (mut number, mut damaged, mut outcome, mut has_records) = (0_u64, None, Ok(()), false);
        let mut each_line = |line: &[u8]| -> io::Result<bool> {
            number += 1;
            let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
            if !line.is_empty() && !line.starts_with(b"#") && (line.starts_with(b"{") || finder.find(line).is_some()) {
                let line = line.to_str_lossy();
                match accounting::parse(&line) {
                    Some(mut record) => (outcome, has_records) = (record.for_each_task(&mut visit), true),
                    None if self.other_format.is_some_and(|read| read(&line)) => has_records = true,
                    None => damaged.get_or_insert((number, 0_u64)).1 += 1,
                }
            }
            Ok(outcome.is_ok())
        };
        match source.for_byte_line(&mut each_line) {
            // Those of the decompressor.
            Err(error) if error.raw_os_error().is_none() && error.kind() != io::ErrorKind::Other && has_records => {
                console::complain(format_args!(
                    "warning: {} is damaged from line {number} on: {error}",
                    path.display()
                ));
            }
            read => read.on_file("read", path)?,
        }
        if self.is_for_report && damaged.is_some() && !has_records {
            let other = if self.other_format.is_some() { ", and no job in the Standard Workload Format" } else { "" };
            anyhow::bail!(
                "{} holds no accounting record{other}. It must be plain text or gzipped; `-` reads a pipe",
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

    /// Whether a line of this job begins at `start`. The index is wrong once the file has been sorted in place.
    fn begins_own_line(&self, file: &CommonFile<'_>, start: u64) -> bool {
        let mut bytes = [0; 4096];
        let length = file.read_at(&mut bytes, start.saturating_sub(1)).unwrap_or(0);
        let line = if start == 0 { Some(&bytes[..length]) } else { bytes[..length].strip_prefix(b"\n") };
        line.and_then(|line| ByteSlice::lines(line).next()).and_then(accounting::job_of) == self.job
    }
}

fn decompressed<'a>(source: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    const GZIP: &[u8] = b"\x1f\x8b";
    let mut source = BufReader::with_capacity(BUFFER, source);
    Ok(match source.fill_buf()?.starts_with(GZIP) {
        true => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(source))),
        false => Box::new(source),
    })
}
