//! A link's one connection to its host, by the system's `ssh`.

use std::io;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flume::{Receiver, RecvTimeoutError, Sender};

use super::agent::{self, Greeting};
use super::caller::Caller;
use super::wire::Wire;
use super::{Departure, Event, Link, relay};
use crate::exec::role;
use crate::model::agent::Duties;
use crate::model::contact::Contact;
use crate::model::details::Environment;
use crate::model::remote::{Gateway, Route};
use crate::model::time::Backoff;
use crate::protocol::{LinkOrders, LinkReport, Message};
use crate::sys::membership::Membership;
use crate::sys::ssh::Ssh;
use crate::sys::{self, machine, process, threads};

/// Unless the spool says otherwise. An agent reports far more often than this.
const SILENCE: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long an agent gets to act on its last orders.
const FAREWELL_TIME: Duration = Duration::from_millis(200);
const DISMISSAL_TIME: Duration = Duration::from_secs(5);
/// Between two looks at whether a host with an agent of the first release has been upgraded.
const UPGRADE_PAUSE: Backoff = Backoff { first: Duration::from_secs(5), longest: Duration::from_secs(120) };

/// Returns once the agent has greeted. It fails with the reason.
pub fn connect(route: &Route, folder: &[u8], environment: &Environment) -> Result<(Ssh, Greeting), String> {
    let Gateway::Ssh { address } = &route.gateway else { return Err("it is no SSH host".to_owned()) };
    let tool = || {
        let mut command = Command::new(&route.tool);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.envs(environment.iter().map(|(name, value)| (sys::os_str(name), sys::os_str(value))));
        command
    };
    let mut options = vec!["-o", "StrictHostKeyChecking=yes"];
    options.extend(route.options.iter().map(String::as_str));
    let mut ssh = Ssh::start(tool, &options, address, &[&route.program, role::AGENT, &String::from_utf8_lossy(folder)])
        .map_err(|error| format!("cannot start {}: {}", route.tool, sys::describe(&error)))?;
    let greeting = ssh.await_greeting(agent::greeting_reader())??;
    Ok((ssh, greeting))
}

/// The pause before connecting again doubles, until a connection has lasted.
fn next_pause(last: Duration, connected_for: Duration) -> Duration {
    if connected_for > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(last * 2) }
}

pub(super) fn keep(link: &Arc<Link>, inbox: &Receiver<Event>, route: &Route, mut orders: LinkOrders) -> Departure {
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
                let mut conversation = Conversation::new(number, Instant::now());
                let next = match attach(link, number, &ssh.stream) {
                    Ok(wire) => converse(link, inbox, route, &mut conversation, &wire),
                    Err(_) => Next::Reconnect,
                };
                let _ = link.wire.lock().map(|mut wire| wire.take());
                if conversation.report.contact.is_some() {
                    heard = conversation.heard;
                }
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
            Ok(next) if is_outdated(link, &next) => return Departure::Upgrade,
            Ok(next) if link.is_needed(&next) => (stored_environment, orders) = (next.environment.clone(), next),
            _ => break,
        }
        pause = next_pause(pause, began.elapsed());
        inbox.drain();
        let _ = inbox.recv_timeout(pause);
    }
    Departure::Done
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

fn is_outdated(link: &Link, orders: &LinkOrders) -> bool {
    orders.is_up_to_date && !link.streams.has_lasting() && process::replacement().is_some()
}

fn attach(link: &Arc<Link>, number: u64, stream: &UnixStream) -> io::Result<Arc<Wire>> {
    let (wire, input) = (Wire::new(stream.try_clone()?, 0)?, stream.try_clone()?);
    let _ = link.wire.lock().map(|mut shared| shared.replace(wire.clone()));
    let (link, listening, is_shared) = (link.clone(), wire.clone(), link.layout.is_shared());
    threads::spawn(move || {
        listening.listen(input, |message| match message {
            Message::Report(report) => _ = link.events.send(Event::Agent(number, Some(Box::new(report)))),
            Message::Open(id, user) => {
                let attach =
                    || UnixStream::pair().and_then(|(ours, theirs)| listening.attach(id, theirs, None).map(|()| ours));
                // In a shared spool, a stream without a user would have root's rights.
                if user.is_some() != is_shared
                    || !relay::serve(&link, Caller { user, host: Some(link.name.clone()) }, attach)
                {
                    listening.send(Message::Close(id));
                }
            }
            _ => {}
        });
        let _ = link.events.send(Event::Agent(number, None));
    })?;
    Ok(wire)
}

