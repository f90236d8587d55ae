//! Resource maps (`RSMAP`): consumables whose units have ids, such as GPUs.

use std::fmt;

use super::aliases::{self, Meaning};
use super::limits;

/// One id for each unit. An id that occurs twice can be held by two jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceMap {
    pub ids: Vec<String>,
}

impl ResourceMap {
    /// `2(0 1)`, `4(0-3)`, or `2` for ids from zero. The ids need not be as many as the count says.
    pub fn parse(text: &str) -> Option<ResourceMap> {
        let Some((_, list)) = text.split_once('(') else {
            let count = text.trim().parse().ok().filter(|count| *count <= limits::MAP_IDS)?;
            return Some(ResourceMap { ids: (0..count).map(|id| id.to_string()).collect() });
        };
        let mut ids = Vec::new();
        // Univa writes an id's properties behind it, in square brackets.
        let words = list.strip_suffix(')')?.split_whitespace().filter_map(|word| word.split('[').next());
        for word in words.filter(|word| !word.is_empty()) {
            match word.split_once('-').and_then(|(low, high)| Some(low.parse::<u32>().ok()?..=high.parse().ok()?)) {
                Some(range) => ids.extend(range.take(limits::MAP_IDS + 1).map(|id| id.to_string())),
                None => ids.push(word.to_owned()),
            }
            if ids.len() > limits::MAP_IDS {
                return None;
            }
        }
        Some(ResourceMap { ids })
    }

    /// Picks ids for one job: different ones first, then those that no outsider uses, then the least shared.
    pub fn choose(&self, count: usize, held: &[&String], is_used_outside: impl Fn(&str) -> bool) -> Vec<String> {
        #[derive(Default)]
        struct Tally {
            units: usize,
            held: usize,
            picked: usize,
        }
        let mut tallies = indexmap::IndexMap::<&String, Tally>::new();
        for id in &self.ids {
            tallies.entry(id).or_default().units += 1;
        }
        for id in held {
            if let Some(tally) = tallies.get_mut(id) {
                tally.held += 1;
            }
        }
        let pick = |_| {
            let (id, tally) = tallies.iter_mut().min_by_key(|(id, Tally { units, held, picked })| {
                (held + picked >= *units, *picked, *held == 0 && is_used_outside(id), *held)
            })?;
            tally.picked += 1;
            Some((*id).clone())
        };
        (0..count.min(self.ids.len())).filter_map(pick).collect()
    }
}

impl fmt::Display for ResourceMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.ids.len(), self.ids.join(" "))
    }
}

/// Whether a resource of this name is a number of GPUs.
pub fn counts_gpus(name: &str) -> bool {
    let is_gpu = |name: &str| {
        name.len().checked_sub(3).and_then(|at| name.get(at..)).is_some_and(|end| end.eq_ignore_ascii_case("gpu"))
    };
    is_gpu(name.trim_end_matches('s')) || aliases::meaning(name) == Some(Meaning::Gpus)
}

/// Whether a resource map of this name is one of GPUs, without being marked so.
pub fn names_gpus(name: &str) -> bool {
    name.to_ascii_lowercase().contains("gpu") || counts_gpus(name)
}

/// What CUDA calls a GPU: `1` for `gpu1`. Its own `GPU-` and `MIG-` names stay as they are.
pub fn cuda_name(id: &str) -> &str {
    let number = id.trim_start_matches(|sign: char| sign.is_ascii_alphabetic() || sign == '_');
    if number.parse::<u32>().is_ok() { number } else { id }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(map: &str, count: usize, held: &[&str], outside: &str) -> String {
        let held: Vec<String> = held.iter().map(|id| (*id).to_owned()).collect();
        ResourceMap::parse(map).unwrap().choose(count, &Vec::from_iter(&held), |id| id == outside).join(" ")
    }

    #[test]
    fn ids_are_listed_counted_or_ranged() {
        for text in ["3", "3(0 1 2)", "3(0-2)", "3(0 1-2)", "3(0[device=/dev/nvidia0] 1 2)"] {
            assert_eq!(ResourceMap::parse(text).unwrap().to_string(), "3(0 1 2)", "{text}");
        }
        assert_eq!(ResourceMap::parse("1(0-4000000000)"), None);
    }

    #[test]
    fn shared_cards_are_spread_and_never_overbooked() {
        assert_eq!(choose("4(0 0 1 1)", 1, &["0"], ""), "1");
        assert_eq!(choose("4(0 0 1 1)", 2, &[], ""), "0 1");
        assert_eq!(choose("4(0 0 1 1)", 2, &["0", "1"], ""), "0 1");
    }

    #[test]
    fn a_card_that_an_outsider_uses_comes_last() {
        assert_eq!(choose("2", 1, &[], "0"), "1");
        assert_eq!(choose("2", 1, &["1"], "0"), "0");
    }

    #[test]
    fn cuda_gets_numbers_and_its_own_names() {
        assert_eq!(["gpu1", "GPU0", "3", "GPU-8f6a"].map(cuda_name), ["1", "0", "3", "GPU-8f6a"]);
    }
}
