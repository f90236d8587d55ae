//! `qspool config import`: reading what Grid Engine's `save_sge_config.sh` wrote.

mod history;
mod hosts;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use indexmap::IndexMap;

use self::hosts::OldHosts;
use crate::cli::{console, spool};
use crate::client::Client;
use crate::model::collections::SortIndirectly;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::ids::JobId;
use crate::protocol::request;
use crate::render::changes;
use crate::syntax::config::ignored::{self, Ignored};
use crate::syntax::config::object::check_name;
use crate::syntax::config::schema::Schema;
use crate::syntax::config::{self, share_tree};
use crate::syntax::host_names::{ALIASES_FILE, BOOTSTRAP_FILE, naming_rules};
use crate::syntax::resolve::resolve;
use crate::syntax::{self, items};
use crate::sys::OnFile;

#[derive(Args)]
pub struct Options {
    /// The folder that save_sge_config.sh has filled
    saved: PathBuf,
    /// The old cell ($SGE_ROOT/$SGE_CELL), for its accounting file, default files and next job id
    cell: Option<PathBuf>,
    /// The same as CELL
    #[arg(long = "cell", value_name = "CELL", conflicts_with = "cell")]
    named_cell: Option<PathBuf>,
    /// Only report
    #[arg(long)]
    dry_run: bool,
    /// Add the old execution and submit hosts over SSH
    #[arg(long)]
    add_hosts: bool,
    /// Take only CELL's new accounting records and its next job id, and leave the configuration as it is
    #[arg(long, conflicts_with = "add_hosts")]
    history_only: bool,
}

/// Files, and folders with a file for each object.
const OBJECTS: [(&str, Kind); 13] = [
    ("configurations", Kind::Settings),
    ("schedconf", Kind::Scheduler),
    ("centry", Kind::Complex),
    ("execution", Kind::Host),
    ("hostgroups", Kind::HostGroup),
    ("usersets", Kind::UserSet),
    ("projects", Kind::Project),
    ("users", Kind::User),
    ("calendars", Kind::Calendar),
    ("pe", Kind::Environment),
    ("cqueues", Kind::Queue),
    ("resource_quotas", Kind::QuotaSet),
    ("sharetree", Kind::ShareTree),
];
const NAMES: [(&str, Kind); 4] = [
    ("managers", Kind::Manager),
    ("operators", Kind::Operator),
    ("admin_hosts", Kind::AdminHost),
    ("submit_hosts", Kind::SubmitHost),
];
const COPIED_FILES: [&str; 4] = ["sge_request", "sge_qstat", "sge_ar_request", ALIASES_FILE];
/// With why they are left behind.
const OTHER_FILES: [(&str, &str); 2] = [("sge_aliases", "paths are not translated"), ("qtask", "there is no qtcsh")];

const DRY_RUN: &str = "This was a dry run: nothing was changed.\n";

#[derive(Default)]
struct SavedConfig {
    config: Config,
    /// What could not be carried over, and what to know of the rest.
    notes: Vec<String>,
}

/// Returns the exit status.
pub fn import(client: &mut Client, present: &Config, options: &Options) -> Result<u8> {
    if !["centry", "cqueues"].iter().all(|name| options.saved.join(name).exists()) {
        bail!("{} was not written by save_sge_config.sh: it lacks centry or cqueues", options.saved.display());
    }
    let cell = match options.cell.as_ref().or(options.named_cell.as_ref()) {
        Some(cell) => {
            spool::require_master(&client.layout, "an import with the old cell's files")?;
            Some(fs::canonicalize(cell).on_file("find the old cell", cell)?)
        }
        None => None,
    };
    if options.history_only {
        return import_history(client, options, &cell.context("--history-only needs the old cell's folder")?)
            .map(|()| 0);
    }
    let common = cell.as_deref().map(history::common_of);
    // The script saves these two beside the objects.
    let old_file = |name| -> Result<Option<Vec<u8>>> {
        let paths = common.iter().cloned().chain([options.saved.join("cell")]).map(|folder| folder.join(name));
        paths.into_iter().find(|path| path.exists()).map(|path| Ok(console::read_file(&path)?)).transpose()
    };
    let naming =
        naming_rules(&old_file(ALIASES_FILE)?.unwrap_or_default(), &old_file(BOOTSTRAP_FILE)?.unwrap_or_default());
    let (mut saved, status) = (SavedConfig::default(), client.ask(request::Scheduler)?);
    saved.read(&options.saved)?;
    let old_hosts = OldHosts::settle(&mut saved.config, present, &status.host, &naming, &mut saved.notes);
    saved.drop_what_does_not_fit()?;
    saved.note_what_has_no_effect(status.shared);
    if status.shared {
        saved.notes.extend(hosts::note_on_admin_nodes(&saved.config, &status.host, &naming));
    }
    let mut request =
        request::Import { objects: saved.config.clone().into_objects(), accounting: None, last_job: JobId(0) };
    let mut copies = Vec::new();
    if let Some(cell) = &cell {
        let (past, note) = history::find(&options.saved, cell);
        (request.accounting, request.last_job) = (past.accounting, past.last_job);
        saved.notes.push(note);
        for (name, why) in OTHER_FILES {
            let has_lines = |text: Vec<u8>| {
                syntax::decode(&text).lines().any(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
            };
            if old_file(name)?.is_some_and(has_lines) {
                saved.notes.push(format!("not carried over: {name}, since {why}"));
            }
        }
    }
    let mut theirs = Vec::new();
    for name in COPIED_FILES.into_iter().filter(|name| cell.is_some() || *name == ALIASES_FILE) {
        theirs.extend(old_file(name)?.map(|text| (name, text)));
    }
    theirs.extend(naming.heeds_domains().then(|| (BOOTSTRAP_FILE, b"ignore_fqdn false\n".to_vec())));
    for (name, text) in theirs {
        match console::read_if_present(&client.layout.common(name))? {
            _ if client.layout.site.is_some() => {
                saved.notes.push(format!("not carried over: {name}, which only the master can write"))
            }
            Some(ours) if ours != text => {
                saved.notes.push(format!("not carried over: {name}, since this spool has another"))
            }
            _ => copies.push((client.layout.common(name), text)),
        }
    }
    let mut report = changes::between(present, &saved.config)
        + &saved.notes.iter().map(|note| format!("note: {note}\n")).collect::<String>();
    if !old_hosts.is_empty() && (options.dry_run || !options.add_hosts) {
        report += &old_hosts.offer();
    }
    if options.dry_run {
        return console::print(report + DRY_RUN).map(|()| 0);
    }
    client.ask(request)?;
    for (path, text) in &copies {
        fs::write(path, text).on_file("write", path)?;
    }
    console::print(report)?;
    if options.add_hosts { old_hosts.add(client) } else { Ok(0) }
}

fn import_history(client: &mut Client, options: &Options, cell: &Path) -> Result<()> {
    let (past, note) = history::find(&options.saved, cell);
    if !options.dry_run {
        client.ask(past)?;
    }
    console::print(format!("note: {note}\n{}", if options.dry_run { DRY_RUN } else { "" }))
}

/// The path itself, or the files in it, by name.
fn files(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(path)
        .map_or(vec![path.to_owned()], |entries| entries.flatten().map(|entry| entry.path()).collect());
    files.retain(|file| file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0));
    files.sort_indirectly(Ord::cmp);
    files
}

