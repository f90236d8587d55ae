//! A link's one connection to its host, by the system's `ssh`.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use flume::Receiver;
use flume::RecvTimeoutError;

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
            let option = |text| ["-o", text];
            command
                .arg("-T")
                .args(FIXED.into_iter().chain(has_remote_command.then_some(NO_REMOTE_COMMAND)).flat_map(option))
                .args(&route.options)
                .args(USUAL.into_iter().flat_map(option));
            // A shell on the other side splits the command again.
            command.args([
                "--",
                address,
                &shell_words::join([&route.program, role::AGENT, &String::from_utf8_lossy(folder)]),
            ]);
            let ssh = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn()?;
            Ok(Connection { ssh, errors, processors: 0 })
        };
        let mut connection =
            start().map_err(|error| format!("cannot start {}: {}", route.tool, sys::describe(&error)))?;
        let mut output = BufReader::new(connection.ssh.stdout.take().ok_or("ssh has no output")?);
        // A login may hang, as on a home folder's dead server, while the connection itself is well.
        let (ssh, (_greeted, waiting)) = (Identity::of(connection.ssh.id()), flume::unbounded::<()>());
        let watchdog = move || {
            ssh.filter(|_| waiting.recv_timeout(SILENCE) == Err(RecvTimeoutError::Timeout))
                .map(|ssh| ssh.signal(Signal::SIGKILL))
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
        let said = String::from_utf8_lossy(&said);
        said.lines()
            .map(str::trim)
            .rfind(|line| !line.is_empty())
            .unwrap_or("the connection has gone silent")
            .replace(char::is_control, " ")
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.ssh.kill().and_then(|()| self.ssh.wait());
    }
}

pub(super) fn keep(link: &Arc<Link>, inbox: &Receiver<Event>, route: &Route, mut orders: LinkOrders) {
    let mut pause = Duration::from_secs(1);
    for number in 0.. {
        let (mut environment, began) = (orders.environment.clone(), Instant::now());
        for (name, path) in link.layout.session_variables() {
            environment.extend(std::fs::read_link(path).map(|value| (name.into(), sys::bytes(value))));
        }
        let why = match Connection::open(route, &orders.folder, &environment) {
            Ok((mut connection, output)) => {
                let is_wanted = attach(link, number, &mut connection, output)
                    .map_or(Some(()), |wire| converse(link, inbox, route, number, &wire));
                let _ = link.wire.lock().map(|mut wire| wire.take());
                match is_wanted {
                    Some(()) => connection.failure(),
                    None => return,
                }
            }
            Err(why) => why,
        };
        match link.sync(LinkReport::new(Some(Contact::Down(why)), Vec::new()), Some(route)) {
            Some(next) if link.is_needed(&next) => orders = next,
            _ => return,
        }
        pause = if began.elapsed() > LONGEST_PAUSE { Duration::from_secs(1) } else { LONGEST_PAUSE.min(pause * 2) };
        inbox.try_iter().for_each(drop);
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

/// Returns when the connection has ended. `None` means that the link is to end.
fn converse(link: &Link, inbox: &Receiver<Event>, route: &Route, number: u64, wire: &Wire) -> Option<()> {
    let (mut report, mut heard) = (LinkReport::default(), Instant::now());
    loop {
        let mut orders =
            link.sync(LinkReport::new(report.contact.clone(), std::mem::take(&mut report.runs)), Some(route))?;
        // That is for `ssh`, and nothing for the other side to see.
        orders.environment.clear();
        // It leaves only once the agent has answered, and has thus had its orders.
        if !link.is_needed(&orders) && report.contact.is_some() {
            wire.send(Message::Orders(Box::new(orders)));
            let _ = inbox.recv_timeout(Duration::from_millis(200));
            return None;
        }
        wire.send(Message::Orders(Box::new(orders)));
        let first = SILENCE.checked_sub(heard.elapsed()).and_then(|left| inbox.recv_timeout(left).ok());
        let Some(first) = first.or_else(|| inbox.try_iter().find(|event| matches!(event, Event::Agent(..)))) else {
            return Some(());
        };
        for event in [first].into_iter().chain(inbox.try_iter()) {
            match event {
                Event::Agent(from, Some(latest)) if from == number => (report, heard) = (latest, Instant::now()),
                Event::Agent(from, None) if from == number => return Some(()),
                Event::Agent(..) | Event::Woken => {}
            }
        }
    }
}
