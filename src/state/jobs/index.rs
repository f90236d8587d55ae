//! The live jobs by owner, name, demand and reservation.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use crate::model::demand::Demand;
use crate::model::ids::{JobId, ReservationId};
use crate::model::job::Job;
use crate::model::job_set::JobSet;
use crate::model::pattern::{self, Pattern};
use crate::state::slice::{Slice, SliceOver};

/// A pattern that may match more names than this is tried on the jobs instead, which can be done in slices.
const MOST_NAMES_AT_ONCE: usize = 1000;
const JOBS_BETWEEN_PAUSES: usize = 64;
const SEARCH_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Index {
    owners: BTreeMap<String, OwnersJobs>,
    /// Jobs share one copy of their demand. This has each copy with the number of its jobs, by its address.
    demands: HashMap<*const Demand, (Rc<Demand>, u32)>,
    copies: HashSet<Rc<Demand>>,
    by_reservation: BTreeMap<ReservationId, JobSet>,
}

#[derive(Default)]
struct OwnersJobs {
    all: JobSet,
    by_name: BTreeMap<CompactString, JobSet>,
    /// By the pattern. A pipeline asks for the same one again and again, and then only newer jobs need a look.
    searches: HashMap<String, PatternSearch>,
}

struct PatternSearch {
    pattern: Option<Pattern>,
    /// Some may have ended.
    found: JobSet,
    looked_through: JobId,
    last_used: Instant,
}

impl PatternSearch {
    fn matches(&self, wanted: &str, name: &str) -> bool {
        name == wanted || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(name))
    }
}

impl Index {
    pub fn insert(&mut self, job: &Job) {
        let (owner, name) = (&job.demand.owner, job.attributes.name.as_str());
        let owned = match self.owners.get_mut(owner) {
            Some(owned) => owned,
            None => self.owners.entry(owner.clone()).or_default(),
        };
        owned.all.insert(job.id);
        owned.by_name.entry(name.into()).or_default().insert(job.id);
        let (demand, jobs) = self.demands.entry(Rc::as_ptr(&job.demand)).or_insert_with(|| (job.demand.clone(), 0));
        if *jobs == 0 {
            self.copies.insert(demand.clone());
        }
        *jobs += 1;
        if let Some(reservation) = job.demand.reservation {
            self.by_reservation.entry(reservation).or_default().insert(job.id);
        }
    }

    pub fn remove(&mut self, job: &Job) {
        if let Some(owned) = self.owners.get_mut(&job.demand.owner) {
            owned.all.remove(job.id);
            let name = job.attributes.name.as_str();
            if let Some(namesakes) = owned.by_name.get_mut(name) {
                namesakes.remove(job.id);
                if namesakes.is_empty() {
                    owned.by_name.remove(name);
                }
            }
            if owned.all.is_empty() {
                self.owners.remove(&job.demand.owner);
            }
        }
        if let Some((_, jobs)) = self.demands.get_mut(&Rc::as_ptr(&job.demand)) {
            *jobs -= 1;
            if *jobs == 0 {
                self.demands.remove(&Rc::as_ptr(&job.demand));
                self.copies.remove(&job.demand);
            }
        }
        if let Some(jobs) = job.demand.reservation.and_then(|id| self.by_reservation.get_mut(&id)) {
            jobs.remove(job.id);
        }
    }

    /// For a job that a search may have passed already: it was renamed, or has come back.
    pub fn correct_searches(&mut self, job: &Job) {
        for (wanted, search) in self.owners.get_mut(&job.demand.owner).into_iter().flat_map(|owned| &mut owned.searches)
        {
            if search.matches(wanted, &job.attributes.name) {
                search.found.insert(job.id);
            } else {
                search.found.remove(job.id);
            }
        }
    }

    pub fn owners(&self) -> impl Iterator<Item = &String> {
        self.owners.keys()
    }

    pub fn of(&self, owner: &str) -> Option<&JobSet> {
        self.owners.get(owner).map(|owned| &owned.all)
    }

    pub fn with_name(&self, owner: &str, name: &str) -> Option<&JobSet> {
        self.owners.get(owner)?.by_name.get(name)
    }

    pub fn demands(&self) -> impl Iterator<Item = &Rc<Demand>> {
        self.demands.values().map(|(demand, _)| demand)
    }

    pub fn shared(&self, demand: Demand) -> Rc<Demand> {
        self.copies.get(&demand).cloned().unwrap_or_else(|| Rc::new(demand))
    }

    pub fn take_reservation(&mut self, id: ReservationId) -> JobSet {
        self.by_reservation.remove(&id).unwrap_or_default()
    }

    pub fn named(
        &mut self,
        owner: &str,
        wanted: &str,
        jobs: &BTreeMap<JobId, Box<Job>>,
        slice: Slice,
    ) -> Result<JobSet, SliceOver> {
        let Some(owned) = self.owners.get_mut(owner) else { return Ok(JobSet::default()) };
        if !pattern::is_pattern(wanted) {
            return Ok(owned.by_name.get(wanted).cloned().unwrap_or_default());
        }
        let is_new = !owned.searches.contains_key(wanted);
        let search =
            owned.searches.entry(wanted.to_owned()).or_insert_with(|| begin_search(wanted, &owned.all, &owned.by_name));
        search.last_used = Instant::now();
        if is_new && slice.is_over() {
            return Err(SliceOver);
        }
        let mut looks = 0;
        while let Some(id) = owned.all.after(search.looked_through) {
            if jobs.get(&id).is_some_and(|job| search.matches(wanted, &job.attributes.name)) {
                search.found.insert(id);
            }
            (search.looked_through, looks) = (id, looks + 1);
            if looks % JOBS_BETWEEN_PAUSES == 0 && slice.is_over() {
                return Err(SliceOver);
            }
        }
        Ok(search.found.and(&owned.all))
    }

    pub fn forget_old_searches(&mut self) {
        for owned in self.owners.values_mut() {
            owned.searches.retain(|_, search| search.last_used.elapsed() < SEARCH_LIFETIME);
        }
    }
}

/// It is done at once if only a few names begin as the pattern does.
fn begin_search(wanted: &str, all: &JobSet, by_name: &BTreeMap<CompactString, JobSet>) -> PatternSearch {
    let (pattern, beginning) = (Pattern::parse(wanted).ok(), pattern::beginning(wanted));
    let mut search =
        PatternSearch { pattern, found: JobSet::default(), looked_through: JobId(0), last_used: Instant::now() };
    let from_there = by_name.range::<str, _>((Bound::Included(beginning), Bound::Unbounded));
    let candidates = from_there.take_while(|(name, _)| name.starts_with(beginning));
    if candidates.clone().nth(MOST_NAMES_AT_ONCE).is_none() {
        for (name, jobs) in candidates {
            if search.matches(wanted, name) {
                search.found.add_all(jobs);
            }
        }
        search.looked_through = all.last().unwrap_or_default();
    }
    search
}
