//! Taking over from a Grid Engine cell.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use bstr::{BString, ByteSlice};

use crate::model::ids::JobId;
use crate::model::queue::Condition;
use crate::ops::context::Context;
use crate::ops::{OpResult, events};
use crate::protocol::{Action, Denial, Report, request};
use crate::render::events::Happening;
use crate::state::Spool;
use crate::store::Stored;
use crate::syntax::accounting;
use crate::sys::{self, OnFile, user};

/// How much of each old accounting file has been brought along, so that a second import adds only what is new.
const IMPORTED: &str = "imported";
/// The first record of each, by which a file is known that has been rotated and has grown again.
const FIRST_RECORDS: &str = "imported first records";
const CHUNK: usize = 8 << 20;

pub(in crate::ops) fn import(spool: &mut Spool, cx: &Context, request: &request::Import) -> OpResult<Report> {
    let records = open_records(spool, cx, &request.accounting)?;
    super::change_config(spool, cx, request.objects.iter().cloned().collect())?;
    for instance in &spool.cluster().clone().instances {
        if instance.name.host != spool.header.host() {
            spool.switch_queue(&instance.name, Condition::DISABLED, true, None);
            events::record(
                spool,
                cx,
                Happening::QueueSwitched { instance: &instance.name, action: Action::Disable, reason: None },
            );
        }
    }
    take_history(spool, records, request.last_job)?;
    Ok(cx.report(spool, Vec::new()))
}

pub(in crate::ops) fn import_history(
    spool: &mut Spool,
    cx: &Context,
    request: &request::ImportHistory,
) -> OpResult<Report> {
    let records = open_records(spool, cx, &request.accounting)?;
    take_history(spool, records, request.last_job)?;
    Ok(cx.report(spool, Vec::new()))
}

/// With the caller's rights.
fn open_records<'a>(spool: &Spool, cx: &Context, path: &'a Option<BString>) -> OpResult<Option<(&'a BString, File)>> {
    let Some(path) = path else { return Ok(None) };
    let caller = spool.header.credentials(cx.caller.uid, cx.caller.gid).map(user::with_groups);
    let file = user::act_as(caller.as_ref(), || File::open(sys::path(path))).and_then(|opened| opened);
    Ok(Some((path, file.on_file("read", sys::path(path)).map_err(Denial::Unreadable)?)))
}

fn take_history(spool: &mut Spool, records: Option<(&BString, File)>, last_job: JobId) -> Stored {
    spool.header.use_job_numbers_through(last_job);
    records.map_or(Ok(()), |(path, file)| import_records(spool, path, file))
}

fn import_records(spool: &mut Spool, path: &BString, mut file: File) -> Stored {
    let mut imported: BTreeMap<BString, u64> = spool.store.fact(IMPORTED)?.unwrap_or_default();
    let (source, done) = (sys::path(path), imported.entry(path.clone()).or_default());
    let mut first_records: BTreeMap<BString, BString> = spool.store.fact(FIRST_RECORDS)?.unwrap_or_default();
    let mut lines = BufReader::new(&file).split(b'\n');
    let first = lines.find(|line| !line.as_ref().is_ok_and(|line| line.starts_with(b"#")));
    let first = BString::from(first.transpose().on_file("read", source)?.unwrap_or_default());
    let begins_otherwise = first_records.insert(path.clone(), first.clone()).is_some_and(|known| known != first);
    if begins_otherwise || file.metadata().on_file("read", source)?.len() < *done {
        *done = 0;
    }
    file.seek(SeekFrom::Start(*done)).on_file("read", source)?;
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    while reader.read_until(b'\n', &mut line).on_file("read", source)? > 0 && line.ends_with(b"\n") {
        *done += line.len() as u64;
        let text = line.to_str_lossy();
        if let Some(record) = accounting::parse(text.trim_end()) {
            spool.header.use_job_numbers_through(record.job);
        }
        if !text.starts_with('#') && spool.accounting.add_line(&text) > CHUNK {
            spool.accounting.flush(&spool.store)?;
        }
        line.clear();
    }
    spool.store.set_fact(FIRST_RECORDS, &first_records)?;
    spool.store.set_fact(IMPORTED, &imported)
}
