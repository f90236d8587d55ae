//! The files in a spool that jobs and tools expect: links to the commands, and shell set-up.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::model::cluster::CLUSTER_NAME;
use crate::sys::layout::Layout;
use crate::sys::{FileError, OnFile, machine, process};

/// Every name that the binary answers to.
pub const COMMANDS: [&str; 19] = [
    "qacct", "qalter", "qconf", "qdel", "qhold", "qhost", "qlogin", "qmod", "qquota", "qrdel", "qresub", "qrls",
    "qrsh", "qrstat", "qrsub", "qselect", "qspool", "qstat", "qsub",
];

/// Brings them up to date with this binary, wherever it is now.
pub fn install(layout: &Layout) -> Result<(), FileError> {
    layout.make_folders()?;
    let prelude = include_str!("prelude.sh");
    if fs::read_to_string(layout.shell_prelude()).ok().as_deref() != Some(prelude) {
        replace(&layout.shell_prelude(), |fresh| fs::write(fresh, prelude))?;
    }
    // These two are the administrator's to edit.
    for (name, text) in [("settings.sh", settings(layout)), ("cluster_name", format!("{CLUSTER_NAME}\n"))] {
        if !layout.common(name).exists() {
            replace(&layout.common(name), |fresh| fs::write(fresh, text))?;
        }
    }

    // Jobs run without the links too, as they must if the root is not ours to write in.
    let _ = link_commands(&layout.programs());
    // Of several cells in one root, the first keeps it.
    let _ = symlink(Path::new("../..").join(&layout.cell), Layout::spool_link(&layout.programs()));
    let _ = provide_utilities(layout);
    Ok(())
}

/// What sites' scripts expect under `$SGE_ROOT/util`. A file there that is not ours stays.
pub fn provide_utilities(layout: &Layout) -> Result<(), FileError> {
    const OURS: &str = "# qspool rewrites this file.";
    let arch = format!("#!/bin/sh\n{OURS}\necho {}\n", machine::arch());
    for (name, text) in [("arch", arch.as_str()), ("resources/jsv/jsv_include.sh", include_str!("jsv_include.sh"))] {
        let path = layout.root.join("util").join(name);
        if fs::read_to_string(&path).map_or(!path.exists(), |old| old.contains(OURS) && old != text) {
            replace(&path, |fresh| {
                fs::create_dir_all(fresh.parent().unwrap_or(fresh))?;
                fs::write(fresh, text)?;
                fs::set_permissions(fresh, PermissionsExt::from_mode(0o755))
            })?;
        }
    }
    Ok(())
}

/// In a spool that was moved or copied, the settings still name the old place.
pub fn follow_root(layout: &Layout) -> Result<(), FileError> {
    fn root_line(text: &str) -> Option<&str> {
        text.lines().find(|line| line.starts_with("export SGE_ROOT=") && line.contains(" SGE_ARCH="))
    }
    let (path, ours) = (layout.common("settings.sh"), settings(layout));
    let text = fs::read_to_string(&path).unwrap_or_default();
    match (root_line(&text), root_line(&ours)) {
        (Some(old), Some(new)) if old != new => replace(&path, |fresh| fs::write(fresh, text.replacen(old, new, 1))),
        _ => Ok(()),
    }
}

/// With the folder itself, and the root if that has no other cell.
pub fn remove(layout: &Layout) {
    let _ = fs::remove_dir_all(&layout.folder);
    let is_ours = |entry: fs::DirEntry| entry.file_name() == "bin" || entry.file_name() == "util";
    if fs::read_dir(&layout.root).is_ok_and(|entries| entries.flatten().all(is_ours)) {
        let _ = fs::remove_dir_all(&layout.root);
    }
}

/// The path of this program, or of the one that has taken its place.
pub fn own_binary() -> std::io::Result<PathBuf> {
    fs::canonicalize(process::replacement().map_or_else(std::env::current_exe, Ok)?)
}

fn link_commands(folder: &Path) -> Result<(), FileError> {
    let binary = own_binary().on_file("find", Path::new("qspool"))?;
    fs::create_dir_all(folder).on_file("create", folder)?;
    for link in COMMANDS.map(|name| folder.join(name)) {
        // A real file is somebody's own, such as a real Grid Engine's command.
        let is_stale = fs::read_link(&link).map_or(!link.exists(), |target| target != binary);
        if is_stale {
            replace(&link, |fresh| symlink(&binary, fresh))?;
        }
    }
    Ok(())
}

/// Running jobs may read the file at any moment, so it is replaced in one step.
fn replace(path: &Path, make: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<(), FileError> {
    let fresh = path.with_extension(format!("{}.new", std::process::id()));
    make(&fresh).and_then(|()| fs::rename(&fresh, path)).on_file("write", path)
}

fn settings(layout: &Layout) -> String {
    let quoted = |text: &str| shell_words::quote(text).into_owned();
    let (root, cell, arch) = (quoted(&layout.root.to_string_lossy()), quoted(&layout.cell), machine::arch());
    format!(
        "# Source this file to use this spool. Nothing listens on the ports; tools only pass them on.\n\
         export SGE_ROOT={root} SGE_CELL={cell} SGE_CLUSTER_NAME={CLUSTER_NAME} SGE_ARCH={arch}\n\
         export SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445 SGE_EXECD=6445\n\
         export PATH=\"$SGE_ROOT/bin/$SGE_ARCH:$PATH\"\n\
         [ -z \"${{QSPOOL_ROOT:-}}\" ] || export QSPOOL_ROOT=\"$SGE_ROOT\"\n"
    )
}
