//! Which spool a command means: by its variables, by where it is installed, and by the site that its machine belongs to.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};
use std::sync::Arc;
use std::{env, fs};

use super::layout::{DEFAULT_CELL, Layout, LayoutError, SYSTEM_ROOT};
use super::membership::Membership;
use super::{OnFile, user};

/// What has named a spool's folder.
#[derive(Clone, Copy, PartialEq)]
enum NamedBy {
    /// `QSPOOL_ROOT`, or the link beside the commands.
    User,
    /// `SGE_ROOT`, which may be left over from Grid Engine.
    GridEngine,
    Nothing,
}

impl Layout {
    pub fn from_environment() -> Result<Layout, LayoutError> {
        let (layout, named_by) = Layout::find(Path::new(SYSTEM_ROOT).is_dir())?;
        layout.within_site(named_by)
    }

    /// Where `qspool init` makes its spool, or finds it.
    pub fn for_init(is_shared: bool) -> Result<Layout, LayoutError> {
        if is_shared && user::uid() != user::ROOT {
            return Err(LayoutError::NotRoot);
        }
        let (layout, named_by) = Layout::find(is_shared || Path::new(SYSTEM_ROOT).is_dir())?;
        match layout.clone().within_site(named_by) {
            Err(LayoutError::NoSpoolBesideSite(..)) => Ok(layout),
            located => located,
        }
    }

    fn find(prefers_system_root: bool) -> Result<(Layout, NamedBy), LayoutError> {
        let own_root = variable("QSPOOL_ROOT");
        let installed = if own_root.is_none() { Layout::of_these_commands() } else { None };
        let cell = variable("SGE_CELL").map(|cell| cell.to_string_lossy().into_owned());
        if let Some(cell) = cell.as_ref().filter(|cell| cell.contains('/') || *cell == "." || *cell == "..") {
            return Err(LayoutError::BadCell(cell.clone()));
        }
        let named_by = if own_root.is_some() { NamedBy::User } else { NamedBy::GridEngine };
        let named = own_root.or_else(|| variable("SGE_ROOT"));
        let within = |root: &Path| Layout::at(&root.join(cell.as_deref().unwrap_or(DEFAULT_CELL)));
        // Beside real Grid Engine, `SGE_ROOT` is that one's.
        if let Some(installed) = installed
            && named.as_ref().is_none_or(|root| within(Path::new(root)).is_foreign())
        {
            return Ok((Layout::at(&installed.root.join(cell.unwrap_or(installed.cell))), NamedBy::User));
        }
        Ok(match named {
            Some(root) => (within(&std::path::absolute(&root).on_file("find", Path::new(&root))?), named_by),
            None if prefers_system_root => (within(Path::new(SYSTEM_ROOT)), NamedBy::Nothing),
            None => (within(&Layout::of_this_user().ok_or(LayoutError::NoHome)?.root), NamedBy::Nothing),
        })
    }

    /// Where the user's personal spool is, or would be.
    pub fn of_this_user() -> Option<Layout> {
        Some(Layout::at(&directories::ProjectDirs::from("", "", "qspool")?.state_dir()?.join(DEFAULT_CELL)))
    }

    fn within_site(self, named_by: NamedBy) -> Result<Layout, LayoutError> {
        let mut sites = Membership::all();
        if let Some(site) = membership_of_job().iter().chain(&sites).find(|site| self.is_of(site)) {
            return Ok(if site.remote_folder.is_some() {
                Layout { site: Some(Arc::new(site.clone())), ..self }
            } else {
                self
            });
        } else if named_by == NamedBy::User || sites.is_empty() || self.is_relayed() {
            return Ok(self);
        }
        // The master's own record outlives a spool that is removed.
        sites.retain(|site| site.remote_folder.is_some() || Layout::at(&site.folder).spool_id() == Some(site.spool));
        let away = sites.iter().find(|site| site.remote_folder.is_some());
        if self.database().exists() {
            // A personal spool on a login node is most likely one that a command has made by accident.
            if named_by == NamedBy::GridEngine || self.is_system_spool() || away.is_none() {
                return Ok(self);
            }
        } else if named_by == NamedBy::GridEngine && !self.is_foreign() {
            return match away {
                Some(site) => Err(LayoutError::NoSpoolBesideSite(self.folder, site.master.clone())),
                None => Ok(self),
            };
        }
        if sites.len() > 1 && sites.iter().any(|site| site.folder.ends_with(&self.cell)) {
            sites.retain(|site| site.folder.ends_with(&self.cell));
        }
        match &sites[..] {
            [] => Ok(self),
            [site] => Ok(Layout::of_site(site)),
            several => {
                let names = several.iter().map(|site| format!("{} on {}", site.folder.display(), site.master));
                Err(LayoutError::SeveralSites(Vec::from_iter(names).join(", ")))
            }
        }
    }

    pub fn of_site(site: &Membership) -> Layout {
        let Some(remote_folder) = &site.remote_folder else { return Layout::at(&site.folder) };
        let folder = if site.has_folder { &site.folder } else { remote_folder };
        Layout { site: Some(Arc::new(site.clone())), ..Layout::at(folder) }
    }

    /// Paths come first, since a look at a shared folder hangs while its server is down.
    fn is_of(&self, site: &Membership) -> bool {
        let is_same_path = self.folder == site.folder;
        if (is_same_path && site.has_folder) || site.remote_folder.as_ref() == Some(&self.folder) {
            return true;
        }
        self.spool_id().map_or_else(|| is_same_path && !self.database().exists(), |id| id == site.spool)
    }

    /// The spool that the folder of the command being run is linked to.
    fn of_these_commands() -> Option<Layout> {
        let command = super::path(rustix::param::linux_execfn().to_bytes());
        let folder = command.parent()?;
        Layout::linked_from(folder).or_else(|| {
            // People link single commands into a folder of their own.
            let installed = fs::read_link(command).ok().filter(|target| target.file_name() == command.file_name())?;
            Layout::linked_from(folder.join(installed).parent()?)
        })
    }

    /// Another user's personal spool is of no use to us.
    pub fn linked_from(commands: &Path) -> Option<Layout> {
        let link = Layout::spool_link(commands);
        let target = fs::read_link(&link).ok()?;
        let mut folder = std::path::absolute(commands.join(".")).ok()?;
        for part in target.components() {
            if part == Component::ParentDir { _ = folder.pop() } else { folder.push(part) }
        }
        let (layout, is_own) = (Layout::at(&folder), link.symlink_metadata().ok()?.uid() == user::uid());
        (is_own || layout.is_shared()).then_some(layout)
    }

    /// The spool that the variables mean, if they mean one for certain: `SGE_ROOT` may be set for real Grid Engine.
    pub fn named_by_variables() -> Option<Layout> {
        let layout = Layout::from_environment().ok()?;
        let is_meant =
            variable("QSPOOL_ROOT").is_some() || (variable("SGE_ROOT").is_some() && layout.database().exists());
        is_meant.then_some(layout)
    }
}

/// Within a job on another host. A personal spool's agent can leave its record nowhere else.
fn membership_of_job() -> Option<Membership> {
    let job_folder = variable("SGE_JOB_SPOOL_DIR")?;
    let site = Membership::read(&Layout::at(Path::new(&job_folder).ancestors().nth(3)?).membership_file())?;
    // A process that has outlived its job may have no agent any more.
    Path::new(&job_folder).is_dir().then_some(site)
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
