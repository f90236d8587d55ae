//! The advance reservations that have been granted.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::singleton::Singleton;
use crate::model::demand::Demand;
use crate::model::ids::ReservationId;
use crate::model::reservation::Reservation;
use crate::store::{Store, Stored};

pub struct Reservations(Singleton<BTreeMap<ReservationId, Reservation>>);

impl Reservations {
    pub(super) fn load(store: &Store) -> Stored<Reservations> {
        Singleton::load(store, "reservations").map(Reservations)
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.0.flush(store)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Reservation> + Clone {
        self.0.values()
    }

    pub fn get(&self, id: ReservationId) -> Option<&Reservation> {
        self.0.get(&id)
    }

    /// The one that such a job runs in.
    pub fn of(&self, demand: &Demand) -> Option<&Reservation> {
        self.get(demand.reservation?)
    }

    pub fn mark_as_begun(&mut self, id: ReservationId) {
        if let Some(reservation) = self.0.edit().get_mut(&id) {
            reservation.has_begun = true;
        }
    }

    pub(super) fn rename_host(&mut self, old: &str, new: &str) {
        for Reservation { booking, grant, .. } in self.0.edit().values_mut() {
            Rc::make_mut(&mut booking.demand).rename_host(old, new);
            grant.rename_host(old, new);
        }
    }

    pub(super) fn insert(&mut self, reservation: Reservation) {
        self.0.edit().insert(reservation.id, reservation);
    }

    pub(super) fn remove(&mut self, id: ReservationId) {
        self.0.edit().remove(&id);
    }
}
