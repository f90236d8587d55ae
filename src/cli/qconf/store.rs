//! How `qconf` takes objects from files, folders and the editor.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::show;
use super::table::{Intent, Text};
use crate::cli::{console, editor};
use crate::client::Client;
use crate::model::config::{GLOBAL, Kind, Object};
use crate::model::{limits, pattern};
use crate::protocol::{Change, Report, request};
use crate::syntax::config::{self, object};
use crate::sys::OnFile;

/// `name` is that of an object whose text does not say.
fn read(text: Text, bytes: &[u8], name: &str) -> Result<Vec<Object>> {
    let loaded = match text {
        Text::Usual(kind) => config::parse(kind, bytes, name)?,
        Text::Entry => config::parse_entry(bytes)?,
    };
    if !loaded.dropped.is_empty() {
        console::complain(format_args!(
            "notice: dropped what only other versions of Grid Engine have: {}",
            loaded.dropped.join(", ")
        ));
    }
    Ok(loaded.objects)
}

/// A folder stands for its files, without the hidden ones and editors' backups.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir().on_file("read", path)? {
        let file = entry.on_file("read", path)?.path();
        let name = file_name(&file);
        if !file.is_dir() && !name.starts_with(['.', '#']) && !name.ends_with('~') {
            files.push(file);
        }
        if files.len() > limits::LIST {
            bail!("{} holds more than {} files", path.display(), limits::LIST);
        }
    }
    if files.is_empty() {
        bail!("the folder {} holds no file", path.display());
    }
    files.sort();
    Ok(files)
}

fn read_files(text: Text, paths: &[PathBuf]) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for path in paths {
        for file in files_at(path)? {
            let name = if text.kind() == Kind::Settings { file_name(&file) } else { GLOBAL.to_owned() };
            objects.extend(read(text, &console::read_file(&file)?, &name).with_context(|| file.display().to_string())?);
        }
    }
    Ok(objects)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Without names, the complexes and the quota sets are replaced as a whole.
fn store(client: &mut Client, intent: Intent, text: Text, objects: Vec<Object>, names: &[String]) -> Result<Report> {
    let change = match (intent, text) {
        (Intent::Modify, Text::Usual(kind @ (Kind::Complex | Kind::QuotaSet | Kind::ShareTree)))
            if names.is_empty() =>
        {
            Change::ReplaceAll(kind, objects)
        }
        _ if objects.is_empty() => bail!("the text holds no object"),
        (Intent::Add, _) => Change::Add(text.kind(), objects),
        (Intent::Modify, _) => Change::Modify(text.kind(), objects),
    };
    let report = client.ask(request::Configure(change))?;
    if text.kind() == Kind::Complex && report.notices.is_empty() {
        console::complain("Complex attribute configuration has not been changed");
    }
    Ok(report)
}

pub fn load(client: &mut Client, intent: Intent, text: Text, paths: &[PathBuf], names: &[String]) -> Result<Report> {
    let mut objects = read_files(text, paths)?;
    if let Some(missing) = names.iter().find(|name| objects.iter().all(|object| object.name != **name)) {
        bail!("\"{missing}\" is not in the file");
    }
    objects.retain(|object| names.is_empty() || names.contains(&object.name));
    // A folder of quota sets says nothing of those that it does not hold.
    let is_partial = text.kind() == Kind::QuotaSet && paths.iter().any(|path| path.is_dir());
    let names = if is_partial { objects.iter().map(|object| object.name.clone()).collect() } else { names.to_vec() };
    if is_partial && objects.is_empty() {
        bail!("the folder holds no quota set");
    }
    store(client, intent, text, objects, &names)
}

pub fn remove_described(client: &mut Client, text: Text, path: PathBuf) -> Result<Report> {
    let names = read_files(text, &[path])?.into_iter().map(|object| object.name).collect();
    Ok(client.ask(request::Configure(Change::Remove(text.kind(), names)))?)
}

pub fn edit_new(client: &mut Client, text: Text, names: &[String]) -> Result<Report> {
    let kind = text.kind();
    let templates: Vec<Object> = match (kind, names) {
        (Kind::Host, [_, ..]) => client.objects(kind, names)?,
        (_, []) => vec![object::template(kind, "template")],
        _ => names.iter().map(|name| object::template(kind, name)).collect(),
    };
    let name = names.first().map_or(GLOBAL, String::as_str);
    editor::edit(editable(text, templates), |bytes| store(client, Intent::Add, text, read(text, bytes, name)?, names))
}

pub fn edit_existing(client: &mut Client, kind: Kind, names: &[String]) -> Result<Report> {
    edit(client, Text::Usual(kind), names)
}

pub fn edit(client: &mut Client, text: Text, names: &[String]) -> Result<Report> {
    let kind = text.kind();
    let mut before = client.objects(kind, names)?;
    before.extend((kind == Kind::ShareTree && before.is_empty()).then(|| object::template(kind, GLOBAL)));
    if let Some(missing) =
        names.iter().find(|name| kind == Kind::QuotaSet && before.iter().all(|set| !pattern::matches(name, &set.name)))
    {
        bail!("resource quota set \"{missing}\" does not exist");
    }
    // Under another site's name, a parallel environment can only be looked at.
    if let ([name], [found]) = (names, &before[..])
        && kind == Kind::Environment
        && found.name != *name
    {
        bail!("{name} is not a parallel environment, only another name for {}", found.name);
    }
    let name = names.first().map_or(GLOBAL, String::as_str);
    editor::edit(editable(text, before.clone()), |bytes| {
        let objects = read(text, bytes, name)?;
        if let Some(renamed) =
            objects.iter().find(|object| !names.is_empty() && before.iter().all(|old| old.name != object.name))
        {
            bail!("\"{}\" is not what was being edited; a name cannot be changed", renamed.name);
        }
        store(client, Intent::Modify, text, objects, names)
    })
}

fn editable(text: Text, mut objects: Vec<Object>) -> String {
    let Text::Usual(kind) = text else { return objects.iter().map(config::print_entry).collect() };
    if kind == Kind::Host {
        for host in &mut objects {
            host.fields.retain(|key, _| !object::MEASURED.contains(&key.as_str()));
        }
    }
    config::print(kind, &objects, show::folds_lines())
}
