//! Messages over one connection, with any number of byte streams among them.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use bstr::BString;
use flume::{Receiver, Sender};
use foldhash::HashMap;

use crate::model::credentials::Credentials;
use crate::protocol::{self, Message};
use crate::sys::threads;

/// Where a stream's data goes, and who waits to send more. One chunk is under way at a time.
type Ends = (Sender<BString>, Sender<()>);

pub struct Wire {
    /// A thread does the writing, so a connection that has stalled holds nobody up.
    outgoing: Sender<Message>,
    /// `None` once the connection has ended.
    streams: Mutex<Option<HashMap<u64, Ends>>>,
    next: AtomicU64,
}

impl Wire {
    /// Each side numbers the streams that it opens from `first`, in steps of two.
    pub fn new(mut output: impl Write + Send + 'static, first: u64) -> io::Result<Arc<Wire>> {
        let (outgoing, messages) = flume::unbounded::<Message>();
        threads::spawn(move || {
            // What has piled up goes in one write, and so in one packet of `ssh`'s.
            while let Ok(message) = messages.recv() {
                let frames = Vec::from_iter(
                    [message].into_iter().chain(messages.try_iter()).map(|message| protocol::encode(&message)),
                );
                output.write_all(&frames.concat())?;
            }
            io::Result::Ok(())
        })?;
        Ok(Arc::new(Wire { outgoing, streams: Mutex::new(Some(HashMap::default())), next: AtomicU64::new(first) }))
    }

    pub fn send(&self, message: Message) {
        let _ = self.outgoing.send(message);
    }

    pub fn has_streams(&self) -> bool {
        self.with_streams(|streams| Some(!streams.is_empty())).unwrap_or(false)
    }

    /// Carries a stream of ours to the other side.
    pub fn open(self: &Arc<Wire>, stream: UnixStream, user: Option<Credentials>) -> io::Result<()> {
        let id = self.next.fetch_add(2, Ordering::SeqCst);
        self.attach(id, stream, Some(Message::Open(id, user)))
    }

    /// For a stream that goes both ways, and ends as a whole.
    pub fn attach(self: &Arc<Wire>, id: u64, stream: UnixStream, first: Option<Message>) -> io::Result<()> {
        let ((chunks, credits), stream) = (self.register(id), Arc::new(stream));
        if let Some(message) = first {
            self.send(message);
        }
        let (receiving, sending, sink) = (self.clone(), self.clone(), stream.clone());
        threads::spawn(move || {
            receiving.write_out(id, &chunks, &*sink);
            sink.shutdown(Shutdown::Both)
        })
        .and_then(|_| threads::spawn(move || sending.read_in(id, &credits, &*stream)))
        .map(drop)
        .inspect_err(|_| self.close(id))
    }

    /// For a stream that only goes to the other side. The source is dropped when either side has done.
    pub fn send_from(self: &Arc<Wire>, id: u64, source: impl Read + Send + 'static) -> io::Result<JoinHandle<()>> {
        let (wire, (_, credits)) = (self.clone(), self.register(id));
        threads::spawn(move || wire.read_in(id, &credits, source))
    }

    /// The other end of such a stream.
    pub fn receive_into(self: &Arc<Wire>, id: u64, sink: impl Write + Send + 'static) -> io::Result<JoinHandle<()>> {
        let (wire, (chunks, _)) = (self.clone(), self.register(id));
        threads::spawn(move || wire.write_out(id, &chunks, sink))
    }

    fn register(&self, id: u64) -> (Receiver<BString>, Receiver<()>) {
        let ((data, chunks), (credit, credits)) = (flume::bounded(1), flume::bounded(1));
        self.with_streams(|streams| streams.insert(id, (data, credit)));
        (chunks, credits)
    }

    fn with_streams<T>(&self, act: impl FnOnce(&mut HashMap<u64, Ends>) -> Option<T>) -> Option<T> {
        act(self.streams.lock().ok()?.as_mut()?)
    }

    fn write_out(&self, id: u64, chunks: &Receiver<BString>, mut sink: impl Write) {
        for chunk in chunks {
            if sink.write_all(&chunk).is_err() {
                return self.close(id);
            }
            self.send(Message::Taken(id));
        }
    }

    fn read_in(&self, id: u64, credits: &Receiver<()>, mut source: impl Read) {
        // Most streams carry a few small messages, and there may be thousands.
        let mut buffer = vec![0; 1 << 13];
        while let Ok(read @ 1..) = source.read(&mut buffer) {
            self.send(Message::Data(id, buffer[..read].into()));
            if read == buffer.len() {
                buffer.resize(1 << 18, 0);
            }
            if credits.recv().is_err() {
                return;
            }
        }
        self.close(id);
    }

    fn close(&self, id: u64) {
        if self.with_streams(|streams| streams.remove(&id)).is_some() {
            self.send(Message::Close(id));
        }
    }

    /// Reads until the connection ends, and then closes all streams. `visit` gets what is not a stream's traffic.
    pub fn listen(&self, input: impl Read, mut visit: impl FnMut(Message)) {
        let mut input = io::BufReader::new(input);
        while let Ok(message) = protocol::receive(&mut input) {
            // A side that sends before its last chunk was taken loses the data, and costs no memory.
            match message {
                Message::Data(id, chunk) => _ = self.with_streams(|streams| streams.get(&id)?.0.try_send(chunk).ok()),
                Message::Taken(id) => _ = self.with_streams(|streams| streams.get(&id)?.1.try_send(()).ok()),
                Message::Close(id) => _ = self.with_streams(|streams| streams.remove(&id)),
                other => visit(other),
            }
        }
        let _ = self.streams.lock().map(|mut streams| streams.take());
    }
}
