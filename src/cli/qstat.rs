//! `qstat`, and `qselect`, which shares its ways to choose queues.

use crate::model::limits;
use std::env;

use anyhow::Result;

use super::console::{self, Exit};
use super::{dialect, no_operand, parse};
use crate::client::Client;
use crate::model::holds::Holds;
use crate::model::queue::Condition;
use crate::model::selection::JobName;
use crate::protocol::{Description, Finished, Listing, Query, States, request};
use crate::render::{self, Markup, Style};
use crate::syntax::job_list::job_tasks;
use crate::syntax::options::{Opt, Parsed, Table, Words, opt, push, set};
use crate::syntax::{arguments, join};

#[derive(Default)]
pub struct Options {
    query: Query,
    style: Style,
    states: Option<States>,
    jobs: Option<Vec<JobName>>,
    summary: bool,
    markup: Markup,
    /// The users come from an earlier source, and a further `-u` replaces them.
    has_default_users: bool,
}

impl Options {
    fn users(&mut self, words: &mut Words) -> Parsed {
        if std::mem::take(&mut self.has_default_users) {
            self.query.users.clear();
        }
        // Galaxy sends the quotes along.
        push(&mut self.query.users, words.lists()?.iter().map(|user| user.trim_matches('"').to_owned()))
    }

    fn jobs(&mut self, words: &mut Words) -> Parsed {
        let jobs: Vec<_> = words
            .optional_lists()?
            .iter()
            .map(|name| job_tasks(name).map_or_else(|_| number_in_front(name), |named| named.job))
            .collect();
        push(self.jobs.get_or_insert_default(), jobs)
    }

    fn grouping(&mut self, words: &mut Words) -> Parsed {
        let letters = words.parsed(|text| {
            if text.chars().all(|letter| "cdt,".contains(letter)) {
                Ok(text.to_owned())
            } else {
                Err("it takes c, d or t".to_owned())
            }
        })?;
        self.summary |= letters.contains('c');
        self.style.each_task |= letters.contains('d');
        self.style.each_slot |= letters.contains('t');
        Ok(())
    }
}

/// Grid Engine looks at nothing behind a job's number and a dot.
fn number_in_front(name: &str) -> JobName {
    let number = name.split_once('.').and_then(|(number, _)| number.parse().ok());
    number.map_or(JobName::Pattern(name.to_owned()), JobName::Number)
}

fn states(mut text: &str) -> Result<States, String> {
    let holds = [
        ("hu", Holds::USER),
        ("ho", Holds::OPERATOR),
        ("hs", Holds::SYSTEM),
        ("hd", Holds::TASKS),
        ("hj", Holds::JOBS),
        ("ha", Holds::TIME),
        ("h", Holds::all()),
    ];
    let mut states = States::default();
    while !text.is_empty() {
        if let Some((rest, kinds)) = holds.iter().find_map(|(word, kinds)| Some((text.strip_prefix(word)?, *kinds))) {
            (text, states.held) = (rest, states.held | kinds);
            continue;
        }
        match text.as_bytes()[0] {
            b'p' => states.waiting = true,
            b'r' => states.running = true,
            b's' => states.suspended = true,
            b'z' => states.finished = Finished::Recent,
            b'a' => states = States { finished: states.finished, ..States::live() },
            _ => return Err("it takes p, r, s, z, h, hu, ho, hs, hd, hj, ha and a".to_owned()),
        }
        text = &text[1..];
    }
    Ok(states)
}

/// No instance is ever ambiguous (`c`) or orphaned (`o`), since such a configuration is refused.
fn conditions(text: &str) -> Result<Condition, String> {
    let flag = |letter| {
        Condition::LETTERS
            .iter()
            .find(|(known, _)| *known == letter)
            .map(|(_, flag)| *flag)
            .or("co".contains(letter).then(Condition::empty))
    };
    text.chars()
        .map(flag)
        .collect::<Option<_>>()
        .ok_or_else(|| "the states are a, c, d, o, s, u, A, C, D, E and S".to_owned())
}

