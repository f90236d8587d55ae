//! `qconf`.

mod show;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use self::table::QCONF;
use self::table::{Intent, Step};
use super::console::{self, Exit};
use super::{editor, no_operand, parse, usage};
use crate::client::Client;
use crate::model::config::{GLOBAL, Kind, Mode, Object};
use crate::protocol::{Change, Happened, Notice, Report, request};
use crate::render::notices;
use crate::syntax::config::{self, object};
use crate::syntax::options::Words;

pub fn main(words: Words) -> Result<u8> {
    let mut steps = Vec::new();
    parse(&QCONF, &mut steps, words, no_operand)?;
    if steps.is_empty() {
        return usage(&QCONF, "no option says what to do");
    }
    let mut client = Client::from_environment()?;
    steps.into_iter().try_fold(0, |status, step| Ok(status.max(take(&mut client, step)?)))
}

fn take(client: &mut Client, step: Step) -> Result<u8> {
    let text = match step {
        Step::Show(kind, names) => show::objects(client, kind, &names)?,
        Step::ShowNames(kind) => show::names(client, kind)?,
        Step::ShowGroup { name, as_tree } => show::group(client, &name, as_tree)?,
        Step::ShowMatching { objects, field, value } => show::matching(client, &objects, &field, &value)?,
        Step::ShowTree => show::tree(client)?,
        Step::ShowNodes(paths) => return show::nodes(client, &paths),
        Step::ShowSchedulerHost => client.ask(request::Scheduler)?.host + "\n",
        Step::ShowEventClients => show::event_clients(client)?,
        Step::Nothing(complaint) => return Err(Exit::with(u8::from(!complaint.is_empty()), complaint).into()),
        Step::Load { intent, kind, files, names } => return announce(&load(client, intent, kind, &files, &names)?),
        Step::Editor { intent: Intent::Add, kind, names } => return announce(&edit_new(client, kind, &names)?),
        Step::Editor { intent: Intent::Modify, kind, names } => return announce(&edit_existing(client, kind, &names)?),
        Step::EditFromFile { edit, kind, file, targets } => {
            let fields = config::parse_fields(&console::read_file(&file)?);
            return announce(&client.ask(request::Configure(Change::Edit { kind, targets, edit, fields }))?);
        }
        Step::Dispatch => return client.ask(request::Dispatch).map(|_| 0).map_err(Into::into),
        Step::SetMode(mode) => {
            client.ask(request::SetMode(mode))?;
            console::complain(if client.scheduler()?.mode == Mode::Auto {
                "scheduler has been started"
            } else {
                "scheduler thread terminated"
            });
            return Ok(0);
        }
        Step::Configure(change) => return announce(&client.ask(request::Configure(change))?),
        Step::Control(control) => return announce(&client.ask(control)?),
        Step::ClearUsage(users) => return announce(&client.ask(request::ClearUsage(users))?),
    };
    console::print(text).map(|()| 0)
}

/// Grid Engine reports most successes on standard error, but not all.
fn announce(report: &Report) -> Result<u8> {
    for notice in &report.notices {
        match notice {
            Notice::Object { happened: Happened::Edited, .. }
            | Notice::Object { kind: Kind::QuotaSet | Kind::User, happened: Happened::Added, .. }
            | Notice::Remark(_) => {
                console::print(notices::line(notice, report) + "\n")?;
            }
            _ => console::complain(notices::line(notice, report)),
        }
    }
    Ok(u8::from(report.notices.iter().any(Notice::is_failure)))
}

/// `name` is that of an object whose text does not say.
fn read(kind: Kind, text: &[u8], name: &str) -> Result<Vec<Object>> {
    let loaded = config::parse(kind, text, name)?;

    if !loaded.dropped.is_empty() {
        console::complain(format_args!(
            "notice: dropped what only other versions of Grid Engine have: {}",
            loaded.dropped.join(", ")
        ));
    }
    Ok(loaded.objects)
}

/// Without names, the complexes and the quota sets are replaced as a whole.
fn store(client: &mut Client, intent: Intent, kind: Kind, objects: Vec<Object>, names: &[String]) -> Result<Report> {
    let change = match (intent, kind) {
        (Intent::Modify, Kind::Complex | Kind::QuotaSet | Kind::ShareTree) if names.is_empty() => {
            Change::ReplaceAll(kind, objects)
        }
        _ if objects.is_empty() => bail!("the text holds no object"),
        (Intent::Add, _) => Change::Add(kind, objects),
        (Intent::Modify, _) => Change::Modify(kind, objects),
    };
    let report = client.ask(request::Configure(change))?;
    if kind == Kind::Complex && report.notices.is_empty() {
        console::complain("Complex attribute configuration has not been changed");
    }
    Ok(report)
}

fn load(client: &mut Client, intent: Intent, kind: Kind, files: &[PathBuf], names: &[String]) -> Result<Report> {
    let mut objects = Vec::new();
    for path in files {
        let name = if kind == Kind::Settings { file_name(path) } else { GLOBAL.to_owned() };
        objects.extend(read(kind, &console::read_file(path)?, &name).with_context(|| path.display().to_string())?);
    }
    if let Some(missing) = names.iter().find(|name| objects.iter().all(|object| object.name != **name)) {
        bail!("\"{missing}\" is not in the file");
    }
    objects.retain(|object| names.is_empty() || names.contains(&object.name));
    store(client, intent, kind, objects, names)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn edit_new(client: &mut Client, kind: Kind, names: &[String]) -> Result<Report> {
    let templates: Vec<Object> = match (kind, names) {
        (Kind::Host, [_, ..]) => client.objects(kind, names)?,
        (_, []) => vec![object::template(kind, "template")],
        _ => names.iter().map(|name| object::template(kind, name)).collect(),
    };
    let name = names.first().map_or(GLOBAL, String::as_str);
    editor::edit(&editable(kind, templates), |text| store(client, Intent::Add, kind, read(kind, text, name)?, names))
}

pub fn edit_existing(client: &mut Client, kind: Kind, names: &[String]) -> Result<Report> {
    let mut before = client.objects(kind, names)?;
    before.extend((kind == Kind::ShareTree && before.is_empty()).then(|| object::template(kind, GLOBAL)));
    let name = names.first().map_or(GLOBAL, String::as_str);
    editor::edit(&editable(kind, before.clone()), |text| {
        let objects = read(kind, text, name)?;
        if let Some(renamed) =
            objects.iter().find(|object| !names.is_empty() && before.iter().all(|old| old.name != object.name))
        {
            bail!("\"{}\" is not what was being edited; a name cannot be changed", renamed.name);
        }
        store(client, Intent::Modify, kind, objects, names)
    })
}

fn editable(kind: Kind, mut objects: Vec<Object>) -> String {
    if kind == Kind::Host {
        for host in &mut objects {
            host.fields.retain(|key, _| !object::MEASURED.contains(&key.as_str()));
        }
    }
    config::print(kind, &objects, show::folds_lines())
}
