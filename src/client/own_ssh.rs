//! A personal spool that another machine holds, by the user's own `ssh`. Both machines see it at the same path.

use std::process::Command;

use crate::exec::role;
use crate::sys::conduit::Conduit;
use crate::sys::layout::Layout;
use crate::sys::{self, machine, ssh};

/// The far end's first line. From then on it is as an agent's socket is.
pub const GREETING: &str = "qspool relay";

/// It fails with the reason.
pub(super) fn connect(layout: &Layout, holder: &str) -> Result<Conduit, String> {
    let start = || {
        let (program, folder) = (std::env::current_exe()?, layout.folder.to_string_lossy());
        let command = [&program.to_string_lossy(), role::RELAY, &folder, &machine::host_name()];
        ssh::start(|| Command::new("ssh"), &[], holder, &command)
    };
    let mut ssh = start().map_err(|error: std::io::Error| format!("cannot start ssh: {}", sys::describe(&error)))?;
    ssh.await_greeting(|line| line.ends_with(GREETING).then_some(()))?;
    Ok(ssh)
}
