//! A session's command, while its job runs: its own streams, terminal and X display are the job's.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::channels::{ERRORS, FIRST_X_CLIENT, INPUT, OUTPUT};
use crate::link::wire::Wire;
use crate::model::session::SessionRequest;
use crate::model::time::Backoff;
use crate::protocol::{self, Message};
use crate::sys::blocking::Blocking;
use crate::sys::terminal::{self, RawInput};
use crate::sys::x11::Display;
use crate::sys::{machine, threads};

/// What a terminal takes for the end of input.
const END_OF_INPUT: u8 = 4;
const END_OF_INPUT_PAUSE: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

/// A terminal's input ends for one reader only, and a line editor that is just starting misses it. So a shell's ends
/// again and again, as a file does.
#[derive(Default)]
struct EndOfInput {
    times: u32,
}

impl Read for EndOfInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(pauses) = self.times.checked_sub(1) {
            thread::sleep(END_OF_INPUT_PAUSE.after(pauses));
        }
        self.times = self.times.saturating_add(1);
        [END_OF_INPUT].as_slice().read(buffer)
    }
}

pub struct AttachOptions {
    pub wants_terminal: bool,
    pub is_shell: bool,
    pub no_input: bool,
    pub display: Option<Arc<Display>>,
    pub wants_status: bool,
}

pub enum Detachment {
    /// All output has come, and the exit status if it was asked for.
    Over(Option<u8>),
    Lost,
}

pub struct Attachment {
    wire: Arc<Wire>,
    outputs: Vec<JoinHandle<()>>,
    _raw_input: Option<RawInput>,
}

impl Attachment {
    pub fn begin(
        job: UnixStream,
        options: &AttachOptions,
        ended: impl Fn(Detachment) + Send + 'static,
    ) -> io::Result<Attachment> {
        let request = SessionRequest {
            terminal: options.wants_terminal.then(terminal::own_state),
            display_on: options.display.is_some().then(machine::identity),
            wants_status: options.wants_status,
        };
        protocol::send(&job, &request)?;
        let wire = Wire::new(job.try_clone()?, FIRST_X_CLIENT + 1)?;
        let own = |stream: BorrowedFd<'_>| stream.try_clone_to_owned().map(File::from).map(Blocking);
        let input = if options.no_input { Blocking(File::open("/dev/null")?) } else { own(io::stdin().as_fd())? };
        let mut outputs = vec![wire.receive_into(OUTPUT, own(io::stdout().as_fd())?)?];
        let raw_input = if options.wants_terminal && !options.no_input { RawInput::begin() } else { None };
        if options.wants_terminal {
            let ends = if options.is_shell { u64::MAX } else { 1 };
            wire.send_from(INPUT, input.chain(EndOfInput::default().take(ends)))?;
        } else {
            wire.send_from(INPUT, input)?;
            outputs.push(wire.receive_into(ERRORS, own(io::stderr().as_fd())?)?);
        }
        let (listening, display) = (wire.clone(), options.display.clone());
        threads::spawn(move || {
            let (mut is_over, mut status) = (false, None);
            listening.listen(&job, |message| match (message, &display) {
                (Message::Exited(code), _) => status = Some(code),
                (Message::SessionOver, _) => {
                    is_over = true;
                    listening.send(Message::SessionOver);
                    ended(Detachment::Over(status));
                }
                (Message::Open(id, _), Some(display)) if serve_x_client(&listening, id, display.clone()).is_ok() => {}
                (Message::Open(id, _), _) => listening.send(Message::Close(id)),
                _ => {}
            });
            if !is_over {
                ended(Detachment::Lost);
            }
        })?;
        Ok(Attachment { wire, outputs, _raw_input: raw_input })
    }

    pub fn follow_window(&self) {
        if let Some(size) = terminal::own_size() {
            self.wire.send(Message::Resize(size));
        }
    }

    /// Waits until the output that has come is written.
    pub fn finish(mut self) {
        for output in self.outputs.drain(..) {
            let _ = output.join();
        }
    }
}

fn serve_x_client(wire: &Arc<Wire>, id: u64, display: Arc<Display>) -> io::Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    threads::spawn(move || display.serve(&ours))?;
    wire.attach(id, theirs, None)
}
