//! Advance reservations: granting, listing and ending them, and admitting jobs into them.

use std::rc::Rc;

use super::admit::Admission;
use super::{Outcome, Spool, refuse};
use crate::model::cluster::Cluster;
use crate::model::demand::Demand;
use crate::model::details::MailEvents;
use crate::model::ids::{JobId, ReservationId};
use crate::model::launch::{Effect, Mail};
use crate::model::pattern;
use crate::model::queue::Condition;
use crate::model::refusal::Horizon;
use crate::model::reservation::{Booking, Reservation};
use crate::model::run::Share;
use crate::protocol::{Notice, ReservationView};
use crate::sched::Situation;
use crate::store::Stored;
use crate::syntax::format;
use crate::sys::user;

impl Spool {
    pub(super) fn reserve(&mut self, mut booking: Booking, only_verify: bool) -> Outcome<Vec<Notice>> {
        let mut demand = Demand {
            owner: self.caller.name.clone(),
            group: self.caller.group.clone(),
            ..Demand::clone(&booking.demand)
        };
        let mut notices = Vec::new();
        Admission { spool: self, lenient: false, notices: &mut notices }.admit(&mut demand)?;
        booking.demand = Rc::new(demand);
        let limit = self.cluster.settings.max_advance_reservations;
        match () {
            () if booking.start >= booking.end => return refuse("start time is later than end time"),
            // The command read the clock a moment ago.
            () if self.now.since(booking.start).as_secs() > 60 || booking.end <= self.now => {
                return refuse("start time is in the past");
            }
            () if limit.is_some_and(|limit| self.reservations.len() >= limit as usize) => {
                return refuse("denied: max_advance_reservations is reached");
            }
            () if !booking.name.is_empty() => super::admit::check_name(&booking.name)?,
            () => {}
        }
        let mut situation = self.situation();
        let (start, end) = (booking.start.local().datetime(), booking.end.local().datetime());
        for (id, instance) in self.cluster.instances.iter_enumerated() {
            if self.cluster.calendar_of(instance).is_some_and(|calendar| !calendar.is_on_throughout(start, end)) {
                situation.conditions[id] |= Condition::DISABLED;
            }
        }
        let Some(grant) = self.scheduler.find_room(&booking, &situation) else {
            return refuse("advance_reservation: no suitable queues");
        };
        if only_verify {
            return Ok(vec![Notice::Verdict { job: JobId(0), obstacles: None }]);
        }
        self.header.last_reservation.0 += 1;
        let id = self.header.last_reservation;
        self.reservations.insert(id, Reservation { id, submitted: self.now, booking, grant, has_begun: false });
        self.reservations_changed();
        Ok(vec![Notice::Reserved(id)])
    }

    fn reservations_changed(&mut self) {
        self.pending.reservations = true;
        self.index_jobs();
    }

    /// By number, name or pattern; with none of those, all of these users'.
    fn reservations_named(&self, name: Option<&str>, users: &[String]) -> Vec<ReservationId> {
        let is_meant = |Reservation { id, booking, .. }: &Reservation| match name {
            Some(name) if name.parse() == Ok(*id) => true,
            _ => {
                name.is_none_or(|name| pattern::matches(name, &booking.name))
                    && self.is_owned_by(&booking.demand.owner, &booking.demand.group, users)
            }
        };
        self.reservations
            .values()
            .filter(|reservation| is_meant(reservation))
            .map(|reservation| reservation.id)
            .collect()
    }

    pub(super) fn cancel_reservations(
        &mut self,
        names: &[String],
        users: &[String],
        force: bool,
    ) -> Outcome<Vec<Notice>> {
        let mut notices = Vec::new();
        for name in names.iter().map(|name| Some(name.as_str())).chain(names.is_empty().then_some(None)) {
            let ids = self.reservations_named(name, users);
            notices.extend(ids.is_empty().then(|| match name {
                Some(name) => Notice::Denied(format!("denied: advance_reservation \"{name}\" does not exist")),
                None => Notice::Denied(format!(
                    "There is no advance_reservation registered for the following users: {}",
                    users.join(",")
                )),
            }));
            for id in ids {
                if !self.reservations.get(&id).is_some_and(|found| self.may_act_as(&found.booking.demand.owner)) {
                    let user = &self.caller.name;
                    notices.push(Notice::Denied(format!(
                        "{user} - you do not have the necessary privileges to delete the advance_reservation \"{id}\""
                    )));
                    continue;
                }
                let had_runs = self.runs.values().any(|run| run.demand.reservation == Some(id));
                self.end_reservation(id, force, MailEvents::ABORT | MailEvents::END, "DELETED")?;
                notices.push(Notice::Unreserved { id, is_pending: had_runs && !force });
            }
        }
        Ok(notices)
    }

    /// Its jobs end with it.
    fn end_reservation(&mut self, id: ReservationId, force: bool, events: MailEvents, what: &str) -> Stored {
        for job in self.jobs.values().filter(|job| job.demand.reservation == Some(id)).cloned().collect::<Vec<_>>() {
            self.delete_tasks(&job, None, force)?;
        }
        self.mail_of_reservation(id, events, what);
        self.reservations.remove(&id);
        self.reservations_changed();
        Ok(())
    }