#[rustfmt::skip]
const QUEUES: &[Opt<Options>] = &[
    opt("-l", "resource[=value],...", "only queues that have this free", |o, w| push(&mut o.query.queues.resources, w.checked(arguments::resources)?)),
    opt("-pe", "environment_list", "only queues that offer one of these", |o, w| push(&mut o.query.queues.environments, w.list()?)),
    opt("-qs", "a|c|d|o|s|u|A|C|D|E|S", "only queues in one of these states, as -f shows them", |o, w| set(&mut o.query.queues.condition, Some(w.parsed(conditions)?))),
    opt("-U", "user_list", "only queues that these users may use", |o, w| push(&mut o.query.queues.users, w.list()?)),
];

#[rustfmt::skip]
const LISTING: &[Opt<Options>] = &[
    opt("-explain", "a|c|A|E", "say why queues are overloaded (a, A), misconfigured (c) or in error (E)", |o, w| { o.style.by_instance = true; set(&mut o.style.explain, w.parsed(conditions)?) }),
    opt("-ext", "", "add projects, usage and tickets", |o, _| set(&mut o.style.extended, true)),
    opt("-f", "", "list queues, each with its jobs", |o, _| set(&mut o.style.by_instance, true)),
    opt("-F", "[resource,...]", "as -f, with what is left of resources", |o, w| { o.style.by_instance = true; set(&mut o.query.with_resources, Some(w.optional_lists()?)) }),
    opt("-g", "c|d|t", "c: sums for each queue; d: a line for each array task; t: a line for each slot", Options::grouping),
    opt("-j", "[job_list]", "all about these jobs, or why jobs wait", Options::jobs),
    opt("-json", "", "print JSON, as Univa does", |o, _| set(&mut o.markup, Markup::Json)),
    opt("-ncb", "", "leave out core bindings", |o, _| set(&mut o.style.no_binding, true)),
    opt("-ne", "", "with -f: leave out queues that have no jobs", |o, _| set(&mut o.style.hide_empty, true)),
    opt("-nenv", "", "Univa's: with -j, leave out the environment", |o, _| set(&mut o.style.no_environment, true)),
    opt("-pri", "", "add the parts of each priority", |o, _| set(&mut o.style.priority, true)),
    opt("-q", "queue_list", "only these queues", |o, w| set(&mut o.query.queues.names, w.lists()?)),
    opt("-r", "", "add each job's requests", |o, _| set(&mut o.query.with_requests, true)),
    opt("-s", "p|r|s|z|h[uosdja]|a", "only pending (p), running (r), suspended (s), finished (z) or held (h) jobs; a: all", |o, w| set(&mut o.states, Some(w.parsed(states)?))),
    opt("-t", "", "as -g t, with the columns for tasks", |o, _| { o.style.each_slot = true; set(&mut o.style.task_columns, true) }),
    opt("-u", "user_list", "the jobs of these users; * for all", Options::users),
    opt("-urg", "", "add the parts of each urgency", |o, _| set(&mut o.style.urgency, true)),
    opt("-xml", "", "print XML", |o, _| set(&mut o.markup, Markup::Xml)),
];

/// Here, unlike in `qstat`, several `-q` add up.
const SELECTING: &[Opt<Options>] =
    &[opt("-q", "queue_list", "only these queues", |o, w| push(&mut o.query.queues.names, w.lists()?))];

pub const QSTAT: Table<Options> = Table { command: "qstat", operands: "", options: &[QUEUES, LISTING] };
pub const QSELECT: Table<Options> = Table { command: "qselect", operands: "", options: &[QUEUES, SELECTING] };

