//! What is where in a spool.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::membership::Membership;
use super::{FileError, OnFile, machine, user};
use crate::model::ids::RunId;

pub(super) const DEFAULT_CELL: &str = "default";
pub(super) const SYSTEM_ROOT: &str = "/var/spool/qspool";
/// In a folder of commands, a link to the spool that they use when no variable names one.
const SPOOL_LINK: &str = ".qspool-spool";
/// Its name in `common`.
pub const ACCOUNTING: &str = "accounting";
pub const PRIVATE: u32 = 0o700;

#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("there is no home folder to keep the spool in; set QSPOOL_ROOT to a folder")]
    NoHome,
    #[error("SGE_CELL must be a plain folder name, not \"{0}\"")]
    BadCell(String),
    #[error("{} is a real Grid Engine cell; set QSPOOL_ROOT to another folder to run beside it", .0.display())]
    ForeignCell(PathBuf),
    #[error("the spool {} belongs to another user (uid {}); set QSPOOL_ROOT to a folder of your own", .0.display(), .1)]
    ForeignOwner(PathBuf, u32),
    #[error(
        "SGE_ROOT leads to {}, where there is no spool, and this machine belongs to the site of \"{}\". Unset it to \
         use that site, or run `qspool init` to make a spool of your own there", .0.display(), .1
    )]
    NoSpoolBesideSite(PathBuf, String),
    #[error("this machine belongs to several sites; set SGE_ROOT and SGE_CELL for one of {0}")]
    SeveralSites(String),
    #[error("only root can make a shared spool")]
    NotRoot,
    #[error("a shared spool cannot be below {}, which a user other than root can change", .0.display())]
    Unsafe(PathBuf),
    #[error("a shared spool cannot be below {}, which other users cannot enter; set QSPOOL_ROOT to another folder", .0.display())]
    Unreachable(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub root: PathBuf,
    pub cell: String,
    pub folder: PathBuf,
    /// For a command on another machine than the spool's.
    pub site: Option<Arc<Membership>>,
}

impl Layout {
    pub fn spool_link(commands: &Path) -> PathBuf {
        commands.join(SPOOL_LINK)
    }

    pub(super) fn is_foreign(&self) -> bool {
        ["bootstrap", "act_qmaster"].iter().any(|name| self.common(name).exists()) && !self.database().exists()
    }

    pub fn remote(root: &Path) -> Layout {
        Layout::at(&root.join(DEFAULT_CELL))
    }

    pub fn at(folder: &Path) -> Layout {
        let cell = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Layout { root: folder.parent().unwrap_or(folder).to_owned(), cell, folder: folder.to_owned(), site: None }
    }

    /// Makes the spool's own folder, unless something else lives there.
    pub fn make_own_folder(&self) -> Result<(), LayoutError> {
        if self.is_foreign() {
            return Err(LayoutError::ForeignCell(self.folder.clone()));
        }
        fs::create_dir_all(&self.root).on_file("create the spool in", &self.root)?;
        make_folder(&self.folder, PRIVATE).on_file("create the spool", &self.folder)?;
        self.secure_own_folder()
    }

    /// Refuses another user's folder, and closes the user's own to others.
    pub fn secure_own_folder(&self) -> Result<(), LayoutError> {
        let folder = fs::metadata(&self.folder).on_file("open the spool", &self.folder)?;
        let owner = match fs::metadata(self.lock()) {
            Ok(lock) => lock.uid(),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => folder.uid(),
            Err(_) => user::uid(),
        };
        if owner != user::uid() {
            return Err(LayoutError::ForeignOwner(self.folder.clone(), owner));
        } else if folder.mode() & 0o077 != 0 && !self.is_shared() {
            // Some file systems have no permissions to set.
            let _ = set_mode(&self.folder, PRIVATE);
        }
        Ok(())
    }

    /// Whether root has opened the spool to all users.
    pub fn is_shared(&self) -> bool {
        let is_marked = || fs::symlink_metadata(self.shared_mark()).is_ok_and(|mark| mark.uid() == user::ROOT);
        self.site.as_ref().map_or_else(is_marked, |site| site.is_shared)
    }

    /// Whether commands reach the spool through an agent or a mailbox.
    pub fn is_relayed(&self) -> bool {
        self.site.is_some() || self.remote_mark().exists()
    }

    /// Tells the spool from others, for machines that see its folder.
    fn id_file(&self) -> PathBuf {
        self.folder.join("spool/id")
    }

