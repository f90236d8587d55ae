//! Requests as files on a shared file system, from a node that may have no other way to the spool.
//!
//! A request appears whole under its name, and so does its answer. The command removes both.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::error::ClientError;
use super::socket::Patience;
use crate::model::time::Backoff;
use crate::sys::layout::Layout;
use crate::sys::{self, OnFile};

/// NFS may hide a new file for a minute, on each side.
const PATIENCE: Duration = Duration::from_secs(180);
const PAUSE: Backoff = Backoff { first: Duration::from_millis(10), longest: Duration::from_millis(250) };

pub fn answer_to(request: &Path) -> PathBuf {
    request.with_extension("answer")
}

pub fn unanswered(layout: &Layout) -> Vec<PathBuf> {
    let all = fs::read_dir(layout.mailbox()).into_iter().flatten().flatten().map(|entry| entry.path());
    all.filter(|path| path.extension().is_some_and(|kind| kind == "request") && !answer_to(path).exists()).collect()
}

pub(super) fn exchange(
    layout: &Layout,
    frame: &[u8],
    is_waiter: bool,
    patience: &Patience,
) -> Result<Vec<u8>, ClientError> {
    let request = layout.mailbox().join(format!("{:016x}.request", sys::random()));
    sys::write_whole(&request, frame).on_file("write", &request)?;
    let (began, mut pauses) = (Instant::now(), 0_u32);
    let answer = loop {
        match fs::read(answer_to(&request)) {
            Ok(answer) => break Ok(answer),
            Err(_) if (!is_waiter && began.elapsed() > PATIENCE) || patience.check().is_err() => {
                break Err(ClientError::Unanswered(Box::new(ClientError::CutOff)));
            }
            Err(_) => thread::sleep(PAUSE.after(pauses)),
        }
        pauses = pauses.saturating_add(1);
    };
    let _ = fs::remove_file(&request).and_then(|()| fs::remove_file(answer_to(&request)));
    answer
}