/// What a link does once a connection is over.
enum Next {
    Reconnect,
    /// At once, for an agent of a newer release or in another role.
    Renew,
    Leave(Departure),
}

fn converse(link: &Link, inbox: &Receiver<Event>, route: &Route, conversation: &mut Conversation, wire: &Wire) -> Next {
    let runs_jobs = |orders: &LinkOrders| orders.duties.as_ref().is_none_or(|duties| duties.runs_jobs);
    let mut last = None::<LinkOrders>;
    loop {
        let mut orders = match link.sync(conversation.take_report(), Some(route)) {
            // Another spool has taken the place of this link's.
            Ok(orders) if last.as_ref().is_some_and(|last| last.spool != orders.spool) => {
                return Next::Leave(Departure::Done);
            }
            // An agent keeps the role that it has started with.
            Ok(orders) if last.as_ref().is_some_and(|last| runs_jobs(last) != runs_jobs(&orders)) => {
                return Next::Renew;
            }
            Ok(orders) => orders,
            // Sessions and tasks go on. The agent reports its runs again, and hears that its link lives.
            Err(Departure::Unanswered) => match last.take() {
                Some(last) => LinkOrders { is_up_to_date: false, ..last },
                None => return Next::Leave(Departure::Unanswered),
            },
            Err(Departure::Dismissed) => {
                wire.send(Message::Orders(Box::new(LinkOrders { is_dismissed: true, ..LinkOrders::default() })));
                let began = Instant::now();
                // An idle agent may have been silent for longer than this waits.
                conversation.heard = began;
                while began.elapsed() < DISMISSAL_TIME && conversation.listen(inbox, DISMISSAL_TIME) {}
                return Next::Leave(Departure::Dismissed);
            }
            Err(departure) => return Next::Leave(departure),
        };
        // The environment is for `ssh`, and nothing for the other side to see.
        orders.environment.clear();
        let next = if conversation.may_leave(link.is_needed(&orders)) {
            Some(Next::Leave(Departure::Done))
        } else if !orders.visits.is_empty() || orders.runs.iter().any(|run| !run.remote.has_begun) {
            // It may be a session, whose stream has yet to come.
            None
        } else if is_outdated(link, &orders) {
            Some(Next::Leave(Departure::Upgrade))
        } else {
            (conversation.has_newer_agent && !link.streams.has_lasting()).then_some(Next::Renew)
        };
        let silence = orders.duties.as_ref().map_or(SILENCE, |duties| duties.silence);
        let (launches, visits) = (std::mem::take(&mut orders.launches), std::mem::take(&mut orders.visits));
        wire.send(Message::Orders(Box::new(LinkOrders { launches, visits, ..orders.clone() })));
        last = Some(orders);
        if let Some(next) = next {
            let _ = inbox.recv_timeout(FAREWELL_TIME);
            return next;
        } else if !conversation.listen(inbox, silence) {
            return Next::Reconnect;
        }
    }
}

/// What the agent on one connection has said so far.
struct Conversation {
    number: u64,
    report: LinkReport,
    heard: Instant,
    /// The host's binary is no longer the one that this agent runs.
    has_newer_agent: bool,
}

impl Conversation {
    fn new(number: u64, began: Instant) -> Conversation {
        Conversation { number, report: LinkReport::default(), heard: began, has_newer_agent: false }
    }

    /// The spool hears of the runs and the samples once, and of the contact each time.
    fn take_report(&mut self) -> LinkReport {
        let LinkReport { contact, runs, cache_rows, .. } = &mut self.report;
        LinkReport { cache_rows: std::mem::take(cache_rows), ..LinkReport::new(contact.clone(), std::mem::take(runs)) }
    }

    /// A link leaves only once the agent has answered, and has thus had its orders.
    fn may_leave(&self, is_needed: bool) -> bool {
        !is_needed && self.report.contact.is_some()
    }

