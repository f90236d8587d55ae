//! `qconf`'s options. Each becomes one step.

use std::path::PathBuf;

use crate::model::config::Kind::{self, *};
use crate::model::config::{Edit, GLOBAL, Mode, Object};
use crate::protocol::{Action, Change, Command, Subject, request};
use crate::syntax::options::{Opt, Parsed, Table, Words, opt, push, refused};
use crate::sys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Add,
    Modify,
}

/// How objects are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    Usual(Kind),
    /// One complex as `key value` lines, and not all in a table.
    Entry,
}

impl Text {
    pub fn kind(self) -> Kind {
        match self {
            Text::Usual(kind) => kind,
            Text::Entry => Complex,
        }
    }
}

pub enum Step {
    /// No names means all of the kind, or for a queue, the template.
    Show(Kind, Vec<String>),
    ShowNames(Kind),
    /// Parted by lines of `=`.
    ShowEach(Kind),
    ShowEntries(Vec<String>),
    ShowGroup {
        name: String,
        as_tree: bool,
    },
    ShowMatching {
        objects: String,
        field: String,
        value: String,
    },
    ShowEventClients,
    ShowSchedulerHost,
    ShowTree,
    ShowNodes(Vec<String>),
    /// The names narrow what is taken from the files.
    Load {
        intent: Intent,
        text: Text,
        files: Vec<PathBuf>,
        names: Vec<String>,
    },
    Editor {
        intent: Intent,
        text: Text,
        names: Vec<String>,
    },
    /// The objects that a file or a folder describes.
    RemoveDescribed(Text, PathBuf),
    /// The fields and their values are in the file.
    EditFromFile {
        edit: Edit,
        kind: Kind,
        file: PathBuf,
        targets: Vec<String>,
    },
    Configure(Change),
    Control(request::Control),
    ClearUsage(Vec<String>),
    SetMode(Mode),
    Dispatch,
    /// For lists that are always empty here.
    Nothing(&'static str),
}

pub type Steps = Vec<Step>;

fn one(words: &mut Words) -> Parsed<Vec<String>> {
    Ok(vec![words.text()?])
}

fn global() -> Vec<String> {
    vec![GLOBAL.to_owned()]
}

fn or_global(words: &mut Words) -> Parsed<Vec<String>> {
    Ok(Some(words.optional_lists()?).filter(|names| !names.is_empty()).unwrap_or_else(global))
}

fn path(words: &mut Words) -> Parsed<PathBuf> {
    Ok(sys::path(&words.bytes()?).to_owned())
}

fn show(steps: &mut Steps, kind: Kind, names: Vec<String>) -> Parsed {
    push(steps, [Step::Show(kind, names)])
}

fn names(steps: &mut Steps, kind: Kind) -> Parsed {
    push(steps, [Step::ShowNames(kind)])
}

fn load(steps: &mut Steps, words: &mut Words, intent: Intent, kind: Kind) -> Parsed {
    let files = if kind == Settings { words.lists()?.iter().map(PathBuf::from).collect() } else { vec![path(words)?] };
    let names = if (intent, kind) == (Intent::Modify, QuotaSet) { words.optional_lists()? } else { Vec::new() };
    push(steps, [Step::Load { intent, text: Text::Usual(kind), files, names }])
}

fn editor(steps: &mut Steps, intent: Intent, kind: Kind, names: Vec<String>) -> Parsed {
    push(steps, [Step::Editor { intent, text: Text::Usual(kind), names }])
}

fn change(steps: &mut Steps, change: Change) -> Parsed {
    push(steps, [Step::Configure(change)])
}

fn add_names(steps: &mut Steps, words: &mut Words, kind: Kind) -> Parsed {
    change(steps, Change::Add(kind, words.lists()?.iter().map(|name| Object::named(name)).collect()))
}

fn remove(steps: &mut Steps, words: &mut Words, kind: Kind) -> Parsed {
    change(steps, Change::Remove(kind, words.lists()?))
}

fn members(steps: &mut Steps, words: &mut Words, join: bool) -> Parsed {
    change(steps, Change::Members { join, users: words.list()?, sets: words.lists()? })
}

fn editable_kind(words: &mut Words) -> Parsed<Kind> {
    words.parsed(|name| match name {
        "queue" => Ok(Queue),
        "exechost" => Ok(Host),
        "pe" => Ok(Environment),
        "hostgroup" => Ok(HostGroup),
        "resource_quota" => Ok(QuotaSet),
        _ => Err("the objects are queue, exechost, pe, hostgroup and resource_quota".to_owned()),
    })
}

fn attribute(steps: &mut Steps, words: &mut Words, edit: Edit) -> Parsed {
    let (kind, field) = (editable_kind(words)?, words.text()?);
    let value = if edit == Edit::Purge { String::new() } else { words.text()? };
    change(steps, Change::Edit { kind, edit, fields: vec![(field, value)], targets: words.lists()? })
}

fn attributes(steps: &mut Steps, words: &mut Words, edit: Edit) -> Parsed {
    push(steps, [Step::EditFromFile { edit, kind: editable_kind(words)?, file: path(words)?, targets: words.lists()? }])
}

fn set_nodes(steps: &mut Steps, words: &mut Words, may_add: bool) -> Parsed {
    let node =
        |item: &String| item.rsplit_once('=').and_then(|(path, shares)| Some((path.to_owned(), shares.parse().ok()?)));
    let given = words.lists()?;
    let nodes = given
        .iter()
        .map(node)
        .collect::<Option<_>>()
        .ok_or_else(|| words.invalid(given.join(","), "it takes path=shares,..."))?;
    change(steps, Change::SetShares { nodes, may_add })
}

fn scheduler(steps: &mut Steps, words: &mut Words, mode: Mode) -> Parsed {
    words
        .parsed(|thread| if thread == "scheduler" { Ok(()) } else { Err("the only thread is scheduler".to_owned()) })?;
    push(steps, [Step::SetMode(mode)])
}

fn purge_queues(steps: &mut Steps, words: &mut Words) -> Parsed {
    let command = Command { action: Action::Purge, subject: Subject::Queues, names: words.lists()? };
    push(steps, [Step::Control(request::Control { commands: vec![command], force: true })])
}

use Intent::{Add, Modify};

#[rustfmt::skip]
const OBJECTS: &[Opt<Steps>] = &[
    opt("-sc", "", "show the complexes", |s, _| show(s, Complex, Vec::new())),
    opt("-mc", "", "edit the complexes", |s, _| editor(s, Modify, Complex, Vec::new())),
    opt("-Mc", "file", "replace the complexes", |s, w| load(s, w, Modify, Complex)),

    opt("-sq", "[queue_list]", "show queues, or the template", |s, w| show(s, Queue, w.optional_lists()?)),
    opt("-sql", "", "list the queues", |s, _| names(s, Queue)),
    opt("-aq", "[name]", "edit a new queue", |s, w| editor(s, Add, Queue, w.optional_lists()?)),
    opt("-Aq", "file", "add a queue", |s, w| load(s, w, Add, Queue)),
    opt("-mq", "name", "edit a queue", |s, w| editor(s, Modify, Queue, one(w)?)),
    opt("-Mq", "file", "replace a queue", |s, w| load(s, w, Modify, Queue)),
    opt("-dq", "queue_list", "remove queues", |s, w| remove(s, w, Queue)),
    opt("-cq", "queue_list", "drop the jobs that run in queues", purge_queues),

    opt("-se", "host", "show an execution host", |s, w| show(s, Host, w.lists()?)),
    opt("-sel", "", "list the execution hosts", |s, _| names(s, Host)),
    opt("-ae", "[model]", "edit a new execution host", |s, w| editor(s, Add, Host, w.optional_lists()?)),
    opt("-Ae", "file", "add an execution host", |s, w| load(s, w, Add, Host)),
    opt("-me", "host", "edit an execution host", |s, w| editor(s, Modify, Host, one(w)?)),
    opt("-Me", "file", "replace an execution host", |s, w| load(s, w, Modify, Host)),
    opt("-de", "host_list", "remove execution hosts", |s, w| remove(s, w, Host)),

    opt("-shgrp", "group", "show a host group", |s, w| show(s, HostGroup, w.lists()?)),
    opt("-shgrpl", "", "list the host groups", |s, _| names(s, HostGroup)),
    opt("-shgrp_tree", "group", "show a host group and those within it", |s, w| push(s, [Step::ShowGroup { name: w.text()?, as_tree: true }])),
    opt("-shgrp_resolved", "group", "show all hosts of a host group", |s, w| push(s, [Step::ShowGroup { name: w.text()?, as_tree: false }])),
    opt("-ahgrp", "[group]", "edit a new host group", |s, w| editor(s, Add, HostGroup, w.optional_lists()?)),
    opt("-Ahgrp", "file", "add a host group", |s, w| load(s, w, Add, HostGroup)),
    opt("-mhgrp", "group", "edit a host group", |s, w| editor(s, Modify, HostGroup, one(w)?)),
    opt("-Mhgrp", "file", "replace a host group", |s, w| load(s, w, Modify, HostGroup)),
    opt("-dhgrp", "group", "remove a host group", |s, w| remove(s, w, HostGroup)),

    opt("-sp", "name", "show a parallel environment", |s, w| show(s, Environment, w.lists()?)),
    opt("-spl", "", "list the parallel environments", |s, _| names(s, Environment)),
    opt("-ap", "name", "edit a new parallel environment", |s, w| editor(s, Add, Environment, one(w)?)),
    opt("-Ap", "file", "add a parallel environment", |s, w| load(s, w, Add, Environment)),
    opt("-mp", "name", "edit a parallel environment", |s, w| editor(s, Modify, Environment, one(w)?)),
    opt("-Mp", "file", "replace a parallel environment", |s, w| load(s, w, Modify, Environment)),
    opt("-dp", "name", "remove a parallel environment", |s, w| remove(s, w, Environment)),

    opt("-sprj", "name", "show a project", |s, w| show(s, Project, w.lists()?)),
    opt("-sprjl", "", "list the projects", |s, _| names(s, Project)),
    opt("-aprj", "", "edit a new project", |s, w| editor(s, Add, Project, w.optional_lists()?)),
    opt("-Aprj", "file", "add a project", |s, w| load(s, w, Add, Project)),
    opt("-mprj", "name", "edit a project", |s, w| editor(s, Modify, Project, one(w)?)),
    opt("-Mprj", "file", "replace a project", |s, w| load(s, w, Modify, Project)),
    opt("-dprj", "project_list", "remove projects", |s, w| remove(s, w, Project)),

    opt("-suser", "user_list", "show users", |s, w| show(s, User, w.lists()?)),
    opt("-suserl", "", "list the users", |s, _| names(s, User)),
    opt("-auser", "", "edit a new user", |s, w| editor(s, Add, User, w.optional_lists()?)),
    opt("-Auser", "file", "add a user", |s, w| load(s, w, Add, User)),
    opt("-muser", "name", "edit a user", |s, w| editor(s, Modify, User, one(w)?)),
    opt("-Muser", "file", "replace a user", |s, w| load(s, w, Modify, User)),
    opt("-duser", "user_list", "remove users", |s, w| remove(s, w, User)),

    opt("-su", "set_list", "show user sets", |s, w| show(s, UserSet, w.lists()?)),
    opt("-sul", "", "list the user sets", |s, _| names(s, UserSet)),
    opt("-au", "user_list set_list", "put users into sets, which are made if need be", |s, w| members(s, w, true)),
    opt("-du", "user_list set_list", "take users out of sets", |s, w| members(s, w, false)),
    opt("-Au", "file", "add a user set", |s, w| load(s, w, Add, UserSet)),
    opt("-mu", "name", "edit a user set", |s, w| editor(s, Modify, UserSet, one(w)?)),
    opt("-Mu", "file", "replace a user set", |s, w| load(s, w, Modify, UserSet)),
    opt("-dul", "set_list", "remove user sets", |s, w| remove(s, w, UserSet)),

    opt("-srqs", "[set_list]", "show quota sets", |s, w| show(s, QuotaSet, w.optional_lists()?)),
    opt("-srqsl", "", "list the quota sets", |s, _| names(s, QuotaSet)),
    opt("-arqs", "[set_list]", "edit new quota sets", |s, w| editor(s, Add, QuotaSet, w.optional_lists()?)),
    opt("-Arqs", "file", "add quota sets", |s, w| load(s, w, Add, QuotaSet)),
    opt("-mrqs", "[set_list]", "edit these quota sets, or all", |s, w| editor(s, Modify, QuotaSet, w.optional_lists()?)),
    opt("-Mrqs", "file [set_list]", "replace these quota sets, or all", |s, w| load(s, w, Modify, QuotaSet)),
    opt("-drqs", "set_list", "remove quota sets", |s, w| remove(s, w, QuotaSet)),

    opt("-scal", "name", "show a calendar", |s, w| show(s, Calendar, w.lists()?)),
    opt("-scall", "", "list the calendars", |s, _| names(s, Calendar)),
    opt("-acal", "name", "edit a new calendar", |s, w| editor(s, Add, Calendar, one(w)?)),
    opt("-Acal", "file", "add a calendar", |s, w| load(s, w, Add, Calendar)),
    opt("-mcal", "name", "edit a calendar", |s, w| editor(s, Modify, Calendar, one(w)?)),
    opt("-Mcal", "file", "replace a calendar", |s, w| load(s, w, Modify, Calendar)),
    opt("-dcal", "name", "remove a calendar", |s, w| remove(s, w, Calendar)),

    opt("-sstree", "", "show the share tree as a file", |s, _| show(s, ShareTree, Vec::new())),
    opt("-sst", "", "show the share tree, indented", |s, _| push(s, [Step::ShowTree])),
    opt("-sstnode", "path_list", "show nodes of the share tree", |s, w| push(s, [Step::ShowNodes(w.lists()?)])),
    opt("-rsstnode", "path_list", "the same as -sstnode", |s, w| push(s, [Step::ShowNodes(w.lists()?)])),
    opt("-astree", "", "edit the share tree, or a new one", |s, _| editor(s, Modify, ShareTree, Vec::new())),
    opt("-mstree", "", "the same as -astree", |s, _| editor(s, Modify, ShareTree, Vec::new())),
    opt("-Astree", "file", "replace the share tree", |s, w| load(s, w, Modify, ShareTree)),
    opt("-Mstree", "file", "the same as -Astree", |s, w| load(s, w, Modify, ShareTree)),
    opt("-dstree", "", "remove the share tree", |s, _| change(s, Change::Remove(ShareTree, global()))),
    opt("-astnode", "path=shares,...", "add nodes to the share tree", |s, w| set_nodes(s, w, true)),
    opt("-mstnode", "path=shares,...", "change nodes' shares", |s, w| set_nodes(s, w, false)),
    opt("-dstnode", "path_list", "remove nodes from the share tree", |s, w| change(s, Change::RemoveNodes(w.lists()?))),
    opt("-clearusage", "[user_list]", "forget the usage that the share tree weighs", |s, w| push(s, [Step::ClearUsage(w.optional_lists()?)])),

    opt("-sconf", "[host_list|global]", "show the cluster's or hosts' settings", |s, w| show(s, Settings, or_global(w)?)),
    opt("-sconfl", "", "list the hosts with settings of their own", |s, _| names(s, Settings)),
    opt("-aconf", "host", "edit new settings for a host", |s, w| editor(s, Add, Settings, one(w)?)),
    opt("-Aconf", "file_list", "add settings for the hosts that the files are named after", |s, w| load(s, w, Add, Settings)),
    opt("-mconf", "[host|global]", "edit the cluster's or a host's settings", |s, w| editor(s, Modify, Settings, w.optional()?.map_or_else(global, |host| vec![host]))),
    opt("-Mconf", "file_list", "replace the settings that the files are named after", |s, w| load(s, w, Modify, Settings)),
    opt("-dconf", "host_list", "remove hosts' own settings", |s, w| remove(s, w, Settings)),

    opt("-ssconf", "", "show the scheduler's settings", |s, _| show(s, Scheduler, global())),
    opt("-msconf", "", "edit the scheduler's settings", |s, _| editor(s, Modify, Scheduler, global())),
    opt("-Msconf", "file", "replace the scheduler's settings", |s, w| load(s, w, Modify, Scheduler)),

    opt("-sm", "", "list the managers", |s, _| names(s, Manager)),
    opt("-am", "user_list", "add managers", |s, w| add_names(s, w, Manager)),
    opt("-dm", "user_list", "remove managers", |s, w| remove(s, w, Manager)),
    opt("-so", "", "list the operators", |s, _| names(s, Operator)),
    opt("-ao", "user_list", "add operators", |s, w| add_names(s, w, Operator)),
    opt("-do", "user_list", "remove operators", |s, w| remove(s, w, Operator)),
    opt("-sh", "", "list the administrative hosts", |s, _| names(s, AdminHost)),
    opt("-ah", "host_list", "add administrative hosts", |s, w| add_names(s, w, AdminHost)),
    opt("-dh", "host_list", "remove administrative hosts", |s, w| remove(s, w, AdminHost)),
    opt("-ss", "", "list the submit hosts", |s, _| names(s, SubmitHost)),
    opt("-as", "host_list", "add submit hosts", |s, w| add_names(s, w, SubmitHost)),
    opt("-ds", "host_list", "remove submit hosts", |s, w| remove(s, w, SubmitHost)),
];

fn each(steps: &mut Steps, kind: Kind) -> Parsed {
    push(steps, [Step::ShowEach(kind)])
}

fn remove_described(steps: &mut Steps, words: &mut Words, kind: Kind) -> Parsed {
    push(steps, [Step::RemoveDescribed(Text::Usual(kind), path(words)?)])
}

fn load_entries(steps: &mut Steps, words: &mut Words, intent: Intent) -> Parsed {
    push(steps, [Step::Load { intent, text: Text::Entry, files: vec![path(words)?], names: Vec::new() }])
}

/// What Univa and Open Cluster Scheduler have added.
#[rustfmt::skip]
const SUCCESSORS: &[Opt<Steps>] = &[
    opt("-sce", "name", "show a complex", |s, w| push(s, [Step::ShowEntries(w.lists()?)])),
    opt("-scel", "", "list the complexes", |s, _| names(s, Complex)),
    opt("-ace", "[name]", "edit a new complex", |s, w| push(s, [Step::Editor { intent: Add, text: Text::Entry, names: w.optional()?.into_iter().collect() }])),
    opt("-Ace", "file", "add a complex", |s, w| load_entries(s, w, Add)),
    opt("-mce", "name", "edit a complex", |s, w| push(s, [Step::Editor { intent: Modify, text: Text::Entry, names: one(w)? }])),
    opt("-Mce", "file", "replace a complex", |s, w| load_entries(s, w, Modify)),
    opt("-dce", "name_list", "remove complexes", |s, w| remove(s, w, Complex)),
    opt("-Dce", "file", "remove the complex in a file", |s, w| push(s, [Step::RemoveDescribed(Text::Entry, path(w)?)])),

    opt("-sqld", "", "show all queues", |s, _| each(s, Queue)),
    opt("-seld", "", "show all execution hosts", |s, _| each(s, Host)),
    opt("-shgrpld", "", "show all host groups", |s, _| each(s, HostGroup)),
    opt("-spld", "", "show all parallel environments", |s, _| each(s, Environment)),
    opt("-sprjld", "", "show all projects", |s, _| each(s, Project)),
    opt("-suserld", "", "show all users", |s, _| each(s, User)),
    opt("-suld", "", "show all user sets", |s, _| each(s, UserSet)),
    opt("-scalld", "", "show all calendars", |s, _| each(s, Calendar)),

    opt("-Dq", "file", "remove the queue in a file", |s, w| remove_described(s, w, Queue)),
    opt("-De", "file", "remove the execution host in a file", |s, w| remove_described(s, w, Host)),
    opt("-Dhgrp", "file", "remove the host group in a file", |s, w| remove_described(s, w, HostGroup)),
    opt("-Dp", "file", "remove the parallel environment in a file", |s, w| remove_described(s, w, Environment)),
    opt("-Dprj", "file", "remove the project in a file", |s, w| remove_described(s, w, Project)),
    opt("-Duser", "file", "remove the user in a file", |s, w| remove_described(s, w, User)),
    opt("-Du", "file", "remove the user set in a file", |s, w| remove_described(s, w, UserSet)),
    opt("-Dcal", "file", "remove the calendar in a file", |s, w| remove_described(s, w, Calendar)),
    opt("-Drqs", "file", "remove the quota sets in a file", |s, w| remove_described(s, w, QuotaSet)),
];

const ONE_FIELD: &str = "kind field value object_list";
const FROM_FILE: &str = "kind file object_list";

#[rustfmt::skip]
const FIELDS: &[Opt<Steps>] = &[
    opt("-aattr", ONE_FIELD, "add to a field's list", |s, w| attribute(s, w, Edit::Add)),
    opt("-mattr", ONE_FIELD, "change a field, or entries of its list", |s, w| attribute(s, w, Edit::Modify)),
    opt("-dattr", ONE_FIELD, "take from a field's list", |s, w| attribute(s, w, Edit::Delete)),
    opt("-rattr", ONE_FIELD, "replace a field", |s, w| attribute(s, w, Edit::Replace)),
    opt("-Aattr", FROM_FILE, "as -aattr, for the fields in a file", |s, w| attributes(s, w, Edit::Add)),
    opt("-Mattr", FROM_FILE, "as -mattr, for the fields in a file", |s, w| attributes(s, w, Edit::Modify)),
    opt("-Dattr", FROM_FILE, "as -dattr, for the fields in a file", |s, w| attributes(s, w, Edit::Delete)),
    opt("-Rattr", FROM_FILE, "as -rattr, for the fields in a file", |s, w| attributes(s, w, Edit::Replace)),
    opt("-purge", "queue fields queue@host", "drop a host's own values from a queue", |s, w| attribute(s, w, Edit::Purge)),
    opt("-sobjl", "kind field value", "list the objects whose field matches", |s, w| push(s, [Step::ShowMatching { objects: w.text()?, field: w.text()?, value: w.text()? }])),
];

const NO_CHECKPOINTS: &str = "there is no checkpointing";
const NO_DAEMONS: &str = "there are no daemons to stop; see `qspool scheduler manual`";

#[rustfmt::skip]
const SYSTEM: &[Opt<Steps>] = &[
    opt("-at", "scheduler", "let jobs start by themselves", |s, w| scheduler(s, w, Mode::Auto)),
    opt("-kt", "scheduler", "let jobs start only in qspool dispatch", |s, w| scheduler(s, w, Mode::Manual)),
    opt("-ks", "", "the same as -kt scheduler", |s, _| push(s, [Step::SetMode(Mode::Manual)])),
    opt("-tsm", "", "make a pass now, and log its profile", |s, _| push(s, [Step::Dispatch])),
    opt("-secl", "", "list the scheduler, if it is on", |s, _| push(s, [Step::ShowEventClients])),
    opt("-sss", "", "show the scheduler's host", |s, _| push(s, [Step::ShowSchedulerHost])),
    opt("-sds", "", "list detached settings, of which there are none", |s, _| push(s, [Step::Nothing("")])),
    opt("-sckptl", "", "list checkpointing interfaces, of which there are none", |s, _| push(s, [Step::Nothing("no ckpt interface definition defined")])),
    refused("-ackpt", "name", "refused: there is no checkpointing", |_, w| w.unsupported(NO_CHECKPOINTS)),
    refused("-Ackpt", "file", "refused: there is no checkpointing", |_, w| w.unsupported(NO_CHECKPOINTS)),
    refused("-mckpt", "name", "refused: there is no checkpointing", |_, w| w.unsupported(NO_CHECKPOINTS)),
    refused("-Mckpt", "file", "refused: there is no checkpointing", |_, w| w.unsupported(NO_CHECKPOINTS)),
    refused("-dckpt", "name", "refused: there is no checkpointing", |_, w| w.unsupported(NO_CHECKPOINTS)),
    refused("-sckpt", "name", "refused: there is no checkpointing", |_, w| w.unsupported(NO_CHECKPOINTS)),
    refused("-ke", "host_list", "refused: there is no such daemon", |_, w| w.unsupported(NO_DAEMONS)),
    refused("-kej", "host_list", "refused: there is no such daemon", |_, w| w.unsupported(NO_DAEMONS)),
    refused("-kec", "id_list", "refused: there is no such daemon", |_, w| w.unsupported(NO_DAEMONS)),
    refused("-km", "", "refused: there is no such daemon", |_, w| w.unsupported(NO_DAEMONS)),
];

pub const QCONF: Table<Steps> =
    Table { command: "qconf", operands: "", options: &[OBJECTS, SUCCESSORS, FIELDS, SYSTEM] };
