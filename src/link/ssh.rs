//! A link's one connection to its host, by the system's `ssh`.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flume::{Receiver, RecvTimeoutError, Sender};

use super::agent::{self, Greeting};
use super::caller::Callers;
use super::conversation::{self, Next, is_outdated};
use super::{Event, Link, LinkExit};
use crate::exec::role;
use crate::model::agent::Duties;
use crate::model::contact::Contact;
use crate::model::details::Environment;
use crate::model::remote::{Gateway, Route};
use crate::model::time::Backoff;
use crate::protocol::{LinkOrders, LinkReport};
use crate::sys::conduit::Conduit;
use crate::sys::membership::Membership;
use crate::sys::{self, machine, threads};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Between two looks at whether a host with an agent of the first release has been upgraded.
const UPGRADE_PAUSE: Backoff = Backoff { first: Duration::from_secs(5), longest: Duration::from_secs(120) };

/// Returns once the agent has greeted. It fails with the reason.
pub fn connect(route: &Route, folder: &[u8], environment: &Environment) -> Result<(Conduit, Greeting), String> {
    let Gateway::Ssh { address } = &route.gateway else { return Err("it is no SSH host".to_owned()) };
    let tool = || {
        let mut command = Command::new(&route.tool);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.envs(environment.iter().map(|(name, value)| (sys::os_str(name), sys::os_str(value))));
        command
    };
    let mut options = vec!["-o", "StrictHostKeyChecking=yes"];
    options.extend(route.options.iter().map(String::as_str));
    let mut ssh =
        sys::ssh::start(tool, &options, address, &[&route.program, role::AGENT, &String::from_utf8_lossy(folder)])
            .map_err(|error| format!("cannot start {}: {}", route.tool, sys::describe(&error)))?;
    let greeting = ssh.await_greeting(agent::greeting_reader())??;
    Ok((ssh, greeting))
}

/// The pause before connecting again doubles, until a connection has lasted.
fn next_pause(last: Duration, connected_for: Duration) -> Duration {
    if connected_for > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(last * 2) }
}

pub(super) fn keep(link: &Arc<Link>, inbox: &Receiver<Event>, route: &Route, mut orders: LinkOrders) -> LinkExit {
    let (mut pause, mut heard, mut stored_environment) = (FIRST_PAUSE, Instant::now(), orders.environment.clone());
    for number in 0.. {
        let (mut environment, began) = (stored_environment.clone(), Instant::now());
        for (name, path) in link.layout.session_variables() {
            environment.extend(std::fs::read_link(path).map(|value| (name.into(), sys::bytes(value))));
        }
        let _ = link.layout.show_spool_id(orders.spool);
        let why = match connect(route, &orders.folder, &environment) {
            Ok((mut ssh, greeting)) => {
                enrol_as_master(&orders, &greeting);
                let _watch = (!greeting.is_full()).then(|| watch_for_upgrade(link, route, environment));
                let (next, last_report) = conversation::hold(link, inbox, route, number, &ssh.stream, Callers::Named);
                heard = last_report.unwrap_or(heard);
                match next {
                    Next::Reconnect => ssh.last_words(),
                    Next::Renew => continue,
                    Next::Leave(departure) => return departure,
                }
            }
            Err(why) => why,
        };
        let report = LinkReport { unheard: heard.elapsed(), ..LinkReport::new(Some(Contact::Down(why)), Vec::new()) };
        match link.sync(report, Some(route)) {
            Ok(next) if is_outdated(link, &next) => return LinkExit::Upgrade,
            Ok(next) if link.is_needed(&next) => (stored_environment, orders) = (next.environment.clone(), next),
            _ => break,
        }
        pause = next_pause(pause, began.elapsed());
        inbox.drain();
        let _ = inbox.recv_timeout(pause);
    }
    LinkExit::Done
}

/// So that commands here find the spool without a variable too, as they do on the site's other machines.
fn enrol_as_master(orders: &LinkOrders, greeting: &Greeting) {
    if let Some(Duties { master, folder, generation, .. }) = orders.duties.clone()
        && orders.is_shared
        && greeting.machine.as_ref().is_some_and(|theirs| *theirs != machine::identity())
    {
        let (spool, folder) = (orders.spool, folder.into());
        let _ =
            Membership { spool, generation, master, folder, is_shared: true, remote_folder: None, has_folder: true }
                .enrol();
    }
}

/// An agent of the first release does not notice that its binary is replaced. The watch ends when its sender is dropped.
fn watch_for_upgrade(link: &Link, route: &Route, environment: Environment) -> Sender<()> {
    let ((watch, stopped), route, events) = (flume::unbounded(), route.clone(), link.events.clone());
    let _ = threads::spawn(move || {
        let mut looks = 0_u32;
        while stopped.recv_timeout(UPGRADE_PAUSE.after(looks)) == Err(RecvTimeoutError::Timeout) {
            if connect(&route, b"/", &environment).is_ok_and(|(_, greeting)| greeting.is_full()) {
                let _ = events.send(Event::Upgraded);
            }
            looks = looks.saturating_add(1);
        }
    });
    watch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_until_a_connection_lasts() {
        for (last, connected_for, next) in [(1, 0, 2), (4, 10, 8), (8, 0, 10), (10, 0, 10), (10, 11, 1)] {
            assert_eq!(next_pause(Duration::from_secs(last), Duration::from_secs(connected_for)).as_secs(), next);
        }
    }
}
