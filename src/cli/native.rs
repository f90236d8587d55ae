//! `qspool SUBCOMMAND`: our own face.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use super::change::change;
use super::output::Output;
use super::{config, console, follow, hosts, install, qconf, reports, spool};
use crate::client::Client;
use crate::model::config::{Kind, Mode};
use crate::protocol::{Change, QuotaQuery, request};
use crate::render::doctor::{self, Health};
use crate::render::form::Form;
use crate::render::native;
use crate::render::notices;
use crate::render::usage;
use crate::syntax::options::Words;
use crate::sys;

/// Grid Engine's commands, with no set-up.
#[derive(Parser)]
#[command(
    name = "qspool",
    version,
    after_help = "Each of Grid Engine's commands is a subcommand too: `qspool qstat -f` is `qstat -f`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Submit a script, a command, or a task for each line of a file
    Submit(super::submit::Outline),
    /// Show jobs, with their full names
    List(follow::List),
    /// Say what a job waits for, or how it has ended
    Why {
        /// Its number or name
        job: String,
        #[command(flatten)]
        output: Output,
    },
    /// Wait until jobs have ended; the exit status is that of the first task that has failed
    Wait(super::wait::Wait),
    /// Show a job's output and errors
    Logs(super::logs::Logs),
    /// Show the memory and time that jobs asked for and used, and what to ask for next time
    Efficiency(super::efficiency::Efficiency),
    /// Run failed tasks again under the same number, and all that never ran because of them
    Retry(super::retry::Outline),
    /// Open a shell, or run a command, within a running job
    Attach(super::attach::Attach),
    /// Put jobs ahead of your other waiting jobs, and of nobody else's
    Front {
        /// Numbers, names or patterns
        #[arg(value_name = "JOB", required = true)]
        jobs: Vec<String>,
    },
    /// Watch hosts, queues, quotas, GPUs and jobs
    Top,
    /// Show each GPU, its job and its use
    Gpus(Output),
    /// Add, show, enable, disable and remove queues
    #[command(subcommand)]
    Queue(super::queues::Command),
    /// Show and change quota rules
    #[command(subcommand)]
    Quota(Quota),
    /// Change one setting, or the whole configuration as a YAML file
    #[command(subcommand)]
    Config(config::Command),
    /// Add, show, drain and remove execution hosts
    #[command(subcommand)]
    Host(hosts::Command),
    /// Make one scheduling pass, now
    Dispatch,
    /// Choose whether jobs start by themselves
    #[command(subcommand)]
    Scheduler(Scheduler),
    /// Link qsub, qstat and the others to this binary, and write the manual pages and completions
    Install(install::Install),
    /// Create the spool now, as any first command would
    Init {
        /// Take the spool over from another machine, and give up the jobs that ran there
        #[arg(long)]
        adopt: bool,
        /// As root: open the spool to all users, and start its dispatcher
        #[arg(long)]
        shared: bool,
        /// Run jobs only there, and none on this machine
        #[arg(long)]
        via: Option<hosts::Via>,
        /// That host's name [default: the partition's]
        #[arg(long, requires = "via")]
        name: Option<String>,
        #[command(flatten)]
        access: hosts::Access,
    },
    /// Be the spool's dispatcher, in the foreground, until stopped
    Serve {
        /// Fail unless the spool is a shared one
        #[arg(long)]
        shared: bool,
    },
    /// Copy the spool as it is at one moment, while jobs go on
    Backup {
        /// A folder that does not exist yet
        folder: PathBuf,
    },
    /// Show the core-hours that jobs have occupied, beside those that they used
    Usage(reports::Usage),
    /// Replay past jobs under this or another configuration, and show the waits that follow
    Simulate(super::simulate::Simulate),
    /// Show who changed the configuration, closed a queue or deleted a job, and what has failed
    Events(super::events::Events),
    /// Show where everybody stands under fair share
    Shares(Output),
    /// Show the scheduler's counters, rates and means
    Stats(reports::Stats),
    /// Learn what jobs take of the processor's cache, and place them by it
    #[command(subcommand)]
    Cache(super::cache::Command),
    /// Check the set-up
    Doctor(Output),
}

#[derive(Subcommand)]
enum Quota {
    /// Show each rule, and how much of it is in use
    List(Output),
    /// Make an enabled set with this rule, or append the rule to the set
    Add {
        set: String,
        /// Such as 'users {*} to slots=2'
        #[arg(required = true)]
        rule: Vec<String>,
    },
    /// Remove a set, or one of its rules
    Remove {
        /// SET, SET/NUMBER or SET/NAME
        target: String,
    },
    /// Edit one set, or all, in $EDITOR
    Edit { set: Option<String> },
}

