//! One run, with all that describing it needs: where it works, where it writes, and what limits it.

use std::rc::Rc;
use std::time::Instant;

use bstr::BString;

use super::links;
use super::paths::{Paths, home_of};
use crate::model::details::Details;
use crate::model::job::Job;
use crate::model::queue::{Instance, Limit, Limited, Limits};
use crate::model::run::Run;
use crate::model::streams::Streams;
use crate::model::value::ValueType;
use crate::sched::Needs;
use crate::state::Spool;
use crate::sys::layout::Layout;
use crate::sys::socket::Peer;
use crate::sys::user::Account;

pub(in crate::ops) struct Setup<'a> {
    pub(super) spool: &'a Spool,
    /// The spool's, or that of the remote run folder where the run is.
    pub(super) layout: Layout,
    pub(super) job: &'a Job,
    pub(super) run: &'a Run,
    pub(super) details: &'a Details,
    pub(super) instance: &'a Instance,
    pub(super) account: Rc<Account>,
    pub(super) home: BString,
}

impl<'a> Setup<'a> {
    /// `None` if the run's queue has gone.
    pub fn of(spool: &'a Spool, job: &'a Job, run: &'a Run, details: &'a Details) -> Option<Setup<'a>> {
        let instance = spool.cluster().instance(&run.grant.master.instance)?;
        let owner = Peer { uid: details.origin.uid, gid: details.origin.gid };
        let account =
            spool.account_of(owner, Instant::now()).unwrap_or_else(|_| spool.lookups.last_known_account(owner));
        let home = home_of(spool, Some(&account), &details.origin);
        Some(Setup { spool, layout: links::layout_for(spool, run), job, run, details, instance, account, home })
    }

    /// The spool's own, wherever the host has it.
    pub(super) fn known_layout(&self) -> &Layout {
        let has_root = self.spool.hosts.findings(self.run.host()).is_some_and(|findings| findings.has_root);
        if has_root { self.spool.layout() } else { &self.layout }
    }

    fn paths(&self) -> Paths<'_> {
        let Setup { job, details, run, instance, ref home, .. } = *self;
        Paths { job, details, task: run.id.task, host: &instance.name.host, home }
    }

    pub(super) fn directory(&self) -> BString {
        self.paths().directory()
    }

    pub(super) fn task_or(&self, otherwise: &str) -> String {
        self.job.attributes.array.map_or(otherwise.to_owned(), |_| self.run.id.task.to_string())
    }

    /// 1, and with each run that `-retry` has added, one more.
    pub(super) fn attempt(&self) -> u32 {
        self.job.range().position_of(self.run.id.task).map_or(0, |position| self.job.tasks.retries_of(position)) + 1
    }

    /// The tighter of what the job asked for and what its queue allows.
    pub(super) fn limits(&self) -> Limits {
        let needs = self.spool.scheduler().needs(&self.run.demand);
        let limit = |(what, soft, hard): (Limited, _, _)| {
            let allowed = self.instance.settings.limits.of(what);
            let slots = self.slots_for(what);
            let tighter = |name, allowed: f64| {
                let of_slot = |needs: &Needs| {
                    let asked = self.spool.cluster().complexes.find(name).and_then(|id| needs.asked(id));
                    // A request for no time or memory at all is a way to ask for no limit.
                    asked.filter(|amount| *amount > 0.0 || what == Limited::Core).unwrap_or(allowed).min(allowed)
                };
                of_slot(needs.of_script()) + if slots > 1 { of_slot(&needs) * f64::from(slots - 1) } else { 0.0 }
            };
            let mut limit = Limit { soft: tighter(soft, allowed.soft), hard: tighter(hard, allowed.hard) };
            if what == Limited::RunTime {
                limit.hard = limit.hard.min(self.seconds_in_reservation());
            }
            (what, limit)
        };
        Limited::ALL.into_iter().map(limit).collect()
    }

    /// A job ends `DURATION_OFFSET` before its reservation, so that the next finds the slots free. One that starts later
    /// than that may run to the very end.
    pub(super) fn seconds_in_reservation(&self) -> f64 {
        let Some(reservation) = self.spool.reservations.of(&self.run.demand) else { return f64::INFINITY };
        let left = reservation.booking.end.since(self.run.started);
        let early = left.checked_sub(self.spool.cluster().policy.duration_offset).filter(|early| early.as_secs() > 0);
        early.unwrap_or(left).as_secs_f64()
    }

    /// How many slots' worth of this limit the script's host allows.
    pub(super) fn slots_for(&self, what: Limited) -> u32 {
        if what.grows_with_slots() { self.run.grant.slots_on_master_host() } else { 1 }
    }

    /// What the job has of a resource for all its slots on the script's host, and for the script's own. `default` is for
    /// a slot that has not asked.
    pub(super) fn granted(
        &self,
        name: &str,
        kind: ValueType,
        is_per_slot: bool,
        default: Option<f64>,
    ) -> Option<(f64, f64)> {
        let of_slot = |is_master| {
            let resources = self.run.demand.resources_for(is_master);
            let asked = resources.iter().find(|resource| resource.name == name);
            asked.and_then(|resource| kind.parse(&resource.value)?.number()).or(default)
        };
        let (own, other_slots) = (of_slot(true)?, self.run.grant.slots_on_master_host().saturating_sub(1));
        let others =
            if is_per_slot && other_slots > 0 { of_slot(false).unwrap_or(0.0) * f64::from(other_slots) } else { 0.0 };
        Some((own + others, own))
    }

    pub fn streams(&self) -> Streams {
        let original = self.run.original.as_ref().and_then(|original| original.streams.clone());
        match original {
            Some(streams) if self.details.session.is_none() => streams,
            _ => self.paths().streams(),
        }
    }
}
