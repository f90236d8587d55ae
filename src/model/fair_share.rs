//! Maui's fair share: what is charged, the windows that it is kept in, and the targets that it is held against.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    User,
    Group,
    Project,
}

impl Holder {
    pub const ALL: [Holder; 3] = [Holder::User, Holder::Group, Holder::Project];

    pub fn noun(self) -> &'static str {
        ["user", "group", "project"][self as usize]
    }

    /// Those that a job is charged to.
    pub fn of(demand: &Demand) -> impl Iterator<Item = (Holder, &str)> {
        let names = [Some(&demand.owner), Some(&demand.group), demand.project.as_ref()];
        Holder::ALL.into_iter().zip(names).filter_map(|(holder, name)| Some((holder, name?.as_str())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charge {
    Slots,
    /// Slots, or the processors that a job's memory is worth if they are more.
    Equivalents(Scope),
    Cpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Host,
    Cluster,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FairShare {
    pub charge: Charge,
    /// Deltas are in percent of the target, and not in points.
    pub is_relative: bool,
    /// A window's seconds.
    pub interval: i64,
    /// What the policy's own charge is multiplied by.
    pub slot_weight: f64,
    /// Consumables, each with how many slots one of it counts for.
    pub surcharges: Vec<(String, f64)>,
    pub depth: u32,
    pub decay: f64,
    /// By `Holder`, as are the next.
    pub targets: [BTreeMap<String, Target>; 3],
    pub weights: [f64; 3],
    pub weight: f64,
    /// The most that the weighted deltas count for.
    pub most: Option<f64>,
}

/// The name whose target holds for all who have none.
pub const DEFAULT: &str = "DEFAULT";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub value: f64,
    pub aim: Aim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    Target,
    Floor,
    Ceiling,
    ShareCap,
    UsageCap,
}

impl Aim {
    /// In their order, with what follows a value to mean each.
    pub const SUFFIXES: [(Aim, &str); 5] =
        [(Aim::Target, ""), (Aim::Floor, "+"), (Aim::Ceiling, "-"), (Aim::ShareCap, "%"), (Aim::UsageCap, "^")];
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.value, Aim::SUFFIXES[self.aim as usize].1)
    }
}

/// Where one holder stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub usage: f64,
    /// In percent of all that was delivered.
    pub share: f64,
    pub target: Option<Target>,
    pub delta: f64,
}

impl Position {
    /// The hard cap that has been reached, if one has.
    pub fn cap(&self) -> Option<Target> {
        self.target.filter(|target| match target.aim {
            Aim::ShareCap => self.share >= target.value,
            Aim::UsageCap => self.usage >= target.value,
            Aim::Target | Aim::Floor | Aim::Ceiling => false,
        })
    }
}

impl FairShare {
    /// How far beyond its caps in percent such a job's holders are: from 1 upwards, or 0 if they are within all.
    /// It is infinite at a cap in seconds.
    pub fn excess(&self, usage: &Amounts, demand: &Demand) -> f64 {
        let of_holder = |(holder, name)| {
            let position = self.position(usage, holder, name);
            match position.cap()? {
                Target { aim: Aim::ShareCap, value } => {
                    Some(if value > 0.0 { position.share / value } else { f64::MAX })
                }
                _ => Some(f64::INFINITY),
            }
        };
        Holder::of(demand).filter_map(of_holder).fold(0.0, f64::max)
    }

    pub fn position(&self, usage: &Amounts, holder: Holder, name: &str) -> Position {
        let targets = &self.targets[holder as usize];
        let target = targets.get(name).or_else(|| targets.get(DEFAULT)).copied();
        let own = usage.by_holder[holder as usize].get(name).copied().unwrap_or(0.0);
        let share = if usage.total > 0.0 { 100.0 * own / usage.total } else { 0.0 };
        let delta = |Target { value, aim }| {
            // With a target of nothing, any share is wholly too much.
            let relative = if value > 0.0 { 100.0 * (1.0 - share / value) } else { -100.0 * f64::from(share > 0.0) };
            let gap = if self.is_relative { relative } else { value - share };
            match aim {
                Aim::Target => gap,
                Aim::Floor => gap.max(0.0),
                Aim::Ceiling => gap.min(0.0),
                Aim::ShareCap | Aim::UsageCap => 0.0,
            }
        };
        let delta = if usage.total > 0.0 { target.map_or(0.0, delta) } else { 0.0 };
        Position { usage: own, share, target, delta }
    }

