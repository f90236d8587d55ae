//! What a job is charged on one queue instance. Planning and bookkeeping both start from here.

use super::ledger::{Counted, CounterId, Debits, Ledger, WHOLE};
use super::needs::{Needs, admits};
use super::{gpus, workers};
use crate::model::aliases::{self, Meaning};
use crate::model::cluster::Cluster;
use crate::model::complex::{Debit, Units};
use crate::model::ids::{EnvironmentId, InstanceId, RuleId};
use crate::model::load::Loads;
use crate::model::refusal::QuotaScope;
use crate::model::run::Grant;
use crate::model::value::Relation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterCharge {
    pub counter: CounterId,
    pub units: Units,
    /// For the script's slot, in place of `units`.
    pub master_units: Units,
    pub debit: Debit,
}

/// A job on one queue instance, within a parallel environment or as a serial job.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub needs: &'a Needs,
    pub environment: Option<EnvironmentId>,
    pub instance: InstanceId,
}

impl Site<'_> {
    /// Of each quota set, the first rule that matches the job here.
    pub fn governing_rules(&self) -> impl Iterator<Item = RuleId> {
        let environment = self.environment.map(|id| self.cluster.environments[id].name.as_str());
        let matches = move |id: &RuleId| {
            let rule = &self.cluster.rules[*id];
            rule.covers[self.instance] && admits(rule.rule.environments.as_ref(), environment)
        };
        self.needs.rules.iter().filter_map(move |set| set.iter().copied().find(matches))
    }

    pub fn scope(&self, rule: RuleId) -> QuotaScope {
        let [users, projects, environments, queues, hosts] =
            self.cluster.rules[rule].rule.filters().map(|filter| filter.is_some_and(|filter| filter.each));
        let instance = &self.cluster.instances[self.instance];
        QuotaScope {
            rule,
            user: users.then(|| self.needs.owner.clone()),
            project: if projects { self.needs.project.clone() } else { None },
            environment: if environments { self.environment } else { None },
            queue: queues.then_some(instance.queue),
            host: hosts.then_some(instance.host),
        }
    }

    /// In the order in which a refusal should name them: quotas first.
    pub fn charges(&self, loads: &Loads, ledger: &mut Ledger) -> Vec<CounterCharge> {
        let mut charges = self.charges_of_role(loads, ledger);
        let Some(master) = &self.needs.master else { return charges };
        for charge in &mut charges {
            charge.master_units = 0;
        }
        for own in (Site { needs: master, ..*self }).charges_of_role(loads, ledger) {
            match charges.iter_mut().find(|charge| charge.counter == own.counter) {
                Some(charge) => charge.master_units = own.units,
                None => charges.push(CounterCharge { units: 0, ..own }),
            }
        }
        charges
    }

    fn charges_of_role(&self, loads: &Loads, ledger: &mut Ledger) -> Vec<CounterCharge> {
        let Site { cluster, needs, .. } = *self;
        let mut charges = Vec::new();
        let mut charge = |counted, (units, debit)| {
            charges.push(CounterCharge {
                counter: ledger.counter(counted, cluster, loads),
                units,
                master_units: units,
                debit,
            })
        };
        let is_exempt = cluster.is_exempt(self.instance);
        let amounts = needs
            .amounts
            .iter()
            .filter(|(id, ..)| !is_exempt || cluster.complexes[*id].relation != Relation::Exclusive);
        let amounts = amounts.map(|&(id, units, debit)| match cluster.complexes[id].relation {
            Relation::Exclusive if units > 0 => (id, (WHOLE, Debit::Once)),
            Relation::Exclusive => (id, (1, Debit::PerSlot)),
            _ => (id, (units, debit)),
        });
        if cluster.policy.max_running_per_user.is_some() && !needs.is_booking {
            charge(Counted::UserJobs(needs.owner.clone()), (1, Debit::PerJob));
        }
        for rule in self.governing_rules() {
            let is_limited = |id| cluster.rules[rule].limits.iter().any(|(limited, _)| *limited == id);
            for (id, amount) in amounts.clone().filter(|(id, _)| is_limited(*id)) {
                charge(Counted::Quota(self.scope(rule), id), amount);
            }
        }
        if let Some(environment) = self.environment {
            charge(Counted::Environment(environment), (1, Debit::PerSlot));
        }
        for level in cluster.levels(self.instance) {
            for (id, amount) in amounts.clone() {
                let offered = cluster.offers(level).get(&id).and_then(|value| value.number());
                if offered.is_some_and(|number| number > 0.0 || cluster.complexes[id].relation != Relation::Exclusive) {
                    charge(Counted::Resource(level, id), amount);
                }
            }
        }
        if let Some(memory) = needs.memory
            && !self.has_memory_consumable()
        {
            charge(Counted::Memory(cluster.instances[self.instance].host), memory);
        }
        if self.is_for_worker() {
            charge(Counted::Pool(cluster.instances[self.instance].host), (1, Debit::PerSlot));
        }
        if let Some(reservation) = needs.demand.reservation {
            for charge in &mut charges {
                charge.counter = ledger.within(reservation, charge.counter, self.instance);
            }
        }
        charges
    }

    pub fn is_for_worker(&self) -> bool {
        workers::could_hold(self.needs, self.environment, self.cluster.instances[self.instance].host, self.cluster)
    }

    /// Whether the administrator counts memory here with a consumable, which then replaces our own count.
    fn has_memory_consumable(&self) -> bool {
        let complexes = &self.cluster.complexes;
        self.cluster.levels(self.instance).into_iter().flat_map(|level| self.cluster.offers(level).keys()).any(|id| {
            complexes[*id].consumable.is_some()
                && matches!(aliases::meaning(&complexes[*id].name), Some(Meaning::Memory(_)))
        })
    }
}

impl CounterCharge {
    /// What further slots cost, given whether they include the job's first and what the counter already bears.
    pub fn cost(self, slots: u32, is_master: bool, borne: Units) -> Units {
        if self.debit == Debit::Once && borne != 0 {
            0
        } else {
            self.debit.by_role(self.master_units, self.units, slots, is_master)
        }
    }
}

/// A share in a queue instance that no longer exists costs nothing.
pub fn of_grant(needs: &Needs, grant: &Grant, cluster: &Cluster, loads: &Loads, ledger: &mut Ledger) -> Debits {
    let environment = grant.environment.as_deref().and_then(|name| cluster.environment_id(name));
    let mut debits = indexmap::IndexMap::<CounterId, Units, foldhash::fast::RandomState>::default();
    for (position, share) in grant.shares().enumerate() {
        let Some(&instance) = cluster.instance_ids.get(&share.instance) else { continue };
        for charge in (Site { cluster, needs, environment, instance }).charges(loads, ledger) {
            let borne = debits.entry(charge.counter).or_default();
            *borne = borne.saturating_add(charge.cost(share.slots, position == 0, *borne));
        }
    }
    if let Some(worker) = grant.worker {
        debits.extend(workers::debits(needs, (worker, grant.slots()), cluster, loads, ledger));
    }
    debits.into_iter().chain(gpus::debits(needs, &grant.gpus, cluster, loads, ledger)).collect()
}
