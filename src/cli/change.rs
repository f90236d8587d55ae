//! How a `qspool` subcommand asks for a change, and tells what came of it.

use anyhow::Result;

use super::console;
use crate::client::Client;
use crate::protocol::{Ask, Report};
use crate::render::notices;

/// Unlike Grid Engine's commands, ours always say what failed on standard error.
pub fn change(client: &mut Client, request: impl Ask<Reply = Report>) -> Result<u8> {
    tell(client.ask(request)?)
}

pub fn tell(mut report: Report) -> Result<u8> {
    let failures: Vec<_> = report.notices.extract_if(.., |notice| notice.is_failure()).collect();
    console::report(&report, notices::line, 1)?;
    for failure in &failures {
        console::complain(notices::line(failure, &report));
    }
    Ok(u8::from(!failures.is_empty()))
}
