//! How much of a stream's work the host has waited for.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::error::Result;

/// Counts a stream's copies through slots. One that the program has waited for anyway is known to
/// be over without a query, which would add a fifteenth to a small upload.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) queued: AtomicU64,
    pub(crate) finished: AtomicU64,
}

impl Progress {
    /// Runs `wait`, which waits for all that is in the stream.
    #[inline]
    pub(crate) fn across(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let queued = self.queued.load(Ordering::Acquire);
        wait().map(|()| _ = self.finished.fetch_max(queued, Ordering::Release))
    }
}
