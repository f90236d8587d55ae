//! `qhost`.

use anyhow::Result;

use super::{console, no_operand, parse};
use crate::client::Client;
use crate::protocol::{Query, States};
use crate::render::{Markup, Style, hosts};
use crate::syntax::arguments;
use crate::syntax::options::{Table, Words, opt, push, set};

#[derive(Default)]
pub struct Options {
    query: Query,
    style: Style,
    hosts: Vec<String>,
    jobs: bool,
    markup: Markup,
}

#[rustfmt::skip]
pub const QHOST: Table<Options> = Table { command: "qhost", operands: "", options: &[&[
    opt("-F", "[resource,...]", "add what is left of resources", |o, w| set(&mut o.query.with_resources, Some(w.optional_lists()?))),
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
    let Options { mut query, style, hosts, jobs, markup } = options;
    if jobs || !query.users.is_empty() {
        query.states = States { waiting: false, ..States::live() };
    }
    if query.users.is_empty() {
        query.users.push("*".to_owned());
    }
    let some_resources = query.with_resources.as_ref().is_some_and(|names| !names.is_empty());
    let listing = Client::from_environment()?.list(Query { with_hosts: Some(hosts), ..query })?;
    console::print(match markup {
        Markup::Text => hosts::text(&listing, &style, some_resources),
        Markup::Xml => hosts::xml(&listing, &style),
        Markup::Json => hosts::json(&listing, &style),
    })?;
    Ok(0)
}
