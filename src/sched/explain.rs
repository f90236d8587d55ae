//! Why a job does not start, from the checks and the search that the pass itself uses.

use std::cmp::Reverse;
use std::rc::Rc;

use index_vec::IndexVec;

use super::charges::Site;
use super::checks::{self, Verdict};
use super::fair_share::Rivals;
use super::ledger::{Counted, CounterId};
use super::needs::Needs;
use super::plan::{self, Plan};
use super::roles::{Role, roles};
use super::timeline::Period;
use super::workers::Workers;
use super::{Ready, Scheduler, Situation};
use crate::model::cluster::Level;
use crate::model::complex::Units;
use crate::model::demand::Demand;
use crate::model::ids::{InstanceId, JobId};
use crate::model::queue::Condition;
use crate::model::refusal::{Horizon, Offer, Refusal, Source};
use crate::model::time::Timestamp;
use crate::model::value::Value;

impl Scheduler {
    /// Why each instance that takes no job at all takes none.
    pub fn closures(&self, situation: &Situation) -> Vec<Refusal> {
        let open: foldhash::HashSet<_> = self.unordered_openings(situation).order.into_iter().collect();
        let closure = |id: InstanceId| match situation.conditions[id] {
            _ if open.contains(&id) => None,
            condition if !condition.is_empty() => Some(Refusal::Closed(id, condition)),
            _ if self.is_full(id) => Some(Refusal::Full(id)),
            // By the load that its latest jobs are expected to add.
            _ => Some(Refusal::Closed(id, Condition::ALARM)),
        };
        self.cluster.instances.indices().filter_map(closure).collect()
    }

