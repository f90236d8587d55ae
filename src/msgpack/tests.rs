//! Against `rmp_serde`, with which released spools were written.

use std::collections::BTreeMap;
use std::time::Duration;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{decode, encode};
use crate::mutation::fuzz;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Newtype(Option<u16>),
    Tuple(i8, bool),
    Struct { token: [u8; 3], lasted: Duration },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    unsigned: Vec<u64>,
    signed: Vec<i64>,
    floats: (f64, f64),
    text: String,
    bytes: BString,
    shapes: Vec<Shape>,
    map: BTreeMap<u32, ()>,
}

/// Its lengths and numbers take the encodings that `length` calls for.
fn record(length: usize) -> Record {
    Record {
        unsigned: vec![0, 127, 255, 65_535, 1 << 31, u64::MAX],
        signed: vec![-1, -128, -32_768, -(1 << 31), i64::MIN, i64::MAX],
        floats: (0.5, f64::INFINITY),
        text: "é".repeat(length),
        bytes: vec![0xff; length].into(),
        shapes: [Shape::Newtype(None), Shape::Newtype(Some(300)), Shape::Tuple(-5, true)]
            .into_iter()
            .chain([Shape::Struct { token: [1, 200, 3], lasted: Duration::from_millis(1500) }])
            .chain(vec![Shape::Unit; length])
            .collect(),
        map: (0..length as u32).map(|key| (key, ())).collect(),
    }
}

#[test]
fn every_encoding_is_written_as_before_and_read_back() {
    for length in [0, 15, 16, 255, 256, 65_536] {
        assert!(encode(&record(length)) == rmp_serde::to_vec_named(&record(length)).unwrap(), "{length}");
        assert!(decode::<Record>(&encode(&record(length))).unwrap() == record(length), "{length}");
    }
}

#[test]
fn a_later_releases_fields_are_passed_over_however_deep() {
    let unknown = |value: &[u8]| [b"\x82\xa3new", value, b"\xa4text\xa2ok"].concat();
    for value in [encode(&record(20)), [vec![0x91; 1_000_000], vec![0xc0]].concat()] {
        assert_eq!(decode::<Record>(&unknown(&value)).unwrap().text, "ok");
    }
}

#[test]
fn a_cut_record_is_an_error() {
    let whole = encode(&record(3));
    assert!((0..whole.len()).all(|length| decode::<Record>(&whole[..length]).is_err()));
}

#[test]
fn what_both_readers_accept_means_the_same() {
    fuzz(20_000, &[encode(&record(0)), encode(&record(17))], |input| {
        let (Ok(ours), Ok(theirs)) = (decode::<Record>(input), rmp_serde::from_slice::<Record>(input)) else {
            return false;
        };
        // As text, since a mutation may make a NaN.
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"));
        true
    });
}
