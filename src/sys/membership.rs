//! How a machine remembers that it belongs to a site, also after a reboot while the master is away.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Has a record for each shared spool that this machine belongs to. Only root can write there.
pub const FOLDER: &str = "/var/spool/qspool-sites";

/// It is JSON, so that an administrator can read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    /// The spool's id.
    pub spool: u64,
    /// It grows each time that the spool gets another master.
    pub generation: u64,
    pub master: String,
    /// Where the master has the spool.
    pub folder: PathBuf,
    pub is_shared: bool,
    /// Where the agent listens. The master's own record has none.
    pub remote_folder: Option<PathBuf>,
    /// This machine has `folder` too: the same on a shared file system, or a stand-in with the commands.
    pub has_folder: bool,
}

impl Membership {
    pub fn read(path: &Path) -> Option<Membership> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    /// It writes only what is not there yet, and then durably.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        if Membership::read(path).as_ref() == Some(self) {
            return Ok(());
        }
        // Two agents write one record if the spool knows this machine under two names.
        let fresh = path.with_extension(format!("{}.new", std::process::id()));
        let mut file = File::create(&fresh)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.sync_all()?;
        fs::rename(fresh, path)?;
        super::sync_folder_of(path)
    }

    /// Of this machine.
    pub fn all() -> Vec<Membership> {
        let paths = fs::read_dir(FOLDER).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_none()).filter_map(|path| Membership::read(&path)).collect()
    }

    /// Where a machine that belongs to this spool has its record.
    pub fn path_for(spool: u64) -> PathBuf {
        Path::new(FOLDER).join(format!("{spool:016x}"))
    }

    pub fn enrol(&self) -> io::Result<()> {
        fs::create_dir_all(FOLDER)?;
        self.write(&Membership::path_for(self.spool))
    }
}
