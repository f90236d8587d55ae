//! The naive scheduler's limits: what each grant takes of them, and for how long.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::world::{Amounts, BIG, Filter, Rule, STAFF, World, asked_number};
use crate::model::demand::Demand;
use crate::model::ids::{JobId, ReservationId};
use crate::model::pattern::wildcard_matches;
use crate::model::run::{Grant, Share};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Global,
    Host,
    Queue,
    Environment,
    Quota { set: usize, rule: usize },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    source: Source,
    /// The user, project, parallel environment, queue and host, as far as each has the limit to itself.
    whose: [Option<String>; 5],
    resource: &'static str,
    /// It is this advance reservation's part.
    within: Option<ReservationId>,
    pub most: u32,
}

pub type Taken = BTreeMap<Limit, u32>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occupant {
    Run(JobId),
    /// A job that waits with `-R y`.
    Promise(JobId),
    Booking(ReservationId),
}

#[derive(Clone)]
pub struct Holding {
    pub occupant: Occupant,
    pub grant: Grant,
    /// In seconds.
    pub period: Range<i64>,
    pub taken: Taken,
}

impl Filter {
    fn admits(&self, subject: Option<&str>) -> bool {
        let Some(subject) = subject else { return self.excluded.contains(&"*") };
        let names = |entry: &&str| match *entry {
            "@staff" => STAFF.contains(&subject),
            "@big" => BIG.contains(&subject),
            wildcard => wildcard_matches(wildcard, subject),
        };
        (self.included.is_empty() || self.included.iter().any(names)) && !self.excluded.iter().any(names)
    }
}

/// All that a grant takes. Quotas hold neither for an advance reservation nor for its jobs.
pub fn taken(world: &World, holdings: &[Holding], occupant: Occupant, grant: &Grant) -> Taken {
    let demand = demand_of(world, occupant);
    let has_quotas = demand.reservation.is_none() && !matches!(occupant, Occupant::Booking(_));
    let environment_limit = Amounts::from([("slots", world.environment_slots)]);
    let mut taken = Taken::new();
    for (position, Share { instance, slots }) in grant.shares().enumerate() {
        let (queue, host) = (Some(instance.queue.as_str()), Some(instance.host.as_str()));
        let subjects =
            [Some(demand.owner.as_str()), demand.project.as_deref(), grant.environment.as_deref(), queue, host];
        let [_, _, environment, queue, host] = subjects;
        let mut sources = vec![
            (Source::Global, [None; 5], &world.global),
            (Source::Host, [None, None, None, None, host], &world.hosts[instance.host.as_str()]),
            (Source::Queue, [None, None, None, queue, host], &world.queue(instance).capacity),
        ];
        if environment.is_some() {
            sources.push((Source::Environment, [None, None, environment, None, None], &environment_limit));
        }
        let matches = |rule: &Rule| {
            let mut filters = rule.filters.iter().zip(subjects);
            filters.all(|(filter, subject)| filter.as_ref().is_none_or(|filter| filter.admits(subject)))
        };
        for (set, rules) in world.sets.iter().enumerate() {
            if has_quotas && let Some(rule) = rules.iter().position(matches) {
                let whose = std::array::from_fn(|at| match &rules[rule].filters[at] {
                    Some(Filter { each: true, .. }) => subjects[at],
                    _ => None,
                });
                sources.push((Source::Quota { set, rule }, whose, &rules[rule].limits));
            }
        }
        let amounts = [
            ("slots", Some(*slots)),
            ("lic", asked_number(&demand.hard, "lic").map(|each| each * slots)),
            ("seat", asked_number(&demand.hard, "seat").map(|all| if position == 0 { all } else { 0 })),
        ];
        for (source, whose, capacities) in sources {
            for (resource, amount) in amounts {
                if let (Some(amount), Some(&most)) = (amount, capacities.get(resource)) {
                    let limit = Limit {
                        source,
                        whose: whose.map(|name| name.map(str::to_owned)),
                        resource,
                        within: None,
                        most,
                    };
                    *taken.entry(within_reservation(limit, demand, holdings)).or_default() += amount;
                }
            }
        }
    }
    taken
}

/// A job in an advance reservation has only the booked slots. For what was not booked it competes with all others.
fn within_reservation(limit: Limit, demand: &Demand, holdings: &[Holding]) -> Limit {
    let Some(id) = demand.reservation else { return limit };
    let booking = holdings.iter().find(|holding| holding.occupant == Occupant::Booking(id)).unwrap();
    match booking.taken.get(&limit) {
        Some(&most) => Limit { within: Some(id), most, ..limit },
        None if limit.source == Source::Queue && limit.resource == "slots" => {
            Limit { within: Some(id), most: 0, ..limit }
        }
        None => limit,
    }
}

pub fn demand_of(world: &World, occupant: Occupant) -> &Demand {
    match occupant {
        Occupant::Run(job) | Occupant::Promise(job) => &world.job(job).demand,
        Occupant::Booking(id) => &world.bookings[id.0 as usize].demand,
    }
}

pub fn sum<'a>(holdings: impl Iterator<Item = &'a Holding>) -> Taken {
    let mut sum = Taken::new();
    for (limit, amount) in holdings.flat_map(|holding| &holding.taken) {
        *sum.entry(limit.clone()).or_default() += amount;
    }
    sum
}

/// The most that is taken of each limit at any moment of a period.
pub fn peak(holdings: &[Holding], period: &Range<i64>) -> Taken {
    let starts = holdings.iter().map(|holding| holding.period.start).filter(|start| period.contains(start));
    let mut peak = Taken::new();
    for moment in BTreeSet::from_iter(starts.chain([period.start])) {
        for (limit, amount) in sum(holdings.iter().filter(|holding| holding.period.contains(&moment))) {
            let most = peak.entry(limit).or_default();
            *most = amount.max(*most);
        }
    }
    peak
}
