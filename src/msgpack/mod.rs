//! MessagePack, in which records are stored and messages sent. Structs are maps, so a later release can add fields.
//!
//! `rmp_serde` writes it, but does not read it: its reader offers every kind of value to every type, which compiles
//! to several times the code. Ours asks each type what it expects.

mod deserializer;
mod reader;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use reader::DecodeError;

/// Appends the value to `bytes`.
pub fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    // Writing plain data to memory cannot fail.
    let _ = rmp_serde::encode::write_named(bytes, value);
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    encode_into(&mut bytes, value);
    bytes
}

/// Reads the first value. Whatever follows it is ignored.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    T::deserialize(&mut reader::Reader::new(bytes))
}
