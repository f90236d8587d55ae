//! The claim: which machine holds the spool, said in a way that all machines agree on.
//!
//! The folder `claim` has exactly one file, which is called `free` or after its holder. It changes hands by being
//! renamed. A file server renames atomically and fails if the old name has gone, so of two machines only one succeeds,
//! whatever either has cached and wherever their locks are kept.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::layout::{self, Layout};
use super::{file_system, machine};

const FREE: &str = "free";

/// A holder of the spool's lock, as its claim names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claimant {
    pub host: String,
    pub boot: String,
    /// The device and inode of the file that it has locked.
    lock: String,
    /// The spool is on a disk of its own.
    pub is_local: bool,
}

/// What is known of another claimant to somebody who has got the spool's lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    /// Its lock would have kept us out.
    Dead,
    /// It is this machine before a restart or through another mount, unless two machines have one name.
    LikelyDead,
    Unknown,
}

impl Claimant {
    pub fn own(lock: &File) -> io::Result<Claimant> {
        let found = lock.metadata()?;
        Ok(Claimant {
            host: machine::host_name(),
            boot: machine::boot_id(),
            lock: format!("{}.{}", found.dev(), found.ino()),
            is_local: file_system::is_local(lock),
        })
    }

    /// A name that we cannot read is taken for that of a machine of which nothing is known.
    fn parse(name: &str) -> Claimant {
        let mut parts = name.split(',').map(str::to_owned);
        let mut part = || parts.next().unwrap_or_default();
        Claimant { host: part(), boot: part(), lock: part(), is_local: part() == "local" }
    }

    pub fn liveness_of(&self, other: &Claimant) -> Liveness {
        let is_same_kernel = self.boot == other.boot;
        if (is_same_kernel && self.lock == other.lock) || (self.is_local && other.is_local) {
            Liveness::Dead
        } else if is_same_kernel || self.host == other.host {
            Liveness::LikelyDead
        } else {
            Liveness::Unknown
        }
    }
}

impl fmt::Display for Claimant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},{}", self.host, self.boot, self.lock, if self.is_local { "local" } else { "network" })
    }
}

/// Another's claim, as it was found.
pub struct Rival {
    pub claimant: Claimant,
    path: PathBuf,
}

/// Our own claim, whether or not we have it just now.
#[derive(Clone)]
pub struct Claim {
    folder: PathBuf,
    path: PathBuf,
}

impl Claim {
    pub fn new(layout: &Layout, own: &Claimant) -> Claim {
        Claim { path: layout.claim_folder().join(own.to_string()), folder: layout.claim_folder() }
    }

    /// Returns whether nobody had it.
    pub fn take_if_free(&self) -> io::Result<bool> {
        self.take(&self.folder.join(FREE))
    }

    /// Returns whether the rival still had it.
    pub fn take_from(&self, rival: &Rival) -> io::Result<bool> {
        self.take(&rival.path)
    }

    fn take(&self, from: &Path) -> io::Result<bool> {
        match fs::rename(from, &self.path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    /// For a new spool, or one whose claim was removed. A folder can replace another only if that is empty.
    pub fn create(&self) -> io::Result<bool> {
        let fresh = tempfile::Builder::new().prefix(".claim").tempdir_in(self.folder.with_file_name(""))?;
        File::create(fresh.path().join(self.path.file_name().unwrap_or_default()))?;
        // A shared spool's users may ask who holds it. Some file systems have no permissions to set.
        let _ = layout::set_mode(fresh.path(), 0o755);
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(is_litter) {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
        match fs::rename(fresh.path(), &self.folder) {
            Err(error) if matches!(error.kind(), io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::AlreadyExists) => {
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    pub fn is_held(&self) -> bool {
        // NFS answers `stat` from its cache, and asks the server at each `open`.
        match File::open(&self.path) {
            Err(error) if super::is_shortage(&error) => self.path.exists(),
            opened => opened.is_ok(),
        }
    }

    /// Whether it is still ours. One that was removed, and that nobody has taken since, is made anew.
    pub fn confirm(&self) -> bool {
        self.is_held() || self.create().unwrap_or(false)
    }

    pub fn release(&self) {
        let _ = fs::rename(&self.path, self.folder.join(FREE));
    }
}

/// File browsers and NFS leave hidden files of their own.
fn is_litter(name: &str) -> bool {
    name.starts_with('.')
}

/// `None` if nobody has the claim.
pub fn find(layout: &Layout) -> Option<Rival> {
    let names = fs::read_dir(layout.claim_folder()).ok()?.flatten().map(|entry| entry.file_name());
    let name = names.filter_map(|name| name.into_string().ok()).find(|name| name != FREE && !is_litter(name))?;
    Some(Rival { claimant: Claimant::parse(&name), path: layout.claim_folder().join(name) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimant_is_dead_only_if_its_lock_would_have_shown() {
        for (own, other, liveness) in [
            ("login1,a,5.7,network", "login1,a,5.7,network", Liveness::Dead),
            ("container2,a,5.7,network", "container1,a,5.7,network", Liveness::Dead),
            ("container2,b,8.7,local", "container1,a,8.7,local", Liveness::Dead),
            ("login1,b,5.7,network", "login1,a,5.7,network", Liveness::LikelyDead),
            ("container2,a,6.7,network", "container1,a,5.7,network", Liveness::LikelyDead),
            ("login2,b,5.7,network", "login1,a,5.7,network", Liveness::Unknown),
            ("server,b,8.7,local", "login1,a,5.7,network", Liveness::Unknown),
            ("login1,a,5.7,network", "server,b,8.7,local", Liveness::Unknown),
            ("login1,a,5.7,local", "something else", Liveness::Unknown),
        ] {
            assert_eq!(Claimant::parse(own).liveness_of(&Claimant::parse(other)), liveness, "{own} of {other}");
        }
    }

    #[test]
    fn of_several_machines_one_has_the_claim_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let layout = Layout::at(folder.path());
        let [first, second, third] =
            ["a,1,1,network", "b,2,1,network", "c,3,1,network"].map(|name| Claim::new(&layout, &Claimant::parse(name)));
        assert!(first.create().unwrap() && !second.create().unwrap() && !second.take_if_free().unwrap());
        let stale = find(&layout).unwrap();
        assert!(second.take_from(&stale).unwrap() && !third.take_from(&stale).unwrap() && !first.confirm());
        first.release();
        assert_eq!(find(&layout).unwrap().claimant.host, "b");
        fs::remove_dir_all(layout.claim_folder()).unwrap();
        assert!(second.confirm());
        second.release();
        assert!(find(&layout).is_none() && !second.confirm() && third.take_if_free().unwrap());
    }
}
