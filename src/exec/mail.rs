//! Handing mail to the configured mailer.

use std::io;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::role;
use crate::model::credentials::Credentials;
use crate::model::event::Party;
use crate::model::launch::Mail;
use crate::protocol;
use crate::render::log::Trouble;
use crate::sys::confinement::Confinement;
use crate::sys::layout::Layout;
use crate::sys::{process, user};

/// How long a mailer gets to say that it has failed.
const PATIENCE: Duration = Duration::from_secs(10);

/// A process of ours does the rest, so that neither a slow mailer nor its user can hold up the spool.
///
/// A holder that stays gets it as a child to reap. Detaching takes two forks, which are slow for a large dispatcher.
pub(super) fn send(mails: &[Mail], layout: &Layout, holder_stays: bool) -> io::Result<Option<Child>> {
    let mut command = process::own_program(role::MAIL, &layout.folder);
    command.stdin(process::input_holding(&mails.iter().flat_map(protocol::encode).collect::<Vec<_>>())?);
    if holder_stays { command.spawn().map(Some) } else { process::spawn_detached(command).map(|()| None) }
}

/// Standard input holds the mails. Returns each one's job that could not be sent, with the problem.
pub fn main() -> Vec<(Option<Party>, String)> {
    process::shed_inheritance();
    let (mut mailers, mut failures) = (Vec::new(), Vec::new());
    while let Ok(mail) = protocol::receive::<Mail>(io::stdin()) {
        let sender = match &mail.sender_name {
            Some(name) => Some(user::credentials_of(name).unwrap_or(user::NOBODY)),
            None => mail.sender.clone(),
        };
        // An address that begins with a dash would be read as an option. A mailer that hangs keeps no other back.
        let addresses = mail.to.iter().filter(|address| !address.starts_with('-'));
        let started = Vec::from_iter(addresses.map(|address| start_mailer(&mail, address, sender.clone())));
        mailers.push((mail, started));
    }
    let deadline = Instant::now() + PATIENCE;
    for (Mail { mailer, subject, job, .. }, started) in mailers {
        let errors =
            started.into_iter().filter_map(|child| child.and_then(|child| await_mailer(child, deadline)).err());
        if let Some(error) = errors.last() {
            failures
                .push((job, Trouble::MailNotSent { mailer: &mailer, subject: &subject, error: &error }.to_string()));
        }
    }
    failures
}

fn start_mailer(mail: &Mail, address: &str, sender: Option<Credentials>) -> io::Result<Child> {
    let mut command = Command::new(&mail.mailer);
    command.args(["-s", &mail.subject, address]).env_clear().env("PATH", super::SYSTEM_PATH);
    command.stdin(process::input_holding(mail.body.as_bytes())?).stdout(Stdio::null()).stderr(Stdio::null());
    Confinement { user: sender, ..Confinement::default() }.impose_on(&mut command)?;
    command.spawn()
}

/// One that outlasts the deadline is left to go on, and may still succeed.
fn await_mailer(mut mailer: Child, deadline: Instant) -> io::Result<()> {
    loop {
        match mailer.try_wait()? {
            Some(status) if !status.success() => return Err(io::Error::other(status.to_string())),
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            _ => return Ok(()),
        }
    }
}