    pub fn spool_id(&self) -> Option<u64> {
        u64::from_str_radix(fs::read_to_string(self.id_file()).ok()?.trim(), 16).ok()
    }

    pub fn show_spool_id(&self, id: u64) -> io::Result<()> {
        if self.spool_id() == Some(id) {
            return Ok(());
        }
        // Each link does this, so none may write the file in place.
        let fresh = self.id_file().with_extension(std::process::id().to_string());
        fs::write(&fresh, format!("{id:016x}\n")).and_then(|()| fs::rename(fresh, self.id_file()))
    }

    /// Whether it is where commands look for a shared spool by themselves.
    pub fn is_system_spool(&self) -> bool {
        self.root == Path::new(SYSTEM_ROOT)
    }

    /// Marks a folder that has only a spool's commands and settings, for jobs on a host that does not see the spool.
    pub fn stand_in_mark(&self) -> PathBuf {
        self.folder.join("stand-in")
    }

    /// In a remote run folder.
    pub fn membership_file(&self) -> PathBuf {
        self.folder.join("site")
    }

    /// Fails unless every user can reach the spool, and none can put something else in its place.
    pub fn check_for_sharing(&self) -> Result<(), LayoutError> {
        let real = fs::canonicalize(&self.folder).on_file("find", &self.folder)?;
        for folder in real.ancestors().chain(self.root.ancestors()) {
            let (found, named) =
                (fs::metadata(folder).on_file("find", folder)?, fs::symlink_metadata(folder).on_file("find", folder)?);
            let is_ours = folder == real || folder == self.root;
            // In a sticky folder such as /tmp, others can add entries but cannot replace root's.
            let is_open = found.mode() & 0o022 != 0 && (is_ours || found.mode() & 0o1000 == 0);
            if found.uid() != user::ROOT || named.uid() != user::ROOT || is_open {
                return Err(LayoutError::Unsafe(folder.to_owned()));
            } else if found.mode() & 0o001 == 0 && folder != real {
                return Err(LayoutError::Unreachable(folder.to_owned()));
            }
        }
        Ok(())
    }

    /// The caller holds the lock. What must stay root's is closed before anything is opened.
    pub fn share(&self) -> Result<(), FileError> {
        self.make_folders()?;
        let listed = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let secrets = listed(self.folder.clone()).filter(|path| path.is_file()).map(|path| (path, 0o600));
        for (path, mode) in secrets.chain(self.shared_modes()) {
            set_mode(&path, mode).on_file("set the permissions of", &path)?;
        }
        self.mark_as_shared()
    }

    pub fn mark_as_shared(&self) -> Result<(), FileError> {
        fs::write(self.shared_mark(), "").on_file("write", &self.shared_mark())
    }

    /// A shared spool's backup is closed to users until it is used in the spool's place.
    pub fn reopen(&self) -> Result<(), FileError> {
        // A backup that is copied over an existing folder closes it, and leaves what was in it.
        let is_open = fs::metadata(&self.folder).is_ok_and(|folder| folder.mode() & 0o077 != 0);
        if is_open && self.sessions().exists() { Ok(()) } else { self.share() }
    }

    /// Parents come before what is in them.
    fn shared_modes(&self) -> [(PathBuf, u32); 9] {
        [
            (self.folder.clone(), 0o755),
            (self.common(""), 0o755),
            (self.folder.join("spool"), 0o755),
            (self.folder.join("spool/qmaster"), 0o755),
            (self.scheduler_folder(), 0o755),
            (self.runs(), PRIVATE),
            (self.active_jobs(), 0o711),
            (self.links(), 0o711),
            (self.sessions(), 0o1733),
        ]
    }

    /// Makes the folders within the spool. A personal spool's own folder closes them all to others.
    pub fn make_folders(&self) -> Result<(), FileError> {
        let is_shared = self.is_shared();
        for (folder, mode) in self.shared_modes().into_iter().skip(1).filter(|(folder, _)| !folder.is_dir()) {
            make_folder(&folder, if is_shared { mode } else { PRIVATE }).on_file("create", &folder)?;
        }
        Ok(())
    }

    /// It is there once a service manager runs the dispatcher, which commands then never start.
    pub fn service_mark(&self) -> PathBuf {
        self.folder.join("service")
    }

    pub fn mark_as_service(&self) -> Result<(), FileError> {
        fs::write(self.service_mark(), "").on_file("write", &self.service_mark())
    }

    fn shared_mark(&self) -> PathBuf {
        self.folder.join("shared")
    }

