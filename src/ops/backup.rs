//! A copy of the spool as it is at one commit.

use std::fs::{self, File};
use std::path::Path;

use super::commit::HEADER;
use super::{Header, Outcome, Spool};
use crate::model::config::Mode;
use crate::model::run::Run;
use crate::protocol::Refused;
use crate::store::Stored;
use crate::sys::layout::{self, Layout};
use crate::sys::{self, OnFile};

impl Spool {
    pub(super) fn back_up(&mut self, folder: &Path) -> Outcome {
        self.write_through()?;
        // What fails now is the copy's disk, and no trouble of the spool's.
        Ok(self
            .copy_into(&Layout::at(folder))
            .map_err(|error| Refused::because(format!("no backup was made: {error}")))?)
    }

    fn copy_into(&self, copy: &Layout) -> Stored {
        let (common, fresh) = (self.layout.common(""), copy.database().with_extension("new"));
        layout::make_folder(&copy.common(""), 0o755).on_file("create", &copy.common(""))?;
        for file in fs::read_dir(&common).on_file("read", &common)?.flatten().filter(|entry| entry.path().is_file()) {
            let target = copy.common("").join(file.file_name());
            fs::copy(file.path(), &target).and_then(|_| File::open(&target)?.sync_all()).on_file("write", &target)?;
        }
        if self.is_shared {
            copy.mark_as_shared()?;
        }
        let store = self.store.copy_to(&fresh)?;
        // By the time the copy is used, its jobs may have run. None starts until somebody has looked.
        store.set_fact(HEADER, &Header { mode: Mode::Manual, ..self.header.clone() })?;
        self.runs.values().try_for_each(|run| store.put_run(&Run { boot: String::new(), ..run.clone() }))?;
        store.commit()?;
        drop(store);
        let finish = || fs::rename(&fresh, copy.database()).and_then(|()| sys::sync_folder_of(&fresh));
        Ok(sys::sync_folder_of(&copy.accounting()).and_then(|()| finish()).on_file("write", &copy.database())?)
    }
}
