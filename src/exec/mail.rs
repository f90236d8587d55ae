//! Handing mail to the configured mailer.

use std::io;
use std::process::{Command, Stdio};

use crate::model::launch::Mail;
use crate::sys::process;

/// Nobody waits for the mailer, which may be slow.
pub fn send(mail: &Mail) -> io::Result<()> {
    // An address that begins with a dash would be read as an option.
    for address in mail.to.iter().filter(|address| !address.starts_with('-')) {
        let mut command = Command::new(&mail.mailer);
        command
            .args(["-s", &mail.subject, address])
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin")
            .current_dir("/");
        command.stdin(process::input_holding(mail.body.as_bytes())?).stdout(Stdio::null()).stderr(Stdio::null());
        process::spawn_detached(command)?;
    }
    Ok(())
}
