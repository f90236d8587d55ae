//! A link's one connection to its host, by the system's `ssh`.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use flume::{Receiver, RecvTimeoutError};

use super::wire::Wire;
use super::{Event, Link, agent, relay};
use crate::exec::role;
use crate::model::details::Environment;
use crate::model::remote::{Contact, Gateway, Route};
use crate::protocol::{LinkOrders, LinkReport, Message};
use crate::sys::signals::Signal;
use crate::sys::threads;
use crate::sys::tree::Identity;
use crate::sys::{self, process};

/// An agent reports far more often than this.
const SILENCE: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The first value of an option counts, so no configuration overrides these.
const FIXED: [&str; 4] = ["BatchMode=yes", "StrictHostKeyChecking=yes", "ControlMaster=no", "ClearAllForwardings=yes"];
/// It is fixed too, but OpenSSH before 7.6 refuses it.
const NO_REMOTE_COMMAND: &str = "RemoteCommand=none";
const USUAL: [&str; 3] = ["ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"];

/// Dropping it ends `ssh`.
pub struct Connection {
    ssh: Child,
    errors: std::fs::File,
    pub processors: u32,
}

impl Connection {
    /// Returns once the agent has greeted. It fails with the reason.
    pub fn open(
        route: &Route,
        folder: &[u8],
        environment: &Environment,
    ) -> Result<(Connection, BufReader<ChildStdout>), String> {
        let Gateway::Ssh { address } = &route.gateway else { return Err("it is no SSH host".to_owned()) };
        let start = || -> io::Result<Connection> {
            let ssh = || {
                let mut command = Command::new(&route.tool);
                command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
                command.envs(environment.iter().map(|(name, value)| (sys::os_str(name), sys::os_str(value))));
                command
            };
            // `-V` ends it as soon as the options before it have been read.
            let has_remote_command =
                ssh().args(["-o", NO_REMOTE_COMMAND, "-V"]).stdin(Stdio::null()).output()?.status.success();
            let (mut command, errors) = (ssh(), process::input_holding(b"")?);
            command.args(arguments(route, address, folder, has_remote_command));
            let ssh = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn()?;
            Ok(Connection { ssh, errors, processors: 0 })
        };
        let mut connection =
            start().map_err(|error| format!("cannot start {}: {}", route.tool, sys::describe(&error)))?;
        let mut output = BufReader::new(connection.ssh.stdout.take().ok_or("ssh has no output")?);
        // A login may hang, as on a home folder's dead server, while the connection itself is well.
        let (ssh, (_greeted, waiting)) = (Identity::of(connection.ssh.id()), flume::unbounded::<()>());
        let watchdog = move || {
            if let Some(ssh) = ssh
                && waiting.recv_timeout(SILENCE) == Err(RecvTimeoutError::Timeout)
            {
                ssh.signal(Signal::SIGKILL);
            }
        };
        threads::spawn(watchdog).map_err(|error| error.to_string())?;
        // Profiles may print anything first.
        let lines = (&mut output).take(1 << 20).split(b'\n').map_while(Result::ok);
        let greeting =
            lines.map(|line| String::from_utf8_lossy(&line).into_owned()).find_map(|line| agent::read_greeting(&line));
        connection.processors = greeting.unwrap_or_else(|| Err(connection.failure()))?;
        Ok((connection, output))
    }

    /// Ends `ssh`, and returns its last words.
    fn failure(&mut self) -> String {
        let _ = self.ssh.kill().and_then(|()| self.ssh.wait());
        let mut said = Vec::new();
        let _ = self.errors.rewind().and_then(|()| (&self.errors).take(1 << 20).read_to_end(&mut said));
        last_words(&String::from_utf8_lossy(&said))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.ssh.kill().and_then(|()| self.ssh.wait());
    }
}

fn arguments(route: &Route, address: &str, folder: &[u8], has_remote_command: bool) -> Vec<String> {
    let option = |text| ["-o", text];
    // A shell on the other side splits the command again.
    let command = shell_words::join([&route.program, role::AGENT, &String::from_utf8_lossy(folder)]);
    let mut words = vec!["-T"];
    words.extend(FIXED.into_iter().flat_map(option));
    if has_remote_command {
        words.extend(option(NO_REMOTE_COMMAND));
    }
    words.extend(route.options.iter().map(String::as_str));
    words.extend(USUAL.into_iter().flat_map(option));
    words.extend(["--", address, &command]);
    words.into_iter().map(str::to_owned).collect()
}

fn last_words(said: &str) -> String {
    let last = said.lines().map(str::trim).rfind(|line| !line.is_empty());
    last.unwrap_or("the connection has gone silent").replace(char::is_control, " ")
}

/// The pause before connecting again doubles, until a connection has lasted.
fn next_pause(last: Duration, connected_for: Duration) -> Duration {
    if connected_for > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(last * 2) }
}

pub(super) fn keep(link: &Arc<Link>, inbox: &Receiver<Event>, route: &Route, mut orders: LinkOrders) {
    let mut pause = FIRST_PAUSE;
    for number in 0.. {
        let (mut environment, began) = (orders.environment.clone(), Instant::now());
        for (name, path) in link.layout.session_variables() {
            environment.extend(std::fs::read_link(path).map(|value| (name.into(), sys::bytes(value))));
        }
        let why = match Connection::open(route, &orders.folder, &environment) {
            Ok((mut connection, output)) => {
                let next = match attach(link, number, &mut connection, output) {
                    Ok(wire) => converse(link, inbox, route, number, &wire),
                    Err(_) => Next::Reconnect,
                };
                let _ = link.wire.lock().map(|mut wire| wire.take());
                match next {
                    Next::Reconnect => connection.failure(),
                    Next::Leave => return,
                }
            }
            Err(why) => why,
        };
        match link.sync(LinkReport::new(Some(Contact::Down(why)), Vec::new()), Some(route)) {
            Some(next) if link.is_needed(&next) => orders = next,
            _ => return,
        }
        pause = next_pause(pause, began.elapsed());
        inbox.drain();
        let _ = inbox.recv_timeout(pause);
    }
}

