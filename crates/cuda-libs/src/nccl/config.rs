//! What a communicator is made with.

use std::time::Duration;

/// A communicator's time limit, and the promise that its ranks agree.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) time_limit: Duration,
}

impl Config {
    /// The [time limit](Self::time_limit) unless another is set.
    pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(300);

    /// The default configuration. This is the module's one `unsafe` call.
    ///
    /// # Safety
    ///
    /// On each communicator that is made with it, or split from one, all ranks must run the same
    /// collectives in the same order, with the same lengths, types, reductions and roots. Each send
    /// must meet a receive of the same size. A rank may stop at any point.
    ///
    /// No rank can see what the others pass, and NCCL does not compare. Ranks that disagree get wrong
    /// results with no error. Where NCCL lets one GPU write straight into another's buffer, they can
    /// overrun it.
    pub unsafe fn assume_ranks_agree() -> Self {
        Self { time_limit: Self::DEFAULT_TIME_LIMIT }
    }

    /// How long a rank waits for the others before it fails with
    /// [`Communication`](cuda_core::ErrorKind::Communication).
    ///
    /// It bounds the creation of a communicator, and the time for which collectives are queued and
    /// none completes. So it must be longer than the longest stretch of other work between two
    /// collectives, on any rank. A replay counts as one collective, and so may up to eight that a
    /// program with one stream has queued ahead of the device.
    #[must_use]
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }
}
