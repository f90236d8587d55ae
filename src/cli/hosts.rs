//! `qspool host`, and `qspool init --via`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, Subcommand, ValueEnum};
use indexmap::IndexMap;

use super::change::change;
use super::console;
use super::output::Output;
use super::workers::Workers;
use crate::client::Client;
use crate::link::slurm::Tools;
use crate::link::ssh;
use crate::model::collections::InsertAll;
use crate::model::config::Kind;
use crate::model::details::Environment;
use crate::model::remote::{Gateway, Route};
use crate::protocol::{Change, LinkView, NewHost, Query, request};
use crate::render::native;
use crate::syntax::config::object::check_name;
use crate::syntax::{host_names, route};
use crate::sys::{self, membership, threads, user};

#[derive(Subcommand)]
pub enum Command {
    /// Add hosts, or change a Slurm host's workers; those that run jobs join @allhosts
    Add {
        /// Names, or ranges such as node[01-20]
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// How they are reached
        #[arg(long)]
        via: Via,
        /// People submit there, and it runs no jobs
        #[arg(long, conflicts_with = "slots")]
        login: bool,
        #[command(flatten)]
        access: Access,
    },
    /// Show each host, why one cannot be reached, and the workers in Slurm
    List(Output),
    /// Let no further job start on hosts, now or from some time on; running ones go on
    Drain(super::drain::Drain),
    /// Let jobs start on drained hosts again
    Resume {
        /// Names, ranges such as node[01-20], wildcards or host groups
        #[arg(required = true, value_name = "HOST")]
        names: Vec<String>,
    },
    /// Remove hosts that run no job, from all queues and groups too
    Remove {
        /// Names, or ranges such as node[01-20]
        #[arg(required = true, value_name = "HOST")]
        names: Vec<String>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Via {
    /// On the machine that has the spool
    Local,
    /// On another machine, over one SSH connection
    Ssh,
    /// As jobs in a partition of Slurm's
    Slurm,
}

#[derive(Args, Clone, Default, PartialEq)]
pub struct Access {
    /// Slurm's partition
    #[arg(long, requires = "via")]
    pub partition: Option<String>,
    /// What ssh connects to [default: the host's name]
    #[arg(long, value_name = "[USER@]HOST", requires = "via")]
    address: Option<String>,
    /// Its slots in all.q [default: what a queue gives it already, or else one for each core there]
    #[arg(long, requires = "via")]
    slots: Option<u32>,
    /// Where qspool is on that side [default: where it is here]
    #[arg(long, value_name = "PATH", requires = "via")]
    qspool: Option<String>,
    /// For runs' files [default: /var/tmp over SSH; for Slurm the spool, which the nodes must then share]
    #[arg(long, requires = "via")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    workers: Workers,
    /// Further options for sbatch or ssh
    #[arg(last = true, requires = "via")]
    options: Vec<String>,
}

/// So many hosts are tried side by side.
const TRIALS_AT_A_TIME: usize = 32;
/// How long `host add` waits for the links to the new hosts.
const LINK_PATIENCE: Duration = Duration::from_secs(60);
const AGENT_RESTART_TIME: Duration = Duration::from_secs(8);

pub fn main(client: &mut Client, command: Command) -> Result<u8> {
    match command {
        Command::Add { names, via, login, access } => {
            let names = host_names::expand(&names).map_err(|problem| anyhow!(problem))?;
            Addition::tried(&names, via, login, &access)?.make(client)
        }
        Command::Remove { names } => remove(client, host_names::expand(&names).map_err(|problem| anyhow!(problem))?),
        Command::Drain(options) => super::drain::main(client, options),
        Command::Resume { names } => {
            change(client, request::ResumeHosts(host_names::expand(&names).map_err(|problem| anyhow!(problem))?))
        }
        Command::List(output) => {
            let listing =
                client.list(Query { with_instances: true, with_hosts: Some(Vec::new()), ..Query::default() })?;
            let (hosts, links) = (client.objects(Kind::Host, &[])?, client.ask(request::LinkedHosts)?);
            let workers = client.ask(request::Workers)?;
            console::print(native::hosts(&hosts, &links, &workers, &listing, output.form())).map(|()| 0)
        }
    }
}

/// Hosts are tried first, so that a mistake shows now and changes nothing.
#[derive(Default)]
pub struct Addition {
    hosts: Vec<NewHost>,
    environment: Environment,
    /// For each host that has failed its trial.
    failures: Vec<String>,
    /// Those where the login does not lead to root.
    unprivileged: Vec<String>,
    keeps_submit_hosts: bool,
    is_single: bool,
    replaces: Option<String>,
}

impl Addition {
    /// It fails if no host has passed.
    pub fn tried(names: &[String], via: Via, is_login: bool, access: &Access) -> Result<Addition> {
        if is_login && via != Via::Ssh {
            bail!("--login goes with --via ssh");
        } else if names.len() > 1 && (via == Via::Slurm || access.address.is_some()) {
            bail!("--address and --via slurm go with one host");
        }
        let mut addition = Addition { is_single: names.len() == 1, ..Addition::default() };
        if via == Via::Ssh {
            addition.environment =
                std::env::vars_os().map(|(name, value)| (sys::bytes(name), sys::bytes(value))).insert_all();
        }
        let mut wanted = Vec::new();
        for name in names {
            check_name(Kind::Host, name).map_err(|problem| anyhow!(problem))?;
            let route = route_to(name, via, access.clone())?;
            let via = route.as_ref().map_or(route::LOCAL.to_owned(), route::print);
            route::parse(&via).map_err(|problem| anyhow!(problem))?;
            wanted.push((
                NewHost { name: name.clone(), via, is_login, slots: access.slots, ..NewHost::default() },
                route,
            ));
        }
        let environment = &addition.environment;
        let trials = threads::map_side_by_side(&wanted, TRIALS_AT_A_TIME, |(host, route)| match route {
            Some(route) => {
                try_host(host, route, environment).map_err(|why| format!("{} was not added: {why}", host.name))
            }
            None => Ok((host.clone(), None)),
        });
        for trial in trials {
            match trial {
                Ok((host, uid)) => {
                    addition.unprivileged.extend(uid.filter(|uid| *uid != user::ROOT).map(|_| host.name.clone()));
                    addition.hosts.push(host);
                }
                Err(failure) => addition.failures.push(failure),
            }
        }
        if addition.hosts.is_empty() { bail!(addition.failures.join("\n")) } else { Ok(addition) }
    }

    pub fn keeping_submit_hosts(self) -> Addition {
        Addition { keeps_submit_hosts: true, ..self }
    }

    pub fn make_in_place_of_this_machine(self, client: &mut Client) -> Result<u8> {
        let own = client.ask(request::Scheduler)?.host;
        let replaces = client.config()?.get(Kind::Host, &own).map(|_| own);
        Addition { replaces, ..self }.make(client)
    }

    /// Returns the exit status.
    pub fn make(self, client: &mut Client) -> Result<u8> {
        let Addition { hosts, environment, failures, unprivileged, keeps_submit_hosts, is_single, replaces } = self;
        for failure in &failures {
            console::complain(failure);
        }
        if !unprivileged.is_empty() && client.ask(request::Scheduler)?.shared {
            bail!("a shared spool must connect as root, and does not on {}. No host was added", unprivileged.join(" "));
        }
        let (earlier, is_over_ssh) = (client.ask(request::LinkedHosts)?, hosts.iter().any(NewHost::is_over_ssh));
        let addition = Change::AddHosts { hosts, environment, keeps_submit_hosts, is_single, replaces };
        let status = change(client, request::Configure(addition))?;
        let are_reached = !is_over_ssh || client.scheduler()?.pid.is_none() || await_links(client, &earlier)?;
        Ok(status.max(u8::from(!failures.is_empty() || !are_reached)))
    }
}

/// Returns it with what was found there, and the uid that a login over SSH has led to.
fn try_host(host: &NewHost, route: &Route, environment: &Environment) -> Result<(NewHost, Option<u32>), String> {
    let found = |processors, gpus| NewHost { processors: Some(processors), gpus, ..host.clone() };
    if let Some(tools) = Tools::of(route) {
        let (sample, gpus) = tools.check().and_then(|()| tools.survey())?;
        return Ok((found(sample.processors, gpus), None));
    }
    let greeting = ssh::connect(route, b"/", environment)?.1;
    if host.is_login && !greeting.is_full() {
        return Err("qspool there is too old for a login host".to_owned());
    }
    Ok((found(greeting.processors, 0), greeting.uid))
}

/// A machine knows that it belongs to the site only once its link has connected. Returns whether each new one has.
fn await_links(client: &mut Client, earlier: &[LinkView]) -> Result<bool> {
    let (began, is_new) = (Instant::now(), |name: &str| earlier.iter().all(|known| known.host != name));
    let mut links = client.ask(request::LinkedHosts)?;
    while links.iter().any(|link| !link.has_answered && is_new(&link.host)) && began.elapsed() < LINK_PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
        links = client.ask(request::LinkedHosts)?;
    }
    for names in namesakes(&links).into_iter().filter(|names| names.iter().any(|name| is_new(name))) {
        console::complain(format_args!("warning: these hosts are one machine: {}", names.join(" ")));
    }
    let mut are_reached = true;
    for (host, why) in links.iter().filter_map(|link| Some((&link.host, link.unreachable.as_ref()?))) {
        if is_new(host) {
            console::complain(format_args!("{host} was added, and cannot be reached: {why}"));
            are_reached = false;
        }
    }
    Ok(are_reached)
}

/// The names of each machine that has several.
pub fn namesakes(links: &[LinkView]) -> Vec<Vec<&str>> {
    let mut names = IndexMap::<_, Vec<_>>::new();
    for link in links {
        if let Some(machine) = &link.machine {
            names.entry(machine).or_default().push(link.host.as_str());
        }
    }
    names.into_values().filter(|names| names.len() > 1).collect()
}

fn remove(client: &mut Client, mut names: Vec<String>) -> Result<u8> {
    let earlier = client.ask(request::LinkedHosts)?;
    // A dispatcher of protocol 3 or earlier knows only the first form.
    let removal = if names.len() == 1 { Change::RemoveHost(names.remove(0)) } else { Change::RemoveHosts(names) };
    let status = change(client, request::Configure(removal))?;
    let left = client.ask(request::LinkedHosts)?;
    let is_untold = |link: &&LinkView| {
        client.layout.is_shared()
            && link.is_over_ssh
            && link.unreachable.is_some()
            && left.iter().all(|other| other.host != link.host)
    };
    for link in earlier.iter().filter(is_untold) {
        console::complain(format_args!(
            "warning: {} cannot be reached, so it was not told. If it comes back, end its jobs there and empty {}",
            link.host,
            membership::FOLDER
        ));
    }
    Ok(status)
}

/// After a restore the links need a moment, and so do agents that start again.
pub fn await_hosts_of_backup(client: &mut Client) -> Result<()> {
    let began = Instant::now();
    loop {
        let links = client.ask(request::LinkedHosts)?;
        let patience = if links.iter().all(|link| link.has_answered) { AGENT_RESTART_TIME } else { LINK_PATIENCE };
        if began.elapsed() >= patience || links.iter().all(|link| !link.is_awaited) {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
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
    let route = Route {
        gateway,
        options: access.options,
        tool: text(&tool)?,
        program,
        folder: access.folder.map(|path| text(&path)).transpose()?,
        pool: None,
    };
    Ok(Some(Route { pool: access.workers.pool(&route)?, ..route }))
}
