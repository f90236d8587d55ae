//! `qquota`.

use anyhow::Result;

use super::{console, no_operand, parse};
use crate::client::Client;
use crate::protocol::{QuotaQuery, request};
use crate::render::quotas;
use crate::syntax::options::{Table, Words, opt, push, set};

#[derive(Default)]
pub struct Options {
    query: QuotaQuery,
    xml: bool,
}

#[rustfmt::skip]
pub const QQUOTA: Table<Options> = Table { command: "qquota", operands: "", options: &[&[
    opt("-u", "user_list", "the rules for these users; * for all", |o, w| push(&mut o.query.members[QuotaQuery::USERS], w.lists()?)),
    opt("-P", "project_list", "only rules that concern these projects", |o, w| push(&mut o.query.members[QuotaQuery::PROJECTS], w.lists()?)),
    opt("-pe", "environment_list", "only rules that concern these parallel environments", |o, w| push(&mut o.query.members[QuotaQuery::ENVIRONMENTS], w.lists()?)),
    opt("-q", "queue_list", "only rules that concern these queues", |o, w| push(&mut o.query.members[QuotaQuery::QUEUES], w.lists()?)),
    opt("-h", "host_list", "only rules that concern these hosts or groups", |o, w| push(&mut o.query.members[QuotaQuery::HOSTS], w.lists()?)),
    opt("-l", "resource,...", "only limits on these resources", |o, w| push(&mut o.query.resources, w.lists()?)),
    opt("-xml", "", "print XML", |o, _| set(&mut o.xml, true)),
]] };

pub fn main(words: Words) -> Result<u8> {
    let mut options = Options::default();
    parse(&QQUOTA, &mut options, words, no_operand)?;
    let lines = Client::from_environment()?.ask(request::Quotas(options.query))?;
    console::print(if options.xml { quotas::xml(&lines) } else { quotas::text(&lines) })?;
    Ok(0)
}
