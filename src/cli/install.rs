//! `qspool install`: links that give the binary its other names.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use super::console;
use crate::exec::furnish::COMMANDS;
use crate::syntax::join;
use crate::sys::OnFile;

pub fn install(prefix: Option<PathBuf>) -> Result<()> {
    let binary = env::current_exe().and_then(fs::canonicalize).context("cannot find this program's own file")?;
    let folder = prefix.map_or_else(|| binary.parent().unwrap_or(&binary).to_owned(), |prefix| prefix.join("bin"));
    let links: Vec<PathBuf> = COMMANDS
        .iter()
        .map(|name| folder.join(name))
        .filter(|link| !fs::canonicalize(link).is_ok_and(|target| target == binary))
        .collect();
    let foreign: Vec<_> = links.iter().filter(|link| is_foreign(link)).map(|link| link.display()).collect();
    if !foreign.is_empty() {
        bail!("nothing was installed, since these are not qspool's to replace: {}", join(foreign, ", "));
    }
    fs::create_dir_all(&folder).on_file("create", &folder)?;
    for link in &links {
        let _ = fs::remove_file(link);
        symlink(&binary, link).on_file("create", link)?;
    }
    let is_on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|entry| fs::canonicalize(entry).ok() == fs::canonicalize(&folder).ok());
    console::print(format!(
        "qsub, qstat and the others are in {}{}\n",
        folder.display(),
        if is_on_path { "" } else { ", which is not on your PATH yet" }
    ))
}

/// Anything but a link that an earlier installation made.
fn is_foreign(path: &Path) -> bool {
    path.symlink_metadata().is_ok() && !fs::read_link(path).is_ok_and(|target| target.ends_with("qspool"))
}
