//! Completions. Each shell's script only passes the words to `qspool __complete`, which knows the options and the spool.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::BString;

use super::manual::MARK;
use super::{COMMANDS, console};
use crate::client::Client;
use crate::model::config::{GLOBAL, Kind};
use crate::protocol::{Finished, Query, States};
use crate::syntax::options::{Outline, Row};
use crate::sys::layout::Layout;
use crate::sys::socket;

/// A word, and what it means.
type Candidate = (String, String);

/// What `qspool`'s own commands take: finished jobs too.
const ANY_JOB: &str = "any_job";

const BASH: &str = r#"_qspool() {
  # Bash splits words at @, = and colons too, so the line is split anew.
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  local typed=${words[${#words[@]} - 1]} candidate
  COMPREPLY=()
  while IFS=$'\t' read -r candidate _; do
    COMPREPLY+=("${candidate:${#typed}-${#2}}")
  done < <(qspool __complete "${words[@]}" 2>/dev/null)
  [[ ${COMPREPLY[0]:-} == *= ]] && compopt -o nospace
  return 0
}
complete -o default -F _qspool NAMES
"#;

const ZSH: &str = r#"local -a found
found=(${(f)"$(qspool __complete "${(@)words[1,CURRENT]}" 2>/dev/null)"})
(($#found)) || { _files; return }
found=(${${found//:/\\:}/$'\t'/:})
local -a open=(${(M)found:#[^:]##=(|:*)}) closed=(${found:#[^:]##=(|:*)})
_describe qspool closed -- open -S ''
"#;

const FISH: &str = r#"function __qspool_complete
    set -l typed (commandline -ct)
    qspool __complete (commandline -opc) "$typed" 2>/dev/null
end
complete -c NAME -n '__qspool_complete | string length -q' -f -a '(__qspool_complete)'
"#;

/// Each with its path below `share`. Bash and fish look for a file of each command's name.
pub fn scripts() -> Vec<(String, String)> {
    let names: Vec<_> = COMMANDS.iter().map(|(name, ..)| *name).chain(["qspool"]).collect();
    let all = names.join(" ");
    let own = |name: &&str| {
        [
            (
                format!("bash-completion/completions/{name}"),
                format!("# shellcheck shell=bash\n# {MARK}\n{}", BASH.replace("NAMES", &all)),
            ),
            (
                format!("fish/vendor_completions.d/{name}.fish"),
                format!("# {MARK}\nfor name in {all}\n    complete -c $name -e\nend\n")
                    + &FISH.replace("complete -c NAME", &format!("complete -c {}", names.join(" -c "))),
            ),
        ]
    };
    names
        .iter()
        .flat_map(own)
        .chain([("zsh/site-functions/_qspool".to_owned(), format!("#compdef {all}\n# {MARK}\n{ZSH}"))])
        .collect()
}

/// `words` are the command line up to the one being typed. With no candidate, the shell offers files.
/// `grammar` gives that of `qspool` itself.
pub fn main(words: &[BString], grammar: fn() -> clap::Command) -> Result<u8> {
    let words: Vec<String> = words.iter().map(ToString::to_string).collect();
    let Some((typed, [command, before @ ..])) = words.split_last() else { return Ok(0) };
    let outline = |name: &str| {
        COMMANDS.iter().find(|(known, ..)| *known == name.replace("submit", "qsub")).map(|(.., outline)| outline())
    };
    // In `--state=fa` the option counts as a word of its own.
    let glued = typed.split_once('=').map(|(option, _)| option).filter(|option| option.starts_with("--"));
    let (done, last) = typed.split_at(typed.rfind(',').or(glued.map(str::len)).map_or(0, |at| at + 1));
    let before = &[before, &Vec::from_iter(glued.map(str::to_owned))].concat();
    let is_native = before.get(1).unwrap_or(typed).starts_with("--");
    let candidates = match (
        outline(command.rsplit('/').next().unwrap_or_default()),
        before.first().and_then(|name| outline(name)),
    ) {
        (Some(outline), _) => of_table(&outline, before, last),
        (None, Some(outline)) if !is_native => of_table(&outline, &before[1..], last),
        (None, _) => of_native(grammar(), before, last),
    };
    let line =
        |(word, meaning): Candidate| format!("{done}{word}{}{meaning}\n", if meaning.is_empty() { "" } else { "\t" });
    console::print(candidates.into_iter().filter(|(word, _)| word.starts_with(last)).map(line).collect::<String>())
        .map(|()| 0)
}

fn of_table(outline: &Outline, before: &[String], typed: &str) -> Vec<Candidate> {
    let option =
        before.last().and_then(|last| outline.rows.iter().find(|row| row.name == last && !row.takes.is_empty()));
    match option {
        _ if typed.starts_with('-') => {
            let offered = outline.rows.iter().filter(|row| !row.is_refused);
            offered.map(|row| (row.name.to_owned(), row.help.to_owned())).collect()
        }
        // What `qconf` calls a name is of the kind that the option ends in.
        Some(Row { name, takes: "name" | "[name]" | "[model]", .. }) => {
            let kinds = [("prj", "project"), ("q", "queue"), ("p", "environment")];
            kinds.iter().find(|(end, _)| name.ends_with(end)).map_or(Vec::new(), |(_, kind)| values(kind))
        }
        Some(row) => values(row.takes),
        None => values(outline.operands),
    }
}

fn of_native(mut root: clap::Command, before: &[String], typed: &str) -> Vec<Candidate> {
    root.build();
    let command = before.iter().fold(&root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let text = |help: Option<&clap::builder::StyledStr>| help.map_or(String::new(), ToString::to_string);
    let is_last = |argument: &&clap::Arg| {
        let names = argument
            .get_long()
            .map(|long| format!("--{long}"))
            .into_iter()
            .chain(argument.get_short().map(|short| format!("-{short}")));
        argument.get_action().takes_values() && names.into_iter().any(|name| before.last() == Some(&name))
    };
    if typed.starts_with('-') {
        return command
            .get_arguments()
            .filter_map(|argument| Some((format!("--{}", argument.get_long()?), text(argument.get_help()))))
            .collect();
    }
    match command.get_arguments().find(is_last).or_else(|| command.get_positionals().next()) {
        Some(argument) if argument.get_possible_values().is_empty() => values(
            &argument
                .get_value_names()
                .and_then(<[_]>::first)
                .map_or(String::new(), |name| name.to_lowercase().replace("job", ANY_JOB)),
        ),
        Some(argument) => argument
            .get_possible_values()
            .iter()
            .map(|value| (value.get_name().to_owned(), text(value.get_help())))
            .collect(),
        None => {
            let foreign = if before.is_empty() { &COMMANDS[..] } else { &[] };
            let foreign = foreign.iter().map(|(name, ..)| ((*name).to_owned(), String::new()));
            command
                .get_subcommands()
                .map(|own| (own.get_name().to_owned(), text(own.get_about())))
                .chain(foreign)
                .collect()
        }
    }
}

/// By the words in which the help says what is taken.
fn values(takes: &str) -> Vec<Candidate> {
    let first = takes.split(' ').next().unwrap_or_default();
    if first.contains('|') && !first.contains('[') {
        return first.split('|').map(|choice| (choice.to_owned(), String::new())).collect();
    }
    if first.contains("path") || first.contains("file") {
        return Vec::new();
    }
    // Pressing Tab must not create a spool, nor wait for a master that is away.
    let is_there = |layout: &Layout| {
        if layout.site.is_some() { socket::knock(&layout.socket()).is_ok() } else { layout.folder.is_dir() }
    };
    let client = Client::from_environment().ok().filter(|client| is_there(&client.layout));
    let Some(mut client) = client else {
        return Vec::new();
    };
    let kinds = [
        ("queue", Kind::Queue),
        ("project", Kind::Project),
        ("resource", Kind::Complex),
        ("environment", Kind::Environment),
        ("host", Kind::Host),
        ("user", Kind::User),
    ];
    let mut found = BTreeSet::new();
    for (_, kind) in kinds.into_iter().filter(|(word, _)| first.contains(word)) {
        let objects = client.objects(kind, &[]).unwrap_or_default().into_iter().filter(|object| object.name != GLOBAL);
        found.extend(objects.map(|object| {
            (object.name + if kind == Kind::Complex && first.contains('=') { "=" } else { "" }, String::new())
        }));
    }
    if first.contains("job") {
        let finished = if first == ANY_JOB { Finished::Recent } else { Finished::None };
        let listing = client
            .list(Query { states: States { finished, ..States::live() }, ..Query::default() })
            .unwrap_or_default();
        found.extend(listing.rows.into_iter().map(|row| (row.job.to_string(), row.name.into())));
        found.extend(listing.finished.into_iter().map(|ending| (ending.job.to_string(), ending.name)));
    }
    found.into_iter().collect()
}
