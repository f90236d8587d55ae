//! Advance reservations: slots and resources booked for a period.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::details::MailEvents;
use super::ids::ReservationId;
use super::run::Grant;
use super::time::Timestamp;

/// What is asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Booking {
    pub name: String,
    pub account: Option<String>,
    pub start: Timestamp,
    pub end: Timestamp,
    pub demand: Rc<Demand>,
    /// Who may submit into it, with `!` before those who may not. Empty means only its owner.
    pub users: Vec<String>,
    /// `-he y`, which is only shown.
    pub hard_errors: bool,
    pub mail_events: MailEvents,
    pub mail_to: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reservation {
    pub id: ReservationId,
    pub submitted: Timestamp,
    pub booking: Booking,
    pub grant: Grant,
    /// Its start has been noticed, and mailed.
    pub has_begun: bool,
}

impl Reservation {
    pub fn is_running(&self, now: Timestamp) -> bool {
        (self.booking.start..self.booking.end).contains(&now)
    }
}
