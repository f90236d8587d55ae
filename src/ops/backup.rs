//! What reads the whole database: a backup, and the check for damage. A dispatcher leaves that to a thread.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use flume::{Receiver, RecvTimeoutError};

use super::context::Context;
use super::{Failure, LongOperation, OpResult, Step, deny, upkeep};
use crate::model::run::Run;
use crate::protocol::{Denial, request};
use crate::state::{Header, Spool};
use crate::store::{Snapshot, Store, StoreError, Stored};
use crate::sys::layout::{self, Layout};
use crate::sys::{self, OnFile, threads};

/// Keeps a request that waits for another from spinning.
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Backup {
    copy: Layout,
    reading: Reading,
}

pub(super) struct Check(Reading);

pub(super) fn back_up(spool: &mut Spool, cx: &Context, request::Backup(folder): &request::Backup) -> OpResult<Backup> {
    let snapshot = snapshot(spool, cx)?;
    let copy = Layout::at(sys::path(folder));
    let common = open_common_files(spool.layout()).map_err(no_backup)?;
    let target = copy.clone();
    let reading = Reading::begin(spool, snapshot, move |store| write_copy(store, &common, &target));
    Ok(Backup { copy, reading })
}

impl LongOperation for Backup {
    type Reply = ();

    /// The copy has no database until all else is there.
    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<()>> {
        let written = self.reading.outcome(cx)?;
        let (fresh, database) = (unfinished_database(&self.copy), self.copy.database());
        let finish = || -> Stored {
            written?;
            if spool.header.is_shared() {
                self.copy.mark_as_shared()?;
            }
            Ok(fs::rename(&fresh, &database).and_then(|()| sys::sync_folder_of(&fresh)).on_file("write", &database)?)
        };
        Ok(Step::End(finish().map_err(no_backup)?))
    }
}

/// What fails is the copy's disk, and no trouble of the spool's.
fn no_backup(error: StoreError) -> Denial {
    Denial::NoBackup(error.to_string())
}

fn unfinished_database(copy: &Layout) -> PathBuf {
    copy.database().with_extension("new")
}

/// Its length is that at the commit, since the accounting file grows while it is copied.
struct CommonFile {
    name: PathBuf,
    file: File,
    length: u64,
}

fn open_common_files(layout: &Layout) -> Stored<Vec<CommonFile>> {
    let (folder, mut files) = (layout.common(""), Vec::new());
    for entry in fs::read_dir(&folder).on_file("read", &folder)?.flatten().filter(|entry| entry.path().is_file()) {
        let file = File::open(entry.path()).on_file("read", &entry.path())?;
        let length = file.metadata().on_file("read", &entry.path())?.len();
        files.push(CommonFile { name: entry.file_name().into(), file, length });
    }
    Ok(files)
}

fn write_copy(store: &Store, common: &[CommonFile], copy: &Layout) -> Stored {
    let folder = copy.common("");
    layout::make_folder(&folder, 0o755).on_file("create", &folder)?;
    for CommonFile { name, file, length } in common {
        let write = || -> io::Result<()> {
            let mut target = File::create(folder.join(name))?;
            target.set_permissions(file.metadata()?.permissions())?;
            io::copy(&mut file.take(*length), &mut target)?;
            target.sync_all()
        };
        write().on_file("write", &folder.join(name))?;
    }
    sys::sync_folder_of(&copy.accounting()).on_file("write", &folder)?;
    let store = store.copy_to(&unfinished_database(copy))?;
    Header::pause_backup(&store)?;
    for run in store.runs()? {
        // A run of no boot is never launched.
        store.put_run(&Run { boot: String::new(), ..run })?;
    }
    store.commit()
}

pub(super) fn check_database(spool: &mut Spool, cx: &Context, _: &request::CheckDatabase) -> OpResult<Check> {
    Ok(Check(match snapshot(spool, cx)? {
        Some(snapshot) => Reading::begin(spool, Some(snapshot), Store::check_every_page),
        None => Reading::begin(spool, None, Store::check_on_disk),
    }))
}

impl LongOperation for Check {
    type Reply = ();

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<()>> {
        match self.0.outcome(cx)? {
            Err(error) if !error.is_lasting() => deny(Denial::NotChecked(error.to_string())),
            checked => Ok(Step::End(spool.store.guarded(|| checked)?)),
        }
    }
}

/// Commits, and waits for an earlier reading's end. `None` if the holder is to read the database itself.
fn snapshot(spool: &mut Spool, cx: &Context) -> OpResult<Option<Snapshot>> {
    if spool.store.has_snapshot() {
        std::thread::sleep(PAUSE);
        return Err(Failure::SliceOver);
    }
    upkeep::save(spool)?;
    Ok(if cx.is_served { spool.store.snapshot()? } else { None })
}

struct Reading(Receiver<Stored>);

impl Reading {
    fn begin(
        spool: &Spool,
        snapshot: Option<Snapshot>,
        read: impl FnOnce(&Store) -> Stored + Send + 'static,
    ) -> Reading {
        let (sender, outcome) = flume::bounded(1);
        match snapshot {
            Some(snapshot) => _ = threads::spawn(move || sender.send(snapshot.read(read))),
            None => _ = sender.send(read(&spool.store)),
        }
        Reading(outcome)
    }

    /// The slice is spent waiting for it.
    fn outcome(&self, cx: &Context) -> OpResult<Stored> {
        let received = match cx.slice.end() {
            Some(end) => self.0.recv_deadline(end),
            None => self.0.recv().map_err(RecvTimeoutError::from),
        };
        match received {
            Ok(outcome) => Ok(outcome),
            Err(RecvTimeoutError::Timeout) => Err(Failure::SliceOver),
            Err(RecvTimeoutError::Disconnected) => Ok(Err(StoreError::NoThread)),
        }
    }
}
