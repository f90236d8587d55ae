//! X displays: reaching one that only works on this machine, and standing in for it on another.
//!
//! The stand-in is a Unix socket that admits only its owner, so it needs no cookie. The real display's is put into each
//! connection on the user's own machine, and never leaves that.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use super::{process, socket};

const SOCKETS: &str = "/tmp/.X11-unix";
const FIRST_PORT: u16 = 6000;
/// Above those that real servers and `sshd` usually take.
const STAND_IN_NUMBERS: std::ops::Range<u16> = 500..1500;
const COOKIE_KIND: &str = "MIT-MAGIC-COOKIE-1";
/// `xauth` waits for its file's lock.
const XAUTH_PATIENCE: Duration = Duration::from_secs(5);

fn socket_of(number: u16) -> PathBuf {
    Path::new(SOCKETS).join(format!("X{number}"))
}

/// Clients try it before the file.
fn abstract_socket_of(number: u16) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(super::bytes(socket_of(number)).as_slice())
}

pub struct Display {
    number: u16,
    /// As `ssh -X` makes them.
    is_tcp: bool,
    cookie: OnceLock<Option<Vec<u8>>>,
}

impl Display {
    /// `None` unless the name is that of a display on this machine alone, and somebody answers there.
    pub fn find(name: &str) -> Option<Display> {
        Display::parse(name).filter(|display| display.connect().is_ok())
    }

    fn parse(name: &str) -> Option<Display> {
        let (host, rest) = name.rsplit_once(':')?;
        let is_tcp = match host {
            "" | "unix" => false,
            "localhost" | "127.0.0.1" | "::1" => true,
            _ => return None,
        };
        Some(Display { number: rest.split('.').next()?.parse().ok()?, is_tcp, cookie: OnceLock::new() })
    }

    fn connect(&self) -> io::Result<UnixStream> {
        if self.is_tcp {
            let port = FIRST_PORT.checked_add(self.number).ok_or(io::ErrorKind::InvalidInput)?;
            let stream = TcpStream::connect(("localhost", port))?;
            stream.set_nodelay(true)?;
            // Reading, writing and shutting down are the same calls on either kind of socket.
            return Ok(OwnedFd::from(stream).into());
        }
        UnixStream::connect(socket_of(self.number))
            .or_else(|_| UnixStream::connect_addr(&abstract_socket_of(self.number)?))
    }

    /// Joins a client to it, until either ends.
    pub fn serve(&self, client: &UnixStream) -> io::Result<()> {
        let mut server = self.connect()?;
        if let Some(cookie) = self.cookie.get_or_init(|| cookie_for(self.number)) {
            server.write_all(&with_cookie(client, cookie)?)?;
        }
        socket::join(client, &server)
    }
}

fn cookie_for(number: u16) -> Option<Vec<u8>> {
    let mut xauth = Command::new("xauth");
    xauth.args(["list", &format!("unix:{number}")]).stdin(Stdio::null()).process_group(0);
    let listing = String::from_utf8(process::output_within(&mut xauth, XAUTH_PATIENCE).ok()?.stdout).ok()?;
    let digits = listing.lines().find_map(|line| Some(line.split_once(COOKIE_KIND)?.1.trim()))?;
    digits.as_bytes().chunks(2).map(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok()).collect()
}

/// Reads a client's first message, and returns it with this cookie in place of whatever it had.
fn with_cookie(mut client: impl Read, cookie: &[u8]) -> io::Result<Vec<u8>> {
    // A byte for the order of bytes, the protocol's version, and the lengths of the authorisation's name and data.
    let mut header = [0; 12];
    client.read_exact(&mut header)?;
    let is_big_endian = header[0] == b'B';
    let (mut message, mut old_length) = (header.to_vec(), 0);
    for (at, field) in [(6, COOKIE_KIND.as_bytes()), (8, cookie)] {
        let (old, new) = ([header[at], header[at + 1]], field.len() as u16);
        let (old, new) = if is_big_endian {
            (u16::from_be_bytes(old), new.to_be_bytes())
        } else {
            (u16::from_le_bytes(old), new.to_le_bytes())
        };
        old_length += usize::from(old).next_multiple_of(4);
        message[at..at + 2].copy_from_slice(&new);
        message.extend(field);
        message.resize(message.len().next_multiple_of(4), 0);
    }
    client.read_exact(&mut vec![0; old_length]).map(|()| message)
}

/// Its file goes with it.
pub struct StandIn {
    pub number: u16,
    has_file: bool,
}

impl StandIn {
    /// With the sockets at which clients call: the abstract one, which they try first, and a file if its folder is there.
    /// That folder is root's to make.
    pub fn open() -> io::Result<(StandIn, Vec<UnixListener>)> {
        for number in STAND_IN_NUMBERS {
            let Ok(first) = UnixListener::bind_addr(&abstract_socket_of(number)?) else { continue };
            let second = match UnixListener::bind(socket_of(number)) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => continue,
                bound => bound.ok(),
            };
            return Ok((StandIn { number, has_file: second.is_some() }, [first].into_iter().chain(second).collect()));
        }
        Err(io::ErrorKind::AddrInUse.into())
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if self.has_file {
            let _ = fs::remove_file(socket_of(self.number));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_displays_that_other_machines_cannot_reach_are_forwarded() {
        for (name, found) in [
            (":0", Some((0, false))),
            ("unix:1.0", Some((1, false))),
            ("localhost:10.0", Some((10, true))),
            ("desk.lab:0", None),
            (":x", None),
            ("", None),
        ] {
            assert_eq!(Display::parse(name).map(|display| (display.number, display.is_tcp)), found, "{name}");
        }
    }

    #[test]
    fn a_clients_own_cookie_is_replaced_in_either_byte_order() {
        for (sent, header) in [
            (&b"l\0\x0b\0\0\0\0\0\0\0\0\0next"[..], b"l\0\x0b\0\0\0\x12\0\x03\0\0\0"),
            (b"B\0\0\x0b\0\0\0\x01\0\x05\0\0n\0\0\0stale\0\0\0next", b"B\0\0\x0b\0\0\0\x12\0\x03\0\0"),
        ] {
            let mut client = sent;
            assert_eq!(
                with_cookie(&mut client, b"key").unwrap(),
                [&header[..], b"MIT-MAGIC-COOKIE-1\0\0key\0"].concat()
            );
            assert_eq!(client, b"next");
        }
    }
}
