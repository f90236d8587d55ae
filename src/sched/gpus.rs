//! Choosing GPUs. Where a host's are all alike, the count of its resource map is all that a pass needs. Elsewhere each
//! card is a counter too, so that reservations and pre-emption see which cards are taken.

use std::cmp::Reverse;

use index_vec::IndexVec;
use indexmap::IndexMap;

use super::ledger::{Counted, CounterId, Debits, Ledger, WHOLE};
use super::needs::Needs;
use crate::model::cluster::{Cluster, Host, Level};
use crate::model::collections::SortIndirectly;
use crate::model::complex::Units;
use crate::model::gpu::Card;
use crate::model::ids::{ComplexId, HostId};
use crate::model::load::Loads;
use crate::model::run::ResourceIds;

/// The cards that a category's jobs may have.
#[derive(Default)]
pub struct GpuChoices {
    /// By the counter of the resource map.
    by_map: IndexMap<CounterId, Choice, foldhash::fast::RandomState>,
    /// Empty unless the hosts differ in it.
    smallest: IndexVec<HostId, Smallest>,
}

/// The memory of the smallest card that a job could get on a host.
#[derive(Clone, Copy, PartialEq)]
enum Smallest {
    Always(u64),
    /// That of the first free one in this map.
    FirstOf(CounterId),
}

struct Choice {
    level: Level,
    complex: ComplexId,
    /// Smallest first.
    cards: Vec<Usable>,
}

struct Usable {
    /// Among its host's cards.
    position: usize,
    counter: CounterId,
    part: Units,
    memory: u64,
    /// It misses a soft request, or lies outside the job's advance reservation.
    is_second_best: bool,
}

fn host_at(cluster: &Cluster, level: Level) -> &Host {
    if let Level::Host(host) = level { &cluster.hosts[host] } else { &cluster.global }
}

/// The card's counter, and what one job takes of it.
fn charge(
    card: &Card,
    level: Level,
    needs: &Needs,
    cluster: &Cluster,
    loads: &Loads,
    ledger: &mut Ledger,
) -> (CounterId, Units) {
    let counter = ledger.counter(Counted::Gpu(level, card.name.as_str().into()), cluster, loads);
    (ledger.booked_or_common(needs.demand.reservation, counter), WHOLE / Units::from(card.sharers))
}

/// For the cards among these ids that have counters.
pub fn debits(needs: &Needs, held: &[ResourceIds], cluster: &Cluster, loads: &Loads, ledger: &mut Ledger) -> Debits {
    let mut debits = Debits::new();
    for ResourceIds { resource, host, ids } in held {
        let Some(level) = cluster.level_of(host).filter(|level| host_at(cluster, *level).has_distinct_cards) else {
            continue;
        };
        let is_held = |card: &&Card| cluster.complexes[card.complex].name == *resource && ids.contains(&card.id);
        for card in host_at(cluster, level).cards.iter().filter(is_held) {
            debits.push(charge(card, level, needs, cluster, loads, ledger));
        }
    }
    debits
}

impl GpuChoices {
    pub fn new(needs: &Needs, cluster: &Cluster, loads: &Loads, ledger: &mut Ledger) -> GpuChoices {
        let mut choices = GpuChoices::default();
        let maps = needs.gpu_maps(cluster);
        if maps.is_empty() {
            return choices;
        }
        for (level, host) in cluster.places() {
            let mut smallest = Smallest::Always(host.cards.first().map_or(0, Card::memory));
            for &complex in maps.iter().filter(|id| host.has_distinct_cards && host.offers.contains_key(*id)) {
                let whole = ledger.counter(Counted::Resource(level, complex), cluster, loads);
                let counter = ledger.booked_or_common(needs.demand.reservation, whole);
                choices.by_map.insert(counter, Choice::new(level, complex, needs, cluster, loads, ledger));
                smallest = Smallest::FirstOf(counter);
            }
            choices.smallest.extend((level != Level::Global).then_some(smallest));
        }
        let mut sizes = choices.smallest.iter().filter(|size| **size != Smallest::Always(0));
        if sizes.next().is_none_or(|first| sizes.all(|size| size == first)) {
            choices.smallest.clear();
        }
        choices
    }

