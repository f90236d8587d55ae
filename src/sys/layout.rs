//! Where the spool is, and what is where in it.

use std::env;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::{FileError, OnFile, machine, user};
use crate::model::ids::RunId;

const SYSTEM_ROOT: &str = "/var/spool/qspool";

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
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub root: PathBuf,
    pub cell: String,
    pub folder: PathBuf,
}

impl Layout {
    pub fn from_environment() -> Result<Layout, LayoutError> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let root = match variable("QSPOOL_ROOT").or_else(|| variable("SGE_ROOT")) {
            Some(root) => std::path::absolute(&root).on_file("find", Path::new(&root))?,
            None if Path::new(SYSTEM_ROOT).is_dir() => SYSTEM_ROOT.into(),
            None => {
                let folders = directories::ProjectDirs::from("", "", "qspool").ok_or(LayoutError::NoHome)?;
                folders.state_dir().ok_or(LayoutError::NoHome)?.to_owned()
            }
        };
        let cell = variable("SGE_CELL").map_or("default".to_owned(), |cell| cell.to_string_lossy().into_owned());
        if cell.contains('/') || cell == "." || cell == ".." {
            return Err(LayoutError::BadCell(cell));
        }
        Ok(Layout::at(&root.join(cell)))
    }

    pub fn at(folder: &Path) -> Layout {
        let cell = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Layout { root: folder.parent().unwrap_or(folder).to_owned(), cell, folder: folder.to_owned() }
    }

    /// Makes the spool's own folder, closed to other users, unless something else lives there.
    pub fn claim(&self) -> Result<(), LayoutError> {
        if ["bootstrap", "act_qmaster"].iter().any(|name| self.common(name).exists()) && !self.database().exists() {
            return Err(LayoutError::ForeignCell(self.folder.clone()));
        }
        fs::create_dir_all(&self.root).on_file("create the spool in", &self.root)?;
        private_folder(&self.folder).on_file("create the spool", &self.folder)?;
        match fs::metadata(self.lock()).map(|lock| lock.uid()) {
            Ok(owner) if owner != user::uid() => Err(LayoutError::ForeignOwner(self.folder.clone(), owner)),
            _ => Ok(()),
        }
    }

    /// Makes the folders within the spool.
    pub fn furnish(&self) -> Result<(), FileError> {
        let folders = [self.common(""), self.runs(), self.sessions(), self.active_jobs(), self.scheduler_folder()];
        folders.iter().try_for_each(|folder| private_folder(folder).on_file("create", folder))
    }

    pub fn database(&self) -> PathBuf {
        self.folder.join("spool.db")
    }

    pub fn lock(&self) -> PathBuf {
        self.folder.join("lock")
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join("socket")
    }

    pub fn common(&self, name: &str) -> PathBuf {
        self.folder.join("common").join(name)
    }

    pub fn accounting(&self) -> PathBuf {
        self.common("accounting")
    }

    fn scheduler_folder(&self) -> PathBuf {
        self.folder.join("spool/qmaster/schedd")
    }

    pub fn scheduler_log(&self) -> PathBuf {
        self.scheduler_folder().join("messages")
    }

    pub fn runs(&self) -> PathBuf {
        self.folder.join("spool/runs")
    }

    pub fn run_file(&self, run: RunId) -> PathBuf {
        self.runs().join(run.to_string())
    }

    fn active_jobs(&self) -> PathBuf {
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

pub fn private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
