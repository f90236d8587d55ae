//! Sets of task positions and of job numbers. They are mostly one range, and stay cheap when they are full of holes.

use std::borrow::Cow;
use std::ops::Range;

use roaring::RoaringBitmap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// A set with more ranges than this becomes a bitmap.
const MOST_RANGES: usize = 128;
/// Far more than an array has tasks, or a spool jobs.
const MOST_IN_BITMAP: usize = 1 << 26;

/// Numbers below `u32::MAX`. It is stored and sent as a list of ranges.
#[derive(Clone, Debug, Default)]
pub struct NumberSet(Form);

#[derive(Clone, Debug, Default)]
enum Form {
    #[default]
    Empty,
    One(Range<u32>),
    /// In order, none empty, and none touching another.
    #[expect(clippy::box_collection, reason = "each job has three sets, and the box halves their size")]
    Ranges(Box<Vec<Range<u32>>>),
    /// Without run containers, which take time for each hole that is cut into them.
    Bitmap(Box<RoaringBitmap>),
}

/// A set as it is read.
enum View<'a> {
    Ranges(&'a [Range<u32>]),
    Bitmap(&'a RoaringBitmap),
}

impl NumberSet {
    fn view(&self) -> View<'_> {
        match &self.0 {
            Form::Empty => View::Ranges(&[]),
            Form::One(range) => View::Ranges(std::slice::from_ref(range)),
            Form::Ranges(ranges) => View::Ranges(ranges),
            Form::Bitmap(bitmap) => View::Bitmap(bitmap),
        }
    }

    pub fn of(range: Range<u32>) -> NumberSet {
        let mut set = NumberSet::default();
        set.insert(range);
        set
    }

    /// From a message, whose few bytes must not make a bitmap of gigabits.
    pub(super) fn received<E: serde::de::Error>(ranges: &[Range<u32>]) -> Result<NumberSet, E> {
        if ranges.len() > MOST_RANGES && ranges.iter().map(ExactSizeIterator::len).sum::<usize>() > MOST_IN_BITMAP {
            return Err(E::custom("a set has too many members"));
        }
        Ok(ranges.iter().cloned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.first().is_none()
    }

    pub fn count(&self) -> u32 {
        match self.view() {
            View::Ranges(ranges) => ranges.iter().map(|range| range.end - range.start).sum(),
            View::Bitmap(bitmap) => bitmap.len() as u32,
        }
    }

    pub fn first(&self) -> Option<u32> {
        match self.view() {
            View::Ranges(ranges) => ranges.first().map(|range| range.start),
            View::Bitmap(bitmap) => bitmap.min(),
        }
    }

    pub fn last(&self) -> Option<u32> {
        match self.view() {
            View::Ranges(ranges) => ranges.last().map(|range| range.end - 1),
            View::Bitmap(bitmap) => bitmap.max(),
        }
    }

    /// The least member that is not below `start`.
    pub fn first_from(&self, start: u32) -> Option<u32> {
        match self.view() {
            View::Ranges(ranges) => {
                ranges.get(ranges.partition_point(|range| range.end <= start)).map(|range| range.start.max(start))
            }
            View::Bitmap(bitmap) => bitmap.range(start..).next(),
        }
    }

    pub fn contains(&self, number: u32) -> bool {
        match self.view() {
            View::Ranges(_) => self.first_from(number) == Some(number),
            View::Bitmap(bitmap) => bitmap.contains(number),
        }
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> + '_ {
        self.ranges().flatten()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u32>> + '_ {
        self.ranges_from(0)
    }

    /// Without the members below `first`.
    pub fn ranges_from(&self, first: u32) -> impl Iterator<Item = Range<u32>> + '_ {
        let (mut listed, mut bits) = match self.view() {
            View::Ranges(ranges) => (ranges[ranges.partition_point(|range| range.end <= first)..].iter(), None),
            View::Bitmap(bitmap) => ([].iter(), Some(bitmap.range(first..).peekable())),
        };
        std::iter::from_fn(move || {
            let Some(bits) = &mut bits else { return listed.next().map(|range| range.start.max(first)..range.end) };
            let start = bits.next()?;
            let mut end = start + 1;
            while bits.next_if_eq(&end).is_some() {
                end += 1;
            }
            Some(start..end)
        })
    }

    pub fn overlaps(&self, other: &NumberSet) -> bool {
        match (self.view(), other.view()) {
            (View::Bitmap(own), View::Bitmap(theirs)) => !own.is_disjoint(theirs),
            (View::Bitmap(_), View::Ranges(_)) => other.overlaps(self),
            (View::Ranges(ranges), _) => {
                ranges.iter().any(|range| other.first_from(range.start).is_some_and(|number| number < range.end))
            }
        }
    }

    pub fn insert(&mut self, new: Range<u32>) {
        match &mut self.0 {
            _ if new.is_empty() => {}
            Form::Bitmap(bitmap) if new.len() == 1 => _ = bitmap.insert(new.start),
            Form::Bitmap(bitmap) => {
                bitmap.insert_range(new);
                bitmap.remove_run_compression();
            }
            Form::Empty => self.0 = Form::One(new),
            Form::One(own) if new.start <= own.end && own.start <= new.end => {
                *own = new.start.min(own.start)..new.end.max(own.end);
            }
            Form::One(own) if own.start < new.start => self.0 = Form::Ranges(Box::new(vec![own.clone(), new])),
            Form::One(own) => self.0 = Form::Ranges(Box::new(vec![new, own.clone()])),
            Form::Ranges(ranges) => {
                let from = ranges.partition_point(|range| range.end < new.start);
                let to = ranges.partition_point(|range| range.start <= new.end);
                if from == to {
                    ranges.insert(from, new);
                } else {
                    ranges[from] = new.start.min(ranges[from].start)..new.end.max(ranges[to - 1].end);
                    ranges.drain(from + 1..to);
                }
                self.limit_ranges();
            }
        }
    }

    pub fn cut(&mut self, gone: Range<u32>) {
        match &mut self.0 {
            _ if gone.is_empty() => {}
            Form::Bitmap(bitmap) if gone.len() == 1 => _ = bitmap.remove(gone.start),
            Form::Bitmap(bitmap) => _ = bitmap.remove_range(gone),
            Form::Empty => {}
            Form::One(own) => {
                let (below, above) = (own.start..gone.start.min(own.end), gone.end.max(own.start)..own.end);
                *self = NumberSet::of(below);
                self.insert(above);
            }
            Form::Ranges(ranges) => {
                let from = ranges.partition_point(|range| range.end <= gone.start);
                let to = ranges.partition_point(|range| range.start < gone.end);
                if from < to {
                    let kept = [gone.end..ranges[to - 1].end, ranges[from].start..gone.start];
                    ranges.drain(from..to);
                    for range in kept.into_iter().filter(|range| !range.is_empty()) {
                        ranges.insert(from, range);
                    }
                    self.limit_ranges();
                }
            }
        }
    }

    pub fn add(&mut self, other: &NumberSet) {
        match other.view() {
            View::Ranges(ranges) => ranges.iter().for_each(|range| self.insert(range.clone())),
            View::Bitmap(theirs) => self.0 = Form::Bitmap(Box::new(&*self.bitmap() | theirs)),
        }
    }

    pub fn remove(&mut self, other: &NumberSet) {
        match other.view() {
            View::Ranges(ranges) => ranges.iter().for_each(|range| self.cut(range.clone())),
            View::Bitmap(theirs) if self.overlaps(other) => {
                self.0 = Form::Bitmap(Box::new(&*self.bitmap() - theirs));
            }
            View::Bitmap(_) => {}
        }
    }

    pub fn and(&self, other: &NumberSet) -> NumberSet {
        match (self.view(), other.view()) {
            _ if !self.overlaps(other) => NumberSet::default(),
            (View::Ranges(_), View::Ranges(_)) => self.without(&self.without(other)),
            _ => NumberSet(Form::Bitmap(Box::new(&*self.bitmap() & &*other.bitmap()))),
        }
    }

    pub fn without(&self, other: &NumberSet) -> NumberSet {
        let mut kept = self.clone();
        kept.remove(other);
        kept
    }

    fn limit_ranges(&mut self) {
        if matches!(self.view(), View::Ranges(ranges) if ranges.len() > MOST_RANGES) {
            self.0 = Form::Bitmap(Box::new(self.bitmap().into_owned()));
        }
    }

    fn bitmap(&self) -> Cow<'_, RoaringBitmap> {
        match self.view() {
            View::Bitmap(bitmap) => Cow::Borrowed(bitmap),
            View::Ranges(ranges) => {
                let mut bitmap = RoaringBitmap::new();
                for range in ranges {
                    bitmap.insert_range(range.clone());
                }
                bitmap.remove_run_compression();
                Cow::Owned(bitmap)
            }
        }
    }
}

