//! `-w`: whether a job can run, now or ever.

use std::rc::Rc;
use std::sync::Arc;

use crate::model::demand::Demand;
use crate::model::refusal::{Horizon, Validation};
use crate::ops::{OpResult, deny};
use crate::protocol::{Checks, Denial, Notice, Warning};
use crate::render::waiting;
use crate::state::Spool;

/// `None` if nothing keeps the job from running.
type Obstacles = Option<Arc<[String]>>;

/// The last verdict, since a command's jobs are mostly alike. It serves for one slice.
#[derive(Default)]
pub(super) struct Verdicts(Option<(Rc<Demand>, Horizon, Obstacles)>);

impl Verdicts {
    pub fn obstacles(&mut self, spool: &mut Spool, demand: &Rc<Demand>, horizon: Horizon) -> Obstacles {
        if let Some((last, last_horizon, obstacles)) = &self.0
            && (last, *last_horizon) == (demand, horizon)
        {
            return obstacles.clone();
        }
        let situation = spool.situation();
        let obstacles = spool.refusals(demand, &situation, horizon).map(|refusals| {
            let mut all = if horizon == Horizon::Now { spool.scheduler().closures(&situation) } else { Vec::new() };
            all.extend(refusals);
            waiting::obstacles(&all, spool.cluster(), demand).into()
        });
        self.0 = Some((demand.clone(), horizon, obstacles.clone()));
        obstacles
    }

    /// Acts on `-w e` and `-w w`, and warns someone at a terminal of a job that can never run.
    pub fn validate(&mut self, spool: &mut Spool, demand: &Rc<Demand>, checks: Checks) -> OpResult<Option<Notice>> {
        if checks.validation == Validation::None && !checks.advise {
            return Ok(None);
        }
        let Some(obstacles) = self.obstacles(spool, demand, Horizon::Ever) else { return Ok(None) };
        match checks.validation {
            Validation::Refuse => deny(Denial::NoSuitableQueue(obstacles.first().cloned())),
            Validation::Warn => Ok(Some(Notice::Unsuitable)),
            _ => Ok(Some(Warning::CanNeverRun(obstacles.first().cloned()).into())),
        }
    }

    /// A job gets into a reservation only if it may, and if it can ever run there.
    pub fn check_reservation(&mut self, spool: &mut Spool, demand: &Rc<Demand>) -> OpResult {
        let Some(reservation) = spool.reservations.of(demand) else { return Ok(()) };
        let cluster = spool.cluster();
        let id = reservation.id;
        let booking = &reservation.booking;
        let (barred, allowed): (Vec<_>, Vec<_>) = booking.users.iter().partition(|entry| entry.starts_with('!'));
        let names = |entry: &&String| cluster.names_user(entry.trim_start_matches('!'), &demand.owner, &demand.group);
        let is_allowed =
            if allowed.is_empty() { demand.owner == booking.demand.owner } else { allowed.iter().any(names) };
        let run_time = cluster.complexes.find("h_rt").and_then(|limit| spool.scheduler().needs(demand).asked(limit));
        if barred.iter().any(names) || !is_allowed {
            deny(Denial::NoReservationAccess(id))
        } else if run_time > Some(booking.end.since(booking.start).as_secs_f64()) {
            deny(Denial::LongerThanReservation(id))
        } else if self.obstacles(spool, demand, Horizon::Ever).is_some() {
            deny(Denial::NoSuitableQueue(None))
        } else {
            Ok(())
        }
    }
}
