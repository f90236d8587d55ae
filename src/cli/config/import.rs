//! `qspool config import`: reading what Grid Engine's `save_sge_config.sh` wrote.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::console;
use crate::client::Client;
use crate::model::collections::SortIndirectly;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::ids::JobId;
use crate::protocol::request;
use crate::render::changes;
use crate::syntax::config::object::check_name;
use crate::syntax::config::schema::{Schema, VIA};
use crate::syntax::config::{self, fresh, share_tree};
use crate::syntax::resolve::resolve;
use crate::syntax::{self, items};
use crate::sys::{self, OnFile, machine};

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
const DEFAULT_FILES: [&str; 3] = ["sge_request", "sge_qstat", "sge_ar_request"];

#[derive(Default)]
struct Haul {
    config: Config,
    /// What could not be carried over, and what to know of the rest.
    notes: Vec<String>,
}

pub fn import(client: &mut Client, present: &Config, options: &Options) -> Result<String> {
    if !["centry", "cqueues"].iter().all(|name| options.saved.join(name).exists()) {
        bail!("{} was not written by save_sge_config.sh: it lacks centry or cqueues", options.saved.display());
    }
    let mut haul = Haul::default();
    haul.read(&options.saved)?;
    haul.settle_hosts(present);
    haul.drop_what_does_not_fit()?;
    let mut request =
        request::Import { objects: haul.config.clone().into_objects(), accounting: None, last_job: JobId(0) };
    let mut copies = Vec::new();
    if let Some(cell) = options.cell.as_ref().or(options.named_cell.as_ref()) {
        let cell = fs::canonicalize(cell).on_file("find the old cell", cell)?;
        let common = Some(cell.join("common")).filter(|common| common.is_dir()).unwrap_or(cell.clone());
        request.accounting = Some(common.join("accounting")).filter(|path| path.is_file()).map(sys::bytes);
        let counters = [cell.join("spool/qmaster/jobseqnum"), options.saved.join("jobseqnum")];
        request.last_job = counters
            .iter()
            .filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok())
            .max()
            .unwrap_or_default();
        haul.notes.push(
            request.accounting.as_ref().map_or(format!("{} has no accounting file", common.display()), |path| {
                format!("the records of {path} come along, and job ids go on after the old cell's")
            }),
        );
        for name in DEFAULT_FILES {
            match (
                console::read_if_present(&common.join(name))?,
                console::read_if_present(&client.layout.common(name))?,
            ) {
                (Some(theirs), Some(ours)) if theirs != ours => {
                    haul.notes.push(format!("not carried over: {name}, since this spool has another"))
                }
                (Some(theirs), _) => copies.push((client.layout.common(name), theirs)),
                (None, _) => {}
            }
        }
    }
    let report = changes::between(present, &haul.config)
        + &haul.notes.iter().map(|note| format!("note: {note}\n")).collect::<String>();
    if options.dry_run {
        return Ok(report + "This was a dry run: nothing was changed.\n");
    }
    client.ask(request)?;
    for (path, text) in &copies {
        fs::write(path, text).on_file("write", path)?;
    }
    Ok(report)
}

/// The path itself, or the files in it, by name.
fn files(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(path)
        .map_or(vec![path.to_owned()], |entries| entries.flatten().map(|entry| entry.path()).collect());
    files.retain(|file| file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0));
    files.sort_indirectly(Ord::cmp);
    files
}

impl Haul {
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

    /// Hosts that this spool can reach stay so, and this machine stays a host.
    fn settle_hosts(&mut self, present: &Config) {
        let own = machine::host_name();
        for host in self.config.all(Kind::Host).filter(|host| host.name != GLOBAL).cloned().collect::<Vec<_>>() {
            let via = present.get(Kind::Host, &host.name).and_then(|known| known.fields.get(VIA));
            if host.name != own {
                let way = if via.is_none() {
                    format!("; `qspool host add {} --via local` would run its jobs here", host.name)
                } else {
                    String::new()
                };
                self.notes.push(format!("the queues on {} start disabled{way}", host.name));
            }
            self.config.put(Kind::Host, via.into_iter().fold(host, |host, via| host.with(VIA, via)));
        }
        if self.config.get(Kind::Host, &own).is_none() {
            self.config.put(Kind::Host, fresh::local_host(&own));
            self.notes.push(format!("this machine, {own}, was no host of the old cell, so no queue is on it yet"));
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
