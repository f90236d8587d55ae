//! Carrying the streams of a `qrsh` or `qlogin` that is a job of its own in Slurm.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::tools::Tools;
use crate::link::caller::Callers;
use crate::link::wire::Wire;
use crate::link::{Link, conversation};
use crate::model::credentials::Credentials;
use crate::sys::threads;

const MOST_TRIES: u32 = 3;
const PAUSE: Duration = Duration::from_secs(1);

/// For a job that Slurm has started. Returns whether there was a thread for it, which ends with the job.
pub(super) fn carry(
    link: &Arc<Link>,
    tools: &Tools,
    slurm_id: String,
    owner: Option<Credentials>,
    folder: PathBuf,
) -> bool {
    let (link, tools) = (link.clone(), tools.clone());
    let work = move || {
        for _ in 0..MOST_TRIES {
            if let Ok(steps) = tools.enter(&slurm_id, owner.clone(), &folder) {
                let wire = Wire::new(steps.stream.try_clone()?, 0)?;
                conversation::serve_streams(&link, &wire, &steps.stream, &Callers::Only(owner), drop);
                break;
            }
            std::thread::sleep(PAUSE);
        }
        std::io::Result::Ok(())
    };
    threads::spawn(work).is_ok()
}
