//! What fair share needs of the scheduler: its hard caps, and the processors that a job's memory is worth.

use std::cell::OnceCell;

use super::{Needs, Scheduler};
use crate::model::complex::Debit;
use crate::model::demand::Demand;
use crate::model::fair_share::{Aim, Holder, Scope, Size};
use crate::model::ids::HostId;
use crate::model::refusal::Refusal;
use crate::model::run::Grant;

/// By the kind of holder. Finding them looks at every category, so that is left until a cap depends on them.
pub(super) type Rivals<'a> = OnceCell<[Vec<&'a str>; 3]>;

impl Scheduler {
    /// The first two users, groups and projects that have a waiting job. Whoever asks, one of two is somebody else.
    fn find_rivals(&self) -> [Vec<&str>; 3] {
        let mut rivals = <[Vec<&str>; 3]>::default();
        for (holder, name) in self.waiting().flat_map(|(needs, _)| Holder::of(&needs.demand)) {
            let names = &mut rivals[holder as usize];
            if names.len() < 2 && !names.contains(&name) {
                names.push(name);
            }
        }
        rivals
    }

    /// The hard cap that keeps such a job from starting, if one does.
    pub(super) fn cap_on<'a>(&'a self, demand: &Demand, rivals: &Rivals<'a>) -> Option<Refusal> {
        let policy = self.cluster.policy.fair_share.as_ref()?;
        Holder::of(demand).find_map(|(holder, name)| {
            let cap = policy.position(&self.delivered, holder, name).cap()?;
            let rivals = || &rivals.get_or_init(|| self.find_rivals())[holder as usize];
            let holds = cap.aim == Aim::UsageCap || rivals().iter().any(|other| *other != name);
            holds.then(|| Refusal::Capped(holder, name.to_owned(), cap))
        })
    }

    pub fn equivalents(&self, needs: &Needs, grant: &Grant, scope: Scope) -> f64 {
        let cluster = &self.cluster;
        let size = |host: HostId| {
            let value = |name| self.loads.on(host, cluster.complexes.find(name)?)?.number();
            Size { processors: value("num_proc").unwrap_or(0.0), memory: value("mem_total").unwrap_or(0.0) }
        };
        let parts = grant.hosts().into_iter().filter_map(|name| {
            let (whole, slots) = (size(cluster.host_id(name)?), grant.slots_on(name));
            let least = if needs.is_exclusive(cluster) { whole.processors } else { 0.0 };
            let memory = self.memory_on(needs, slots, name == grant.master.instance.host);
            Some((Size { processors: f64::from(slots).max(least), memory }, whole))
        });
        match scope {
            Scope::Host => parts.map(|(part, whole)| part.equivalents(whole)).sum(),
            Scope::Cluster => {
                parts.map(|(part, _)| part).sum::<Size>().equivalents(cluster.hosts.indices().map(size).sum())
            }
        }
    }

    /// The largest of the three usual requests or, without any, what another name for memory reserves.
    fn memory_on(&self, needs: &Needs, slots: u32, is_master: bool) -> f64 {
        let complexes = &self.cluster.complexes;
        let bytes = |id| match complexes[id].consumable {
            Some(_) => needs.consumes(id, slots, is_master),
            None => Debit::PerSlot.of(needs.asked(id).map_or(0, |bytes| complexes[id].units(bytes)), slots, is_master),
        };
        let usual = ["h_vmem", "mem_free", "virtual_free"].into_iter().filter_map(|name| complexes.find(name));
        let reserved = || needs.memory.map_or(0, |(bytes, debit)| debit.of(bytes, slots, is_master));
        usual.map(bytes).max().filter(|bytes| *bytes > 0).unwrap_or_else(reserved) as f64
    }
}
