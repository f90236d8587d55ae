//! Serde's side of the reader. Each method calls one method of its visitor, so no other is compiled for that type.

use rmp::Marker;
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::reader::{DecodeError, Decoded, Reader, expected};

macro_rules! scalars {
    ($($read:ident => $visit:ident for $($method:ident)+;)+) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
            visitor.$visit(self.$read()?)
        }
    )+)+};
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = DecodeError;

    scalars! {
        bool => visit_bool for deserialize_bool;
        unsigned => visit_u64 for deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64;
        signed => visit_i64 for deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64;
        float => visit_f64 for deserialize_f32 deserialize_f64;
        text => visit_str for deserialize_char deserialize_str deserialize_string;
        bytes => visit_bytes for deserialize_bytes deserialize_byte_buf deserialize_identifier;
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    /// Serde asks this for `untagged` and `flatten`, which no record or message may use.
    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Decoded<V::Value> {
        Err(expected("a type that says what it is"))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        self.deserialize_ignored_any(visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Decoded<V::Value> {
        self.deserialize_ignored_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        if self.skip_if(Marker::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Decoded<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_seq(Entries { left: self.array()?, reader: self })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Decoded<V::Value> {
        match self.array()? {
            left if left as usize == length => visitor.visit_seq(Entries { left, reader: self }),
            _ => Err(expected("an array of another length")),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Decoded<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_map(Entries { left: self.map()?, reader: self })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Decoded<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Decoded<V::Value> {
        visitor.visit_enum(Variant { has_data: self.skip_if(Marker::FixMap(1)), reader: self })
    }
}

/// Of an array or a map.
struct Entries<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: u32,
}

impl<'de> SeqAccess<'de> for Entries<'_, 'de> {
    type Error = DecodeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Decoded<Option<T::Value>> {
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left as usize)
    }
}

impl<'de> MapAccess<'de> for Entries<'_, 'de> {
    type Error = DecodeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Decoded<Option<K::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Decoded<V::Value> {
        seed.deserialize(&mut *self.reader)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left as usize)
    }
}

const NIL: &[u8] = &[0xc0];

/// A variant is its name, or a map from its name to its data.
struct Variant<'a, 'de> {
    reader: &'a mut Reader<'de>,
    has_data: bool,
}

impl<'a, 'de> Variant<'a, 'de> {
    fn data(self) -> Decoded<&'a mut Reader<'de>> {
        if self.has_data { Ok(self.reader) } else { Err(expected("a variant with data")) }
    }
}

impl<'de> EnumAccess<'de> for Variant<'_, 'de> {
    type Error = DecodeError;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Decoded<(V::Value, Self)> {
        Ok((seed.deserialize(&mut *self.reader)?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_, 'de> {
    type Error = DecodeError;

    fn unit_variant(self) -> Decoded<()> {
        if self.has_data { self.reader.skip() } else { Ok(()) }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Decoded<T::Value> {
        if self.has_data {
            seed.deserialize(self.reader)
        } else {
            // Protocol 3 and earlier send a request that has no fields as its name alone.
            seed.deserialize(&mut Reader::new(NIL))
        }
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Decoded<V::Value> {
        self.data()?.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Decoded<V::Value> {
        self.data()?.deserialize_map(visitor)
    }
}
