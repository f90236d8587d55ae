//! Sorting and collecting for places where speed does not matter. The standard library's ways compile to some 7 kB
//! for each call, a collected `BTreeMap` included, since that is sorted first.

use std::cmp::Ordering;

pub trait SortIndirectly<T> {
    /// A stable sort of positions, which is compiled once, and then of the items.
    fn sort_indirectly(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn sort_indirectly_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.sort_indirectly(|left, right| key(left).cmp(&key(right)));
    }
}

impl<T> SortIndirectly<T> for [T] {
    fn sort_indirectly(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        for (at, from) in swaps_that_sort(self.len(), &|left, right| compare(&self[left], &self[right])) {
            self.swap(at, from);
        }
    }
}

fn swaps_that_sort(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut order: Vec<usize> = (0..length).collect();
    order.sort_by(|left, right| compare(*left, *right));
    let mut swaps = Vec::new();
    for first in 0..length {
        // Each cycle of the permutation is followed once, and marked as done on the way.
        let mut at = first;
        while order[at] != first && order[at] != at {
            swaps.push((at, order[at]));
            at = std::mem::replace(&mut order[at], at);
        }
        order[at] = at;
    }
    swaps
}

pub trait InsertAll: Iterator + Sized {
    /// `collect`, by inserting one item after another.
    fn insert_all<C: Default + Extend<Self::Item>>(self) -> C {
        let mut collection = C::default();
        collection.extend(self);
        collection
    }
}

impl<I: Iterator> InsertAll for I {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_indirect_sort_is_the_stable_sort() {
        let mut random = fastrand::Rng::with_seed(3);
        for length in 0..200 {
            let mut ours: Vec<(u8, usize)> = (0..length).map(|at| (random.u8(..8), at)).collect();
            let mut theirs = ours.clone();
            ours.sort_indirectly_by_key(|(key, _)| *key);
            theirs.sort_by_key(|(key, _)| *key);
            assert_eq!(ours, theirs);
        }
    }
}
