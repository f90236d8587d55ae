//! Messages between a link and its agent, with any number of byte streams among them.

use std::io;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bstr::BString;
use flume::Sender;
use foldhash::HashMap;

use crate::model::launch::Credentials;
use crate::protocol::{self, Message};
use crate::sys::threads;

/// Where a stream's data goes, and who waits to send more. One chunk is under way at a time.
type Ends = (Sender<BString>, Sender<()>);

pub struct Wire {
    /// A thread does the writing, so a connection that has stalled holds nobody up.
    outgoing: Sender<Message>,
    streams: Mutex<HashMap<u64, Ends>>,
    next: AtomicU64,
}

impl Wire {
    /// One side numbers its streams from 0 and the other from 1, each in steps of two.
    pub fn new(mut output: impl Write + Send + 'static, first: u64) -> io::Result<Arc<Wire>> {
        let (outgoing, messages) = flume::unbounded::<Message>();
        threads::spawn(move || messages.iter().try_for_each(|message| protocol::send(&mut output, &message)))?;
        Ok(Arc::new(Wire { outgoing, streams: Mutex::default(), next: AtomicU64::new(first) }))
    }

    pub fn send(&self, message: Message) {
        let _ = self.outgoing.send(message);
    }

    /// Carries a stream of ours to the other side.
    pub fn open(self: &Arc<Wire>, stream: UnixStream, user: Option<Credentials>) -> io::Result<()> {
        let id = self.next.fetch_add(2, Ordering::SeqCst);
        self.attach(id, stream, Some(Message::Open(id, user)))
    }

    pub fn attach(self: &Arc<Wire>, id: u64, stream: UnixStream, first: Option<Message>) -> io::Result<()> {
        let ((data, chunks), (credit, credits)) = (flume::unbounded::<BString>(), flume::unbounded());
        let _ = self.streams.lock().map(|mut streams| streams.insert(id, (data, credit)));
        if let Some(message) = first {
            self.send(message);
        }
        let (wire, sink) = (self.clone(), stream.try_clone()?);
        threads::spawn(move || {
            let _ =
                chunks.iter().try_for_each(|chunk| (&sink).write_all(&chunk).map(|()| wire.send(Message::Taken(id))));
            sink.shutdown(Shutdown::Both)
        })?;
        let wire = self.clone();
        threads::spawn(move || {
            let mut buffer = vec![0; 1 << 17];
            while let Ok(read @ 1..) = (&stream).read(&mut buffer) {
                wire.send(Message::Data(id, buffer[..read].into()));
                if credits.recv().is_err() {
                    return;
                }
            }
            wire.send(Message::Close(id));
            wire.forget(id);
        })?;
        Ok(())
    }

    fn forget(&self, id: u64) {
        let _ = self.streams.lock().map(|mut streams| streams.remove(&id));
    }

    /// Reads until the connection ends, and then closes all streams. `visit` gets what is not a stream's traffic.
    pub fn listen(&self, mut input: impl Read, mut visit: impl FnMut(Message)) {
        let mut next = || protocol::decode(&protocol::read_frame(&mut input).ok()?).ok();
        while let Some(message) = next() {
            let ends = |id| self.streams.lock().ok()?.get(&id).cloned();
            match message {
                Message::Data(id, chunk) => _ = ends(id).map(|(data, _)| data.send(chunk)),
                Message::Taken(id) => _ = ends(id).map(|(_, credit)| credit.send(())),
                Message::Close(id) => self.forget(id),
                other => visit(other),
            }
        }
        let _ = self.streams.lock().map(|mut streams| streams.clear());
    }
}
