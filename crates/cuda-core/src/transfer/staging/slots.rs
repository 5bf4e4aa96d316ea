//! The blocks of pinned memory that a copy's pieces go through.

use std::ffi::c_void;

use crate::base::error::Result;
use crate::base::settings::Setting;
use crate::memory::StagingBlock;
use crate::stream::Stream;

/// The size of the largest slot.
pub(super) const LARGE: usize = 2 << 20;
/// A copy of up to this size is small. Larger ones leave some staging memory to those.
pub(crate) const SMALL: usize = 64 << 10;
const DEFAULT_LIMIT: usize = 64 << 20;
const LEFT_FOR_SMALL_COPIES: usize = 1 << 20;

static LIMIT: Setting = Setting::new("CUDA_CORE_STAGING_LIMIT");

/// Sets the most pinned bytes that uploads and downloads may use, in the whole process.
///
/// It starts as `CUDA_CORE_STAGING_LIMIT`, or else 64 MiB. What is pinned already stays so until
/// [`Device::pool`](crate::Device::pool) is trimmed. With no room, a copy is left to the driver,
/// and waits for its stream.
pub fn set_staging_limit(bytes: usize) {
    LIMIT.set(bytes);
}

/// Pinned memory that is idle, or busy only with this copy's earlier pieces.
pub(super) struct Slot(StagingBlock);

impl Slot {
    /// A slot of at least this size, if one is idle or can be made. It never waits.
    pub(super) fn take(stream: &Stream, bytes: usize) -> Result<Option<Self>> {
        let spare = if bytes <= SMALL { 0 } else { LEFT_FOR_SMALL_COPIES };
        let limit = LIMIT.get()?.unwrap_or(DEFAULT_LIMIT);
        Ok(StagingBlock::take(stream, bytes, limit, spare)?.map(Self))
    }

    /// Waits until the device is done with it, and lends out its first bytes. The wait spins, so it
    /// is for a stream that has nothing but this copy to do.
    pub(super) fn idle(&mut self, len: usize) -> Result<&mut [u8]> {
        if let Some(point) = &self.0.busy_until {
            point.wait_on_host()?;
        }
        self.0.busy_until = None;
        // SAFETY: it was taken for at least this many bytes, and nothing else uses them now.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0.pointer(), len) })
    }

    /// Waits until the device is done with it, asleep if that takes long.
    // remove-waits: wait
    pub(super) fn sleep_until_idle(&self) -> Result<()> {
        self.0.busy_until.iter().try_for_each(|point| point.sleep_until_complete())
    }

    /// Whether [`idle`](Self::idle) would return at once.
    pub(super) fn has_arrived(&self) -> Result<bool> {
        self.0.busy_until.as_ref().map_or(Ok(true), |point| point.poll())
    }

    /// Queues a copy that uses it, on the stream that took it, with an event that later pieces do not
    /// delay.
    pub(super) fn queue(
        &mut self,
        stream: &Stream,
        copy: impl FnOnce(*mut c_void) -> Result<()>,
    ) -> Result<()> {
        self.queue_last(stream, copy).and(stream.timeline().record_pending())
    }

    /// As [`queue`](Self::queue), but the event is recorded only if something needs it.
    pub(super) fn queue_last(
        &mut self,
        stream: &Stream,
        copy: impl FnOnce(*mut c_void) -> Result<()>,
    ) -> Result<()> {
        let queued = copy(self.0.pointer().cast());
        // Even after a failure, the copy may be in the stream.
        self.0.busy_until = Some(stream.timeline().now());
        queued
    }
}
