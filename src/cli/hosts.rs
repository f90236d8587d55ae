//! `qspool host`, and `qspool init --via`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, Subcommand, ValueEnum};

use super::change::change;
use super::console;
use super::output::Output;
use crate::client::Client;
use crate::link::slurm::Tools;
use crate::link::ssh::Connection;
use crate::model::collections::InsertAll;
use crate::model::config::Kind;
use crate::model::details::Environment;
use crate::model::remote::{Gateway, Route};
use crate::protocol::{Change, Query, request};
use crate::render::native;
use crate::syntax::route;
use crate::sys::{self, machine};

#[derive(Subcommand)]
pub enum Command {
    /// Add a host, which joins @allhosts
    Add {
        name: String,
        /// How its jobs are run
        #[arg(long)]
        via: Via,
        #[command(flatten)]
        access: Access,
    },
    /// Show each host, and why one cannot be reached
    List(Output),
    /// Remove a host that runs no job, from all queues and groups too
    Remove {
        #[arg(value_name = "HOST")]
        name: String,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Via {
    /// On this machine
    Local,
    /// On another machine, over one SSH connection
    Ssh,
    /// As jobs in a partition of Slurm's
    Slurm,
}

#[derive(Args, Default, PartialEq)]
pub struct Access {
    /// Slurm's partition
    #[arg(long, requires = "via")]
    pub partition: Option<String>,
    /// What ssh connects to [default: the host's name]
    #[arg(long, value_name = "[USER@]HOST", requires = "via")]
    address: Option<String>,
    /// Its slots in all.q [default: one for each core there]
    #[arg(long, requires = "via")]
    slots: Option<u32>,
    /// Where qspool is on that side [default: where it is here]
    #[arg(long, value_name = "PATH", requires = "via")]
    qspool: Option<String>,
    /// For runs' files [default: /var/tmp over SSH; for Slurm the spool, which the nodes must then share]
    #[arg(long, requires = "via")]
    folder: Option<PathBuf>,
    /// Further options for sbatch or ssh
    #[arg(last = true, requires = "via")]
    options: Vec<String>,
}

pub fn main(client: &mut Client, command: Command) -> Result<u8> {
    match command {
        Command::Add { name, via, access } => change(client, request::Configure(addition(name, via, access)?)),
        Command::Remove { name } => change(client, request::Configure(Change::RemoveHost(name))),
        Command::List(output) => {
            let instances = client.list(Query { with_instances: true, ..Query::default() })?.instances;
            console::print(native::hosts(&client.objects(Kind::Host, &[])?, &instances, output.form())).map(|()| 0)
        }
    }
}

/// The host is tried first, so that a mistake shows now and changes nothing.
pub fn addition(name: String, via: Via, access: Access) -> Result<Change> {
    let slots = access.slots;
    let environment: Environment = if via == Via::Ssh {
        std::env::vars_os().map(|(name, value)| (sys::bytes(name), sys::bytes(value))).insert_all()
    } else {
        Environment::default()
    };
    let (via, found, gpus) = match route_to(&name, via, access)? {
        None => (route::LOCAL.to_owned(), None, 0),
        Some(wanted) => {
            let text = route::print(&wanted);
            route::parse(&text).map_err(|problem| anyhow!(problem))?;
            let tried = match Tools::of(&wanted) {
                Some(tools) => {
                    tools.check().and_then(|()| tools.survey()).map(|(sample, gpus)| (sample.processors, gpus))
                }
                None => Connection::open(&wanted, b"/", &environment).map(|(connection, _)| (connection.processors, 0)),
            };
            let (processors, gpus) = tried.map_err(|why| anyhow!("{name} was not added: {why}"))?;
            (text, Some(processors), gpus)
        }
    };
    Ok(Change::AddHost { name, via, slots: slots.or(found), gpus, replaces: None, environment })
}

pub fn add_in_place_of_this_machine(client: &mut Client, mut addition: Change) -> Result<u8> {
    let own = machine::host_name();
    if let Change::AddHost { replaces, .. } = &mut addition {
        *replaces = client.config()?.get(Kind::Host, &own).map(|_| own);
    }
    change(client, request::Configure(addition))
}

fn route_to(name: &str, via: Via, access: Access) -> Result<Option<Route>> {
    let text = |path: &Path| {
        Ok::<_, anyhow::Error>(
            std::path::absolute(path)?.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?.to_owned(),
        )
    };
    let find = |tool| sys::find_program(tool).with_context(|| format!("{tool} is not on PATH"));
    let (gateway, tool) = match (via, &access.partition, &access.address) {
        (Via::Local, ..) if access == Access { slots: access.slots, ..Access::default() } => return Ok(None),
        (Via::Local, ..) => bail!("a local host takes only --slots"),
        (Via::Ssh, None, address) => {
            (Gateway::Ssh { address: address.as_deref().unwrap_or(name).to_owned() }, find("ssh")?)
        }
        (Via::Ssh, Some(_), _) => bail!("--partition goes with --via slurm"),
        (Via::Slurm, Some(partition), None) => {
            let configuration = std::env::var_os("SLURM_CONF")
                .filter(|path| !path.is_empty())
                .map(|path| text(path.as_ref()))
                .transpose()?;
            (Gateway::Slurm { partition: partition.clone(), configuration }, find("sbatch")?.with_file_name(""))
        }
        (Via::Slurm, ..) => bail!("--via slurm needs --partition, and takes no --address"),
    };
    let program = access.qspool.map_or_else(|| text(&std::env::current_exe()?), Ok)?;
    Ok(Some(Route {
        gateway,
        options: access.options,
        tool: text(&tool)?,
        program,
        folder: access.folder.map(|path| text(&path)).transpose()?,
    }))
}
