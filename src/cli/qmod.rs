//! `qmod`.

use anyhow::Result;

use super::{console, no_operand, parse, usage};
use crate::client::Client;
use crate::protocol::Action::{self, ClearError, Disable, Enable, Reschedule, Suspend, Unsuspend};
use crate::protocol::Subject::{self, Either, Jobs, Queues};
use crate::protocol::{Command, request};
use crate::render::notices;
use crate::syntax::arguments;
use crate::syntax::options::{OptionError, Parsed, Table, Words, opt, push, set};

#[derive(Default)]
pub struct Options {
    commands: Vec<Command>,
    force: bool,
}

impl Options {
    fn add(&mut self, words: &mut Words, action: Action, subject: Subject) -> Parsed {
        push(&mut self.commands, [Command { action, subject, names: words.lists()? }])
    }

    fn tasks(&mut self, words: &mut Words) -> Parsed {
        let range = words.checked(arguments::task_range)?;
        let job = self.commands.last_mut().and_then(|command| command.names.last_mut());
        job.map(|job| *job += &format!(".{range}"))
            .ok_or_else(|| OptionError::Malformed("-t must follow the job that it is for".to_owned()))
    }
}

#[rustfmt::skip]
pub const QMOD: Table<Options> = Table { command: "qmod", operands: "", options: &[&[
    opt("-c", "jobs_or_queues", "clear the error state", |o, w| o.add(w, ClearError, Either)),
    opt("-cj", "job_list", "take jobs out of the error state", |o, w| o.add(w, ClearError, Jobs)),
    opt("-cq", "queue_list", "take queues out of the error state", |o, w| o.add(w, ClearError, Queues)),
    opt("-d", "queue_list", "start no further jobs there", |o, w| o.add(w, Disable, Queues)),
    opt("-e", "queue_list", "start jobs there again", |o, w| o.add(w, Enable, Queues)),
    opt("-f", "", "act whatever the state, and on jobs that may not rerun", |o, _| set(&mut o.force, true)),
    opt("-r", "jobs_or_queues", "stop and queue again", |o, w| o.add(w, Reschedule, Either)),
    opt("-rj", "job_list", "stop jobs and queue them again", |o, w| o.add(w, Reschedule, Jobs)),
    opt("-rq", "queue_list", "stop the jobs there and queue them again", |o, w| o.add(w, Reschedule, Queues)),
    opt("-s", "jobs_or_queues", "pause", |o, w| o.add(w, Suspend, Either)),
    opt("-sj", "job_list", "pause jobs", |o, w| o.add(w, Suspend, Jobs)),
    opt("-sq", "queue_list", "pause queues, with their jobs", |o, w| o.add(w, Suspend, Queues)),
    opt("-t", "task_range", "only these tasks of the job named before", Options::tasks),
    opt("-us", "jobs_or_queues", "resume", |o, w| o.add(w, Unsuspend, Either)),
    opt("-usj", "job_list", "resume jobs", |o, w| o.add(w, Unsuspend, Jobs)),
    opt("-usq", "queue_list", "resume queues, with their jobs", |o, w| o.add(w, Unsuspend, Queues)),
]] };

pub fn main(words: Words) -> Result<u8> {
    let mut options = Options::default();
    parse(&QMOD, &mut options, words, no_operand)?;
    if options.commands.is_empty() {
        return usage(&QMOD, "no option says what to do");
    }
    console::report(
        &Client::from_environment()?.ask(request::Control { commands: options.commands, force: options.force })?,
        notices::line,
        1,
    )
}
