//! A copy of the spool as it is at one commit, and the check of the whole database.

use std::fs::{self, File};

use super::context::Context;
use super::{OpResult, upkeep};
use crate::model::run::Run;
use crate::protocol::{Denial, request};
use crate::state::Spool;
use crate::store::Stored;
use crate::sys::layout::{self, Layout};
use crate::sys::{self, OnFile};

pub(super) fn back_up(spool: &mut Spool, _: &Context, request::Backup(folder): &request::Backup) -> OpResult {
    upkeep::save(spool)?;
    // What fails now is the copy's disk, and no trouble of the spool's.
    copy_into(spool, &Layout::at(sys::path(folder))).map_err(|error| Denial::NoBackup(error.to_string()))?;
    Ok(())
}

fn copy_into(spool: &Spool, copy: &Layout) -> Stored {
    let (common, fresh) = (spool.layout().common(""), copy.database().with_extension("new"));
    layout::make_folder(&copy.common(""), 0o755).on_file("create", &copy.common(""))?;
    for file in fs::read_dir(&common).on_file("read", &common)?.flatten().filter(|entry| entry.path().is_file()) {
        let target = copy.common("").join(file.file_name());
        fs::copy(file.path(), &target).and_then(|_| File::open(&target)?.sync_all()).on_file("write", &target)?;
    }
    if spool.header.is_shared() {
        copy.mark_as_shared()?;
    }
    let store = spool.store.copy_to(&fresh)?;
    spool.header.write_to_backup(&store)?;
    for run in spool.runs.iter() {
        // A run of no boot is never launched.
        store.put_run(&Run { boot: String::new(), ..run.clone() })?;
    }
    store.commit()?;
    drop(store);
    let finish = || fs::rename(&fresh, copy.database()).and_then(|()| sys::sync_folder_of(&fresh));
    Ok(sys::sync_folder_of(&copy.accounting()).and_then(|()| finish()).on_file("write", &copy.database())?)
}

pub(super) fn check_database(spool: &mut Spool, _: &Context, _: &request::CheckDatabase) -> OpResult {
    upkeep::save(spool)?;
    Ok(spool.store.check_on_disk()?)
}
