//! What commands ask of the spool, and what it answers.
//!
//! A frame is its length and the sender's protocol version, as two little-endian `u32`s, then a
//! MessagePack map. It runs over any byte stream. A dispatcher answers every version up to its own.

mod alike_rows;
mod answer;
mod declaration;
mod denial;
mod link;
mod notice;
mod parameters;
pub mod request;
mod response;
pub mod sizes;
mod views;

use std::io::{self, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use answer::*;
pub use declaration::{Access, Class};
pub use denial::*;
pub use link::*;
pub use notice::*;
pub use parameters::*;
pub use request::{Ask, Request};
pub use response::*;
pub use views::*;

use crate::model::time::Timestamp;
use crate::msgpack::{self, DecodeError};

pub const VERSION: u32 = 4;

/// As agents report it, and `qspool doctor` shows it.
pub fn release() -> String {
    format!("{} (protocol {VERSION})", env!("CARGO_PKG_VERSION"))
}

const HEADER: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// Sent with whatever changes something, and the same on every retry.
    pub token: Option<Token>,
    pub request: Request,
    /// The host that the command runs on, unless that is the spool's own machine. The link that relays it says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Envelope {
    pub fn new(token: Option<Token>, request: impl Into<Request>) -> Envelope {
        Envelope { token, request: request.into(), host: None }
    }
}

/// Tells one request from all others. It begins with its time, so that new ones lie together in their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(pub [u8; 16]);

impl Token {
    pub fn new(now: Timestamp, random: u64) -> Token {
        Token((u128::from(now.0.unsigned_abs()) << 64 | u128::from(random)).to_be_bytes())
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = msgpack::encode_behind(vec![0; HEADER], message);
    let length = u32::try_from(frame.len() - HEADER).unwrap_or(u32::MAX);
    frame[..4].copy_from_slice(&length.to_le_bytes());
    frame[4..HEADER].copy_from_slice(&VERSION.to_le_bytes());
    frame
}

/// The whole frame's size and its version, once `bytes` hold its header.
pub fn peek(bytes: &[u8]) -> Option<(usize, u32)> {
    let (length, rest) = bytes.split_first_chunk()?;
    Some((HEADER + u32::from_le_bytes(*length) as usize, u32::from_le_bytes(*rest.first_chunk()?)))
}

pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T, DecodeError> {
    msgpack::decode(frame.get(HEADER..).unwrap_or_default())
}

pub fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; HEADER];
    stream.read_exact(&mut frame)?;
    // The length is the sender's word, so memory is taken only as the bytes come.
    let length = peek(&frame).map_or(0, |(size, _)| size - HEADER);
    frame.reserve(length.min(1 << 20));
    if stream.take(length as u64).read_to_end(&mut frame)? < length {
        Err(io::ErrorKind::UnexpectedEof.into())
    } else {
        Ok(frame)
    }
}

pub fn send(mut stream: impl io::Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message))
}

/// From a sender who may be anybody, so within the limit on requests.
pub fn receive_frame(stream: impl Read) -> io::Result<Vec<u8>> {
    read_frame(&mut stream.take(crate::model::limits::REQUEST as u64))
}

pub fn receive<T: DeserializeOwned>(stream: impl Read) -> io::Result<T> {
    decode(&receive_frame(stream)?).map_err(io::Error::other)
}
