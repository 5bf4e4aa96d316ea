//! Which of an instance's steps use each range, so that changing one looks at no others.

use std::collections::HashMap;

use crate::graph::NodeResources;
use crate::graph::steps::Shape;
use crate::stream::ordering::{Held, OwnerId, RangeIndex};

/// The section of what can meet any step.
const EVERYWHERE: usize = usize::MAX;

#[derive(Debug)]
pub(super) struct Users {
    /// Each step's section. Steps of different sections never run at the same time.
    sections: Vec<usize>,
    /// For each section and allocation, the steps that read it and those that write it.
    steps: HashMap<(usize, usize), [RangeIndex<()>; 2]>,
}

/// Divides steps at each one that follows all earlier steps and precedes all later ones, which gets a
/// section to itself.
fn sections(shapes: &[Shape]) -> Vec<usize> {
    let count = shapes.len();
    let parents = |step: usize| &shapes[step].parents;
    let mut precedes_the_rest = vec![false; count];
    // The lowest of the later steps' latest parents. `None` is below every step.
    let mut lowest = Some(usize::MAX);
    for step in (0..count).rev() {
        precedes_the_rest[step] = lowest >= Some(step);
        lowest = lowest.min(parents(step).iter().copied().max());
    }
    let mut has_child = vec![false; count];
    let (mut childless, mut section) = (0_usize, 0);
    let section_of = |step: usize| {
        for parent in parents(step) {
            childless -= usize::from(!std::mem::replace(&mut has_child[*parent], true));
        }
        childless += 1;
        let divides = usize::from(childless == 1 && precedes_the_rest[step]);
        section += 2 * divides;
        section - divides
    };
    (0..count).map(section_of).collect()
}

impl Users {
    /// Resources past the shapes are of no one step, so they are the rivals of every step.
    pub(super) fn of(shapes: &[Shape], steps: &[NodeResources]) -> Self {
        let mut sections = sections(shapes);
        sections.resize(steps.len(), EVERYWHERE);
        let mut users = Self { sections, steps: HashMap::new() };
        steps.iter().enumerate().for_each(|(step, resources)| users.add(step, &resources.held));
        users
    }

    pub(super) fn add(&mut self, step: usize, held: &[Held]) {
        for held in held {
            let steps = self.steps.entry((self.sections[step], held.key())).or_default();
            steps[held.access as usize].insert(held.range, step as OwnerId, ());
        }
    }

    /// Forgets all of a step's uses.
    pub(super) fn remove(&mut self, step: usize, held: &[Held]) {
        for held in held {
            let key = (self.sections[step], held.key());
            let Some(steps) = self.steps.get_mut(&key) else { continue };
            steps[held.access as usize].remove(held.range, step as OwnerId);
            if steps.iter().all(RangeIndex::is_empty) {
                self.steps.remove(&key);
            }
        }
    }

    /// The steps of one step's section with a use that conflicts with this one. One may come several times.
    pub(super) fn rivals_of(&self, step: usize, held: &Held) -> impl Iterator<Item = usize> {
        let (range, accesses) = (held.range, held.access.conflicting());
        let keys = [self.sections[step], EVERYWHERE].map(|section| (section, held.key()));
        let indexes = keys
            .into_iter()
            .filter_map(|key| self.steps.get(&key))
            .flat_map(move |steps| accesses.iter().map(|access| &steps[*access as usize]));
        indexes.flat_map(move |index| index.overlapping(range)).map(|(_, step, ())| step as usize)
    }
}