    /// Fails with what stands in the way on the open instances; `closures` speaks for the others.
    pub fn explain(
        &mut self,
        demand: &Rc<Demand>,
        situation: &Situation,
        horizon: Horizon,
    ) -> Result<(), Vec<Refusal>> {
        if horizon == Horizon::Now
            && let Some(cap) = self.cap_on(demand, &Rivals::new(), situation)
        {
            return Err(vec![cap]);
        }
        let plan = Plan::new(Rc::new(Needs::of(demand, &self.cluster)), &self.cluster, &self.loads, &mut self.ledger);
        let open = if horizon == Horizon::Now {
            self.openings(situation).order
        } else {
            self.cluster.instances.indices().collect()
        };
        let mut kept = foldhash::HashMap::<CounterId, Units>::default();
        let claims = if horizon == Horizon::Now { &situation.claims[..] } else { &[] };
        for (counter, units) in self.room_for(claims).0.into_iter().flatten() {
            *kept.entry(counter).or_default() += units;
        }
        let kept = |counter| kept.get(&counter).copied().unwrap_or(0);
        let mut timeline = self.timeline(situation.now, !self.promises.is_empty());
        for promise in self.promises.iter().take_while(|promise| promise.demand != *demand) {
            timeline.book(promise.period, &promise.debits);
        }
        let in_the_way = self.in_the_way(&self.shadows, &plan.needs, situation.now);
        let free = |counter| match horizon {
            Horizon::Now => timeline
                .free(&self.ledger, counter, Period::lasting(situation.now, plan.needs.duration))
                .min(in_the_way.leave(counter))
                .saturating_sub(kept(counter)),
            Horizon::Ever => self.ledger.get(counter).capacity,
        };
        let check_closing = |instance| match horizon {
            Horizon::Now => self.check_closing(instance, &plan.needs, situation.now, situation),
            Horizon::Ever => Ok(()),
        };
        let lasting = Vec::from_iter(open.iter().copied().filter(|instance| check_closing(*instance).is_ok()));
        let workers = if horizon == Horizon::Now { self.present_workers() } else { Workers::Assumed };
        let search = self.search(horizon, workers, &lasting, free);
        // Only the first of a category is tried.
        let first = self.categories.get(demand).and_then(|category| category.queue.values().next());
        let tasks = match first {
            Some(ready) if demand.is_concurrent() => ready.tasks,
            _ => demand.tasks_together.max(1),
        };
        match search.place_together(&plan, tasks) {
            Ok(_) => return Ok(()),
            Err(fitting @ 1..) => return Err(vec![Refusal::NotTogether(fitting)]),
            Err(0) => {}
        }
        let (roles, environments) =
            (roles(&plan.needs.demand, &self.cluster), plan::environments(&plan.needs, &self.cluster));
        let mut refusals = Vec::from_iter(environments.is_empty().then_some(Refusal::NoEnvironment));
        refusals.extend(
            environments.iter().filter_map(|id| plan::check_environment(&plan.needs, *id, &self.cluster).err()),
        );
        let alternatives = if open.is_empty() { &[] } else { &plan.alternatives[..] };
        for alternative in alternatives {
            for &instance in &open {
                let site =
                    Site { cluster: &self.cluster, needs: &plan.needs, environment: alternative.environment, instance };
                let verdict = || -> Verdict {
                    roles[instance].ok_or(Refusal::NotRequested(instance))?;
                    // A role that the instance cannot have is named, though it may have the other.
                    for needs in plan.needs.master.as_deref().into_iter().chain([&*plan.needs]) {
                        if alternative.candidate(instance).is_none_or(|candidate| candidate.role != Role::Any) {
                            Site { needs, ..site }.check_configuration()?;
                        }
                        checks::check_loads(&self.cluster, &self.loads, needs, instance, horizon)?;
                    }
                    check_closing(instance)?;
                    let everywhere = alternative.everywhere.iter().map(|charge| (*charge, demand.min_slots()));
                    let own = alternative
                        .candidate(instance)
                        .into_iter()
                        .flat_map(|candidate| candidate.charges_on(instance, &self.cluster));
                    let mut charges = everywhere.chain(own.map(|charge| {
                        (charge, if plan.workers.is_pool(charge.counter) { demand.min_slots() } else { 1 })
                    }));
                    let has_slaves = plan.needs.master.is_some() && demand.min_slots() > 1;
                    let short = charges.find(|(charge, slots)| {
                        let as_slave = if has_slaves { charge.cost(1, false, 0) } else { 0 };
                        charge.cost(*slots, true, 0).max(as_slave) > search.free_for(&plan, charge.counter)
                    });
                    match short {
                        Some((charge, _)) if kept(charge.counter) > 0 => Err(Refusal::Claimed),
                        Some((charge, _)) => {
                            Err(self.shortage(&plan, charge.counter, search.free_for(&plan, charge.counter), horizon))
                        }
                        None => Ok(()),
                    }
                };
                refusals.extend(verdict().err().filter(|refusal| refusals.last() != Some(refusal)));
            }
            refusals.extend(
                alternative.environment.map(|id| Refusal::TooFewSlots(id, search.most_slots(&plan, alternative))),
            );
        }
        Err(refusals)
    }

    /// How many ready jobs that can ever run the pass considers before this one, and the first of them.
    pub fn ahead(
        &self,
        job: JobId,
        demand: &Rc<Demand>,
        submitted: Timestamp,
        now: Timestamp,
    ) -> (usize, Option<JobId>) {
        let ranking = self.ranking(now);
        let fronts = Vec::from_iter(self.categories.values().filter(|it| it.plan.needs.demand.front.is_some()));
        // A job counts as no better than any that its owner has put in front of it.
        let rank_of = |needs: &Needs, id: JobId, submitted: Timestamp| {
            let plain =
                |needs: &Needs, id: JobId, submitted| (ranking.standing(needs, None, submitted).priority, Reverse(id));
            let in_front = fronts.iter().filter(|other| other.plan.needs.demand.is_in_front_of(&needs.demand));
            let theirs = in_front.filter_map(|other| {
                other.queue.last_key_value().map(|(id, ready)| plain(&other.plan.needs, *id, ready.submitted))
            });
            let place = theirs.fold(plain(needs, id, submitted), |least, next| if next < least { next } else { least });
            (place, needs.demand.front, Reverse(id))
        };
        let own = rank_of(&self.needs(demand), job, submitted);
        let open = &Vec::from_iter(self.cluster.instances.indices());
        let free = |id| self.ledger.get(id).capacity;
        let search = self.search(Horizon::Ever, Workers::Assumed, open, free);
        let (mut count, mut first) = (0, None);
        for category in self.categories.values().filter(|category| search.place(&category.plan).is_some()) {
            let rank = |(id, ready): (&JobId, &Ready)| rank_of(&category.plan.needs, *id, ready.submitted);
            let is_ahead = |rank: &_| *rank > own;
            // A queue is in the order of rank, so only one that the job's own rank falls within must be counted.
            let is_all_ahead = category.queue.last_key_value().map(rank).is_some_and(|last| is_ahead(&last));
            count += if is_all_ahead {
                category.queue.len()
            } else {
                category.queue.iter().map(rank).take_while(is_ahead).count()
            };
            let head = category.queue.first_key_value().map(rank).filter(is_ahead);
            if head > first {
                first = head;
            }
        }
        (count, first.map(|(.., Reverse(id))| id))
    }

