//! What the commands' help takes from the manual: examples, and the groups of `qspool`'s subcommands.

use clap::Command;

use super::source::Page;

const GROUPS: [(&str, &[&str]); 5] = [
    ("For users: run jobs", &["submit", "wait", "retry", "attach", "front"]),
    ("For users: see what jobs do", &["list", "top", "why", "logs", "efficiency", "gpus"]),
    ("For administrators: set up", &["install", "init", "serve", "backup", "doctor"]),
    ("For administrators: configure", &["queue", "host", "quota", "config", "scheduler", "dispatch", "cache"]),
    ("For administrators: reports", &["usage", "shares", "stats", "events", "simulate"]),
];

/// The subcommands of `qspool`, under their groups' headings.
pub fn groups(root: &Command) -> impl Iterator<Item = (&'static str, Vec<&Command>)> {
    GROUPS
        .into_iter()
        .map(|(heading, names)| (heading, names.iter().filter_map(|name| root.find_subcommand(name)).collect()))
}

/// What ends the `-help` of one of Grid Engine's commands.
pub fn examples_for_table(command: &str) -> String {
    listed("examples:", "   ", &examples(command, command))
}

/// The grammar of `qspool`, with its subcommands in groups, and examples in each help.
pub fn with_examples(root: Command) -> Command {
    let styles = root.get_styles();
    let (header, literal, mut grouped) = (*styles.get_header(), *styles.get_literal(), String::new());
    for (heading, commands) in groups(&root) {
        grouped += &format!("{header}{heading}{header:#}\n");
        for command in commands {
            let about = command.get_about().cloned().unwrap_or_default();
            grouped += &format!("  {literal}{:<11}{literal:#} {about}\n", command.get_name());
        }
        grouped.push('\n');
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{grouped}{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    add_examples(root.help_template(template), "qspool", "qspool")
}

/// `typed` is how the command is called, and `page` the command whose page has its examples.
fn add_examples(command: Command, page: &str, typed: &str) -> Command {
    let header = *command.get_styles().get_header();
    let before = command.get_after_help().map_or(String::new(), |text| format!("{text}\n\n"));
    let examples = listed(&format!("{header}Examples:{header:#}"), "  ", &examples(page, typed));
    let pointer = format!("\nThe manual has more: man {}", page.replace(' ', "-"));
    command.after_help(before + &examples + &pointer).mut_subcommands(|subcommand| {
        let own = format!("{typed} {}", subcommand.get_name());
        add_examples(subcommand, if typed == "qspool" { &own } else { page }, &own)
    })
}

fn examples(page: &str, typed: &str) -> Vec<&'static str> {
    let page = Page::of_command(page);
    page.iter().flat_map(Page::examples).filter(|line| line.contains(typed)).collect()
}

fn listed(heading: &str, indent: &str, lines: &[&str]) -> String {
    lines.iter().fold(format!("{heading}\n"), |text, line| text + indent + line + "\n")
}
