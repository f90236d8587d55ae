//! What a link and its agent say to each other on one connection.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flume::Receiver;

use super::caller::{Caller, Callers};
use super::wire::Wire;
use super::{Event, Link, LinkExit, relay};
use crate::model::contact::Contact;
use crate::model::remote::Route;
use crate::protocol::{LinkOrders, LinkReport, Message};
use crate::sys::{process, threads};

/// Unless the spool says otherwise. An agent reports far more often than this.
const SILENCE: Duration = Duration::from_secs(20);
/// How long an agent gets to act on its last orders.
const FAREWELL_TIME: Duration = Duration::from_millis(200);
const DISMISSAL_TIME: Duration = Duration::from_secs(5);

pub(super) fn is_outdated(link: &Link, orders: &LinkOrders) -> bool {
    orders.is_up_to_date && !link.streams.has_lasting() && process::replacement().is_some()
}

/// Converses until the connection or the link is to end. Also returns when the agent has last reported, if it has.
pub(super) fn hold(
    link: &Arc<Link>,
    inbox: &Receiver<Event>,
    route: &Route,
    number: u64,
    stream: &UnixStream,
    callers: Callers,
) -> (Next, Option<Instant>) {
    let mut conversation = Conversation::new(number, Instant::now());
    let next = match attach(link, number, stream, callers) {
        Ok(wire) => converse(link, inbox, route, &mut conversation, &wire),
        Err(_) => Next::Reconnect,
    };
    let _ = link.wire.lock().map(|mut wire| wire.take());
    (next, conversation.report.contact.is_some().then_some(conversation.heard))
}

fn attach(link: &Arc<Link>, number: u64, stream: &UnixStream, callers: Callers) -> io::Result<Arc<Wire>> {
    let (wire, input) = (Wire::new(stream.try_clone()?, 0)?, stream.try_clone()?);
    let _ = link.wire.lock().map(|mut shared| shared.replace(wire.clone()));
    let (link, listening) = (link.clone(), wire.clone());
    threads::spawn(move || {
        let pass_on = |report| _ = link.events.send(Event::Agent(number, Some(Box::new(report))));
        serve_streams(&link, &listening, &input, &callers, pass_on);
        let _ = link.events.send(Event::Agent(number, None));
    })?;
    Ok(wire)
}

/// Those that the other side opens, until the connection ends.
pub(super) fn serve_streams(
    link: &Arc<Link>,
    wire: &Arc<Wire>,
    input: &UnixStream,
    callers: &Callers,
    hear: impl Fn(LinkReport),
) {
    let is_shared = link.layout.is_shared();
    wire.listen(input, |message| match message {
        Message::Report(report) => hear(report),
        Message::Open(id, named) => {
            let user = if let Callers::Only(owner) = callers { owner.clone() } else { named };
            let attach = || UnixStream::pair().and_then(|(ours, theirs)| wire.attach(id, theirs, None).map(|()| ours));
            // In a shared spool, a stream without a user would have root's rights.
            if user.is_some() != is_shared
                || !relay::serve(link, Caller { user, host: Some(link.host().to_owned()) }, attach)
            {
                wire.send(Message::Close(id));
            }
        }
        _ => {}
    });
}

/// What a link does once a connection is over.
pub(super) enum Next {
    Reconnect,
    /// At once, for an agent of a newer release or in another role.
    Renew,
    Leave(LinkExit),
}

fn converse(link: &Link, inbox: &Receiver<Event>, route: &Route, conversation: &mut Conversation, wire: &Wire) -> Next {
    let runs_jobs = |orders: &LinkOrders| orders.duties.as_ref().is_none_or(|duties| duties.runs_jobs);
    let mut last = None::<LinkOrders>;
    loop {
        let report = LinkReport { has_sessions: link.streams.has_lasting(), ..conversation.take_report() };
        let mut orders = match link.sync(report, Some(route)) {
            // Another spool has taken the place of this link's.
            Ok(orders) if last.as_ref().is_some_and(|last| last.spool != orders.spool) => {
                return Next::Leave(LinkExit::Done);
            }
            // An agent keeps the role that it has started with.
            Ok(orders) if last.as_ref().is_some_and(|last| runs_jobs(last) != runs_jobs(&orders)) => {
                return Next::Renew;
            }
            Ok(orders) => orders,
            // Sessions and tasks go on. The agent reports its runs again, and hears that its link lives.
            Err(LinkExit::Unanswered) => match last.take() {
                Some(last) => LinkOrders { is_up_to_date: false, ..last },
                None => return Next::Leave(LinkExit::Unanswered),
            },
            Err(LinkExit::Dismissed) => {
                wire.send(Message::Orders(Box::new(LinkOrders { is_dismissed: true, ..LinkOrders::default() })));
                let began = Instant::now();
                // An idle agent may have been silent for longer than this waits.
                conversation.heard = began;
                while began.elapsed() < DISMISSAL_TIME && conversation.listen(inbox, DISMISSAL_TIME) {}
                return Next::Leave(LinkExit::Dismissed);
            }
            Err(departure) => return Next::Leave(departure),
        };
        // These are for getting there, and nothing for the other side to see.
        (orders.environment, orders.route, orders.worker) = Default::default();
        let next = if conversation.may_leave(link.is_needed(&orders)) {
            Some(Next::Leave(LinkExit::Done))
        } else if !orders.visits.is_empty() || orders.runs.iter().any(|run| !run.remote.has_begun) {
            // It may be a session, whose stream has yet to come.
            None
        } else if is_outdated(link, &orders) {
            Some(Next::Leave(LinkExit::Upgrade))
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
}
