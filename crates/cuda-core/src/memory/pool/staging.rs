//! The pinned memory that copies of slices go through, which all devices share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use once_cell::sync::OnceCell;

use super::pages::SMALLEST_PAGE;
use super::{Purpose, RawPool};
use crate::base::error::Result;
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::base::sync::lock;
use crate::memory::heap::{Block, Usable};
use crate::memory::{Placement, housekeeping};
use crate::stream::ordering::Point;
use crate::stream::{Stream, StreamId};

/// Idle pinned memory of the staging pool. It goes back when it is dropped.
pub(crate) struct StagingBlock {
    pool: &'static RawPool,
    range: ByteRange,
    stream: StreamId,
    /// The end of the last copy that uses it.
    pub(crate) busy_until: Option<Point>,
}

impl StagingBlock {
    /// One of at least `bytes`, if that takes no wait, the pool stays within `limit`, and `spare`
    /// bytes of that are still not in use afterwards.
    pub(crate) fn take(
        stream: &Stream,
        bytes: usize,
        limit: usize,
        spare: usize,
    ) -> Result<Option<Self>> {
        static POOL: OnceCell<Arc<RawPool>> = OnceCell::new();
        fork::check()?;
        if limit < SMALLEST_PAGE && POOL.get().is_none() {
            return Ok(None);
        }
        let device = stream.device();
        let create = || RawPool::create(device, Placement::Pinned, Purpose::Staging, None, None);
        let pool = POOL.get_or_try_init(create)?;
        pool.admits(device)?;
        let size = pool.block_size(bytes);
        if spare > 0 && !pool.has_room_for(size + spare, limit)? {
            return Ok(None);
        }
        let block = match pool.take_free_block(stream.id(), size, Usable::Idle) {
            None => pool.take_or_grow_within(size, limit)?,
            found => found,
        };
        Ok(block.map(|Block { range, .. }| {
            pool.used.fetch_add(size, Ordering::Relaxed);
            Self { pool, range, stream: stream.id(), busy_until: None }
        }))
    }

    pub(crate) fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.range.start as usize)
    }
}

impl RawPool {
    /// Whether a block is the first of one of the driver's allocations. Two of those can be adjacent,
    /// and no copy may span both.
    fn starts_a_chunk(&self, block: ByteRange) -> bool {
        /// Pinned memory starts with a page, so most blocks need no lock to tell.
        const HOST_PAGE: u64 = 4096;
        block.start.is_multiple_of(HOST_PAGE)
            && lock(&self.heaps)[self.class(block.len()) as usize].is_boundary(block.start)
    }

    /// Whether this many bytes of the limit are neither in a block that is out nor in a busy one.
    fn has_room_for(&self, bytes: usize, limit: usize) -> Result<bool> {
        let limit = limit / SMALLEST_PAGE * SMALLEST_PAGE;
        let is_room = |taken: usize| taken + bytes <= limit;
        if is_room(self.reserved.load(Ordering::Relaxed)) {
            return Ok(true);
        }
        drop(self.merged_heaps());
        let taken = || self.used.load(Ordering::Relaxed) + self.busy_bytes();
        Ok(is_room(taken()) || self.poll_busy_blocks(usize::MAX).map(|()| is_room(taken()))?)
    }

    fn take_or_grow_within(&self, size: usize, limit: usize) -> Result<Option<Block>> {
        if let Some(block) = self.take_after_polling(size, Usable::Idle)? {
            return Ok(Some(block));
        }
        match self.grow_within(self.class(size), size, Usable::Idle, limit) {
            // The driver can still make the copy by itself.
            Err(error) if housekeeping::is_out_of_memory(&error) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

impl Drop for StagingBlock {
    fn drop(&mut self) {
        let block = Block { range: self.range, uses: self.busy_until.take().into_iter().collect() };
        self.pool.used.fetch_sub(self.range.len(), Ordering::Relaxed);
        // A run of small uploads then leaves a few blocks to search and merge, not one each.
        let unmerged = match self.pool.starts_a_chunk(self.range) {
            true => Some(block),
            false => self.pool.recent.extend_latest(self.stream, block),
        };
        if let Some(block) = unmerged {
            self.pool.keep_block(block, self.stream);
        }
    }
}
