//! Seeded mutations of valid input, for fuzzing parsers and for testing their round trips.

use std::time::{Duration, Instant};

use bstr::ByteSlice;

/// What parsers tend to trip over.
const PIECES: [&str; 40] = [
    ",",
    ":",
    "=",
    " ",
    "\n",
    "\r\n",
    "\t",
    "-",
    ".",
    "\"",
    "'",
    "\\",
    "\\\n",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "*",
    "!",
    "|",
    "&",
    "@",
    "#",
    "$",
    "/",
    "0",
    "1",
    "NONE",
    "4294967295",
    "2147483647",
    "18446744073709551616",
    "1e308",
    "nan",
    "infinity",
    "é",
    "\u{a0}",
    "\u{feff}",
    "\0",
];

fn mutate(input: &mut Vec<u8>, samples: &[impl AsRef<[u8]>], random: &mut fastrand::Rng) {
    let start = random.usize(..=input.len());
    let span = start..input.len().min(start + random.usize(..4) * random.usize(..4));
    let other = samples[random.usize(..samples.len())].as_ref();
    let from = random.usize(..=other.len());
    match random.u8(..5) {
        0 => drop(input.drain(span)),
        1 => drop(input.splice(span, other[from..].iter().copied().take(random.usize(..40)))),
        2 if start < input.len() => input[start] = random.u8(..),
        _ => drop(input.splice(span, PIECES[random.usize(..PIECES.len())].bytes())),
    }
}

/// `check` asserts what must hold, and returns whether the input was accepted. Accepted input is mutated further.
///
/// With `QSPOOL_FUZZ_SECONDS` it goes on for so long, and otherwise for `rounds`.
#[track_caller]
pub fn fuzz(rounds: usize, samples: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8]) -> bool) {
    let seconds = std::env::var("QSPOOL_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (deadline, mut random) = (Instant::now() + Duration::from_secs(seconds), fastrand::Rng::with_seed(1));
    let mut pool: Vec<Vec<u8>> = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
    for sample in &pool {
        assert!(check(sample), "the sample {:?} is refused", sample.as_bstr());
    }
    for _ in (0..).take_while(|round| *round < rounds || Instant::now() < deadline) {
        let mut input = pool[random.usize(..pool.len())].clone();
        for _ in 0..random.u8(1..4) {
            mutate(&mut input, samples, &mut random);
        }
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input))) {
            Ok(true) if pool.len() < 200 => pool.push(input),
            Ok(true) if input.len() < 20_000 => pool[random.usize(samples.len()..200)] = input,
            Ok(_) => {}
            Err(_) => panic!("on the input {:?}", input.as_bstr()),
        }
    }
    assert!(pool.len() > samples.len(), "no mutation was accepted");
}
