//! `qconf`.

mod show;
mod store;
mod table;

use anyhow::Result;

pub use self::store::edit_existing;
pub use self::table::QCONF;
use self::table::{Intent, Step};
use super::console::{self, Exit};
use super::{no_operand, parse, usage};
use crate::client::Client;
use crate::model::config::{Kind, Mode};
use crate::protocol::{Change, Happened, Notice, Report, request};
use crate::render::notices;
use crate::syntax::config;
use crate::syntax::options::Words;

pub fn main(words: Words) -> Result<u8> {
    let mut steps = Vec::new();
    parse(&QCONF, &mut steps, words, no_operand)?;
    if steps.is_empty() {
        return usage(&QCONF, "no option says what to do");
    }
    let mut client = Client::from_environment()?;
    steps.into_iter().try_fold(0, |status, step| Ok(status.max(take(&mut client, step)?)))
}

fn take(client: &mut Client, step: Step) -> Result<u8> {
    let text = match step {
        Step::Show(kind, names) => show::objects(client, kind, &names)?,
        Step::ShowNames(kind) => show::names(client, kind)?,
        Step::ShowEach(kind) => show::each(client, kind)?,
        Step::ShowEntries(names) => client.objects(Kind::Complex, &names)?.iter().map(config::print_entry).collect(),
        Step::ShowGroup { name, as_tree } => show::group(client, &name, as_tree)?,
        Step::ShowMatching { objects, field, value } => show::matching(client, &objects, &field, &value)?,
        Step::ShowTree => show::tree(client)?,
        Step::ShowNodes(paths) => return show::nodes(client, &paths),
        Step::ShowSchedulerHost => client.ask(request::Scheduler)?.host + "\n",
        Step::ShowEventClients => show::event_clients(client)?,
        Step::Nothing(complaint) => return Err(Exit::with(u8::from(!complaint.is_empty()), complaint).into()),
        Step::Load { intent, text, files, names } => {
            return announce(&store::load(client, intent, text, &files, &names)?);
        }
        Step::Editor { intent: Intent::Add, text, names } => return announce(&store::edit_new(client, text, &names)?),
        Step::Editor { intent: Intent::Modify, text, names } => return announce(&store::edit(client, text, &names)?),
        Step::RemoveDescribed(text, path) => return announce(&store::remove_described(client, text, path)?),
        Step::EditFromFile { edit, kind, file, targets } => {
            let fields = config::parse_fields(&console::read_file(&file)?);
            return announce(&client.ask(request::Configure(Change::Edit { kind, targets, edit, fields }))?);
        }
        Step::Dispatch => return client.ask(request::Dispatch).map(|_| 0).map_err(Into::into),
        Step::SetMode(mode) => {
            client.ask(request::SetMode(mode))?;
            console::complain(if client.scheduler()?.mode == Mode::Auto {
                "scheduler has been started"
            } else {
                "scheduler thread terminated"
            });
            return Ok(0);
        }
        Step::Configure(change) => return announce(&client.ask(request::Configure(change))?),
        Step::Control(control) => return announce(&client.ask(control)?),
        Step::ClearUsage(users) => return announce(&client.ask(request::ClearUsage(users))?),
    };
    console::print(text).map(|()| 0)
}

/// Grid Engine reports most successes on standard error, but not all.
fn announce(report: &Report) -> Result<u8> {
    for notice in &report.notices {
        match notice {
            Notice::Object { happened: Happened::Edited, .. }
            | Notice::Object { kind: Kind::QuotaSet | Kind::User, happened: Happened::Added, .. }
            | Notice::Object { kind: Kind::User, happened: Happened::Modified, .. }
            | Notice::Remark(_) => {
                console::print(notices::line(notice, report) + "\n")?;
            }
            _ => console::complain(notices::line(notice, report)),
        }
    }
    Ok(u8::from(report.notices.iter().any(Notice::is_failure)))
}