    /// What the job can have of a counter. Of a resource map, that is no more than it has suitable cards with room.
    #[inline]
    pub fn free(&self, counter: CounterId, cluster: &Cluster, free: impl Fn(CounterId) -> Units) -> Units {
        if !self.by_map.is_empty()
            && let Some(choice) = self.by_map.get(&counter)
        {
            let cards = choice.cards.iter().filter(|card| free(card.counter) >= card.part).count();
            return free(counter).min(cluster.complexes[choice.complex].units(cards as f64));
        }
        free(counter)
    }

    /// The counters of a resource map's suitable cards, each with what a job takes of it.
    pub fn cards_of(&self, map: CounterId) -> impl Iterator<Item = (CounterId, Units)> {
        self.by_map.get(&map).into_iter().flat_map(|choice| &choice.cards).map(|card| (card.counter, card.part))
    }

    pub fn ranks_hosts(&self) -> bool {
        !self.smallest.is_empty()
    }

    pub fn smallest_on(&self, host: HostId, free: impl Fn(CounterId) -> Units) -> u64 {
        match self.smallest[host] {
            Smallest::Always(bytes) => bytes,
            Smallest::FirstOf(map) => self.by_map[&map]
                .cards
                .iter()
                .find(|card| free(card.counter) >= card.part)
                .map_or(u64::MAX, |card| card.memory),
        }
    }

    /// Picks the cards for what `debits` take of resource maps, and adds their own debits.
    /// `None` if two maps would have to give the job the same card.
    pub fn pick(
        &self,
        debits: &mut Debits,
        cluster: &Cluster,
        loads: &Loads,
        free: impl Fn(CounterId) -> Units,
    ) -> Option<Vec<ResourceIds>> {
        let mut picked = Vec::new();
        for at in 0..if self.by_map.is_empty() { 0 } else { debits.len() } {
            let (counter, units) = debits[at];
            let (Some(choice), 1..) = (self.by_map.get(&counter), units) else { continue };
            let (host, complex) = (host_at(cluster, choice.level), &cluster.complexes[choice.complex]);
            let count = complex.number(units).ceil() as usize;
            let busy = if let Level::Host(host) = choice.level { loads.busy_gpus.get(&host) } else { None };
            let is_open = |card: &&Usable| {
                free(card.counter) >= card.part && debits.iter().all(|(taken, _)| *taken != card.counter)
            };
            let mut open = Vec::from_iter(choice.cards.iter().filter(is_open));
            open.sort_indirectly_by_key(|usable| {
                let (card, room) = (&host.cards[usable.position], free(usable.counter));
                let is_used_outside = room == WHOLE && busy.is_some_and(|busy| busy.contains(&card.name));
                // One CUDA process cannot use several MIG instances.
                (
                    usable.is_second_best,
                    count > 1 && card.is_mig_instance(),
                    is_used_outside,
                    usable.memory,
                    Reverse(room),
                )
            });
            let chosen = open.get(..count)?;
            debits.extend(chosen.iter().map(|card| (card.counter, card.part)));
            let ids = chosen.iter().map(|card| host.cards[card.position].id.clone()).collect();
            picked.push(ResourceIds { resource: complex.name.clone(), host: host.name.clone(), ids });
        }
        Some(picked)
    }
}

impl Choice {
    fn new(
        level: Level,
        complex: ComplexId,
        needs: &Needs,
        cluster: &Cluster,
        loads: &Loads,
        ledger: &mut Ledger,
    ) -> Choice {
        let mut cards = Vec::new();
        for (position, card) in host_at(cluster, level).cards.iter().enumerate() {
            if card.complex == complex && needs.accepts_gpu(card) {
                let (counter, part) = charge(card, level, needs, cluster, loads, ledger);
                let is_unbooked = needs.demand.reservation.is_some()
                    && !matches!(ledger.counted(counter), Some(Counted::Reserved(..)));
                let is_second_best = is_unbooked || needs.soft_gpus.as_ref().is_some_and(|wish| !wish.accepts(card));
                cards.push(Usable { position, counter, part, memory: card.memory(), is_second_best });
            }
        }
        cards.sort_indirectly_by_key(|card| card.memory);
        Choice { level, complex, cards }
    }
}