    /// Waits for news and takes in all that there is. Returns whether the connection lives.
    fn listen(&mut self, inbox: &Receiver<Event>, silence: Duration) -> bool {
        let first = silence.checked_sub(self.heard.elapsed()).and_then(|left| inbox.recv_timeout(left).ok());
        // A slow spool may have kept the link from its inbox, which is no silence of the agent's.
        let Some(first) = first.or_else(|| inbox.try_iter().find(|event| matches!(event, Event::Agent(..)))) else {
            return false;
        };
        for event in [first].into_iter().chain(inbox.try_iter()) {
            match event {
                Event::Agent(from, Some(mut latest)) if from == self.number => {
                    latest.cache_rows.splice(..0, std::mem::take(&mut self.report.cache_rows));
                    self.has_newer_agent |=
                        latest.contact.as_ref().and_then(Contact::findings).is_some_and(|found| found.is_replaced);
                    (self.report, self.heard) = (*latest, Instant::now())
                }
                Event::Agent(from, None) if from == self.number => return false,
                Event::Upgraded => self.has_newer_agent = true,
                Event::Agent(..) | Event::Woken => {}
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ids::RunId;
    use crate::model::progress::Progress;

    const OURS: u64 = 1;

    /// From the agent on a connection, with so many runs.
    fn report(connection: u64, runs: usize) -> Event {
        let contact = Contact::Up { boot: "boot".to_owned(), sample: Default::default(), findings: None };
        Event::Agent(
            connection,
            Some(Box::new(LinkReport::new(Some(contact), vec![(RunId::default(), Progress::Missing); runs]))),
        )
    }

    fn hearing(silence: Duration, events: Vec<Event>) -> Option<Conversation> {
        let (sender, inbox) = flume::unbounded();
        for event in events {
            sender.send(event).ok().unwrap();
        }
        let mut conversation = Conversation::new(OURS, Instant::now() - silence);
        conversation.listen(&inbox, SILENCE).then_some(conversation)
    }

    #[test]
    fn only_the_present_agent_speaks_for_the_host() {
        let (lately, too_long) = (Duration::ZERO, SILENCE * 2);
        // The last column is `None` for a connection that is given up, or else whether the host is up and its runs.
        for (case, silence, events, told) in [
            ("news from the spool", lately, vec![Event::Woken], Some((false, 0))),
            ("a report", lately, vec![report(OURS, 2)], Some((true, 2))),
            ("the later of two", lately, vec![report(OURS, 2), Event::Woken, report(OURS, 1)], Some((true, 1))),
            ("an earlier agent's report", lately, vec![report(0, 2)], Some((false, 0))),
            ("an earlier agent's end", lately, vec![report(OURS, 1), Event::Agent(0, None)], Some((true, 1))),
            ("the agent's end", lately, vec![report(OURS, 1), Event::Agent(OURS, None)], None),
            ("silence", too_long, vec![], None),
            ("silence, with a busy spool", too_long, vec![Event::Woken, Event::Woken], None),
            ("a report that has lain unread", too_long, vec![Event::Woken, report(OURS, 1)], Some((true, 1))),
        ] {
            let report = hearing(silence, events).map(|mut conversation| conversation.take_report());
            assert_eq!(report.map(|report| (report.contact.is_some(), report.runs.len())), told, "{case}");
        }
    }

    #[test]
    fn runs_are_reported_once_and_the_contact_each_time() {
        let mut conversation = hearing(Duration::ZERO, vec![report(OURS, 2)]).unwrap();
        let reports = [(); 2].map(|()| conversation.take_report());
        assert_eq!(reports.map(|report| (report.contact.is_some(), report.runs.len())), [(true, 2), (true, 0)]);
    }

    #[test]
    fn a_link_that_is_not_needed_waits_for_the_agents_answer() {
        for (event, is_needed, leaves) in
            [(Event::Woken, false, false), (report(OURS, 0), true, false), (report(OURS, 0), false, true)]
        {
            assert_eq!(hearing(Duration::ZERO, vec![event]).unwrap().may_leave(is_needed), leaves);
        }
    }

    #[test]
    fn pauses_grow_until_a_connection_lasts() {
        for (last, connected_for, next) in [(1, 0, 2), (4, 10, 8), (8, 0, 10), (10, 0, 10), (10, 11, 1)] {
            assert_eq!(next_pause(Duration::from_secs(last), Duration::from_secs(connected_for)).as_secs(), next);
        }
    }
}