pub fn main(words: Words) -> Result<u8> {
    let (mut client, mut options) = (Client::from_environment()?, Options::default());
    super::read_defaults(&QSTAT, &mut options, &mut client, "sge_qstat", |options| options.has_default_users = true)?;
    parse(&QSTAT, &mut options, words, no_operand)?;
    let Options { mut query, mut style, states, jobs, summary, markup, .. } = options;
    if let Some(jobs) = jobs {
        return describe(&mut client, jobs, style, markup);
    }
    query.states = if summary { States::default() } else { states.unwrap_or_else(States::live) };
    query.with_instances = style.by_instance || summary;
    query.with_standing = style.extended || style.urgency || style.priority;
    let listing = client.list(query)?;
    style.queue_width = queue_width(&listing);
    style.name_width = name_width(&listing);
    console::print_in_pieces(|sink| match (summary, markup) {
        (true, Markup::Text) => render::summary::text(&listing.instances, &style),
        (true, Markup::Xml) => render::summary::xml(&listing.instances, &style),
        (true, Markup::Json) => render::json::summary(&listing.instances),
        (false, Markup::Text) => render::listing::render(&listing, &style, sink),
        (false, Markup::Xml) => render::listing_xml::render(&listing, &style, sink),
        (false, Markup::Json) => render::json::listing(&listing, &style),
    })?;
    Ok(0)
}

/// The variable is a width, or -1 for that of the longest entry.
fn column_width(variable: &str, usual: usize, lengths: impl Iterator<Item = usize>) -> usize {
    match env::var(variable).ok().and_then(|text| text.parse::<i32>().ok()) {
        Some(-1) => lengths.fold(usual, usize::max).min(limits::COLUMN),
        Some(width) => (width.max(10) as usize).min(limits::COLUMN),
        None => usual,
    }
}

fn queue_width(listing: &Listing) -> usize {
    let of_runs = listing.rows.iter().flat_map(|row| &row.run).map(|run| &run.grant.master.instance);
    let names = listing.instances.iter().map(|view| &view.name).chain(of_runs);
    column_width("SGE_LONG_QNAMES", 30, names.map(|name| name.to_string().len()))
}

fn name_width(listing: &Listing) -> usize {
    let finished = listing.finished.iter().map(|ending| ending.name.as_str());
    let names = listing.rows.iter().map(|row| row.name.as_str()).chain(finished);
    column_width("SGE_LONG_JOB_NAMES", 10, names.map(|name| name.chars().count()))
}

fn describe(client: &mut Client, jobs: Vec<JobName>, mut style: Style, markup: Markup) -> Result<u8> {
    let mut found = client.ask(request::Describe(jobs.clone()))?;
    style.dialect = dialect::from_environment()?.unwrap_or(found.dialect);
    if style.no_environment {
        for Description { details, .. } in &mut found.jobs {
            (details.exported, details.variables) = Default::default();
        }
    }
    let is_unknown = found.jobs.is_empty() && !jobs.is_empty();
    let has_states = markup == Markup::Json || (markup == Markup::Text && style.dialect.is_successor());
    let mut rows = Vec::new();
    if has_states && !found.jobs.is_empty() {
        let (users, states) = (vec!["*".to_owned()], States::live());
        let jobs = found.jobs.iter().map(|description| JobName::Number(description.job.id)).collect();
        rows = client.list(Query { users, states, jobs, with_standing: true, ..Query::default() })?.rows;
    }
    let rows = render::job::RowsByJob::new(&rows);
    console::print(match markup {
        Markup::Json => render::json::described(&found, &rows),
        Markup::Xml if jobs.is_empty() => render::job_xml::reasons(&found),
        Markup::Xml if is_unknown => render::job_xml::unknown(&jobs),
        Markup::Xml => render::job_xml::described(&found),
        Markup::Text if jobs.is_empty() => render::job::reasons(&found),
        Markup::Text => render::job::described(&found, &rows, &style),
    })?;
    if is_unknown && markup != Markup::Xml {
        return Err(Exit::with(1, format!("Following jobs do not exist: \n{}", join(&jobs, ", "))).into());
    }
    Ok(0)
}

pub fn qselect(words: Words) -> Result<u8> {
    let mut options = Options::default();
    parse(&QSELECT, &mut options, words, no_operand)?;
    let instances = Client::from_environment()?.list(Query { with_instances: true, ..options.query })?.instances;
    console::print(instances.iter().map(|view| format!("{}\n", view.name)).collect::<String>())?;
    if instances.is_empty() { Err(Exit::with(1, "qselect: no queue matches").into()) } else { Ok(0) }
}
