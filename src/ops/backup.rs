//! What reads the whole database: a backup, and the check for damage. A dispatcher leaves that to a thread.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use bstr::BString;
use flume::{Receiver, RecvTimeoutError};
use tempfile::{NamedTempFile, TempPath};

use super::context::Context;
use super::{Failure, LongOperation, OpResult, Step, deny, upkeep};
use crate::model::run::Run;
use crate::protocol::{Denial, request};
use crate::state::{Header, Site, Spool};
use crate::store::{Snapshot, Store, StoreError, Stored};
use crate::sys::growing_file::GrowingFile;
use crate::sys::layout::{self, Layout};
use crate::sys::{self, OnFile, threads};

/// Keeps a request that waits for a thread from spinning.
const PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Backup {
    folder: BString,
    reading: Reading,
}

pub(super) struct Check(Reading);

/// Once begun, it is completed whatever becomes of the command.
pub(super) fn back_up(spool: &mut Spool, cx: &Context, request::Backup(folder): &request::Backup) -> OpResult<Backup> {
    let snapshot = snapshot(spool, cx)?;
    let common = open_common_files(spool.layout()).map_err(|error| no_backup(folder, error))?;
    let (copy, is_shared) = (Layout::at(sys::path(folder)), spool.header.is_shared());
    let hosts =
        spool.cluster().hosts.iter().filter(|host| host.route.is_some() && !host.capabilities().has_own_scheduler);
    let original = Original {
        host: spool.header.host().to_owned(),
        layout: spool.layout().clone(),
        agents: hosts.map(|host| host.name.clone()).collect(),
        common,
    };
    let reading = match snapshot {
        Some(snapshot) => Reading::in_thread(move || {
            finish_copy(snapshot.read(|store| write_copy(store, &original, &copy))?, &copy, is_shared)
        }),
        None => Reading::done(
            write_copy(&spool.store, &original, &copy).and_then(|database| finish_copy(database, &copy, is_shared)),
        ),
    };
    Ok(Backup { folder: folder.clone(), reading })
}

impl LongOperation for Backup {
    type Reply = ();

    fn step(&mut self, _: &mut Spool, _: &Context) -> OpResult<Step<()>> {
        Ok(Step::End(self.reading.outcome()?.map_err(|error| no_backup(&self.folder, error))?))
    }
}

/// What fails is the copy's disk, and no trouble of the spool's.
fn no_backup(folder: &BString, error: StoreError) -> Denial {
    match error {
        StoreError::Full => Denial::NoRoomForBackup(folder.to_string()),
        other => Denial::NoBackup(other.to_string()),
    }
}

/// What a copy needs of the spool besides its database.
struct Original {
    host: String,
    layout: Layout,
    /// The hosts that have one.
    agents: BTreeSet<String>,
    common: Vec<CommonFile>,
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

/// Returns the copy's database, which has yet to get its name.
fn write_copy(store: &Store, original: &Original, copy: &Layout) -> Stored<TempPath> {
    let folder = copy.common("");
    layout::make_folder(&folder, 0o755).on_file("create", &folder)?;
    for CommonFile { name, file, length } in &original.common {
        let write = || -> io::Result<()> {
            let target = File::create(folder.join(name))?;
            target.set_permissions(file.metadata()?.permissions())?;
            GrowingFile::new(target).fill_from(file.take(*length))
        };
        write().on_file("write", &folder.join(name))?;
    }
    sys::sync_folder_of(&copy.accounting()).on_file("write", &folder)?;
    let database =
        NamedTempFile::with_prefix_in("unfinished-", &copy.folder).on_file("write to", &copy.folder)?.into_temp_path();
    let store = store.copy_to(&database)?;
    Header::pause_backup(&store)?;
    Site::mark_backup(&store, &original.host, &original.layout)?;
    for mut run in store.runs()? {
        if original.agents.contains(run.host())
            && let Some(remote) = &mut run.remote
        {
            // By the time the copy is used, it may have run and been collected.
            remote.has_begun = true;
            remote.sent.get_or_insert_default();
        }
        // An empty boot id matches no boot, so recovery never launches the run.
        store.put_run(&Run { boot: String::new(), ..run })?;
    }
    store.commit()?;
    Ok(database)
}

fn finish_copy(database: TempPath, copy: &Layout, is_shared: bool) -> Stored {
    if is_shared {
        copy.mark_as_shared()?;
    }
    let path = copy.database();
    Ok(database
        .persist(&path)
        .map_err(io::Error::from)
        .and_then(|()| sys::sync_folder_of(&path))
        .on_file("write", &path)?)
}

pub(super) fn check_database(spool: &mut Spool, cx: &Context, _: &request::CheckDatabase) -> OpResult<Check> {
    Ok(Check(match snapshot(spool, cx)? {
        Some(snapshot) => Reading::in_thread(move || snapshot.read(Store::check_every_page)),
        None => Reading::done(spool.store.check_on_disk()),
    }))
}

impl LongOperation for Check {
    type Reply = ();

    fn step(&mut self, spool: &mut Spool, _: &Context) -> OpResult<Step<()>> {
        match self.0.outcome()? {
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
    fn in_thread(read: impl FnOnce() -> Stored + Send + 'static) -> Reading {
        let (sender, outcome) = flume::bounded(1);
        let _ = threads::spawn(move || sender.send(read()));
        Reading(outcome)
    }

    fn done(read: Stored) -> Reading {
        let (sender, outcome) = flume::bounded(1);
        let _ = sender.send(read);
        Reading(outcome)
    }

    fn outcome(&self) -> OpResult<Stored> {
        match self.0.recv_timeout(PAUSE) {
            Ok(outcome) => Ok(outcome),
            Err(RecvTimeoutError::Timeout) => Err(Failure::SliceOver),
            Err(RecvTimeoutError::Disconnected) => Ok(Err(StoreError::NoThread)),
        }
    }
}
