//! The manual pages: their text from `source`, and their options from the tables and the grammar that parse them.

mod fields;
pub mod help;
mod roff;
mod source;

use self::fields::FIELDS;
use self::source::{DESCRIPTION, EXAMPLES, Page, SEE_ALSO};
use super::COMMANDS;
use crate::syntax::options::Outline;

/// Tells our files from others' of the same name.
pub const MARK: &str = "Written by qspool install.";

/// These follow any headings of a page's own.
const CLOSING: [&str; 4] = ["EXIT STATUS", "ENVIRONMENT", "FILES", EXAMPLES];

/// The sections that come from a command's parser, as markup.
#[derive(Default)]
struct Usage {
    summary: Option<String>,
    synopsis: String,
    commands: String,
    options: String,
    refused: String,
}

/// Each with its path below `share`. `root` is the grammar of `qspool` itself.
pub fn pages(mut root: clap::Command) -> Vec<(String, String)> {
    root.build();
    let path = |page: &Page| format!("man/man{0}/{1}.{0}", page.number, page.name);
    source::pages().map(|page| (path(&page), markup(&page, &Usage::of(&page, &root)))).collect()
}

fn markup(page: &Page, usage: &Usage) -> String {
    let written = |heading: &str| roff::section(heading, &roff::blocks(page.under(heading)));
    let mut own = Vec::from_iter(page.blocks.iter().map(|(heading, _)| *heading));
    own.retain(|heading| !CLOSING.contains(heading) && ![DESCRIPTION, FIELDS, SEE_ALSO].contains(heading));
    own.dedup();
    let (title, version) = (page.name.to_uppercase(), env!("CARGO_PKG_VERSION"));
    [
        format!(".\\\" {MARK}\n.TH {title} {} \"\" \"qspool {version}\"\n", page.number),
        roff::section("NAME", &roff::title(page.name, usage.summary.as_deref().unwrap_or(page.summary))),
        roff::section("SYNOPSIS", &usage.synopsis),
        written(DESCRIPTION),
        roff::section("COMMANDS", &usage.commands),
        roff::section("OPTIONS", &usage.options),
        roff::section(FIELDS, &fields::section(page)),
        own.into_iter().chain(CLOSING).map(written).collect(),
        roff::section("REFUSED OPTIONS", &usage.refused),
        written(SEE_ALSO),
    ]
    .concat()
}

impl Usage {
    fn of(page: &Page, root: &clap::Command) -> Usage {
        let subcommand = page.name.strip_prefix("qspool-").and_then(|name| root.find_subcommand(name));
        if page.number != "1" {
            Usage::default()
        } else if let Some((.., outline)) = COMMANDS.iter().find(|(name, ..)| *name == page.name) {
            Usage::of_table(page.name, &outline())
        } else if let Some(command) = subcommand {
            Usage::of_subcommand(command)
        } else {
            Usage::of_root(root)
        }
    }

    fn of_table(name: &str, outline: &Outline) -> Usage {
        let mut usage =
            Usage { synopsis: roff::line(&format!("{name} [options] {}", outline.operands)), ..Usage::default() };
        for row in &outline.rows {
            let section = if row.is_refused { &mut usage.refused } else { &mut usage.options };
            *section += &roff::entry(&format!("{} {}", row.name, row.takes), row.help);
        }
        usage
    }

    fn of_subcommand(command: &clap::Command) -> Usage {
        let subcommands = command.get_subcommands().filter(|own| own.get_name() != "help");
        let entry = |own| roff::entry(&forms(own).join(" "), &about(own)) + &roff::indented(&arguments(own));
        Usage {
            summary: Some(about(command)),
            synopsis: synopsis(command),
            commands: subcommands.map(entry).collect(),
            options: arguments(command),
            refused: String::new(),
        }
    }

    /// Its subcommands have pages of their own.
    fn of_root(root: &clap::Command) -> Usage {
        let mut commands = String::new();
        for (heading, group) in help::groups(root) {
            commands += &roff::subheading(heading);
            commands.extend(group.into_iter().map(|own| roff::entry(own.get_name(), &about(own))));
        }
        Usage { synopsis: synopsis(root), commands, options: arguments(root), ..Usage::default() }
    }
}

fn about(command: &clap::Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn forms(command: &clap::Command) -> Vec<String> {
    let usage = command.clone().render_usage().to_string();
    usage.trim_start_matches("Usage:").lines().map(|form| form.trim().to_owned()).collect()
}

fn synopsis(command: &clap::Command) -> String {
    Vec::from_iter(forms(command).iter().map(|form| roff::line(form))).join(".br\n")
}

fn arguments(command: &clap::Command) -> String {
    let mut markup = String::new();
    for argument in command.get_arguments().filter(|argument| argument.get_long() != Some("help")) {
        let short = argument.get_short().map_or(String::new(), |short| format!("-{short}, "));
        let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
        if argument.get_action().takes_values() {
            let choices =
                Vec::from_iter(argument.get_possible_values().iter().map(|value| value.get_name().to_owned()));
            if !choices.is_empty() {
                meaning += &format!(". One of: {}", choices.join(", "));
            }
            if let [default] = argument.get_default_values() {
                meaning += &format!(" [default: {}]", default.display());
            }
        }
        markup += &roff::entry(&format!("{short}{argument}"), &meaning);
    }
    markup
}