impl SavedConfig {
    fn read(&mut self, saved: &Path) -> Result<()> {
        for kind in [Kind::Settings, Kind::Scheduler, Kind::Host] {
            self.config.put(kind, Object::named(GLOBAL));
        }
        for (kind, file) in
            OBJECTS.iter().flat_map(|(name, kind)| files(&saved.join(name)).into_iter().map(|file| (*kind, file)))
        {
            let name = if kind == Kind::Settings {
                file.file_name().unwrap_or_default().to_string_lossy()
            } else {
                GLOBAL.into()
            };
            match config::parse(kind, &console::read_file(&file)?, &name) {
                Err(error) if kind == Kind::Complex => bail!("{}: {error}", file.display()),
                Err(error) => self.notes.push(format!("not carried over: {}: {error}", file.display())),
                Ok(loaded) => {
                    self.notes.extend(
                        (!loaded.dropped.is_empty())
                            .then(|| format!("not carried over: {} in {}", loaded.dropped.join(", "), file.display())),
                    );
                    for object in loaded.objects {
                        self.config.put(kind, object);
                    }
                }
            }
        }
        for (name, kind) in NAMES {
            let text = console::read_if_present(&saved.join(name))?.unwrap_or_default();
            for name in items(&syntax::decode(&text)).filter(|name| check_name(kind, name).is_ok()) {
                self.config.put(kind, Object::named(name));
            }
        }
        self.notes.extend(
            files(&saved.join("ckpt"))
                .iter()
                .map(|file| format!("not carried over: {}, since there is no checkpointing", file.display())),
        );
        self.notes.extend(
            saved
                .join("advance_reservations")
                .exists()
                .then(|| "not carried over: the advance reservations".to_owned()),
        );
        share_tree::follow_projects(&mut self.config);
        Ok(())
    }

    fn note_what_has_no_effect(&mut self, is_shared: bool) {
        let mut objects = IndexMap::<_, Vec<String>>::new();
        for Ignored { kind, object, field, text } in ignored::find(&self.config) {
            // Each automatic user has a time of its own.
            let setting = if kind == Kind::User { field.to_owned() } else { format!("{field} {text}") };
            objects.entry((Schema::of(kind).noun, setting)).or_default().push(object);
        }
        for ((noun, setting), names) in objects {
            self.notes.push(format!("no effect: {setting} ({noun} {})", names.join(", ")));
        }
        if !is_shared {
            self.notes.push(
                "no effect in a personal spool: managers, operators, owner_list, and the lists of hosts' rights"
                    .to_owned(),
            );
        }
    }

    /// Drops the field, or else the object, that each error is about, until the rest is sound.
    fn drop_what_does_not_fit(&mut self) -> Result<()> {
        while let Err(error) = resolve(&self.config) {
            let Some(mut object) = self.config.remove(error.kind, &error.name) else { bail!(error) };
            // Without its access list or its rules, an object would let in more than it did.
            let is_harmless = |field: &&str| {
                Schema::of(error.kind).field(field).is_ok()
                    && !["user_lists", "xuser_lists", "projects", "xprojects", "acl", "xacl"].contains(field)
            };
            let keeps_object = error.field.filter(is_harmless).and_then(|field| object.fields.remove(field)).is_some();
            self.notes.push(format!("not carried over{}: {error}", if keeps_object { "" } else { ", as a whole" }));
            if keeps_object {
                self.config.put(error.kind, object);
            }
        }
        Ok(())
    }
}
