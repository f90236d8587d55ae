//! Streams that come to a link: commands and sessions on its host, and `qrsh -inherit` from anywhere.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::caller::Caller;
use super::session::rendezvous;
use super::streams::SizeOf;
use super::{Event, Link, tasks};
use crate::client::Patience;
use crate::model::credentials::Credentials;
use crate::protocol::{self, Envelope, Errand, Request, request};
use crate::sys::layout::Layout;
use crate::sys::{machine, socket, threads, user};

const FIRST_REQUEST_TIME: Duration = Duration::from_secs(30);
/// For a waiter for whom there is no room to stay.
const GLANCE: Duration = Duration::from_millis(100);

/// For a connection to the link's own socket.
pub(super) fn admit(link: &Arc<Link>, stream: UnixStream) {
    let _ = link.events.send(Event::Woken);
    let user = match socket::peer(&stream) {
        Ok(peer) if link.layout.is_shared() => Some(Credentials::new(peer.uid, peer.gid)),
        Ok(peer) if peer.uid == user::uid() => None,
        _ => return,
    };
    serve(link, Caller { user, host: None }, || Ok(stream));
}

/// Returns whether there is room for the caller. Only then is the stream opened.
pub(super) fn serve(link: &Arc<Link>, caller: Caller, open: impl FnOnce() -> io::Result<UnixStream>) -> bool {
    let Some(counted) = link.streams.admit(caller.user.as_ref().map(|user| user.uid)) else { return false };
    let link = link.clone();
    open().and_then(|stream| threads::spawn(move || converse(&link, &stream, &caller, counted))).is_ok()
}

fn converse(link: &Link, mut stream: &UnixStream, caller: &Caller, mut counted: SizeOf) {
    let _ = stream.set_read_timeout(Some(FIRST_REQUEST_TIME));
    while let Ok(frame) = protocol::receive_frame(stream) {
        let _ = stream.set_read_timeout(None);
        let answer = match protocol::decode(&frame) {
            Ok(Envelope { request: Request::Inherit(request::Inherit(request)), .. }) => {
                counted.make_lasting();
                return drop(tasks::inherit(link, stream, *request, caller));
            }
            // A user with many streams gets none that stays, and can so still delete a job. Their commands come again.
            // A session's errand follows `Collect` on the same stream.
            Ok(envelope) if counted.is_crowding() && !matches!(envelope.request, Request::Collect(_)) => {
                let is_waiter = matches!(envelope.request, Request::Wait(_));
                let patience = if is_waiter { Patience::Until(Instant::now() + GLANCE) } else { while_open(stream) };
                return drop(stream.write_all(&for_sender_of(&frame, caller.ask(&link.layout, envelope, patience))));
            }
            Ok(envelope) => caller.ask(&link.layout, envelope, while_open(stream)),
            Err(_) => match protocol::decode::<Errand>(&frame) {
                Ok(errand) => {
                    counted.make_lasting();
                    return drop(user::act_as(caller.user.as_ref(), || {
                        rendezvous::run_errand(&link.layout, stream, &errand)
                    }));
                }
                Err(_) => unreadable(),
            },
        };
        if stream.write_all(&for_sender_of(&frame, answer)).is_err() {
            return;
        }
    }
}

fn while_open(stream: &UnixStream) -> Patience {
    stream.try_clone().map_or(Patience::Unlimited, Patience::WhileOpen)
}

/// For a request in a mailbox.
pub(super) fn answer(layout: &Layout, frame: &[u8], caller: &Caller) -> Vec<u8> {
    for_sender_of(
        frame,
        protocol::decode(frame)
            .map_or_else(|_| unreadable(), |envelope| caller.ask(layout, envelope, Patience::Unlimited)),
    )
}

fn for_sender_of(frame: &[u8], answer: Vec<u8>) -> Vec<u8> {
    protocol::answer_for_version(answer, protocol::peek(frame).map_or(0, |(_, version)| version))
}

fn unreadable() -> Vec<u8> {
    protocol::encode_refusal(format!(
        "the master \"{}\" cannot read the request; it may run an older release",
        machine::host_name()
    ))
}
