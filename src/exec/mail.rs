//! Handing mail to the configured mailer.

use std::fs::File;
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};

use super::role;
use crate::model::launch::Mail;
use crate::protocol;
use crate::render::log::{self, Trouble};
use crate::sys::confinement::Confinement;
use crate::sys::layout::Layout;
use crate::sys::{self, process, user};

/// A process of ours does the rest, so that neither a slow mailer nor its user can hold up the spool.
///
/// A holder that stays gets it as a child to reap. Detaching takes two forks, which are slow for a large dispatcher.
pub(super) fn send(mails: &[Mail], layout: &Layout, holder_stays: bool) -> io::Result<Option<Child>> {
    let mut command = process::own_program(role::MAIL, &layout.folder);
    command.stdin(process::input_holding(&mails.iter().flat_map(protocol::encode).collect::<Vec<_>>())?);
    if holder_stays { command.spawn().map(Some) } else { process::spawn_detached(command).map(|()| None) }
}

/// Standard input holds the mails.
pub fn main(layout: &Layout) -> io::Result<()> {
    process::shed_inheritance();
    while let Ok(mail) = protocol::receive::<Mail>(io::stdin()) {
        let (mailer, subject) = (mail.mailer.clone(), mail.subject.clone());
        // One that fails must not keep the others back.
        if let Err(error) = hand_over(mail) {
            let trouble = Trouble::MailNotSent { mailer: &mailer, subject: &subject, error: &error };
            let line = log::error(sys::now(), &sys::machine::host_name(), &trouble);
            let file = File::options().append(true).create(true).open(layout.scheduler_log());
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        }
    }
    Ok(())
}

fn hand_over(mail: Mail) -> io::Result<()> {
    let named_sender = mail.sender_name.map(|name| user::credentials_of(&name).unwrap_or(user::NOBODY));
    let sender = named_sender.or(mail.sender);
    // An address that begins with a dash would be read as an option.
    for address in mail.to.iter().filter(|address| !address.starts_with('-')) {
        let mut command = Command::new(&mail.mailer);
        command.args(["-s", &mail.subject, address]).env_clear().env("PATH", super::SYSTEM_PATH);
        command.stdin(process::input_holding(mail.body.as_bytes())?).stdout(Stdio::null()).stderr(Stdio::null());
        Confinement { user: sender.clone(), ..Confinement::default() }.impose_on(&mut command)?;
        process::spawn_detached(command)?;
    }
    Ok(())
}