    /// Whether the configuration lets a job go to any of the marked instances.
    pub fn may_use_any(&self, needs: &Needs, marked: &IndexVec<InstanceId, bool>) -> bool {
        let may_use = self.may_use(needs);
        marked.indices().any(|instance| marked[instance] && may_use(instance))
    }

    /// By instance: whether the job could have slots there if the cluster were empty.
    pub fn possible_instances(&mut self, demand: &Rc<Demand>) -> IndexVec<InstanceId, bool> {
        let plan = Plan::new(Rc::new(Needs::of(demand, &self.cluster)), &self.cluster, &self.loads, &mut self.ledger);
        let free = |id| self.ledger.get(id).capacity;
        let may_use = self.may_use(&plan.needs);
        let is_possible = |instance| {
            let open = &[instance];
            let search = self.search(Horizon::Ever, Workers::Assumed, open, free);
            may_use(instance)
                && checks::check_loads(&self.cluster, &self.loads, &plan.needs, instance, Horizon::Ever).is_ok()
                && (plan.spans_hosts() || search.place(&plan).is_some())
        };
        let possible: IndexVec<InstanceId, bool> = self.cluster.instances.indices().map(is_possible).collect();
        // It may need several queues of a host together.
        if possible.contains(&true) { possible } else { self.usable_instances(&plan.needs) }
    }

    /// By instance: whether the configuration lets a job go there.
    pub fn usable_instances(&self, needs: &Needs) -> IndexVec<InstanceId, bool> {
        self.cluster.instances.indices().map(self.may_use(needs)).collect()
    }

    fn may_use(&self, needs: &Needs) -> impl Fn(InstanceId) -> bool {
        let (roles, environments) = (roles(&needs.demand, &self.cluster), plan::environments(needs, &self.cluster));
        move |instance| {
            let suits = |&environment| {
                let site = Site { cluster: &self.cluster, needs, environment, instance };
                roles[instance].is_some_and(|role| plan::role_at(site, role).is_ok())
            };
            environments.iter().any(suits)
        }
    }

    fn shortage(&self, plan: &Plan, counter: CounterId, free: Units, horizon: Horizon) -> Refusal {
        if horizon == Horizon::Now
            && !plan.workers.is_pool(counter)
            && free < plan.gpus.free(counter, &self.cluster, |id| self.ledger.free(id))
        {
            return Refusal::SetAside;
        }
        let free = free.max(0);
        let Some(counted) = self.ledger.counted(counter) else { return Refusal::SetAside };
        match &counted {
            Counted::Resource(Level::Host(host), complex)
                if self.cluster.complexes[*complex].is_of_gpus && plan.needs.of_script().gpus.is_some() =>
            {
                Refusal::UnsuitableGpus(*host)
            }
            Counted::Resource(level, complex) => {
                let value = Value::Number(super::offers::remaining(&self.cluster.complexes[*complex], free));
                Refusal::Offers(Offer { level: *level, source: Source::Consumable, complex: *complex, value })
            }
            Counted::Environment(id) => Refusal::TooFewSlots(*id, u32::try_from(free).unwrap_or(u32::MAX)),
            Counted::Quota(scope, _) => Refusal::Quota(scope.clone()),
            Counted::Memory(host) => Refusal::Memory(*host, free as f64),
            Counted::Reserved(id, _) => Refusal::Reservation(*id),
            Counted::UserJobs(_) => Refusal::UserJobs,
            Counted::Pool(host) => Refusal::NoWorker(*host),
            Counted::Gpu(..) | Counted::Worker(..) => Refusal::SetAside,
        }
    }
}
