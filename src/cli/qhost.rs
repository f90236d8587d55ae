//! `qhost`.

use std::io::IsTerminal;

use anyhow::{Result, bail};

use super::{console, no_operand, parse};
use crate::client::Client;
use crate::protocol::{Query, States, request};
use crate::render::form::Form;
use crate::render::{Markup, Style, hosts};
use crate::syntax::arguments;
use crate::syntax::options::{Table, Words, opt, push, set};

#[derive(Default)]
pub struct Options {
    query: Query,
    style: Style,
    hosts: Vec<String>,
    jobs: bool,
    gpus: bool,
    markup: Markup,
}

#[rustfmt::skip]
pub const QHOST: Table<Options> = Table { command: "qhost", operands: "", options: &[&[
    opt("-F", "[resource,...]", "add what is left of resources", |o, w| set(&mut o.query.with_resources, Some(w.optional_lists()?))),
    opt("-gpu", "", "add each GPU, with its job and its use", |o, _| set(&mut o.gpus, true)),
    opt("-h", "host_list", "only these hosts", |o, w| push(&mut o.hosts, w.lists()?)),
    opt("-j", "", "add the jobs on each host", |o, _| set(&mut o.jobs, true)),
    opt("-json", "", "print JSON, as Univa does", |o, _| set(&mut o.markup, Markup::Json)),
    opt("-l", "resource[=value],...", "only hosts that have this free", |o, w| push(&mut o.query.host_resources, w.checked(arguments::resources)?)),
    opt("-ncb", "", "leave out sockets, cores and threads", |o, _| set(&mut o.style.no_binding, true)),
    opt("-q", "", "add the queues on each host", |o, _| set(&mut o.query.with_instances, true)),
    opt("-u", "user_list", "as -j, for these users' jobs", |o, w| push(&mut o.query.users, w.lists()?)),
    opt("-xml", "", "print XML", |o, _| set(&mut o.markup, Markup::Xml)),
]] };

pub fn main(words: Words) -> Result<u8> {
    let mut options = Options::default();
    parse(&QHOST, &mut options, words, no_operand)?;
    let Options { mut query, style, hosts, jobs, gpus, markup } = options;
    if gpus && markup != Markup::Text {
        bail!("-gpu prints only text; `qspool gpus --json` is for programs");
    }
    if jobs || !query.users.is_empty() {
        query.states = States { waiting: false, ..States::live() };
    }
    if query.users.is_empty() {
        query.users.push("*".to_owned());
    }
    let some_resources = query.with_resources.as_ref().is_some_and(|names| !names.is_empty());
    let mut client = Client::from_environment()?;
    let listing = client.list(Query { with_hosts: Some(hosts), ..query })?;
    console::print(match markup {
        Markup::Text => hosts::text(&listing, &style, some_resources),
        Markup::Xml => hosts::xml(&listing, &style),
        Markup::Json => hosts::json(&listing, &style),
    })?;
    // Scripts parse the hosts, so only a person gets the GPUs unasked.
    if gpus || (markup == Markup::Text && std::io::stdout().is_terminal() && console::is_watched()) {
        let mut cards = client.ask(request::Gpus)?;
        cards.retain(|card| listing.hosts.iter().any(|host| host.name == card.host));
        let table = crate::render::gpus::list(&cards, Form::Plain);
        if gpus {
            console::print(format!("\n{table}"))?;
        } else if !cards.is_empty() {
            console::complain(format_args!("\n{}", table.trim_end()));
        }
    }
    Ok(0)
}
