//! Which dialect a command answers in. The environment wins over the spool.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::client::{Client, Patience};
use crate::model::config::{GLOBAL, Kind};
use crate::model::dialect::Dialect;
use crate::syntax::resolve;
use crate::sys::layout::Layout;

pub fn from_environment() -> Result<Option<Dialect>> {
    let named = std::env::var(Dialect::SETTING).ok().filter(|text| !text.is_empty());
    named.map(|text| text.parse().map_err(anyhow::Error::msg)).transpose()
}

pub fn of(client: &mut Client) -> Result<Dialect> {
    match from_environment()? {
        Some(dialect) => Ok(dialect),
        None => {
            Ok(client.objects(Kind::Settings, &[GLOBAL.to_owned()])?.first().map(resolve::dialect).unwrap_or_default())
        }
    }
}

/// For `-help`, which makes no spool, and must answer without one that is out of reach.
pub fn at_a_glance() -> Result<Dialect> {
    const LONGEST_WAIT: Duration = Duration::from_secs(5);
    let of_spool = || {
        let client = Client::of_existing(Layout::from_environment().ok()?);
        of(&mut client.with_patience(Patience::Until(Instant::now() + LONGEST_WAIT))).ok()
    };
    Ok(from_environment()?.or_else(of_spool).unwrap_or_default())
}
