//! Handing mail to the configured mailer.

use std::io;
use std::process::{Command, Stdio};

use super::role;
use crate::model::launch::Mail;
use crate::protocol;
use crate::sys::confinement::Confinement;
use crate::sys::layout::Layout;
use crate::sys::process;

/// A process of ours does the rest, so that neither a slow mailer nor its user can hold up the spool.
pub(super) fn send(mail: &Mail, layout: &Layout) -> io::Result<()> {
    let mut command = process::own_program(role::MAIL, &layout.folder);
    command.stdin(process::input_holding(&protocol::encode(mail))?);
    process::spawn_detached(command)
}

/// Standard input holds the mail.
pub fn main() -> io::Result<()> {
    process::shed_inheritance();
    let mail: Mail = protocol::receive(io::stdin())?;
    // An address that begins with a dash would be read as an option.
    for address in mail.to.iter().filter(|address| !address.starts_with('-')) {
        let mut command = Command::new(&mail.mailer);
        command.args(["-s", &mail.subject, address]).env_clear().env("PATH", super::SYSTEM_PATH);
        command.stdin(process::input_holding(mail.body.as_bytes())?).stdout(Stdio::null()).stderr(Stdio::null());
        Confinement { user: mail.sender.clone(), ..Confinement::default() }.impose_on(&mut command)?;
        process::spawn_detached(command)?;
    }
    Ok(())
}
