//! Core binding: what a job asks for, and which cores that means on a machine.

use std::fmt;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub effect: BindingEffect,
    pub strategy: Strategy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum BindingEffect {
    /// The job is pinned.
    Set,
    /// The job is told, in `SGE_BINDING`.
    Environment,
    /// The job is told, in `PE_HOSTFILE`.
    HostFile,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Strategy {
    /// No count means one core for each slot.
    Linear {
        count: Option<u32>,
        from: Option<CoreName>,
    },
    Striding {
        count: u32,
        step: u32,
        from: Option<CoreName>,
    },
    Explicit(Vec<CoreName>),
    /// As Univa's `linear_per_task` and OCS's `-bamount` ask.
    Amount(Amount),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub count: u32,
    pub unit: Unit,
    /// Otherwise it is for each slot.
    pub is_per_host: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Thread,
    #[default]
    Core,
    Socket,
}

impl Amount {
    /// A job gets whole cores, so that no other shares one with it.
    fn choose(self, cores: &[Core], taken: &[CoreName], slots: u32) -> Option<Vec<Core>> {
        let count = self.count.saturating_mul(if self.is_per_host { 1 } else { slots });
        let count = match self.unit {
            Unit::Thread => count.div_ceil(cores.iter().map(|core| core.threads.len() as u32).min()?.max(1)),
            Unit::Core => count,
            Unit::Socket => {
                let sockets = cores.chunk_by(|left, right| left.name.socket == right.name.socket);
                let free = sockets.filter(|socket| socket.iter().all(|core| !taken.contains(&core.name)));
                let chosen = Vec::from_iter(free.take(count as usize));
                return (chosen.len() == count as usize).then(|| chosen.concat());
            }
        };
        Strategy::Linear { count: Some(count), from: None }.choose(cores, taken, slots)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoreName {
    pub socket: u32,
    pub core: u32,
}

/// A core of this machine, with the kernel's numbers for its hardware threads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Core {
    pub name: CoreName,
    pub threads: Vec<usize>,
}

/// It is stored as a number, which is zero for `OnePerSlot`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub enum CoreCount {
    OnePerSlot,
    Fixed(NonZeroU32),
}

impl CoreCount {
    pub fn for_slots(self, slots: u32) -> u32 {
        match self {
            CoreCount::OnePerSlot => slots,
            CoreCount::Fixed(cores) => cores.get(),
        }
    }
}

impl From<u32> for CoreCount {
    fn from(cores: u32) -> CoreCount {
        NonZeroU32::new(cores).map_or(CoreCount::OnePerSlot, CoreCount::Fixed)
    }
}

impl From<CoreCount> for u32 {
    fn from(count: CoreCount) -> u32 {
        count.for_slots(0)
    }
}

impl Strategy {
    /// How many cores it takes, if it leaves the choice to us.
    pub fn movable_cores(&self) -> Option<CoreCount> {
        match self {
            Strategy::Linear { count, from: None } => Some(count.map_or(CoreCount::OnePerSlot, CoreCount::from)),
            Strategy::Striding { count, from: None, .. } => Some((*count).into()),
            Strategy::Amount(Amount { count, unit: Unit::Core, is_per_host: true }) => Some((*count).into()),
            Strategy::Amount(Amount { count: 1, unit: Unit::Core, .. }) => Some(CoreCount::OnePerSlot),
            _ => None,
        }
    }

    /// `None` if the wanted cores are missing or taken; the job then runs unbound.
    pub fn choose(&self, cores: &[Core], taken: &[CoreName], slots: u32) -> Option<Vec<Core>> {
        let free = |core: &&Core| !taken.contains(&core.name);
        let (count, step, from) = match self {
            Strategy::Explicit(names) => {
                let find = |name: &CoreName| cores.iter().filter(free).find(|core| core.name == *name).cloned();
                return names.iter().map(find).collect();
            }
            Strategy::Amount(amount) => return amount.choose(cores, taken, slots),
            Strategy::Linear { count, from } => (count.unwrap_or(slots) as usize, 1, from),
            Strategy::Striding { count, step, from } => (*count as usize, (*step as usize).max(1), from),
        };
        let enough = |chosen: Vec<Core>| (chosen.len() == count).then_some(chosen);
        let run_from =
            |start| enough(cores.iter().skip(start).step_by(step).take(count).filter(free).cloned().collect());
        match from {
            Some(name) => run_from(cores.iter().position(|core| core.name == *name)?),
            None if step == 1 => (0..cores.len())
                .find_map(run_from)
                .or_else(|| enough(cores.iter().filter(free).take(count).cloned().collect())),
            None => (0..cores.len()).find_map(run_from),
        }
    }
}

/// `SCCSCC`, with `T` for each of several threads and small letters for what is taken.
pub fn topology(cores: &[Core], taken: &[CoreName]) -> String {
    let mut text = String::new();
    for socket in cores.chunk_by(|left, right| left.name.socket == right.name.socket) {
        text.push(if socket.iter().all(|core| taken.contains(&core.name)) { 's' } else { 'S' });
        for core in socket {
            let letters =
                format!("C{}", if core.threads.len() > 1 { "T".repeat(core.threads.len()) } else { String::new() });
            text += &if taken.contains(&core.name) { letters.to_lowercase() } else { letters };
        }
    }
    text
}

impl fmt::Display for CoreName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.socket, self.core)
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.effect {
            BindingEffect::Set => "set ",
            BindingEffect::Environment => "env ",
            BindingEffect::HostFile => "pe ",
        })?;
        self.strategy.fmt(f)
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (head, names) = match self {
            Strategy::Linear { count: None, from } => ("linear:slots".to_owned(), from.as_slice()),
            Strategy::Linear { count: Some(count), from } => (format!("linear:{count}"), from.as_slice()),
            Strategy::Striding { count, step, from } => (format!("striding:{count}:{step}"), from.as_slice()),
            Strategy::Explicit(names) => ("explicit".to_owned(), &names[..]),
            Strategy::Amount(Amount { count, unit: Unit::Core, is_per_host: false }) => {
                return write!(f, "linear_per_task:{count}");
            }
            Strategy::Amount(Amount { count, unit, is_per_host }) => {
                let (unit, each) = (["T", "C", "S"][*unit as usize], if *is_per_host { "host" } else { "slot" });
                return write!(f, "bamount={count},bunit={unit},btype={each}");
            }
        };
        f.write_str(&head)?;
        names.iter().try_for_each(|name| write!(f, ":{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(index: u32) -> CoreName {
        CoreName { socket: index / 4, core: index % 4 }
    }

    fn choose(strategy: Strategy, taken: &[u32]) -> Option<Vec<usize>> {
        let cores: Vec<_> = (0..8).map(|index| Core { name: name(index), threads: vec![index as usize] }).collect();
        let taken: Vec<_> = taken.iter().copied().map(name).collect();
        Some(strategy.choose(&cores, &taken, 3)?.into_iter().flat_map(|core| core.threads).collect())
    }

    #[test]
    fn strategies_avoid_taken_cores() {
        assert_eq!(choose(Strategy::Linear { count: None, from: None }, &[1]), Some(vec![2, 3, 4]));
        assert_eq!(choose(Strategy::Linear { count: None, from: None }, &[1, 3, 5, 7]), Some(vec![0, 2, 4]));
        assert_eq!(choose(Strategy::Striding { count: 2, step: 4, from: None }, &[4]), Some(vec![1, 5]));
        assert_eq!(choose(Strategy::Linear { count: Some(2), from: Some(name(7)) }, &[]), None);
        assert_eq!(choose(Strategy::Explicit(vec![name(5)]), &[5]), None);
    }

    #[test]
    fn an_amount_is_for_each_of_three_slots_or_for_the_host() {
        let amount = |count, unit, is_per_host| Strategy::Amount(Amount { count, unit, is_per_host });
        assert_eq!(choose(amount(2, Unit::Core, false), &[0]), Some(vec![1, 2, 3, 4, 5, 6]));
        assert_eq!(choose(amount(2, Unit::Thread, true), &[]), Some(vec![0, 1]));
        assert_eq!(choose(amount(1, Unit::Socket, true), &[2]), Some(vec![4, 5, 6, 7]));
        assert_eq!(choose(amount(1, Unit::Socket, false), &[]), None);
    }
}
