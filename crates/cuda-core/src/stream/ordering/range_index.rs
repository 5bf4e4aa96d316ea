//! Values for ranges that may overlap, such as an allocation's leases and claims.
//!
//! A buffer may be divided into any number of parts, so a search must not visit the other parts'
//! entries. Ranges are sorted by their *class*, the highest bit of their length, and then by their
//! start. In one class, all that overlap a range start at most that class's length before it.

use std::collections::BTreeMap;

use crate::base::range_map::ByteRange;

/// Tells apart the entries of one range: a graph's id, a claim's ticket or a step's number.
pub(crate) type OwnerId = u64;

#[derive(Debug)]
pub(crate) struct RangeIndex<V> {
    entries: BTreeMap<(u32, ByteRange, OwnerId), V>,
}

impl<V> Default for RangeIndex<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new() }
    }
}

impl<V> RangeIndex<V> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn insert(&mut self, range: ByteRange, owner: OwnerId, value: V) {
        self.entries.insert((class_of(range), range, owner), value);
    }

    pub(crate) fn remove(&mut self, range: ByteRange, owner: OwnerId) -> Option<V> {
        self.entries.remove(&(class_of(range), range, owner))
    }

    /// An entry that shares a byte with `range`, and that `is_wanted` accepts.
    pub(crate) fn find(
        &self,
        range: ByteRange,
        is_wanted: impl Fn(OwnerId, &V) -> bool,
    ) -> Option<(ByteRange, OwnerId)> {
        let found = self.overlapping(range).find(|(_, owner, value)| is_wanted(*owner, value));
        found.map(|(range, owner, _)| (range, owner))
    }

    /// The entries that share a byte with `range`.
    pub(crate) fn overlapping(
        &self,
        range: ByteRange,
    ) -> impl Iterator<Item = (ByteRange, OwnerId, &V)> {
        let from = |class, start, end| self.entries.range((class, ByteRange { start, end }, 0)..);
        let mut rest = self.entries.range(..);
        std::iter::from_fn(move || {
            loop {
                let (&(class, own, owner), value) = rest.next().filter(|_| !range.is_empty())?;
                let longest = u64::MAX >> (u64::BITS - 1 - class);
                let earliest = range.start.saturating_sub(longest);
                rest = if own.start < earliest {
                    from(class, earliest, 0)
                } else if own.start >= range.end {
                    from(class + 1, 0, 0)
                } else if !own.overlaps(range) {
                    // Past all that start here and end too soon, however many owners they have.
                    from(class, own.start, own.start.max(range.start) + 1)
                } else {
                    return Some((own, owner, value));
                };
            }
        })
    }
}

fn class_of(range: ByteRange) -> u32 {
    (range.end - range.start).max(1).ilog2()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn range() -> impl Strategy<Value = ByteRange> {
        let small = (0..40_u64, 0..12_usize).prop_map(|(start, bytes)| ByteRange::at(start, bytes));
        prop_oneof![20 => small, 1 => Just(ByteRange::ALL)]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_finds_exactly_the_wanted_entries_that_overlap(
            ranges in prop::collection::vec(range(), 0..24), sought in range()
        ) {
            let mut index = RangeIndex::default();
            ranges.iter().zip(0..).for_each(|(range, owner)| index.insert(*range, owner, ()));
            let mut found = Vec::new();
            while let Some((range, owner)) = index.find(sought, |owner, ()| owner % 3 != 0) {
                found.extend(index.remove(range, owner).map(|()| owner));
            }
            found.sort_unstable();
            let is_due = |owner: &u64| !owner.is_multiple_of(3) && ranges[*owner as usize].overlaps(sought);
            prop_assert_eq!(found, Vec::from_iter((0..ranges.len() as u64).filter(is_due)));
        }
    }
}
