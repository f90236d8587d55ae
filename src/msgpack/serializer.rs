//! Writing values. All that does not depend on the type being written is compiled once.

use std::fmt::Display;

use rmp::Marker;
use rmp::encode::{self, ByteBuf};
use serde::ser::{self, Serialize, Serializer};

use super::SHORT_TEXT;

/// A path that is not UTF-8, or a collection that does not know its length. No record or message has either.
#[derive(Debug, thiserror::Error)]
#[error("the value has no encoding")]
pub(super) struct Unencodable;

impl ser::Error for Unencodable {
    fn custom<T: Display>(_: T) -> Unencodable {
        Unencodable
    }
}

type Written<T = ()> = Result<T, Unencodable>;

pub(super) struct Writer(pub ByteBuf);

/// Writing to memory cannot fail, so the results of `rmp` say nothing.
impl Writer {
    #[inline(never)]
    fn marker(&mut self, marker: Marker) {
        self.0.as_mut_vec().push(marker.to_u8());
    }

    #[inline(never)]
    fn unsigned(&mut self, number: u64) {
        let _ = encode::write_uint(&mut self.0, number);
    }

    #[inline(never)]
    fn signed(&mut self, number: i64) {
        let _ = encode::write_sint(&mut self.0, number);
    }

    #[inline(never)]
    fn float(&mut self, number: f64) {
        let _ = encode::write_f64(&mut self.0, number);
    }

    #[inline(never)]
    fn text(&mut self, text: &str) {
        if text.len() < 32 {
            self.0.as_mut_vec().push(SHORT_TEXT | text.len() as u8);
            self.0.as_mut_vec().extend_from_slice(text.as_bytes());
        } else {
            let _ = encode::write_str(&mut self.0, text);
        }
    }

    #[inline(never)]
    fn bytes(&mut self, bytes: &[u8]) {
        let _ = encode::write_bin(&mut self.0, bytes);
    }

    /// Its entries must follow.
    #[inline(never)]
    fn array(&mut self, length: usize) -> &mut Writer {
        let _ = encode::write_array_len(&mut self.0, length as u32);
        self
    }

    /// Its keys and values must follow.
    #[inline(never)]
    fn map(&mut self, length: usize) -> &mut Writer {
        let _ = encode::write_map_len(&mut self.0, length as u32);
        self
    }

    /// A variant with data is a map from its name to the data, which must follow.
    #[inline(never)]
    fn variant(&mut self, name: &str) -> &mut Writer {
        self.map(1).text(name);
        self
    }
}

macro_rules! scalars {
    ($($write:ident for $($method:ident($kind:ty))+;)+) => {$($(
        fn $method(self, value: $kind) -> Written {
            self.$write(value.into());
            Ok(())
        }
    )+)+};
}

impl Serializer for &mut Writer {
    type Ok = ();
    type Error = Unencodable;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        unsigned for serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64);
        signed for serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64);
        float for serialize_f32(f32) serialize_f64(f64);
        text for serialize_str(&str);
        bytes for serialize_bytes(&[u8]);
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_bool(self, value: bool) -> Written {
        self.marker(if value { Marker::True } else { Marker::False });
        Ok(())
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit(self) -> Written {
        self.marker(Marker::Null);
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_unit()
    }

    fn serialize_none(self) -> Written {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_seq(self, length: Option<usize>) -> Written<Self> {
        Ok(self.array(length.ok_or(Unencodable)?))
    }

    fn serialize_tuple(self, length: usize) -> Written<Self> {
        Ok(self.array(length))
    }

    fn serialize_tuple_struct(self, _: &str, length: usize) -> Written<Self> {
        Ok(self.array(length))
    }

    fn serialize_map(self, length: Option<usize>) -> Written<Self> {
        Ok(self.map(length.ok_or(Unencodable)?))
    }

    fn serialize_struct(self, _: &str, length: usize) -> Written<Self> {
        Ok(self.map(length))
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Written {
        self.serialize_str(name)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, name: &str, value: &T) -> Written {
        value.serialize(self.variant(name))
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, name: &str, length: usize) -> Written<Self> {
        Ok(self.variant(name).array(length))
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &str, length: usize) -> Written<Self> {
        Ok(self.variant(name).map(length))
    }
}

/// Entries simply follow their head, each behind its name if it has one.
macro_rules! compounds {
    ($($compound:ident: $($method:ident($($name:ident)?))+;)+) => {$(
        impl ser::$compound for &mut Writer {
            type Ok = ();
            type Error = Unencodable;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Written {
                $(self.text($name);)?
                value.serialize(&mut **self)
            })+

            fn end(self) -> Written {
                Ok(())
            }
        }
    )+};
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(name);
    SerializeStructVariant: serialize_field(name);
}
