//! Unix sockets at paths of any length, and passing descriptors over them.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sendmsg, sockopt};

/// An address holds about 100 bytes, so a socket with a longer path is reached through its folder's descriptor.
fn by_short_path<T>(path: &Path, reach: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if SocketAddr::from_pathname(path).is_ok() {
        return reach(path);
    }
    let folder = File::options().read(true).custom_flags(libc::O_PATH).open(path.parent().unwrap_or(path))?;
    reach(&PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd())).join(path.file_name().unwrap_or_default()))
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, |short| UnixStream::connect(short))
}

/// Connects and hangs up, without ever waiting.
pub fn knock(path: &Path) -> io::Result<()> {
    by_short_path(path, |short| mio::net::UnixStream::connect(short)).map(drop)
}

/// Replaces any socket that is there, with no moment at which the path is missing.
pub fn listen(path: &Path, mode: u32) -> io::Result<UnixListener> {
    let fresh = path.with_extension("new");
    let _ = fs::remove_file(&fresh);
    let listener = by_short_path(&fresh, |short| UnixListener::bind(short))?;
    fs::set_permissions(&fresh, PermissionsExt::from_mode(mode))?;
    fs::rename(&fresh, path)?;
    Ok(listener)
}

/// Copies until either side ends. `io::copy` would splice, which holds a pipe's lock while it waits for input.
pub fn pump(mut from: impl Read, mut to: impl Write) {
    let mut buffer = vec![0; 1 << 16];
    while from.read(&mut buffer).is_ok_and(|read| read > 0 && to.write_all(&buffer[..read]).is_ok()) {}
}

/// Passes bytes both ways until either side ends, and then ends the other.
pub fn join(one: &UnixStream, other: &UnixStream) -> io::Result<()> {
    let pass = |from: &UnixStream, to: &UnixStream| {
        pump(from, to);
        let _ = to.shutdown(Shutdown::Both);
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || pass(one, other))?;
        pass(other, one);
        Ok(())
    })
}

/// Who the kernel says is at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peer {
    pub uid: u32,
    pub gid: u32,
}

pub fn peer(socket: &impl AsFd) -> io::Result<Peer> {
    let credentials = getsockopt(socket, sockopt::PeerCredentials)?;
    Ok(Peer { uid: credentials.uid(), gid: credentials.gid() })
}

/// Sends one byte, with descriptors attached.
pub fn send_descriptors(socket: &impl AsFd, byte: u8, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let raw: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let attached = [ControlMessage::ScmRights(&raw)];
    sendmsg::<()>(socket.as_fd().as_raw_fd(), &[IoSlice::new(&[byte])], &attached, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

/// Receives one byte and up to three descriptors, or `None` if the peer has closed.
pub fn receive_descriptors(socket: &impl AsFd) -> io::Result<Option<(u8, Vec<OwnedFd>)>> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!([RawFd; 3]));
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message =
        recvmsg::<()>(socket.as_fd().as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let mut descriptors = Vec::new();
    for attached in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(raw) = attached {
            // SAFETY: the kernel has just made these descriptors for us, and nothing else knows them.
            descriptors.extend(raw.into_iter().map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }));
        }
    }
    let received = message.bytes > 0;
    Ok(received.then_some((byte[0], descriptors)))
}