impl PartialEq for NumberSet {
    fn eq(&self, other: &NumberSet) -> bool {
        match (self.view(), other.view()) {
            (View::Ranges(own), View::Ranges(theirs)) => own == theirs,
            _ => self.count() == other.count() && self.bitmap() == other.bitmap(),
        }
    }
}

impl Eq for NumberSet {}

impl FromIterator<Range<u32>> for NumberSet {
    fn from_iter<I: IntoIterator<Item = Range<u32>>>(ranges: I) -> NumberSet {
        let mut set = NumberSet::default();
        for range in ranges {
            set.insert(range);
        }
        set
    }
}

impl Serialize for NumberSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.view() {
            View::Ranges(ranges) => ranges.serialize(serializer),
            View::Bitmap(_) => Vec::from_iter(self.ranges())[..].serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for NumberSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<NumberSet, D::Error> {
        NumberSet::received(&SmallVec::<[Range<u32>; 2]>::deserialize(deserializer)?)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_message_cannot_ask_for_a_huge_bitmap() {
        let read = |last: Range<u32>| {
            let ranges = Vec::from_iter((0..200).map(|at| 2 * at..2 * at + 1).chain([last]));
            NumberSet::received::<serde::de::value::Error>(&ranges).map(|set| set.count()).ok()
        };
        assert_eq!((read(1000..2000), read(1000..u32::MAX)), (Some(1200), None));
    }

    #[test]
    fn set_operations_agree_with_plain_sets_in_either_form() {
        let (mut random, mut bitmaps) = (fastrand::Rng::with_seed(1), 0);
        let plain = |set: &NumberSet| set.numbers().collect::<BTreeSet<u32>>();
        for _ in 0..300 {
            // The numbers lie on both sides of 65,536, where a bitmap begins a new container.
            let mut some = || {
                let (ranges, longest) = [(0, 1), (1, 2), (4, 900), (300, 3)][random.usize(..4)];
                let starts = Vec::from_iter((0..ranges).map(|_| random.u32(64_500..66_500)));
                let ranges = Vec::from_iter(starts.into_iter().map(|start| start..start + random.u32(..=longest)));
                (NumberSet::from_iter(ranges.clone()), BTreeSet::from_iter(ranges.into_iter().flatten()))
            };
            let ((left, plain_left), (right, plain_right)) = (some(), some());
            bitmaps += usize::from(matches!(left.0, Form::Bitmap(_)));
            let mut both = left.clone();
            both.add(&right);
            assert_eq!(plain(&both), &plain_left | &plain_right);
            assert_eq!(plain(&left.and(&right)), &plain_left & &plain_right);
            assert_eq!(plain(&left.without(&right)), &plain_left - &plain_right);
            assert_eq!(left.overlaps(&right), !plain_left.is_disjoint(&plain_right));
            assert_eq!(left == right, plain_left == plain_right);
            assert_eq!(both.and(&left), left);
            assert_eq!((left.count() as usize, left.last()), (plain_left.len(), plain_left.last().copied()));
            let number = random.u32(64_400..66_600);
            assert_eq!(left.first_from(number), plain_left.range(number..).next().copied());
            assert!(left.ranges_from(number).flatten().eq(plain_left.range(number..).copied()));
            assert_eq!(left.contains(number), plain_left.contains(&number));
            assert_eq!(crate::msgpack::decode::<NumberSet>(&crate::msgpack::encode(&both)).unwrap(), both);
        }
        assert!(bitmaps > 30, "only {bitmaps} were bitmaps");
    }
}
