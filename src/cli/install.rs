//! `qspool install`: the binary, links that give it its other names, its manual, and a systemd unit.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::console;
use crate::exec::support_files::COMMANDS;
use crate::syntax::join;
use crate::sys::layout::Layout;
use crate::sys::{self, FileError, OnFile};

const UNIT_FILE: &str = "/etc/systemd/system/qspool.service";
const UNIT_MARK: &str = "# Written by `qspool install --service`.";

/// Beside a binary that `install` has copied, and so may replace or remove.
const COPY_MARK: &str = ".qspool-copied";

#[derive(Args)]
pub struct Install {
    /// The links go into PREFIX/bin and the rest below PREFIX/share [default: beside this binary]
    prefix: Option<PathBuf>,
    /// Also write a systemd unit for the shared spool [default: /etc/systemd/system/qspool.service]
    #[arg(long, value_name = "FILE", require_equals = true, num_args = 0..=1)]
    service: Option<Option<PathBuf>>,
    /// Link to this binary even if it lies outside PREFIX, and do not copy it there
    #[arg(long, conflicts_with = "remove")]
    link: bool,
    /// Remove all that was installed there; the spool and its jobs stay
    #[arg(long)]
    remove: bool,
}

struct Places {
    /// This very program.
    own_binary: PathBuf,
    commands: PathBuf,
    share: PathBuf,
    unit_file: Option<PathBuf>,
}

/// `grammar` is that of `qspool` itself, for its manual pages.
pub fn main(Install { prefix, service, link, remove }: Install, grammar: clap::Command) -> Result<()> {
    let own_binary = env::current_exe().and_then(fs::canonicalize).context("cannot find this program's own file")?;
    let own_prefix = || own_binary.ancestors().skip(1).find(|folder| !folder.ends_with("bin")).map(Path::to_owned);
    let share = prefix.clone().or_else(own_prefix).unwrap_or_default().join("share");
    let has_binary = |prefix: &PathBuf| {
        [prefix, &prefix.join("bin")]
            .iter()
            .any(|folder| folder.canonicalize().is_ok_and(|it| own_binary.starts_with(it)))
    };
    let copies = !link && !prefix.as_ref().is_none_or(has_binary);
    let commands = prefix.map_or_else(|| own_binary.parent().unwrap_or(&own_binary).to_owned(), |it| it.join("bin"));
    let places =
        Places { own_binary, commands, share, unit_file: service.map(|file| file.unwrap_or(UNIT_FILE.into())) };
    if remove { uninstall(&places, grammar) } else { install(places, copies, grammar) }
}

fn install(places: Places, copies: bool, grammar: clap::Command) -> Result<()> {
    let Places { own_binary, commands: folder, share, unit_file } = places;
    let (copy, mark) = (folder.join("qspool"), folder.join(COPY_MARK));
    let binary = if copies { std::path::absolute(&copy)? } else { own_binary.clone() };
    let is_in_place = |link: &PathBuf| !copies && fs::canonicalize(link).is_ok_and(|target| target == binary);
    let links = Vec::from_iter(COMMANDS.iter().map(|name| folder.join(name)).filter(|link| !is_in_place(link)));
    let is_foreign = |link: &&PathBuf| link.symlink_metadata().is_ok() && !is_ours(link);
    let foreign_unit = unit_file.iter().filter(|file| file.exists() && !is_our_unit(file));
    let foreign: Vec<_> = links.iter().filter(is_foreign).chain(foreign_unit).map(|link| link.display()).collect();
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
    if copies {
        fs::write(&mark, "").and_then(|()| copy_program(&own_binary, &copy)).on_file("write", &copy)?;
        console::print(format!("Copied this program to {}\n", copy.display()))?;
    } else if links.contains(&copy) {
        let _ = fs::remove_file(&mark);
    }
    for link in links.iter().filter(|link| !copies || **link != copy) {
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

/// It appears whole, and an earlier one goes on running.
fn copy_program(from: &Path, to: &Path) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    io::copy(&mut fs::File::open(from)?, &mut copy)?;
    copy.as_file().set_permissions(fs::Permissions::from_mode(0o755))?;
    copy.persist(to)?.sync_all()
}

fn uninstall(Places { commands, share, unit_file, .. }: &Places, grammar: clap::Command) -> Result<()> {
    let mut files = Vec::from_iter(COMMANDS.iter().map(|name| commands.join(name)).filter(|path| is_ours(path)));
    let marks = [commands.join(COPY_MARK), Layout::spool_link(commands)];
    files.extend(marks.into_iter().filter(|path| path.symlink_metadata().is_ok()));
    files.extend(documents(grammar).map(|(name, _)| share.join(name)).filter(|path| is_our_document(path)));
    if let Some(file) = unit_file.as_ref().filter(|file| is_our_unit(file)) {
        // Commands start the dispatcher themselves again.
        files.extend([file.clone(), Layout::for_init(true)?.service_mark()].into_iter().filter(|path| path.exists()));
        console::print("If the service is enabled, run `systemctl disable --now qspool`\n")?;
    }
    ensure!(!files.is_empty(), "nothing of qspool's is installed in {}", commands.display());
    for file in &files {
        fs::remove_file(file).on_file("remove", file)?;
        // Only folders that are empty now go.
        let _ = file.ancestors().skip(1).take_while(|folder| folder.starts_with(share)).try_for_each(fs::remove_dir);
    }
    console::print(format!("Removed {} files from {} and {}\n", files.len(), commands.display(), share.display()))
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

/// The manual pages and completions, each with its path below `share`.
fn documents(grammar: clap::Command) -> impl Iterator<Item = (String, String)> {
    super::manual::pages(grammar).into_iter().chain(super::complete::scripts())
}

fn write_manual(share: &Path, grammar: clap::Command) -> Result<(), FileError> {
    for (name, text) in documents(grammar) {
        let path = share.join(name);
        if path.symlink_metadata().is_ok() && !is_our_document(&path) {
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

/// A link or a copy that an installation has made.
fn is_ours(command: &Path) -> bool {
    let is_copy = || command.ends_with("qspool") && command.is_file() && command.with_file_name(COPY_MARK).exists();
    fs::read_link(command).map_or_else(|_| is_copy(), |target| target.ends_with("qspool"))
}

fn is_our_document(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.contains(super::manual::MARK))
}

fn is_our_unit(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.starts_with(UNIT_MARK))
}