#[derive(Subcommand)]
enum Scheduler {
    /// Jobs start by themselves (the default)
    Auto,
    /// Jobs start only in `qspool dispatch`, and nothing stays in the background
    Manual,
    /// Show the mode and the dispatcher
    Status(Output),
}

/// For the manual and the completions.
pub fn grammar() -> clap::Command {
    Cli::command()
}

pub fn main() -> Result<u8> {
    let command = Cli::parse().command;
    let client = Client::from_environment;
    let text = match command {
        Command::Submit(options) => return follow::retry(&mut client()?, &options.retry_failed, options.hold),
        Command::List(options) => return follow::list(&mut client()?, options),
        Command::Why { job, output } => follow::why(&mut client()?, &job, output.form())?,
        Command::Wait(options) => return super::wait::main(&mut client()?, options),
        Command::Logs(options) => return super::logs::main(&mut client()?, &options).map(|()| 0),
        Command::Retry(_) => return super::retry::main(Words::new(std::env::args_os().skip(2).map(sys::bytes))),
        Command::Efficiency(options) => return super::efficiency::main(&mut client()?, options).map(|()| 0),
        Command::Front { jobs } => return follow::front(&mut client()?, &jobs),
        Command::Attach(options) => return super::attach::main(&mut client()?, options),
        Command::Top => return super::top::main(client()?).map(|()| 0),
        Command::Gpus(output) => crate::render::gpus::list(&client()?.ask(request::Gpus)?, output.form()),
        Command::Queue(command) => return super::queues::main(&mut client()?, command),
        Command::Quota(command) => return quota(&mut client()?, command),
        Command::Host(command) => return hosts::main(&mut client()?, command),
        Command::Config(command) => return config::main(&mut client()?, command),
        Command::Dispatch => native::dispatched(&client()?.ask(request::Dispatch)?),
        Command::Scheduler(command) => scheduler(&mut client()?, command)?,
        Command::Install(options) => return install::main(options, grammar()).map(|()| 0),
        Command::Init { adopt, shared, via, name, access } => {
            let host = match via {
                Some(via) => {
                    let name = name.or(access.partition.clone()).context("--via needs --partition or --name")?;
                    Some(hosts::Addition::tried(&[name], via, false, &access)?)
                }
                None => None,
            };
            let (mut client, text) = spool::init(shared, adopt)?;
            let status = host.map_or(Ok(0), |host| host.make_in_place_of_this_machine(&mut client))?;
            return console::print(text).map(|()| status);
        }
        Command::Serve { shared } => return spool::serve(shared).map(|()| 0),
        Command::Backup { folder } => spool::backup(&folder)?,
        Command::Usage(options) => reports::usage(options)?,
        Command::Simulate(options) => super::simulate::main(options)?,
        Command::Events(options) => return super::events::main(&mut client()?, options).map(|()| 0),
        Command::Shares(output) => usage::shares(client()?.ask(request::Shares)?.as_deref(), output.form()),
        Command::Stats(options) => reports::stats(options)?,
        Command::Cache(command) => super::cache::main(command)?,
        Command::Doctor(output) => {
            let findings = super::doctor::examine(&mut client()?);
            console::print(doctor::findings(&findings, output.form()))?;
            return Ok(findings.iter().any(|finding| finding.health == Health::Broken).into());
        }
    };
    console::print(text).map(|()| 0)
}

fn quota(client: &mut Client, command: Quota) -> Result<u8> {
    let wanted = match command {
        Quota::List(output) => {
            let mut everyone = QuotaQuery::default();
            everyone.members[0].push("*".to_owned());
            return console::print(native::quotas(
                &client.objects(Kind::QuotaSet, &[])?,
                &client.ask(request::Quotas(everyone))?,
                output.form(),
            ))
            .map(|()| 0);
        }
        Quota::Edit { set } => {
            return console::report(&qconf::edit_existing(client, Kind::QuotaSet, set.as_slice())?, notices::line, 1);
        }
        Quota::Add { set, rule } => Change::AddRule { set, rule: rule.join(" ") },
        Quota::Remove { target } => match target.split_once('/') {
            Some((set, rule)) => Change::RemoveRule { set: set.to_owned(), rule: rule.to_owned() },
            None => Change::Remove(Kind::QuotaSet, vec![target]),
        },
    };
    change(client, request::Configure(wanted))
}

fn scheduler(client: &mut Client, command: Scheduler) -> Result<String> {
    let form = match command {
        Scheduler::Status(output) => output.form(),
        Scheduler::Auto => {
            hosts::await_hosts_of_backup(client)?;
            client.ask(request::SetMode(Mode::Auto)).map(|_| Form::Plain)?
        }
        Scheduler::Manual => client.ask(request::SetMode(Mode::Manual)).map(|_| Form::Plain)?,
    };
    Ok(native::scheduler(&client.scheduler()?, form))
}
