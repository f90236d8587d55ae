//! The files of the cell that commands read, for those on machines that may not see its folder.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::ops::context::Context;
use crate::ops::{OpResult, deny};
use crate::protocol::{Denial, FilePart, request};
use crate::state::Spool;
use crate::sys::layout::ACCOUNTING;
use crate::sys::{OnFile, process, user};

const READABLE: [&str; 4] = [ACCOUNTING, "sge_ar_request", "sge_qstat", "sge_request"];
/// So that reading and sending a part is well within a slice.
const MOST_BYTES: u32 = 1 << 20;

pub(in crate::ops) fn read_common(
    spool: &mut Spool,
    cx: &Context,
    request: &request::ReadCommon,
) -> OpResult<Option<FilePart>> {
    if !READABLE.contains(&request.name.as_str()) {
        return Ok(None);
    }
    let path = spool.layout().common(&request.name);
    if !path.exists() {
        return Ok(None);
    }
    let read = || -> io::Result<FilePart> {
        let file = process::open_without_waiting(File::options().read(true), &path)?;
        let found = file.metadata()?;
        let mut bytes =
            vec![0; found.len().saturating_sub(request.offset).min(request.most.min(MOST_BYTES).into()) as usize];
        let read = if bytes.is_empty() { 0 } else { file.read_at(&mut bytes, request.offset)? };
        bytes.truncate(read);
        Ok(FilePart { bytes: bytes.into(), length: found.len(), inode: found.ino() })
    };
    // An administrator may have closed the file to users.
    let caller = spool.header.credentials(cx.caller.uid, cx.caller.gid).filter(|caller| caller.uid != user::uid());
    match user::act_as(caller.as_ref(), read).and_then(|part| part).on_file("read", &path) {
        Ok(part) => Ok(Some(part)),
        Err(error) => deny(Denial::Unreadable(error)),
    }
}
