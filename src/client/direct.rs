//! Holding the spool for one request, while no dispatcher does.

use std::fs;
use std::time::{Duration, Instant};

use super::error::{ClientError, PATIENCE};
use crate::dispatcher::{self, Attempt, Keeper, KeeperError, SpoolLock};
use crate::exec::shepherd::Enclosing;
use crate::ops;
use crate::protocol::{Envelope, Request};
use crate::state::Adoption;
use crate::sys::layout::Layout;
use crate::sys::process;

/// How long a command waits for a holder on another machine, which may be a command that is soon done.
const DOUBT: Duration = Duration::from_secs(2);

/// What a client does when it finds no spool.
#[derive(Clone, Copy)]
pub(super) enum IfMissing {
    Make,
    Fail,
}

pub(super) fn try_lock(layout: &Layout, adoption: Adoption, if_missing: IfMissing) -> Result<Attempt, ClientError> {
    match if_missing {
        IfMissing::Make => layout.make_own_folder()?,
        IfMissing::Fail if layout.database().exists() => layout.secure_own_folder()?,
        IfMissing::Fail => return Err(ClientError::Removed(layout.folder.clone())),
    }
    Ok(SpoolLock::try_take(layout, adoption)?)
}

/// `None` while it is worth waiting.
pub(super) fn holder_in_the_way(layout: &Layout, failed: Attempt, since: Instant) -> Option<ClientError> {
    // A dispatcher shows by its socket.
    let is_lasting = || since.elapsed() >= DOUBT || layout.socket().exists();
    if let Attempt::Elsewhere(host) = failed {
        return is_lasting().then(|| ClientError::elsewhere(layout, host));
    }
    match SpoolLock::holder(layout) {
        Some(holder) if holder.is_on_another_machine() && since.elapsed() >= DOUBT => {
            Some(ClientError::elsewhere(layout, holder.host))
        }
        holder => {
            (since.elapsed() >= PATIENCE).then(|| {
                ClientError::Busy(holder.map_or("another process".to_owned(), |holder| {
                    format!("process {} on {}", holder.pid, holder.host)
                }))
            })
        }
    }
}

/// Does the dispatcher's work for one request, then starts a dispatcher if one is called for.
pub(super) fn exchange(
    layout: &Layout,
    adoption: Adoption,
    lock: SpoolLock,
    envelope: Envelope,
) -> Result<Vec<u8>, KeeperError> {
    let (is_change, enclosing) = (envelope.token.is_some(), Enclosing::find(layout));
    process::set_usual_umask();
    process::lift_file_size_limit();
    let mut keeper = Keeper::open(layout, &lock, adoption, None)?;
    let is_pass = matches!(envelope.request, Request::Dispatch(_));
    if is_pass {
        keeper.read_sensors_once(layout);
    }
    let answer = if is_change { keeper.answer_change(envelope)? } else { keeper.answer_query(envelope)? };
    let links = ops::links(&keeper.spool, is_pass);
    let has_effects = keeper.supervisor.is_busy() || !links.is_empty();
    let has_service = keeper.spool.header.is_shared() && layout.service_mark().exists();
    if enclosing.is_some() || (has_service && !is_pass) {
        // Whatever a command starts would be counted and killed with its job or its login session.
        keeper.supervisor.drop_launches();
    } else {
        keeper.supervisor.keep_links(links);
    }
    // The change is on disk, so it is acknowledged whatever fails from here on; recovery sees to the rest.
    let _ = keeper.finish();
    let spool = &keeper.spool;
    let wants_dispatcher =
        ops::wants_dispatcher(spool) && (is_change || ops::has_work(spool) || spool.header.is_shared());
    drop(keeper);
    match enclosing {
        _ if has_service => {}
        None if wants_dispatcher => drop(dispatcher::start(layout, lock)),
        Some(shepherd) if wants_dispatcher || has_effects => shepherd.wake_the_spool(),
        _ => drop(fs::remove_file(layout.socket())),
    }
    Ok(answer)
}
