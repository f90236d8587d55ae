//! `qspool queue`.

use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand};

use super::change::change;
use super::console;
use super::output::Output;
use crate::client::Client;
use crate::model::config::{Kind, Object};
use crate::protocol::{self, Action, Change, HostView, Query, QueueFilter, Subject, request};
use crate::render::native;
use crate::syntax::config::fresh;
use crate::syntax::config::schema::Schema;
use crate::syntax::config::shape::PerHost;
use crate::syntax::join;

#[derive(Subcommand)]
pub enum Command {
    /// Show each queue on each host
    List(Output),
    /// Make a queue like a new spool's all.q: on all hosts, with a slot for each core
    Add {
        /// Such as short.q
        name: String,
        /// Such as h_rt=1:0:0; the keys are those of queue_conf(5)
        #[arg(value_name = "KEY=VALUE")]
        settings: Vec<String>,
    },
    /// Remove queues in which no job runs
    Remove {
        /// Their names
        #[arg(required = true, value_name = "QUEUE")]
        names: Vec<String>,
    },
    /// Let jobs start there
    Enable(Queues),
    /// Let no further job start there; running ones go on
    Disable {
        #[command(flatten)]
        named: Queues,
        /// What users are told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

#[derive(Args)]
pub struct Queues {
    /// QUEUE, QUEUE@HOST or a wildcard
    #[arg(required = true)]
    queues: Vec<String>,
}

pub fn main(client: &mut Client, command: Command) -> Result<u8> {
    match command {
        Command::List(output) => {
            let instances = client.list(Query { with_instances: true, ..Query::default() })?.instances;
            console::print(native::queues(&instances, output.form())).map(|()| 0)
        }
        Command::Add { name, settings } => {
            let queue = described(client, &name, &settings)?;
            change(client, request::Configure(Change::Add(Kind::Queue, vec![queue])))
        }
        Command::Remove { names } => remove(client, names),
        Command::Enable(named) => switch(client, named.queues, Action::Enable, None),
        Command::Disable { named, reason } => switch(client, named.queues, Action::Disable, reason),
    }
}

fn switch(client: &mut Client, names: Vec<String>, action: Action, reason: Option<String>) -> Result<u8> {
    // One unknown name must leave the others as they are.
    for name in &names {
        client.list(Query {
            queues: QueueFilter { names: vec![name.clone()], ..Default::default() },
            ..Query::default()
        })?;
    }
    match reason {
        Some(reason) => change(client, request::Disable(names, reason)),
        None => {
            let commands = vec![protocol::Command { action, subject: Subject::Queues, names }];
            change(client, request::Control { commands, force: false })
        }
    }
}

fn described(client: &mut Client, name: &str, settings: &[String]) -> Result<Object> {
    let (schema, mut queue) = (Schema::of(Kind::Queue), fresh::queue(name, &client.config()?));
    let hosts = client.list(Query { with_hosts: Some(Vec::new()), ..Query::default() })?.hosts;
    queue.set("slots", one_for_each_core(&hosts).to_string());
    for setting in settings {
        let (key, value) =
            setting.split_once('=').with_context(|| format!("\"{setting}\" is not of the form KEY=VALUE"))?;
        schema.assign(&mut queue, key, value).map_err(|problem| anyhow!(problem))?;
    }
    Ok(queue)
}

/// A host that does not answer gets the first one's number.
fn one_for_each_core(hosts: &[HostView]) -> PerHost {
    let cores = |host: &HostView| {
        Some((host.name.clone(), host.readings.iter().find(|it| it.name == "num_proc")?.text.clone()))
    };
    let mut overrides = Vec::from_iter(hosts.iter().filter_map(cores));
    let default = overrides.first().map_or("1".to_owned(), |(_, cores)| cores.clone());
    overrides.retain(|(_, cores)| *cores != default);
    PerHost { default, overrides }
}

fn remove(client: &mut Client, names: Vec<String>) -> Result<u8> {
    let hopeless = client.ask(request::Hopeless)?;
    let status = change(client, request::Configure(Change::Remove(Kind::Queue, names)))?;
    let mut stranded = client.ask(request::Hopeless)?;
    stranded.retain(|job| hopeless.binary_search(job).is_err());
    if !stranded.is_empty() {
        console::complain(format_args!(
            "warning: these waiting jobs now have no queue; `qalter -q` gives them one: {:.200}",
            join(stranded, " ")
        ));
    }
    Ok(status)
}