fn attach(
    link: &Arc<Link>,
    number: u64,
    connection: &mut Connection,
    output: impl Read + Send + 'static,
) -> io::Result<Arc<Wire>> {
    let wire = Wire::new(connection.ssh.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?, 0)?;
    let _ = link.wire.lock().map(|mut shared| shared.replace(wire.clone()));
    let (link, listening) = (link.clone(), wire.clone());
    threads::spawn(move || {
        listening.listen(output, |message| match (message, UnixStream::pair()) {
            (Message::Report(report), _) => _ = link.events.send(Event::Agent(number, Some(report))),
            // In a shared spool, a stream without a user would have root's rights.
            (Message::Open(id, caller), Ok((ours, theirs))) if caller.is_some() == link.layout.is_shared() => {
                let _ = listening.attach(id, theirs, None).map(|()| relay::serve(&link, ours, caller));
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
    Leave,
}

fn converse(link: &Link, inbox: &Receiver<Event>, route: &Route, number: u64, wire: &Wire) -> Next {
    let mut conversation = Conversation::new(number, Instant::now());
    loop {
        let Some(mut orders) = link.sync(conversation.take_report(), Some(route)) else { return Next::Leave };
        // The environment is for `ssh`, and nothing for the other side to see.
        orders.environment.clear();
        let is_leaving = conversation.may_leave(link.is_needed(&orders));
        wire.send(Message::Orders(Box::new(orders)));
        if is_leaving {
            let _ = inbox.recv_timeout(Duration::from_millis(200));
            return Next::Leave;
        }
        if !conversation.listen(inbox) {
            return Next::Reconnect;
        }
    }
}

/// What the agent on one connection has said so far.
struct Conversation {
    number: u64,
    report: LinkReport,
    heard: Instant,
}

impl Conversation {
    fn new(number: u64, began: Instant) -> Conversation {
        Conversation { number, report: LinkReport::default(), heard: began }
    }

    /// The spool hears of the runs once, and of the contact each time.
    fn take_report(&mut self) -> LinkReport {
        LinkReport::new(self.report.contact.clone(), std::mem::take(&mut self.report.runs))
    }

    /// A link leaves only once the agent has answered, and has thus had its orders.
    fn may_leave(&self, is_needed: bool) -> bool {
        !is_needed && self.report.contact.is_some()
    }

    /// Waits for news and takes in all that there is. Returns whether the connection lives.
    fn listen(&mut self, inbox: &Receiver<Event>) -> bool {
        let first = SILENCE.checked_sub(self.heard.elapsed()).and_then(|left| inbox.recv_timeout(left).ok());
        // A slow spool may have kept the link from its inbox, which is no silence of the agent's.
        let Some(first) = first.or_else(|| inbox.try_iter().find(|event| matches!(event, Event::Agent(..)))) else {
            return false;
        };
        for event in [first].into_iter().chain(inbox.try_iter()) {
            match event {
                Event::Agent(from, Some(latest)) if from == self.number => {
                    (self.report, self.heard) = (latest, Instant::now())
                }
                Event::Agent(from, None) if from == self.number => return false,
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
        let contact = Contact::Up { boot: "boot".to_owned(), sample: Default::default() };
        Event::Agent(
            connection,
            Some(LinkReport::new(Some(contact), vec![(RunId::default(), Progress::Missing); runs])),
        )
    }

    fn hearing(silence: Duration, events: Vec<Event>) -> Option<Conversation> {
        let (sender, inbox) = flume::unbounded();
        for event in events {
            sender.send(event).ok().unwrap();
        }
        let mut conversation = Conversation::new(OURS, Instant::now() - silence);
        conversation.listen(&inbox).then_some(conversation)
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

    #[test]
    fn a_host_is_down_for_the_last_thing_that_ssh_said() {
        for (said, why) in [
            ("Welcome!\r\nPermission denied (publickey).\r\n\n", "Permission denied (publickey)."),
            ("a\x1b[2Jb", "a [2Jb"),
            (" \n", "the connection has gone silent"),
        ] {
            assert_eq!(last_words(said), why);
        }
    }

    #[test]
    fn a_hosts_options_override_the_usual_ones_and_never_the_fixed_ones() {
        let (gateway, options) = (Gateway::Ssh { address: String::new() }, vec!["-p22".to_owned()]);
        let route = Route { gateway, options, tool: String::new(), program: "/my bin/qspool".to_owned(), folder: None };
        let words = arguments(&route, "-node", b"/runs", true);
        let order = ["StrictHostKeyChecking=yes", NO_REMOTE_COMMAND, "-p22", "ConnectTimeout=10"];
        assert!(order.map(|wanted| words.iter().position(|word| word == wanted).unwrap()).is_sorted(), "{words:?}");
        assert_eq!(words[words.len() - 3..], ["--", "-node", "'/my bin/qspool' __agent /runs"]);
        assert!(!arguments(&route, "node", b"/runs", false).contains(&NO_REMOTE_COMMAND.to_owned()));
    }
}
