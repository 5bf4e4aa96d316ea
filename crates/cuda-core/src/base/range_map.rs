//! A map from ranges of bytes to values.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

/// A range of addresses. Unlike `Range`, it is `Copy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ByteRange {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl ByteRange {
    /// Every address, for a use of a whole allocation.
    pub(crate) const ALL: Self = Self { start: 0, end: u64::MAX };

    #[inline(always)]
    pub(crate) fn at(start: u64, bytes: usize) -> Self {
        Self { start, end: start.wrapping_add(bytes as u64) }
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }

    #[inline]
    pub(crate) fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

impl From<Range<u64>> for ByteRange {
    #[inline]
    fn from(Range { start, end }: Range<u64>) -> Self {
        Self { start, end }
    }
}

/// A value for each of some disjoint ranges. Most maps have one range, and allocate nothing.
#[derive(Clone, Debug)]
pub(crate) struct RangeMap<V> {
    /// The one entry, while `many` is empty.
    only: Option<(ByteRange, V)>,
    /// The end and the value of each range, by its start.
    many: BTreeMap<u64, (u64, V)>,
}

impl<V> Default for RangeMap<V> {
    #[inline]
    fn default() -> Self {
        Self { only: None, many: BTreeMap::new() }
    }
}

impl<V: Copy> RangeMap<V> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        usize::from(self.only.is_some()) + self.many.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries that share a byte with `range`, whole, from the highest down.
    #[inline]
    pub(crate) fn overlapping(&self, range: ByteRange) -> impl Iterator<Item = (ByteRange, V)> {
        let below_end = self.many.range(..range.end).rev();
        let many = below_end.map(|(start, (end, value))| ((*start..*end).into(), *value));
        self.only.into_iter().chain(many).take_while(move |(own, _)| range.overlaps(*own))
    }

    /// Gives every byte of `range` this value.
    #[inline]
    pub(crate) fn insert(&mut self, range: ByteRange, value: V) {
        if range.is_empty() {
            return;
        }
        self.remove(range);
        if self.is_empty() {
            self.only = Some((range, value));
        } else {
            self.spill();
            self.many.insert(range.start, (range.end, value));
        }
    }

    /// Leaves the bytes of `range` with no value.
    #[inline]
    pub(crate) fn remove(&mut self, range: ByteRange) {
        match self.only {
            Some((own, _)) if range.covers(own) => self.only = None,
            Some((own, _)) if !range.overlaps(own) => {}
            _ => self.remove_from_many(range),
        }
    }

    fn remove_from_many(&mut self, range: ByteRange) {
        self.spill();
        loop {
            let Some((own, value)) = self.overlapping(range).next() else { return };
            self.many.remove(&own.start);
            if own.start < range.start {
                self.many.insert(own.start, (range.start, value));
            }
            if range.end < own.end {
                self.many.insert(range.end, (own.end, value));
            }
        }
    }

    /// Gives each byte of `range` the value that `change` makes of its present one.
    pub(crate) fn update(&mut self, range: ByteRange, mut change: impl FnMut(Option<V>) -> V) {
        let present: SmallVec<[_; 2]> = self.overlapping(range).collect();
        let mut rest = range;
        for (own, value) in present {
            let inside = ByteRange::from(own.start.max(range.start)..own.end.min(range.end));
            if inside.end < rest.end {
                self.insert((inside.end..rest.end).into(), change(None));
            }
            self.insert(inside, change(Some(value)));
            rest.end = inside.start;
        }
        if !rest.is_empty() {
            self.insert(rest, change(None));
        }
    }

    pub(crate) fn retain(&mut self, mut keeps: impl FnMut(V) -> bool) {
        self.only.take_if(|(_, value)| !keeps(*value));
        self.many.retain(|_, (_, value)| keeps(*value));
    }

    fn spill(&mut self) {
        if let Some((range, value)) = self.only.take() {
            self.many.insert(range.start, (range.end, value));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_agrees_with_a_value_for_each_byte(
            changes in prop::collection::vec((0..3, 0..16_u64, 0..16_u64, 1..9_u32), 0..12)
        ) {
            let mut map = RangeMap::default();
            let mut bytes = [None; 16];
            for (kind, a, b, value) in changes {
                let range = ByteRange::from(a.min(b)..a.max(b));
                let part = &mut bytes[range.start as usize..range.end as usize];
                let add = |old: Option<u32>| old.unwrap_or(100) + value;
                match kind {
                    0 => (map.insert(range, value), part.fill(Some(value))),
                    1 => (map.remove(range), part.fill(None)),
                    _ => (map.update(range, add), part.iter_mut().for_each(|it| *it = Some(add(*it)))),
                };
                let found: Vec<Vec<_>> = (0..16)
                    .map(|at| map.overlapping(ByteRange::at(at, 1)).map(|it| it.1).collect())
                    .collect();
                prop_assert_eq!(found, bytes.map(Vec::from_iter));
            }
        }
    }
}
