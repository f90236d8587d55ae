//! Reading an accounting file, in one pass and in constant memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;
use bstr::io::BufReadExt;
use flate2::bufread::MultiGzDecoder;

use super::console;
use crate::model::accounting::Record;
use crate::model::ids::JobId;
use crate::syntax::accounting;
use crate::sys::OnFile;

const BUFFER: usize = 1 << 18;

#[derive(Default)]
pub struct Scan {
    /// Other jobs' records may be left out.
    pub job: Option<JobId>,
    /// Only so many of the file's bytes are read.
    pub length: Option<u64>,
    pub shows_progress: bool,
}

impl Scan {
    /// `-` is standard input. Damaged lines are counted, and reported at the end.
    pub fn run(&self, path: &Path, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        // Most lines are of other jobs, and one look for the number spares them being taken apart.
        let needle = self.job.map_or(String::new(), |id| format!(":{id}:"));
        let finder = memchr::memmem::Finder::new(&needle);
        let (mut number, mut damaged, mut outcome) = (0_u64, None, Ok(()));
        let mut each_line = |line: &[u8]| -> io::Result<bool> {
            number += 1;
            let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
            if !line.is_empty() && !line.starts_with(b"#") && (line.starts_with(b"{") || finder.find(line).is_some()) {
                match accounting::parse(&line.to_str_lossy()) {
                    Some(record) => outcome = visit(&record),
                    None => damaged.get_or_insert((number, 0_u64)).1 += 1,
                }
            }
            Ok(outcome.is_ok())
        };
        self.open(path).and_then(|mut source| source.for_byte_line(&mut each_line)).on_file("read", path)?;
        if let Some((first, count)) = damaged {
            let path = path.display();
            console::complain(format_args!(
                "warning: {count} damaged line(s) left out, the first of them line {first} of {path}"
            ));
        }
        outcome
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn BufRead>> {
        const GZIP: &[u8] = b"\x1f\x8b";
        let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
        let length = self.length.or(Some(file.metadata()?.len()).filter(|length| *length > 0));
        let progress = console::progress(length.filter(|_| self.shows_progress), "{wide_bar} {bytes}/{total_bytes}");
        let mut source =
            BufReader::with_capacity(BUFFER, progress.wrap_read(file.take(self.length.unwrap_or(u64::MAX))));
        Ok(match source.fill_buf()?.starts_with(GZIP) {
            true => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(source))),
            false => Box::new(source),
        })
    }
}
