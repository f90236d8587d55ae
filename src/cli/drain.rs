//! `qspool host drain`.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;

use super::change::change;
use super::{console, when};
use crate::client::Client;
use crate::model::time::Timestamp;
use crate::protocol::{InstanceView, Listing, Query, request};
use crate::syntax::host_names;
use crate::sys;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Drain {
    /// Names, ranges such as node[01-20], wildcards or host groups
    #[arg(required = true, value_name = "HOST")]
    names: Vec<String>,
    /// What users are told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Until then, jobs still start if their h_rt ends before: 18:00, 2027-03-29T16:00, or 2h from now
    #[arg(long, value_name = "TIME", value_parser = when::moment_ahead)]
    at: Option<Timestamp>,
    /// Return only once no job runs there and none can start
    #[arg(long)]
    wait: bool,
}

pub fn main(client: &mut Client, Drain { names, reason, at, wait }: Drain) -> Result<u8> {
    let hosts = host_names::expand(&names).map_err(|problem| anyhow!(problem))?;
    let status = change(client, request::Drain { hosts: hosts.clone(), reason, at })?;
    if wait {
        while !client
            .outlasting_absence(|client| client.list(of_hosts(&hosts)))
            .map_err(Into::into)
            .and_then(are_drained)?
        {
            std::thread::sleep(POLL_INTERVAL);
            client.check_spool_remains()?;
        }
        console::print("No job runs there now.\n")?;
    }
    Ok(status)
}

fn of_hosts(names: &[String]) -> Query {
    Query { with_hosts: Some(names.to_vec()), with_instances: true, ..Query::default() }
}

fn are_drained(Listing { hosts, instances, .. }: Listing) -> Result<bool> {
    let mut are_drained = true;
    // The first is the cluster as a whole.
    for host in hosts.iter().skip(1) {
        let Some(drain) = &host.drain else { bail!("{} has been resumed meanwhile", host.name) };
        let has_jobs = |view: &InstanceView| view.name.host == host.name && view.used > 0;
        are_drained &= drain.pending(sys::now()).is_none() && !instances.iter().any(has_jobs);
    }
    Ok(are_drained)
}