    pub(super) fn tend_reservations(&mut self) -> Stored {
        for Reservation { id, booking, has_begun, .. } in self
            .reservations
            .values()
            .filter(|reservation| reservation.booking.start <= self.now)
            .cloned()
            .collect::<Vec<_>>()
        {
            if booking.end <= self.now {
                self.read_jobs()?;
                self.end_reservation(id, false, MailEvents::END, "TERMINATED")?;
            } else if !has_begun {
                self.reservations.entry(id).and_modify(|reservation| reservation.has_begun = true);
                self.pending.reservations = true;
                self.mail_of_reservation(id, MailEvents::BEGIN, "STARTED");
            }
        }
        Ok(())
    }

    fn mail_of_reservation(&mut self, id: ReservationId, events: MailEvents, what: &str) {
        let Some(Reservation { booking, .. }) =
            self.reservations.get(&id).filter(|reservation| reservation.booking.mail_events.intersects(events))
        else {
            return;
        };
        let subject = format!("Advance Reservation {id} ({}) {what}", booking.name);
        let body = format!(
            "{subject}\n Start Time = {}\n End Time   = {}\n",
            format::listing_time(booking.start),
            format::listing_time(booking.end)
        );
        let to = if booking.mail_to.is_empty() {
            vec![format!("{}@{}", booking.demand.owner, self.header.host)]
        } else {
            booking.mail_to.clone()
        };
        let sender = self.is_shared.then(|| user::credentials_of(&booking.demand.owner).unwrap_or(user::NOBODY));
        self.cause(Effect::Mail(Mail {
            sender,
            mailer: self.cluster.global.settings.mailer.clone(),
            to,
            subject,
            body,
        }));
    }

    /// What has been granted must stay possible under a new configuration.
    pub(super) fn check_reservations_against(&self, new: &Cluster) -> Outcome {
        for Reservation { id, booking, grant, .. } in self.reservations.values() {
            if let Some(name) = grant.environment.as_ref().filter(|name| new.environment_id(name).is_none()) {
                return refuse(format!("denied: advance reservation {id} needs the parallel environment \"{name}\""));
            }
            // The most is reserved at some reservation's start.
            let beside = self.reservations.values().filter(|other| other.is_running(booking.start));
            for Share { instance, .. } in grant.shares() {
                let shares = beside.clone().flat_map(|other| other.grant.shares());
                let slots: u32 = shares.filter(|share| share.instance == *instance).map(|share| share.slots).sum();
                if new.instance(instance).is_none_or(|instance| instance.settings.slots < slots) {
                    return refuse(format!("denied: {slots} slots of \"{instance}\" are already reserved"));
                }
            }
        }
        Ok(())
    }

    /// Its queue instances that take no jobs.
    fn troubles(&self, reservation: &Reservation, situation: &Situation) -> Vec<String> {
        let trouble = |share: &Share| {
            let condition =
                situation.conditions[*self.cluster.instance_ids.get(&share.instance)?] & Condition::NEEDS_A_HAND;
            (!condition.is_empty())
                .then(|| format!("reserved queue {} is in state {}", share.instance, condition.letters()))
        };
        reservation.grant.shares().filter_map(trouble).collect()
    }

    pub(super) fn reservation_views(&mut self, names: &[String], users: &[String]) -> Vec<ReservationView> {
        let situation = self.situation();
        let ids = if names.is_empty() {
            self.reservations_named(None, users)
        } else {
            names.iter().flat_map(|name| self.reservations_named(Some(name), users)).collect()
        };
        let view = |reservation: &Reservation| ReservationView {
            is_running: reservation.is_running(self.now),
            troubles: self.troubles(reservation, &situation),
            reservation: reservation.clone(),
        };
        ids.iter().filter_map(|id| self.reservations.get(id)).map(view).collect()
    }

    pub(super) fn reservation_of(&self, demand: &Demand) -> Option<&Reservation> {
        self.reservations.get(&demand.reservation?)
    }

    /// A job gets into a reservation only if it may, and if it can ever run there.
    pub(super) fn check_reservation(&mut self, demand: &Rc<Demand>) -> Outcome {
        let Some(Reservation { id, booking, .. }) = self.reservation_of(demand) else { return Ok(()) };
        let (barred, allowed): (Vec<_>, Vec<_>) = booking.users.iter().partition(|entry| entry.starts_with('!'));
        let names =
            |entry: &&String| self.cluster.names_user(entry.trim_start_matches('!'), &demand.owner, &demand.group);
        let asked = self.cluster.complexes.find("h_rt").and_then(|limit| self.scheduler.needs(demand).asked(limit));
        if barred.iter().any(names)
            || !(allowed.iter().any(names) || (allowed.is_empty() && demand.owner == booking.demand.owner))
        {
            refuse(format!("no access to advance reservation id {id}"))
        } else if asked > Some(booking.end.since(booking.start).as_secs_f64()) {
            refuse(format!("the job duration is longer than duration of the advance reservation id {id}"))
        } else {
            self.obstacles(demand, Horizon::Ever).map_or(Ok(()), |_| refuse("error: no suitable queues"))
        }
    }
}
