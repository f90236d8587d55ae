//! Taking over from a Grid Engine cell.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

use bstr::{BString, ByteSlice};

use super::{Outcome, Spool};
use crate::model::queue::Condition;
use crate::protocol::{Import, Notice, Refused};
use crate::store::AccountingFile;
use crate::syntax::accounting;
use crate::sys::{self, OnFile, user};

/// How much of each old accounting file has been brought along, so that a second import adds only what is new.
const IMPORTED: &str = "imported";
const CHUNK: usize = 8 << 20;

impl Spool {
    pub(super) fn import(&mut self, Import { objects, accounting, last_job }: Import) -> Outcome<Vec<Notice>> {
        let caller = self.credentials(self.caller.uid, self.caller.gid).map(user::with_groups);
        let open = |path: BString| {
            let file = user::act_as(caller.as_ref(), || File::open(sys::path(&path))).and_then(|opened| opened);
            file.on_file("read", sys::path(&path)).map(|file| (path, file))
        };
        let records = accounting.map(open).transpose().map_err(Refused::because)?;
        self.adopt_config(objects.into_iter().collect())?;
        for instance in self
            .cluster
            .clone()
            .instances
            .iter()
            .filter(|instance| instance.name.host != self.header.host)
            .collect::<Vec<_>>()
        {
            self.switch(&instance.name, Condition::DISABLED, true, None);
        }
        self.header.last_job = self.header.last_job.max(last_job);
        if let Some((path, file)) = records {
            self.import_records(path, file)?;
        }
        Ok(Vec::new())
    }

    fn import_records(&mut self, path: BString, mut file: File) -> crate::store::Stored {
        let mut imported: BTreeMap<BString, u64> = self.store.fact(IMPORTED)?.unwrap_or_default();
        let (source, own) = (sys::path(&path).to_owned(), self.layout.accounting());
        let done = imported.entry(path).or_default();
        // A file that has shrunk has been rotated.
        *done = if file.metadata().on_file("read", &source)?.len() < *done { 0 } else { *done };
        file.seek(SeekFrom::Start(*done)).on_file("read", &source)?;
        let (mut reader, mut line, mut lines) = (BufReader::new(file), Vec::new(), String::new());
        let mut next = |line: &mut Vec<u8>| -> io::Result<bool> {
            Ok(reader.read_until(b'\n', line)? > 0 && line.ends_with(b"\n"))
        };
        while next(&mut line).on_file("read", &source)? {
            *done += line.len() as u64;
            let text = line.to_str_lossy();
            self.header.last_job = self
                .header
                .last_job
                .max(accounting::parse(text.trim_end()).map(|record| record.job).unwrap_or_default());
            lines += if text.starts_with('#') { "" } else { &text };
            line.clear();
            if lines.len() > CHUNK {
                AccountingFile { store: &self.store, path: own.clone() }
                    .append(accounting::HEADER, &std::mem::take(&mut lines))?;
            }
        }
        self.pending.accounting += &lines;
        self.store.set_fact(IMPORTED, &imported)
    }
}
