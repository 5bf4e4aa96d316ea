//! The end of a graph's latest replay on a stream.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::PooledEvent;
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::stream::Stream;

/// A note that ends with it stands for later replays too, without being made again.
///
/// An event after each replay would add a fifth to its cost. So while nothing waits for the replays,
/// none is recorded until something does.
#[derive(Debug)]
pub(super) struct Tail {
    pub(super) stream: Stream,
    mark: Mutex<Option<PooledEvent>>,
    /// Whether there is a mark, or may be about to be one, which another replay would outdate.
    is_marked: AtomicBool,
    is_wanted: AtomicBool,
    is_open: AtomicBool,
}

impl Tail {
    pub(super) fn new(stream: &Stream) -> Self {
        let [is_marked, is_wanted, is_open] = [false, false, true].map(AtomicBool::new);
        Self { stream: stream.clone(), mark: Mutex::default(), is_marked, is_wanted, is_open }
    }

    /// For one that is about to wait.
    pub(super) fn mark(&self) -> Result<PooledEvent> {
        let mut mark = lock(&self.mark);
        self.is_wanted.store(true, Ordering::Relaxed);
        self.record(&mut mark)
    }

    fn record(&self, mark: &mut Option<PooledEvent>) -> Result<PooledEvent> {
        self.is_marked.store(true, Ordering::Relaxed);
        // As in a promotion: a replay that the event misses sees the flag.
        std::sync::atomic::fence(Ordering::Release);
        let recorded = mark.take().map_or_else(|| PooledEvent::record(&self.stream), Ok)?;
        Ok(mark.insert(recorded).clone())
    }

    /// Moves it past a replay that was just queued, with a mark at once if a wait `is_expected`.
    #[inline]
    pub(super) fn advance(&self, is_expected: bool) -> Result<()> {
        if !is_expected && !self.is_marked.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut mark = lock(&self.mark);
        *mark = None;
        self.is_marked.store(false, Ordering::Relaxed);
        match self.is_wanted.swap(false, Ordering::Relaxed) || is_expected {
            true => self.record(&mut mark).map(drop),
            false => Ok(()),
        }
    }

    /// Whether it may still move.
    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Acquire)
    }

    pub(super) fn close(&self) {
        self.is_open.store(false, Ordering::Release);
    }
}
