//! Which of an instance's steps use each allocation, so that changing one looks at no others.

use std::collections::{BTreeSet, HashMap};

use crate::graph::NodeResources;
use crate::stream::ordering::{Access, Held};

/// For each allocation, the steps that read it and those that write it.
#[derive(Debug, Default)]
pub(super) struct Users(HashMap<usize, [BTreeSet<usize>; 2]>);

impl Users {
    pub(super) fn of(steps: &[NodeResources]) -> Self {
        let mut users = Self::default();
        steps.iter().enumerate().for_each(|(step, resources)| users.add(step, &resources.held));
        users
    }

    pub(super) fn add(&mut self, step: usize, held: &[Held]) {
        for held in held {
            self.0.entry(held.key()).or_default()[held.access as usize].insert(step);
        }
    }

    /// Forgets all of a step's uses.
    pub(super) fn remove(&mut self, step: usize, held: &[Held]) {
        for held in held {
            let Some(steps) = self.0.get_mut(&held.key()) else { continue };
            steps[held.access as usize].remove(&step);
            if steps.iter().all(BTreeSet::is_empty) {
                self.0.remove(&held.key());
            }
        }
    }

    /// The steps whose use of the allocation, in some part, may conflict with this one.
    pub(super) fn rivals_of(&self, held: &Held) -> impl Iterator<Item = usize> {
        let lists = self.0.get(&held.key()).into_iter().flat_map(|[readers, writers]| {
            Some(readers).filter(|_| held.access == Access::Write).into_iter().chain([writers])
        });
        lists.flatten().copied()
    }
}
