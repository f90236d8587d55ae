//! MessagePack, in which records are stored and messages sent. Structs are maps, so a later release can add fields.
//!
//! The bytes are those of `rmp_serde`. That crate is not used, since it compiles to several times the code: its reader
//! offers every kind of value to every type. Ours asks each type what it expects.

mod deserializer;
mod reader;
mod serializer;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use reader::DecodeError;

/// The marker of a text of up to 31 bytes, whose length is in its last five bits. Every field's name is one, so
/// both sides have a short way for it.
const SHORT_TEXT: u8 = 0xa0;

/// Returns `head` with the value behind it.
pub fn encode_behind(head: Vec<u8>, value: &impl Serialize) -> Vec<u8> {
    let mut writer = serializer::Writer(head.into());
    // Writing plain data to memory cannot fail.
    let _ = value.serialize(&mut writer);
    writer.0.into_vec()
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    encode_behind(Vec::with_capacity(128), value)
}

/// Reads the first value. Whatever follows it is ignored.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    T::deserialize(&mut reader::Reader::new(bytes))
}
