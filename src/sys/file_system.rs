//! What kind of file system a folder is on, and what its locks are worth.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::lock;
use super::machine::read;

/// The magic numbers, as statfs(2) gives them, of file systems that only one kernel can have mounted: ext2 to ext4,
/// XFS, Btrfs, tmpfs, ramfs, overlayfs, ZFS, F2FS and bcachefs.
const LOCAL: [u32; 9] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x8584_58f6, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e];

/// With these mount options of NFS, Lustre and SMB, `flock` stays on one machine.
const LOCAL_LOCK_OPTIONS: [&str; 5] = ["nolock", "local_lock=all", "local_lock=flock", "localflock", "nobrl"];

/// Any file system that is not known to be local counts as a network's.
pub fn is_local(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|found| LOCAL.contains(&(found.f_type as u32)))
}

/// Whether we can write in this folder, and it is not mounted with `noexec`.
pub fn runs_new_programs(folder: &Path) -> bool {
    use rustix::fs::{Access, StatVfsMountFlags, access, statvfs};
    access(folder, Access::WRITE_OK).is_ok()
        && statvfs(folder).is_ok_and(|found| !found.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

#[derive(Debug, PartialEq)]
pub struct Mount {
    /// Such as `ext4`, `nfs4` or `fuse.sshfs`.
    pub kind: String,
    /// The option that keeps its locks on this machine, if it has one.
    pub local_locks: Option<&'static str>,
}

pub fn mount_of(folder: &Path) -> Option<Mount> {
    find_mount(&read("/proc/self/mountinfo"), &fs::canonicalize(folder).ok()?)
}

/// The fields are those of proc_pid_mountinfo(5). Of mounts at the same place, the last hides the others.
fn find_mount(table: &str, folder: &Path) -> Option<Mount> {
    let mounts = table.lines().filter_map(|line| {
        let (head, tail) = line.split_once(" - ")?;
        let place = head.split(' ').nth(4)?.replace("\\040", " ");
        folder.starts_with(&place).then_some((place.len(), tail))
    });
    let mut fields = mounts.max_by_key(|(length, _)| *length)?.1.split(' ');
    let (kind, options) = (fields.next()?.to_owned(), fields.nth(1)?);
    let local_locks = LOCAL_LOCK_OPTIONS.into_iter().find(|option| options.split(',').any(|set| set == *option));
    Some(Mount { kind, local_locks })
}

/// Whether a lock on a file in this folder keeps a second one out, on this machine.
pub fn locks_exclude(folder: &Path) -> io::Result<bool> {
    let probe = tempfile::NamedTempFile::new_in(folder)?;
    Ok(lock::try_lock(probe.as_file())? && !lock::try_lock(&probe.reopen()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_mount_counts() {
        let table = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n\
                     2 1 0:30 / /home rw shared:1 - autofs auto.home rw\n\
                     3 2 0:31 / /home rw shared:2 - nfs files:/home rw,vers=3,nolock,local_lock=all\n\
                     4 1 0:32 / /my\\040scratch rw - lustre 10.0.0.1@tcp:/fs rw,flock\n";
        let found = |path: &str| find_mount(table, Path::new(path)).map(|mount| (mount.kind, mount.local_locks));
        assert_eq!(found("/home/ann/spool"), Some(("nfs".into(), Some("nolock"))));
        assert_eq!(found("/homework"), Some(("ext4".into(), None)));
        assert_eq!(found("/my scratch/ann"), Some(("lustre".into(), None)));
    }
}
