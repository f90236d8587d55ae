//! The manual pages: prose from `pages.txt`, and options and fields from the tables that parse them.
//!
//! In that file `== NAME.SECTION summary` begins a page, `$` an example, `* TERM: TEXT` an entry and `see:` its relatives.

use super::COMMANDS;
use crate::model::config::Kind;
use crate::syntax::config::schema::{Field, Schema};
use crate::syntax::config::shape::Shape;

/// Tells our files from others' of the same name.
pub const MARK: &str = "Written by qspool install.";

const OBJECTS: [(&str, Kind); 11] = [
    ("queue_conf", Kind::Queue),
    ("host_conf", Kind::Host),
    ("hostgroup", Kind::HostGroup),
    ("sge_conf", Kind::Settings),
    ("sched_conf", Kind::Scheduler),
    ("complex", Kind::Complex),
    ("sge_pe", Kind::Environment),
    ("access_list", Kind::UserSet),
    ("project", Kind::Project),
    ("sge_user", Kind::User),
    ("calendar_conf", Kind::Calendar),
];

/// Each with its path below `share`. `root` is the grammar of `qspool` itself.
pub fn pages(mut root: clap::Command) -> Vec<(String, String)> {
    root.build();
    include_str!("pages.txt").split("== ").skip(1).map(|source| page(source, &root)).collect()
}

/// So that none of it is taken for markup.
fn text(plain: &str) -> String {
    format!(
        "\\&{}\n",
        plain.trim().replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq").replace('`', "\\(ga")
    )
}

fn entry(term: &str, meaning: &str) -> String {
    format!(".TP\n.B {}{}", text(term).replace('"', "\\(dq"), text(meaning))
}

fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!(".SH {title}\n{}", body.strip_prefix(".PP\n").unwrap_or(body)) }
}

fn page(source: &str, root: &clap::Command) -> (String, String) {
    let (head, body) = source.split_once('\n').unwrap_or((source, ""));
    let (file, summary) = head.split_once(' ').unwrap_or((head, ""));
    let (name, number) = file.rsplit_once('.').unwrap_or((file, "1"));
    let [mut description, mut examples, mut relatives] = [const { String::new() }; 3];
    for line in body.lines().filter(|line| !line.is_empty()) {
        match (
            line.strip_prefix("$ "),
            line.strip_prefix("* ").and_then(|line| line.split_once(": ")),
            line.strip_prefix("see: "),
        ) {
            (Some(example), ..) => examples += &text(example),
            (_, Some((term, meaning)), _) => description += &entry(term, meaning),
            (.., Some(names)) => relatives = text(names),
            _ => description += &format!(".PP\n{}", text(line)),
        }
    }
    let native = if name == "qspool" {
        Some(root)
    } else if number == "1" {
        name.strip_prefix("qspool-").and_then(|own| root.find_subcommand(own))
    } else {
        None
    };
    let (synopsis, options) =
        match (COMMANDS.iter().find(|(known, ..)| *known == name).map(|(.., outline)| outline()), native) {
            (Some(outline), _) => {
                let options =
                    outline.rows.iter().map(|(option, takes, help)| entry(&format!("{option} {takes}"), help));
                (text(&format!("{name} [options] {}", outline.operands)), options.collect())
            }
            (None, Some(command)) => (synopsis(command), arguments(command, name == "qspool")),
            (None, None) => Default::default(),
        };
    let summary = match native.and_then(clap::Command::get_about) {
        Some(about) if summary.is_empty() => about.to_string(),
        _ => summary.to_owned(),
    };
    let fields = OBJECTS
        .iter()
        .filter(|(own, _)| *own == name)
        .flat_map(|(_, kind)| Schema::of(*kind).fields)
        .map(field)
        .collect::<String>();
    let examples = if examples.is_empty() { examples } else { format!(".nf\n{examples}.fi\n") };
    let sections = [
        ("NAME", format!("{name} \\- {}", &text(&summary)[2..])),
        ("SYNOPSIS", synopsis),
        ("DESCRIPTION", description),
        ("OPTIONS", options),
        ("FIELDS", fields),
        ("EXAMPLES", examples),
        ("SEE ALSO", relatives),
    ];
    let head =
        format!(".\\\" {MARK}\n.TH {} {number} \"\" \"qspool {}\"\n", name.to_uppercase(), env!("CARGO_PKG_VERSION"));
    (format!("man/man{number}/{file}"), sections.iter().fold(head, |page, (title, body)| page + &section(title, body)))
}

fn usages(command: &clap::Command) -> Vec<String> {
    let usage = command.clone().render_usage().to_string();
    usage.trim_start_matches("Usage:").lines().map(|form| form.trim().to_owned()).collect()
}

fn synopsis(command: &clap::Command) -> String {
    Vec::from_iter(usages(command).iter().map(|form| text(form))).join(".br\n")
}

/// The subcommands of `qspool` itself have pages of their own.
fn arguments(command: &clap::Command, is_root: bool) -> String {
    let argument = |argument: &clap::Arg| {
        let short = argument.get_short().map_or(String::new(), |short| format!("-{short}, "));
        let choices: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let choices = if choices.is_empty() || !argument.get_action().takes_values() {
            String::new()
        } else {
            format!(": {}", choices.join(", "))
        };
        entry(
            &format!("{short}{argument}"),
            &format!("{}{choices}", argument.get_help().map_or("As the name says".to_owned(), ToString::to_string)),
        )
    };
    let subcommand = |own: &clap::Command| {
        let about = own.get_about().map_or(String::new(), ToString::to_string);
        if is_root {
            entry(own.get_name(), &about)
        } else {
            format!("{}.RS\n{}.RE\n", entry(&usages(own).join(" "), &about), arguments(own, false))
                .replace(".RS\n.RE\n", "")
        }
    };
    let own = command.get_arguments().filter(|argument| argument.get_id() != "help").map(argument);
    own.chain(command.get_subcommands().filter(|own| own.get_name() != "help").map(subcommand)).collect()
}

fn field(Field(name, default, shape): &Field) -> String {
    let takes = match shape {
        Shape::Text => "Text".to_owned(),
        Shape::Count => "A whole number".to_owned(),
        Shape::Integer => "An integer".to_owned(),
        Shape::Real => "A number".to_owned(),
        Shape::Bool => "TRUE or FALSE".to_owned(),
        Shape::Time => "Seconds, or h:m:s".to_owned(),
        Shape::Memory => "Bytes, perhaps with K, M, G or T".to_owned(),
        Shape::Choice(choices) => format!("One of {}", choices.join(", ")),
        Shape::Names | Shape::CommaNames => "A list of names".to_owned(),
        Shape::Pairs => "A list of name=value".to_owned(),
        Shape::Subordinates => "QUEUE[=SLOTS],... or slots=N(QUEUE[:SEQUENCE[:sr|lr]],...)".to_owned(),
    };
    entry(name, &format!("{takes}. Default: {default}"))
}
