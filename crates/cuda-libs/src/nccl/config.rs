//! What a communicator is made with.

use std::time::Duration;

/// A communicator's timeout, and whether its ranks are promised to agree.
///
/// By default they need not be. NCCL sees only the communicator's own scratch memory, which the data is
/// copied through in [pieces](Self::PIECE_BYTES). Ranks that disagree on a call, length, type or root
/// then get wrong values or a [`Communication`](cuda_core::ErrorKind::Communication) error, but no
/// other memory is touched. [`assume_ranks_agree`](Self::assume_ranks_agree) skips the copies.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) timeout: Duration,
    pub(super) uses_scratch: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { timeout: Self::DEFAULT_TIMEOUT, uses_scratch: true }
    }
}

impl Config {
    /// The [timeout](Self::timeout) unless another is set.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

    /// The most that goes through the scratch memory at once, with all ranks' parts together. A larger
    /// operation runs in pieces, which most [groups](super::group) cannot.
    pub const PIECE_BYTES: usize = 4 << 20;

    /// A configuration under which NCCL works on the caller's buffers, with no copies and no bound on
    /// a group. Every rank must use it, or none. This is the module's one `unsafe` call.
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
        Self { uses_scratch: false, ..Self::default() }
    }

    /// How long a rank waits for the others before it fails with
    /// [`Communication`](cuda_core::ErrorKind::Communication).
    ///
    /// It bounds the creation of a communicator, and the time for which collectives are queued and
    /// none completes. So it must be longer than the longest stretch of other work between two
    /// collectives, on any rank. A replay counts as one collective, and so may up to eight that a
    /// program with one stream has queued ahead of the device.
    #[must_use]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }
}
