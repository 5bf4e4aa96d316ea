//! Vector clocks, which say what is ordered before what, and the queue of work that has not run.

use crate::memory::Memory;

pub type Handle = usize;

/// A vector clock: for each stream, how many of its operations are ordered before this point.
///
/// Its entries are sorted by stream.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<OperationId>);

/// One operation: its stream, and its number there.
pub type OperationId = (Handle, u64);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        other.latest().for_each(|operation| self.include(operation));
    }

    /// Each stream's latest operation before this point.
    pub fn latest(&self) -> impl Iterator<Item = OperationId> {
        self.0.iter().copied()
    }

    fn count(&self, stream: Handle) -> u64 {
        self.0.binary_search_by_key(&stream, |entry| entry.0).map_or(0, |at| self.0[at].1)
    }

    pub fn has_seen(&self, (stream, number): OperationId) -> bool {
        self.count(stream) >= number
    }

    /// Whether all that is before `other` is before this point too.
    pub fn covers(&self, other: &Self) -> bool {
        other.latest().all(|operation| self.has_seen(operation))
    }

    /// Moves this point to after an operation.
    pub fn include(&mut self, (stream, number): OperationId) {
        match self.0.binary_search_by_key(&stream, |entry| entry.0) {
            Ok(at) => self.0[at].1 = number.max(self.0[at].1),
            Err(at) => self.0.insert(at, (stream, number)),
        }
    }

    pub fn tick(&mut self, stream: Handle) -> OperationId {
        let operation = (stream, self.count(stream) + 1);
        self.include(operation);
        operation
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
        self.pending_before(until).next().is_none()
    }

    /// The queued work that `until` covers.
    pub fn pending_before(&self, until: &Clock) -> impl Iterator<Item = OperationId> {
        self.queue.iter().map(|(operation, _)| *operation).filter(|it| until.has_seen(*it))
    }

    /// Runs the queued work that `until` covers, and no other.
    pub fn advance(&mut self, until: &Clock, memory: &mut Memory) {
        self.queue
            .extract_if(.., |(operation, _)| until.has_seen(*operation))
            .for_each(|(_, mut work)| work(memory));
    }
}