    /// What is added to a job's priority.
    pub fn bonus(&self, usage: &Amounts, demand: &Demand) -> f64 {
        let weighted = |(holder, name)| self.weights[holder as usize] * self.position(usage, holder, name).delta;
        self.weight * Holder::of(demand).map(weighted).sum::<f64>().min(self.most.unwrap_or(f64::INFINITY)) / 100.0
    }

    /// In Unix seconds.
    fn window_at(&self, second: i64) -> i64 {
        second - second.rem_euclid(self.interval)
    }
}

/// An amount for each holder, and one for everybody.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amounts {
    pub total: f64,
    pub by_holder: [BTreeMap<String, f64>; 3],
}

impl Amounts {
    pub fn of(demand: &Demand, amount: f64) -> Amounts {
        let mut amounts = Amounts { total: amount, ..Amounts::default() };
        for (named, (_, name)) in amounts.by_holder.iter_mut().zip(Holder::of(demand)) {
            named.insert(name.to_owned(), amount);
        }
        amounts
    }

    /// What a negative factor leaves of an amount is dropped if it is only a rounding error.
    pub fn add(&mut self, other: &Amounts, factor: f64) {
        let sum = |own: f64, theirs: f64| Some(own + theirs * factor).filter(|sum| *sum > own * 1e-9);
        self.total = sum(self.total, other.total).unwrap_or(0.0);
        for (own, others) in self.by_holder.iter_mut().zip(&other.by_holder) {
            for (name, theirs) in others {
                match own.get_mut(name).map(|amount| sum(*amount, *theirs).map(|sum| *amount = sum)) {
                    Some(Some(())) => {}
                    Some(None) => _ = own.remove(name),
                    None => own.extend(sum(0.0, *theirs).map(|sum| (name.clone(), sum))),
                }
            }
        }
    }
}

/// What has been charged, by the second at which each window begins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Windows {
    /// Running jobs have been charged up to here. It never goes back.
    pub as_of: Timestamp,
    pub charges: BTreeMap<i64, Amounts>,
    /// More than the latest window has changed. The others are stored apart, since they seldom do.
    pub has_past_changed: bool,
}

impl Windows {
    fn oldest(&self, policy: &FairShare) -> i64 {
        policy.window_at(self.as_of.seconds()) - policy.interval * i64::from(policy.depth - 1)
    }

    /// Charges `rates` for each second since the last call, and drops the windows that no longer count.
    pub fn advance(&mut self, policy: &FairShare, rates: &Amounts, now: Timestamp) {
        let from = self.as_of;
        self.as_of = from.max(now);
        self.charge(policy, rates, 1.0, from, self.as_of);
        let kept = self.charges.split_off(&self.oldest(policy));
        self.has_past_changed |= !std::mem::replace(&mut self.charges, kept).is_empty();
    }

    /// Charges `factor` times `rates` for each second of a period, to the windows that it falls in.
    pub fn charge(&mut self, policy: &FairShare, rates: &Amounts, factor: f64, from: Timestamp, until: Timestamp) {
        let mut from = from.max(Timestamp::from_seconds(self.oldest(policy)));
        while from < until && rates.total > 0.0 {
            let window = policy.window_at(from.seconds());
            let end = until.min(Timestamp::from_seconds(window + policy.interval));
            self.has_past_changed |= self.charges.keys().next_back() != Some(&window);
            self.charges.entry(window).or_default().add(rates, factor * end.since(from).as_secs_f64());
            from = end;
        }
    }

    /// After a change of the interval, each window goes where its start now belongs.
    pub fn refile(&mut self, policy: &FairShare) {
        self.has_past_changed = true;
        for (start, amounts) in std::mem::take(&mut self.charges) {
            self.charges.entry(policy.window_at(start)).or_default().add(&amounts, 1.0);
        }
    }

    pub fn usage(&self, policy: &FairShare) -> Amounts {
        let (current, mut usage) = (policy.window_at(self.as_of.seconds()), Amounts::default());
        for (start, amounts) in self.charges.range(self.oldest(policy)..) {
            usage.add(amounts, policy.decay.powi(((current - start) / policy.interval) as i32));
        }
        usage
    }
}

/// Processors and bytes: those of a host or cluster, or those that a job has there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub processors: f64,
    pub memory: f64,
}

impl Size {
    /// How many of the processors of `whole` this part of it keeps from other jobs.
    pub fn equivalents(self, whole: Size) -> f64 {
        let part = if whole.memory > 0.0 { (self.memory / whole.memory).min(1.0) } else { 0.0 };
        self.processors.max(whole.processors * part)
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::default(), |sum, size| Size {
            processors: sum.processors + size.processors,
            memory: sum.memory + size.memory,
        })
    }
}
