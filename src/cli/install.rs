//! `qspool install`: links that give the binary its other names, and a systemd unit.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use super::console;
use crate::exec::support_files::COMMANDS;
use crate::syntax::join;
use crate::sys::FileError;
use crate::sys::layout::Layout;
use crate::sys::{self, OnFile};

const UNIT_FILE: &str = "/etc/systemd/system/qspool.service";
const UNIT_MARK: &str = "# Written by `qspool install --service`.";

/// `grammar` is that of `qspool` itself, for its manual pages.
pub fn install(prefix: Option<PathBuf>, service: Option<Option<PathBuf>>, grammar: clap::Command) -> Result<()> {
    let binary = env::current_exe().and_then(fs::canonicalize).context("cannot find this program's own file")?;
    let share = prefix
        .clone()
        .or_else(|| binary.ancestors().skip(1).find(|folder| !folder.ends_with("bin")).map(Path::to_owned))
        .unwrap_or_default()
        .join("share");
    let folder = prefix.map_or_else(|| binary.parent().unwrap_or(&binary).to_owned(), |prefix| prefix.join("bin"));
    let links: Vec<PathBuf> = COMMANDS
        .iter()
        .map(|name| folder.join(name))
        .filter(|link| !fs::canonicalize(link).is_ok_and(|target| target == binary))
        .collect();
    let unit_file = service.map(|file| file.unwrap_or(UNIT_FILE.into()));
    let foreign_unit = unit_file
        .iter()
        .filter(|file| file.exists() && !fs::read_to_string(file).is_ok_and(|text| text.starts_with(UNIT_MARK)));
    let foreign: Vec<_> =
        links.iter().filter(|link| is_foreign(link)).chain(foreign_unit).map(|link| link.display()).collect();
    if !foreign.is_empty() {
        bail!("nothing was installed, since these are not qspool's to replace: {}", join(foreign, ", "));
    }
    if let Some(file) = &unit_file {
        let layout = Layout::for_init(true)?;
        super::spool::require_master(&layout, "the service")?;
        fs::write(file, unit(&binary, &layout)?).on_file("write", file)?;
        layout.mark_as_service()?;
        console::print(format!("Wrote {}; start it with `systemctl enable --now qspool`\n", file.display()))?;
    }
    fs::create_dir_all(&folder).on_file("create", &folder)?;
    for link in &links {
        let _ = fs::remove_file(link);
        symlink(&binary, link).on_file("create", link)?;
    }
    link_to_spool(&folder)?;
    // The commands work without these, as they must where only the links are ours to make.
    match write_manual(&share, grammar) {
        Ok(()) => console::print(format!("The manual pages and completions are below {}\n", share.display()))?,
        Err(error) => console::complain(format_args!("warning: {error}")),
    }
    let is_on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|entry| fs::canonicalize(entry).ok() == fs::canonicalize(&folder).ok());
    console::print(format!(
        "qsub, qstat and the others are in {}{}\n",
        folder.display(),
        if is_on_path { "" } else { ", which is not on your PATH yet" }
    ))
}

/// Tools pass `PATH` on and drop other variables, and the commands would then make a second spool.
fn link_to_spool(commands: &Path) -> Result<()> {
    let link = Layout::spool_link(commands);
    if let Some(layout) = Layout::named_by_variables() {
        let _ = fs::remove_file(&link);
        symlink(&layout.folder, &link).on_file("create", &link)?;
    }
    match Layout::linked_from(commands) {
        Some(layout) => console::print(format!(
            "Unless a variable names another, the commands use the spool {}; to undo that, remove {}\n",
            layout.folder.display(),
            link.display()
        )),
        None => Ok(()),
    }
}

fn write_manual(share: &Path, grammar: clap::Command) -> Result<(), FileError> {
    for (name, text) in super::manual::pages(grammar).into_iter().chain(super::complete::scripts()) {
        let path = share.join(name);
        if path.symlink_metadata().is_ok()
            && !fs::read_to_string(&path).is_ok_and(|old| old.contains(super::manual::MARK))
        {
            console::complain(format_args!("warning: {} is not qspool's, and stays", path.display()));
        } else {
            fs::create_dir_all(path.parent().unwrap_or(share))
                .and_then(|()| fs::write(&path, text))
                .on_file("write", &path)?;
        }
    }
    Ok(())
}

fn unit(binary: &Path, layout: &Layout) -> Result<String> {
    if !layout.is_shared() {
        bail!("{} is no shared spool; run `qspool init --shared` first", layout.folder.display());
    }
    // As systemd.syntax(7) has it; `%` would begin a specifier.
    let quoted = |head: &str, path: &Path| {
        let escaped = |byte: &u8| match byte {
            b'%' => "%%".to_owned(),
            b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\x{byte:02x}"),
            _ => char::from(*byte).to_string(),
        };
        format!("\"{head}{}\"", sys::bytes(path).iter().map(escaped).collect::<String>())
    };
    Ok(format!(
        "{UNIT_MARK}\n\
         [Unit]\nDescription=qspool dispatcher\nAfter=remote-fs.target nss-user-lookup.target\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart={} serve --shared\nEnvironment={} {}\nRestart=always\nRestartSec=1\n\
         # Jobs outlive the dispatcher, each in a cgroup below the unit's.\n\
         KillMode=process\nDelegate=yes\nOOMPolicy=continue\nTasksMax=infinity\n\n\
         [Install]\nWantedBy=multi-user.target\n",
        quoted("", binary),
        quoted("QSPOOL_ROOT=", &layout.root),
        quoted("SGE_CELL=", Path::new(&layout.cell)),
    ))
}

/// Anything but a link that an earlier installation made.
fn is_foreign(path: &Path) -> bool {
    path.symlink_metadata().is_ok() && !fs::read_link(path).is_ok_and(|target| target.ends_with("qspool"))
}
