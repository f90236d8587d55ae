//! The lock holder's side of links: starting them, and telling them that there is news.

use std::io;

use super::role;
use crate::sys::layout::Layout;
use crate::sys::{lock, process, socket};

/// Starts the link unless it runs, and hands it its lock.
pub fn keep(layout: &Layout, link: &str) -> io::Result<()> {
    let open = || lock::open(&layout.link_lock(link));
    let file = open().or_else(|_| layout.make_folders().map_err(|error| error.cause).and_then(|()| open()))?;
    if !lock::try_lock(&file)? {
        return Ok(());
    }
    let mut command = process::own_program(role::LINK, &layout.folder);
    command.arg(link).stdin(file);
    process::spawn_detached(command)
}

/// A connection that says nothing is the signal.
pub fn wake(layout: &Layout, link: &str) {
    let _ = socket::knock(&layout.link_socket(link)).or_else(|_| keep(layout, link));
}
