//! What happens before what, and the work that is still to be done.

use std::collections::BTreeMap;

use crate::memory::Memory;

pub type Handle = usize;

/// For each stream, how many of its operations are known to have finished.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<Handle, u64>);

/// One operation: its stream, and its number there.
pub type Moment = (Handle, u64);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        for (stream, count) in &other.0 {
            let own = self.0.entry(*stream).or_default();
            *own = (*own).max(*count);
        }
    }

    pub fn has_seen(&self, (stream, number): Moment) -> bool {
        self.0.get(&stream).copied().unwrap_or(0) >= number
    }

    pub fn tick(&mut self, stream: Handle) -> Moment {
        let count = self.0.entry(stream).or_default();
        *count += 1;
        (stream, *count)
    }
}

pub type Work = Box<dyn FnMut(&mut Memory) + Send>;

#[derive(Default)]
pub struct Timeline {
    /// What the program has waited for.
    pub host: Clock,
    /// In the order of submission, which respects every wait.
    queue: Vec<(Moment, Work)>,
}

impl Timeline {
    pub fn push(&mut self, moment: Moment, work: Work) {
        self.queue.push((moment, work));
    }

    pub fn pending(&self) -> usize {
        self.queue.len()
    }

    pub fn abandon(&mut self) {
        self.queue.clear();
    }

    pub fn is_done(&self, until: &Clock) -> bool {
        !self.queue.iter().any(|(moment, _)| until.has_seen(*moment))
    }

    /// Does the work up to a clock, and no other.
    pub fn advance(&mut self, until: &Clock, memory: &mut Memory) {
        self.queue
            .extract_if(.., |(moment, _)| until.has_seen(*moment))
            .for_each(|(_, mut work)| work(memory));
    }
}
