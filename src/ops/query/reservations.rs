//! Advance reservations, as `qrstat` shows them.

use crate::model::queue::Condition;
use crate::model::reservation::Reservation;
use crate::model::run::Share;
use crate::ops::context::Context;
use crate::ops::select::Users;
use crate::ops::{OpResult, reservation};
use crate::protocol::{ReservationView, request};
use crate::render::waiting;
use crate::state::Spool;

pub(in crate::ops) fn reservations(
    spool: &mut Spool,
    cx: &Context,
    request::Reservations { names, users }: &request::Reservations,
) -> OpResult<Vec<ReservationView>> {
    let situation = spool.situation();
    let users = Users { named: users, caller: &cx.caller };
    let ids = if names.is_empty() {
        reservation::named(spool, None, users)
    } else {
        names.iter().flat_map(|name| reservation::named(spool, Some(name), users)).collect()
    };
    let trouble = |Share { instance, .. }: &Share| {
        let condition = situation.conditions[*spool.cluster().instance_ids.get(instance)?] & Condition::NEEDS_ADMIN;
        (!condition.is_empty()).then(|| waiting::reserved_queue_in_trouble(instance, condition))
    };
    let view = |reservation: &Reservation| ReservationView {
        is_running: reservation.is_running(spool.now()),
        troubles: reservation.grant.shares().filter_map(trouble).collect(),
        reservation: reservation.clone(),
    };
    Ok(ids.into_iter().filter_map(|id| spool.reservations.get(id)).map(view).collect())
}