    pub fn database(&self) -> PathBuf {
        self.folder.join("spool.db")
    }

    pub fn database_log(&self) -> PathBuf {
        self.folder.join("spool.db-wal")
    }

    pub fn claim_folder(&self) -> PathBuf {
        self.folder.join("claim")
    }

    pub fn lock(&self) -> PathBuf {
        self.folder.join("lock")
    }

    /// The dispatcher's, or on another host the agent's.
    pub fn socket(&self) -> PathBuf {
        self.site.as_ref().and_then(|site| site.remote_folder.as_ref()).unwrap_or(&self.folder).join("socket")
    }

    pub fn common(&self, name: &str) -> PathBuf {
        self.folder.join("common").join(name)
    }

    pub fn accounting(&self) -> PathBuf {
        self.common(ACCOUNTING)
    }

    fn scheduler_folder(&self) -> PathBuf {
        self.folder.join("spool/qmaster/schedd")
    }

    pub fn scheduler_log(&self) -> PathBuf {
        self.scheduler_folder().join("messages")
    }

    pub fn messages(&self) -> PathBuf {
        self.folder.join("spool/qmaster/messages")
    }

    pub fn messages_position(&self) -> PathBuf {
        self.folder.join("spool/qmaster/.last-event")
    }

    pub fn runs(&self) -> PathBuf {
        self.folder.join("spool/runs")
    }

    pub fn run_file(&self, run: RunId) -> PathBuf {
        self.runs().join(run.to_string())
    }

    pub fn handovers(&self) -> PathBuf {
        self.folder.join("spool/handovers")
    }

    pub fn active_jobs(&self) -> PathBuf {
        self.folder.join("spool/active_jobs")
    }

    /// The job's `SGE_JOB_SPOOL_DIR`: its script, host file and latest usage.
    pub fn job_folder(&self, run: RunId) -> PathBuf {
        self.active_jobs().join(run.to_string())
    }

    pub fn job_script(&self, run: RunId) -> PathBuf {
        self.job_folder(run).join(run.job.to_string())
    }

    pub fn host_file(&self, run: RunId) -> PathBuf {
        self.job_folder(run).join("pe_hostfile")
    }

    pub fn usage_file(&self, run: RunId) -> PathBuf {
        self.job_folder(run).join("usage")
    }

    pub fn links(&self) -> PathBuf {
        self.folder.join("spool/links")
    }

    pub fn link_socket(&self, link: &str) -> PathBuf {
        self.links().join(format!("{link}.socket"))
    }

    pub fn link_lock(&self, link: &str) -> PathBuf {
        self.links().join(format!("{link}.lock"))
    }

    /// The variables that give `ssh` its credentials, and change with each login. Each has a link to its latest value.
    pub fn session_variables(&self) -> [(&'static str, PathBuf); 2] {
        [("SSH_AUTH_SOCK", self.links().join("agent")), ("KRB5CCNAME", self.links().join("kerberos"))]
    }

    /// Marks a remote run folder, which is laid out like a spool and has another host's runs.
    pub fn remote_mark(&self) -> PathBuf {
        self.folder.join("outpost")
    }

    /// Takes the requests of a remote run folder from which no socket leads to the spool.
    pub fn mailbox(&self) -> PathBuf {
        self.folder.join("mailbox")
    }

    /// Marks a worker's remote run folder.
    pub fn worker_mark(&self) -> PathBuf {
        self.site.as_ref().and_then(|site| site.remote_folder.as_ref()).unwrap_or(&self.folder).join("worker")
    }

    pub fn is_in_slurm(&self) -> bool {
        self.mailbox().is_dir() || self.worker_mark().exists()
    }

    /// Where `qrsh` and `qlogin` listen for their jobs.
    pub fn sessions(&self) -> PathBuf {
        self.folder.join("spool/sessions")
    }

    /// Where Grid Engine keeps its commands, and so where jobs and tools look for them.
    pub fn programs(&self) -> PathBuf {
        self.root.join("bin").join(machine::arch())
    }

    /// What bash reads before a job's script.
    pub fn shell_prelude(&self) -> PathBuf {
        self.common("job_prelude.sh")
    }
}

/// With exactly this mode, whatever the umask. One that is there stays as it is.
pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    match DirBuilder::new().mode(mode).create(path) {
        Ok(()) if mode != PRIVATE => set_mode(path, mode),
        Err(_) if path.is_dir() => Ok(()),
        other => other,
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, PermissionsExt::from_mode(mode))
}
