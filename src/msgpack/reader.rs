//! Reading one value after another. Nothing here depends on the type being read, so it is compiled once.

use std::fmt::Display;

use rmp::Marker;

use super::SHORT_TEXT;

/// Boxed twice, so that a result with it fits into two registers.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(Box<Box<str>>);

impl serde::de::Error for DecodeError {
    #[cold]
    fn custom<T: Display>(message: T) -> DecodeError {
        DecodeError(Box::new(message.to_string().into()))
    }
}

#[cold]
pub(super) fn expected(what: &str) -> DecodeError {
    serde::de::Error::custom(format_args!("{what} was expected"))
}

pub(super) type Decoded<T> = Result<T, DecodeError>;

/// A value, or the head of an array or a map with the number of its entries.
enum Item<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    /// Text or binary data.
    Bytes(&'a [u8]),
    Array(u32),
    Map(u32),
}

pub(super) struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Reader<'a> {
        Reader { rest: bytes }
    }

    fn take<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(|| expected("more data"))?;
        self.rest = rest;
        Ok(*first)
    }

    fn take_bytes(&mut self, length: u32) -> Decoded<Item<'a>> {
        self.rest.split_off(..length as usize).map(Item::Bytes).ok_or_else(|| expected("more data"))
    }

    /// Inlined, so that each caller keeps only the arms that it has use for.
    #[inline(always)]
    fn item(&mut self) -> Decoded<Item<'a>> {
        Ok(match Marker::from_u8(u8::from_be_bytes(self.take()?)) {
            Marker::Null => Item::Nil,
            Marker::False => Item::Bool(false),
            Marker::True => Item::Bool(true),
            Marker::FixPos(number) => Item::Unsigned(number.into()),
            Marker::U8 => Item::Unsigned(u8::from_be_bytes(self.take()?).into()),
            Marker::U16 => Item::Unsigned(u16::from_be_bytes(self.take()?).into()),
            Marker::U32 => Item::Unsigned(u32::from_be_bytes(self.take()?).into()),
            Marker::U64 => Item::Unsigned(u64::from_be_bytes(self.take()?)),
            Marker::FixNeg(number) => Item::Signed(number.into()),
            Marker::I8 => Item::Signed(i8::from_be_bytes(self.take()?).into()),
            Marker::I16 => Item::Signed(i16::from_be_bytes(self.take()?).into()),
            Marker::I32 => Item::Signed(i32::from_be_bytes(self.take()?).into()),
            Marker::I64 => Item::Signed(i64::from_be_bytes(self.take()?)),
            Marker::F32 => Item::Float(f32::from_be_bytes(self.take()?).into()),
            Marker::F64 => Item::Float(f64::from_be_bytes(self.take()?)),
            Marker::FixStr(length) => self.take_bytes(length.into())?,
            Marker::Str8 | Marker::Bin8 => {
                let length = u8::from_be_bytes(self.take()?);
                self.take_bytes(length.into())?
            }
            Marker::Str16 | Marker::Bin16 => {
                let length = u16::from_be_bytes(self.take()?);
                self.take_bytes(length.into())?
            }
            Marker::Str32 | Marker::Bin32 => {
                let length = u32::from_be_bytes(self.take()?);
                self.take_bytes(length)?
            }
            Marker::FixArray(length) => Item::Array(length.into()),
            Marker::Array16 => Item::Array(u16::from_be_bytes(self.take()?).into()),
            Marker::Array32 => Item::Array(u32::from_be_bytes(self.take()?)),
            Marker::FixMap(length) => Item::Map(length.into()),
            Marker::Map16 => Item::Map(u16::from_be_bytes(self.take()?).into()),
            Marker::Map32 => Item::Map(u32::from_be_bytes(self.take()?)),
            _ => return Err(expected("a value without an extension type")),
        })
    }

    /// Takes the next byte if it is this marker.
    #[inline]
    pub fn skip_if(&mut self, marker: Marker) -> bool {
        self.rest.strip_prefix(&[marker.to_u8()]).map(|rest| self.rest = rest).is_some()
    }

    #[inline(never)]
    pub fn bool(&mut self) -> Decoded<bool> {
        if let Item::Bool(value) = self.item()? { Ok(value) } else { Err(expected("true or false")) }
    }

    #[inline(never)]
    pub fn unsigned(&mut self) -> Decoded<u64> {
        match self.item()? {
            Item::Unsigned(number) => Ok(number),
            Item::Signed(number @ 0..) => Ok(number.unsigned_abs()),
            _ => Err(expected("an integer without a sign")),
        }
    }

    #[inline(never)]
    pub fn signed(&mut self) -> Decoded<i64> {
        match self.item()? {
            Item::Unsigned(number) => number.try_into().map_err(|_| expected("a smaller integer")),
            Item::Signed(number) => Ok(number),
            _ => Err(expected("an integer")),
        }
    }

    #[inline(never)]
    pub fn float(&mut self) -> Decoded<f64> {
        match self.item()? {
            Item::Float(number) => Ok(number),
            Item::Unsigned(number) => Ok(number as f64),
            Item::Signed(number) => Ok(number as f64),
            _ => Err(expected("a number")),
        }
    }

    #[inline(never)]
    pub fn bytes(&mut self) -> Decoded<&'a [u8]> {
        if let Some((&marker, rest)) = self.rest.split_first()
            && marker & !31 == SHORT_TEXT
            && let Some((bytes, rest)) = rest.split_at_checked(usize::from(marker & 31))
        {
            self.rest = rest;
            return Ok(bytes);
        }
        if let Item::Bytes(bytes) = self.item()? { Ok(bytes) } else { Err(expected("a text")) }
    }

    #[inline(never)]
    pub fn text(&mut self) -> Decoded<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| expected("UTF-8"))
    }

    /// Returns the number of its entries, which follow.
    #[inline(never)]
    pub fn array(&mut self) -> Decoded<u32> {
        if let Item::Array(length) = self.item()? { self.plausible(length) } else { Err(expected("an array")) }
    }

    /// Returns the number of its pairs, which follow.
    #[inline(never)]
    pub fn map(&mut self) -> Decoded<u32> {
        if let Item::Map(length) = self.item()? { self.plausible(length) } else { Err(expected("a map")) }
    }

    /// Collections reserve memory by their length, which is only the sender's word.
    fn plausible(&self, length: u32) -> Decoded<u32> {
        if length as usize <= self.rest.len() { Ok(length) } else { Err(expected("more data")) }
    }

    /// Passes over a whole value. It counts instead of recursing, so no nesting can exhaust the stack.
    #[inline(never)]
    pub fn skip(&mut self) -> Decoded<()> {
        let mut left = 1_u64;
        while left > 0 {
            left = (left - 1).saturating_add(match self.item()? {
                Item::Array(length) => length.into(),
                Item::Map(length) => 2 * u64::from(length),
                _ => 0,
            });
        }
        Ok(())
    }
}
