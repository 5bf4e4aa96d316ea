//! Which of an instance's steps use each range, so that changing one looks at no others.

use std::collections::HashMap;

use crate::graph::NodeResources;
use crate::stream::ordering::{Held, OwnerId, RangeIndex};

/// For each allocation, the steps that read it and those that write it.
#[derive(Debug, Default)]
pub(super) struct Users(HashMap<usize, [RangeIndex<()>; 2]>);

impl Users {
    pub(super) fn of(steps: &[NodeResources]) -> Self {
        let mut users = Self::default();
        steps.iter().enumerate().for_each(|(step, resources)| users.add(step, &resources.held));
        users
    }

    pub(super) fn add(&mut self, step: usize, held: &[Held]) {
        for held in held {
            let steps = self.0.entry(held.key()).or_default();
            steps[held.access as usize].insert(held.range, step as OwnerId, ());
        }
    }

    /// Forgets all of a step's uses.
    pub(super) fn remove(&mut self, step: usize, held: &[Held]) {
        for held in held {
            let Some(steps) = self.0.get_mut(&held.key()) else { continue };
            steps[held.access as usize].remove(held.range, step as OwnerId);
            if steps.iter().all(RangeIndex::is_empty) {
                self.0.remove(&held.key());
            }
        }
    }

    /// The steps with a use that conflicts with this one. One may come several times.
    pub(super) fn rivals_of(&self, held: &Held) -> impl Iterator<Item = usize> {
        let (range, accesses) = (held.range, held.access.conflicting());
        let indexes = self
            .0
            .get(&held.key())
            .into_iter()
            .flat_map(move |steps| accesses.iter().map(|access| &steps[*access as usize]));
        indexes.flat_map(move |index| index.overlapping(range)).map(|(_, step, ())| step as usize)
    }
}
