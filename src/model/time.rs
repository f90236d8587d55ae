//! Moments on the wall clock.

use std::ops::Add;
use std::sync::OnceLock;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn from_seconds(seconds: i64) -> Timestamp {
        Timestamp(seconds.saturating_mul(1000))
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// Zero if `earlier` is later, as it is after the clock stepped back.
    pub fn since(self, earlier: Timestamp) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    /// In the local time zone.
    pub fn local(self) -> jiff::ZonedDateTime {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX).to_zoned_datetime(zone())
    }

    pub fn from_local(moment: jiff::civil::DateTime) -> Option<Timestamp> {
        Some(Timestamp(moment.to_zoned_datetime(zone()).ok()?.timestamp().as_millisecond()))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Timestamp;

    fn add(self, duration: Duration) -> Timestamp {
        Timestamp(self.0.saturating_add(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
    }
}

/// `TimeZone::system` lists every zone that is installed, which takes as long as all the rest of a `qstat`.
fn zone() -> TimeZone {
    static ZONE: OnceLock<TimeZone> = OnceLock::new();
    let of_machine = || TimeZone::tzif("Local", &std::fs::read("/etc/localtime").ok()?).ok();
    ZONE.get_or_init(|| std::env::var_os("TZ").is_none().then(of_machine).flatten().unwrap_or_else(TimeZone::system))
        .clone()
}

/// `None` for infinity, and for whatever is too long to tell from it.
pub fn finite_duration(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|duration| duration.as_secs() < u64::from(u32::MAX))
}

/// A pause that doubles with each further try.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub fn after(self, earlier_pauses: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier_pauses)).min(self.longest)
    }
}
