//! Finding a place in a YAML text again, since parsed values know neither their line nor their spelling.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The line of the key or item that the path leads to, or else of the nearest one above it.
pub fn line(text: &str, path: &[String]) -> Option<usize> {
    // The parser attaches its position to an error, so the walk fails on purpose where it arrives.
    let arrive =
        |path| Walk { path, spelling: None }.deserialize(serde_yaml::Deserializer::from_str(text)).err()?.location();
    (1..=path.len()).rev().find_map(|depth| arrive(&path[..depth])).map(|location| location.line())
}

/// A scalar as it was written: `1.10`, where the parsed value would say `1.1`.
pub fn spelling(text: &str, path: &[String]) -> Option<String> {
    let found = Cell::new(None);
    let _ = Walk { path, spelling: Some(&found) }.deserialize(serde_yaml::Deserializer::from_str(text));
    found.take()
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    path: &'a [String],
    spelling: Option<&'a Cell<Option<String>>>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match (self.path, self.spelling) {
            ([], Some(found)) => String::deserialize(deserializer).map(|text| found.set(Some(text))),
            _ => deserializer.deserialize_any(self),
        }
    }
}

/// Any scalar is an error, and so marks its own place.
impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the rest of the path")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (wanted, path) = self.path.split_first().ok_or_else(|| de::Error::custom("arrived"))?;
        while let Some(is_wanted) =
            map.next_key_seed(Key { wanted, is_goal: path.is_empty() && self.spelling.is_none() })?
        {
            if is_wanted {
                map.next_value_seed(Walk { path, ..self })?
            } else {
                map.next_value().map(|IgnoredAny| ())?
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (wanted, path) = self.path.split_first().ok_or_else(|| de::Error::custom("arrived"))?;
        for at in 0.. {
            let item = if at.to_string() == *wanted {
                items.next_element_seed(Walk { path, ..self })?
            } else {
                items.next_element()?.map(|IgnoredAny| ())
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}

struct Key<'a> {
    wanted: &'a str,
    is_goal: bool,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.wanted && self.is_goal { Err(E::custom("arrived")) } else { Ok(key == self.wanted) }
    }
}
