//! A file in the spool's `common` folder: read here, or on a site's other machines through the master.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::{Client, ClientError};
use crate::protocol::{FilePart, request};
use crate::sys::{FileError, OnFile};

/// Small files come whole with the first answer.
const FIRST_PART: u32 = 1 << 14;

pub struct CommonFile<'a> {
    /// As the spool's machine has it.
    pub path: PathBuf,
    pub length: u64,
    pub inode: u64,
    source: Source<'a>,
}

enum Source<'a> {
    Here(File),
    Master { client: RefCell<&'a mut Client>, name: String, beginning: Vec<u8> },
}

impl Client {
    /// `None` if there is no such file.
    pub fn open_common(&mut self, name: &str) -> Result<Option<CommonFile<'_>>, ClientError> {
        let Some(site) = &self.layout.site else { return Ok(open_here(&self.layout.common(name))?) };
        let (path, name) = (site.folder.join("common").join(name), name.to_owned());
        let first = self.ask(request::ReadCommon { name: name.clone(), offset: 0, most: FIRST_PART })?;
        Ok(first.map(|FilePart { bytes, length, inode }| CommonFile {
            path,
            length,
            inode,
            source: Source::Master { client: RefCell::new(self), name, beginning: bytes.into() },
        }))
    }
}

fn open_here<'a>(path: &Path) -> Result<Option<CommonFile<'a>>, FileError> {
    let file = match File::open(path) {
        // Another user's personal spool, or none at all, is for the request itself to complain of.
        Err(_) if !path.exists() => return Ok(None),
        opened => opened.on_file("read", path)?,
    };
    let found = file.metadata().on_file("read", path)?;
    Ok(Some(CommonFile { path: path.to_owned(), length: found.len(), inode: found.ino(), source: Source::Here(file) }))
}

impl<'a> CommonFile<'a> {
    /// These spans of it, read as one.
    pub fn excerpts(self, spans: impl IntoIterator<Item = Range<u64>>) -> impl Read + 'a {
        Excerpts { file: self, spans: spans.into_iter().collect() }
    }

    pub fn up_to(self, length: u64) -> impl Read + 'a {
        self.excerpts(std::iter::once(0..length))
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (client, name, beginning) = match &self.source {
            Source::Here(file) => return file.read_at(buffer, offset),
            Source::Master { client, name, beginning } => (client, name.clone(), beginning),
        };
        if offset < beginning.len() as u64 || offset >= self.length {
            return beginning.get(offset as usize..).unwrap_or_default().read(buffer);
        }
        let most = buffer.len().try_into().unwrap_or(u32::MAX);
        match client.borrow_mut().ask(request::ReadCommon { name, offset, most }).map_err(io::Error::other)? {
            Some(part) if part.inode == self.inode => (&part.bytes[..]).read(buffer),
            _ => Err(io::Error::other("it was replaced meanwhile")),
        }
    }
}

struct Excerpts<'a> {
    file: CommonFile<'a>,
    spans: VecDeque<Range<u64>>,
}

impl Read for Excerpts<'_> {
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
