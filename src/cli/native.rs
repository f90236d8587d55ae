//! `qspool SUBCOMMAND`: our own face.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use super::change::change;
use super::output::Output;
use super::{config, console, hosts, install, list, qconf, reports, spool};
use crate::client::Client;
use crate::model::config::{Kind, Mode};
use crate::protocol::{Change, QuotaQuery, request};
use crate::render::doctor::{self, Health};
use crate::render::form::Form;
use crate::render::{native, notices, usage};
use crate::syntax::options::Words;
use crate::sys;

/// Grid Engine's commands, with no set-up.
#[derive(Parser)]
#[command(
    name = "qspool",
    version,
    after_help = "Grid Engine's commands are subcommands too: `qspool qstat -f` is `qstat -f`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Submit a script, a command, or a task for each line of a file
    Submit(super::submit::Outline),
    /// List jobs, with their memory and time
    List(list::List),
    /// Say what a job waits for, or how it has ended
    Why {
        /// Its number or name
        job: String,
        #[command(flatten)]
        output: Output,
    },
    /// Wait until jobs have ended, and fail if a task has failed
    Wait(super::wait::Wait),
    /// Show a job's output and errors
    Logs(super::logs::Logs),
    /// Compare the memory and time that jobs asked for with what they used
    Efficiency(super::efficiency::Efficiency),
    /// Run a job's failed tasks again, and the jobs that never ran because of them
    Retry(super::retry::Outline),
    /// Open a shell, or run a command, within a running job
    Attach(super::attach::Attach),
    /// Move jobs ahead of your own other waiting jobs
    Front {
        /// Numbers, names or patterns
        #[arg(value_name = "JOB", required = true)]
        jobs: Vec<String>,
    },
    /// Watch hosts, queues, quotas, GPUs and jobs
    Top,
    /// Show each GPU, its job and its use
    Gpus(Output),
    /// Add, list, enable, disable and remove queues
    #[command(subcommand)]
    Queue(super::queues::Command),
    /// Show and change quota rules
    #[command(subcommand)]
    Quota(Quota),
    /// Change one setting, or the whole configuration as a YAML file
    #[command(subcommand)]
    Config(config::Command),
    /// Add, list, drain and remove execution hosts
    #[command(subcommand)]
    Host(hosts::Command),
    /// Make one scheduling pass, now
    Dispatch,
    /// Choose whether jobs start by themselves
    #[command(subcommand)]
    Scheduler(Scheduler),
    /// Install qsub, qstat and the others, with manual pages and completions
    Install(install::Install),
    /// Create a spool, share it with all users, or move it to this machine
    Init {
        /// Take the spool over from another machine; jobs that ran there count as lost
        #[arg(long)]
        adopt: bool,
        /// As root: open the spool to all users, and start its dispatcher
        #[arg(long)]
        shared: bool,
        /// Run all jobs on a host that is reached in this way, and none on this machine
        #[arg(long)]
        via: Option<hosts::Via>,
        /// That host's name [default: the partition's]
        #[arg(long, requires = "via")]
        name: Option<String>,
        #[command(flatten)]
        access: hosts::Access,
    },
    /// Run the scheduler in the foreground, as a service does
    Serve {
        /// Fail unless the spool is a shared one
        #[arg(long)]
        shared: bool,
    },
    /// Copy the spool, while jobs go on
    Backup {
        /// A folder that does not exist yet
        folder: PathBuf,
    },
    /// Show core-hours and GPU-hours by user, project or month
    Usage(reports::Usage),
    /// Replay past jobs under another configuration, and compare the waits
    Simulate(super::simulate::Simulate),
    /// Show who changed or deleted what, and what has failed
    Events(super::events::Events),
    /// Show where everybody stands under fair share
    Shares(Output),
    /// Show the scheduler's counters, rates and means
    Stats(reports::Stats),
    /// Measure jobs' use of the processor's cache, and keep heavy ones apart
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
        /// The name of a set of rules, new or not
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
    Edit {
        /// [default: all sets]
        set: Option<String>,
    },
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

/// The manual is read only for a help or an error, so that other commands start no slower for it.
fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|plain| {
        let with_examples = super::manual::help::with_examples(grammar()).try_get_matches().err();
        with_examples.unwrap_or(plain).exit()
    })
}

pub fn main() -> Result<u8> {
    let command = parse().command;
    let client = Client::from_environment;
    let text = match command {
        Command::Submit(options) => {
            return super::submit::copy_failed(&mut client()?, &options.retry_failed, options.hold);
        }
        Command::List(options) => return list::main(&mut client()?, options),
        Command::Why { job, output } => super::why::main(&mut client()?, &job, output.form())?,
        Command::Wait(options) => return super::wait::main(&mut client()?, options),
        Command::Logs(options) => return super::logs::main(&mut client()?, &options).map(|()| 0),
        Command::Retry(_) => return super::retry::main(Words::new(std::env::args_os().skip(2).map(sys::bytes))),
        Command::Efficiency(options) => return super::efficiency::main(&mut client()?, options).map(|()| 0),
        Command::Front { jobs } => return super::front::main(&mut client()?, &jobs),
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
            return console::print(native::quotas(
                &client.objects(Kind::QuotaSet, &[])?,
                &client.ask(request::Quotas(QuotaQuery::of_everyone()))?,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::manual::help;

    fn with_all_below(command: &clap::Command) -> Vec<&clap::Command> {
        command.get_subcommands().flat_map(with_all_below).chain([command]).collect()
    }

    #[test]
    fn each_subcommand_is_in_one_group() {
        let root = grammar();
        let mut grouped = Vec::from_iter(help::groups(&root).flat_map(|(_, group)| group).map(clap::Command::get_name));
        let mut all = Vec::from_iter(root.get_subcommands().map(clap::Command::get_name));
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }

    #[test]
    fn each_argument_is_explained() {
        for command in with_all_below(&grammar()) {
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{} {}", command.get_name(), argument.get_id());
            }
        }
    }

    #[test]
    fn each_help_has_examples_that_parse() {
        for command in with_all_below(&help::with_examples(grammar())) {
            let text = command.get_after_help().unwrap().to_string();
            let lines = text.split_once("Examples:").unwrap().1.lines();
            let examples = Vec::from_iter(lines.filter_map(|line| line.strip_prefix("  ")?.split_once("qspool ")));
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            // The option tables read these, and a shell the substitution.
            let is_for_clap =
                |words: &&str| ["submit", "retry", "wait $("].iter().all(|start| !words.starts_with(start));
            for words in examples.into_iter().map(|(_, words)| words).filter(is_for_clap) {
                let words = shell_words::split(&format!("qspool {words}")).unwrap();
                let without_redirection = words.iter().filter(|word| !word.starts_with('>'));
                assert!(Cli::try_parse_from(without_redirection).is_ok(), "{words:?}");
            }
        }
    }
}
