//! Vector clocks, which say what is ordered before what, and the queue of work that has not run.

use std::collections::BTreeMap;

use crate::memory::Memory;

pub type Handle = usize;

/// A vector clock: for each stream, how many of its operations are ordered before this point.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<Handle, u64>);

/// One operation: its stream, and its number there.
pub type OperationId = (Handle, u64);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        for (stream, count) in &other.0 {
            let own = self.0.entry(*stream).or_default();
            *own = (*own).max(*count);
        }
    }

    pub fn has_seen(&self, (stream, number): OperationId) -> bool {
        self.0.get(&stream).copied().unwrap_or(0) >= number
    }

    /// Whether all that is before `other` is before this point too.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(stream, count)| self.has_seen((*stream, *count)))
    }

    /// Moves this point to after an operation.
    pub fn include(&mut self, (stream, number): OperationId) {
        let count = self.0.entry(stream).or_default();
        *count = number.max(*count);
    }

    pub fn tick(&mut self, stream: Handle) -> OperationId {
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
    /// Work that has not run, in the order of submission, which respects every `cuStreamWaitEvent`.
    queue: Vec<(OperationId, Work)>,
}

impl Timeline {
    pub fn push(&mut self, operation: OperationId, work: Work) {
        self.queue.push((operation, work));
    }

    pub fn pending(&self) -> usize {
        self.queue.len()
    }

    /// Drops the queued work without running it, as when the context is lost.
    pub fn discard_queued_work(&mut self) {
        self.queue.clear();
    }

    pub fn is_done(&self, until: &Clock) -> bool {
        !self.queue.iter().any(|(operation, _)| until.has_seen(*operation))
    }

    /// Runs the queued work that `until` covers, and no other.
    pub fn advance(&mut self, until: &Clock, memory: &mut Memory) {
        self.queue
            .extract_if(.., |(operation, _)| until.has_seen(*operation))
            .for_each(|(_, mut work)| work(memory));
    }
}
