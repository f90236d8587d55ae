//! Streams that come to a link: commands within jobs on its host, and `qrsh -inherit` from anywhere.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::{Event, Link};
use crate::client::{Client, ClientError};
use crate::exec::task;
use crate::model::accounting::Record;
use crate::model::launch::Credentials;
use crate::model::parallel_task::Task;
use crate::model::run::Exit;
use crate::protocol::{self, Envelope, LOCAL_LINK, Refused, Request, Response, TaskRequest, TaskTraffic, request};
use crate::sys::layout::Layout;
use crate::sys::threads;
use crate::sys::{socket, user};

/// Each has a thread or two.
const MOST_STREAMS: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(30);

/// For a connection to the link's own socket.
pub(super) fn admit(link: &Arc<Link>, stream: UnixStream) {
    let _ = link.events.send(Event::Woken);
    match socket::peer(&stream) {
        Ok(peer) if link.layout.is_shared() => serve(link, stream, Some(Credentials::new(peer.uid, peer.gid))),
        Ok(peer) if peer.uid == user::uid() => serve(link, stream, None),
        _ => {}
    }
}

pub(super) fn serve(link: &Arc<Link>, stream: UnixStream, caller: Option<Credentials>) {
    let (own, is_crowded) = (link.clone(), link.streams.fetch_add(1, Ordering::SeqCst) >= MOST_STREAMS);
    let converse = move || {
        let _ = stream.set_read_timeout(Some(PATIENCE));
        while let Ok(frame) = protocol::receive_frame(&stream) {
            if let Ok(Envelope { request: Request::Inherit(request::Inherit(request)), .. }) = protocol::decode(&frame)
            {
                let _ = inherit(&own, &stream, *request, caller.as_ref());
                break;
            }
            let answer = ask(&own.layout, &frame, caller.as_ref());
            let _ = io::Write::write_all(&mut &stream, &answer);
        }
        own.streams.fetch_sub(1, Ordering::SeqCst);
    };
    if is_crowded || threads::spawn(converse).is_err() {
        link.streams.fetch_sub(1, Ordering::SeqCst);
    }
}

fn refusal(reason: impl ToString) -> Vec<u8> {
    protocol::encode(&Response::Refused(Refused::because(reason)))
}

/// The thread takes the caller's ids, so the kernel names the caller to the dispatcher just as it would on this machine.
fn as_caller<T: Send>(
    layout: &Layout,
    caller: Option<&Credentials>,
    call: impl FnOnce(Client) -> Result<T, ClientError> + Send,
) -> Result<T, String> {
    let outcome = user::act_as(caller, || call(Client::of_existing(layout.clone())).map_err(|error| error.to_string()));
    outcome.unwrap_or_else(|error| Err(error.to_string()))
}

/// Returns the encoded answer.
pub(super) fn ask(layout: &Layout, frame: &[u8], caller: Option<&Credentials>) -> Vec<u8> {
    let answer =
        as_caller(layout, caller, |mut client| client.exchange(protocol::decode(frame).map_err(Refused::because)?));
    protocol::answer_for_version(
        answer.unwrap_or_else(refusal),
        protocol::peek(frame).map_or(0, |(_, version)| version),
    )
}

/// Sends the request to the link that starts such tasks, which may be just starting itself. Returns the task's stream, or the refusal.
pub fn reach(path: &std::path::Path, request: TaskRequest) -> io::Result<Result<UnixStream, Refused>> {
    let (began, envelope) = (Instant::now(), Envelope::new(None, request::Inherit(Box::new(request))));
    loop {
        let attempt = socket::connect(path).and_then(|stream| {
            protocol::send(&stream, &envelope)?;
            protocol::receive(&stream)
                .map(|response| if let Response::Refused(refused) = response { Err(refused) } else { Ok(stream) })
        });
        match attempt {
            Err(_) if began.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
}

fn inherit(link: &Link, client: &UnixStream, request: TaskRequest, caller: Option<&Credentials>) -> io::Result<()> {
    client.set_read_timeout(None)?;
    let task = match as_caller(&link.layout, caller, |mut spool| spool.ask(request::Inherit(Box::new(request.clone()))))
    {
        Ok(task) => task,
        Err(reason) => return io::Write::write_all(&mut &*client, &refusal(reason)),
    };
    if task.link != link.name {
        return match user::act_as(caller, || reach(&link.layout.link_socket(&task.link), request))?? {
            Ok(server) => protocol::send(client, &Response::Done).and_then(|()| splice(client, &server)).map(drop),
            Err(refused) => protocol::send(client, &Response::Refused(refused)),
        };
    }
    let server = start(link, &task)?;
    let _ = protocol::send(client, &Response::Done);
    if let Some((record, exit)) = task.accounting.zip(splice(client, &server)?) {
        let parallel_task = record.parallel_task.as_ref().map(|host| format!("{}.{host}", exit.ended.0 % 1_000_000));
        let record = Box::new(Record { parallel_task, ..record.ended_as(&exit) });
        Client::of_existing(link.layout.clone()).ask(request::AccountRecord(record)).map_err(io::Error::other)?;
    }
    Ok(())
}

fn start(link: &Link, task: &Task) -> io::Result<UnixStream> {
    let server = if link.name == LOCAL_LINK {
        task::spawn(&link.layout)?
    } else {
        let (wire, (ours, theirs)) = (link.wire.lock().ok().and_then(|wire| wire.clone()), UnixStream::pair()?);
        wire.ok_or(io::ErrorKind::NotConnected)?.open(theirs, None).map(|()| ours)?
    };
    protocol::send(&server, task).map(|()| server)
}

/// A client that goes takes its task with it, and the exit is still heard.
fn splice(client: &UnixStream, server: &UnixStream) -> io::Result<Option<Exit>> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            while protocol::receive::<TaskTraffic>(client).and_then(|traffic| protocol::send(server, &traffic)).is_ok()
            {
            }
            protocol::send(server, &TaskTraffic::Kill)
        })?;
        let mut exit = None;
        while exit.is_none()
            && let Ok(traffic) = protocol::receive::<TaskTraffic>(server)
        {
            let _ = protocol::send(client, &traffic);
            exit = if let TaskTraffic::Exit(ended) = traffic { Some(ended) } else { None };
        }
        let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
        Ok(exit)
    })
}
