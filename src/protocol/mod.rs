//! What commands ask of the spool, and what it answers.
//!
//! A frame is its length and the sender's protocol version, as two little-endian `u32`s, then a
//! MessagePack map. It runs over any byte stream. A dispatcher answers every version up to its own.

mod link;
mod notice;
mod request;
mod views;

use std::io::{self, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use link::*;
pub use notice::*;
pub use request::*;
pub use views::*;

use crate::model::config::{Kind, Mode, Object};
use crate::model::time::Timestamp;
use crate::msgpack::{self, DecodeError};

pub const VERSION: u32 = 3;

const HEADER: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// Sent with whatever changes something, and the same on every retry.
    pub token: Option<Token>,
    pub request: Request,
}

/// Tells one request from all others. It begins with its time, so that new ones lie together in their index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Token(pub [u8; 16]);

impl Token {
    pub fn new(now: Timestamp, random: u64) -> Token {
        Token((u128::from(now.0.unsigned_abs()) << 64 | u128::from(random)).to_be_bytes())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    Done,
    /// Nothing was changed.
    Refused(Refused),
    Report(Report),
    Objects(Vec<Object>),
    WholeConfig(Vec<(Kind, Object)>),
    Reservations(Vec<ReservationView>),
    Listing(Box<Listing>),
    Descriptions(Descriptions),
    Quotas(Vec<QuotaLine>),
    News(News),
    Dispatched(Dispatched),
    Scheduler(SchedulerStatus),
    Running {
        lines: Vec<String>,
        /// The accounting file's length. What follows it may be about the same runs.
        accounted: u64,
    },
    /// `None` while fair share is off.
    Shares(Option<Vec<ShareView>>),
    Statistics(Box<StatisticsView>),
    Cache(CacheView),
    Why(Explanation),
    Jobs(Vec<crate::model::ids::JobId>),
    Logs(Vec<Log>),
    Accounted(crate::model::accounting::Whereabouts),
    Stuck(Option<(crate::model::ids::TaskName, String)>),
    LinkOrders(Box<LinkOrders>),
    Task(Box<crate::model::launch::Task>),
    CacheRows(Vec<(i64, crate::model::cache::Row)>),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Refused {
    pub reason: String,
    /// Advice of our own, for a terminal.
    pub hint: Option<String>,
    /// The same request may succeed once other jobs have ended.
    pub try_later: bool,
}

impl Refused {
    pub fn because(reason: impl ToString) -> Refused {
        Refused { reason: reason.to_string(), hint: None, try_later: false }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SchedulerStatus {
    pub mode: Mode,
    /// The dispatcher's, if one runs.
    pub pid: Option<u32>,
    pub spool: String,
    #[serde(default)]
    pub shared: bool,
    pub running: usize,
    pub waiting: u64,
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
