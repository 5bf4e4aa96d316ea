//! Copies and fills within pinned memory.
//!
//! The driver makes such a copy on the calling thread, after waiting for the stream. So these go by
//! way of a buffer on the device, and return at once like any other.

use crate::base::error::{ErrorKind, Result};
use crate::memory::{Buffer, Placement, View, ViewMut};
use crate::stream::ordering::Use;
use crate::stream::{Stream, Work};

/// A copy goes in pieces of this size, or in fewer and larger ones if the stream's queue would fill.
const PIECE: usize = 4 << 20;
const MOST_PIECES: usize = 128;

pub(super) fn are_all_pinned(uses: &[Use<'_>]) -> bool {
    uses.iter().all(|used| used.allocation.placement == Placement::Pinned)
}

fn piece_size(bytes: usize) -> usize {
    PIECE.max(bytes / MOST_PIECES).min(bytes)
}

impl Stream {
    /// Device memory to copy through. With none to be had, the driver's own way must do.
    pub(super) fn bounce_buffer(&self, bytes: usize) -> Result<Option<Buffer<u8>>> {
        match self.alloc(bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(None),
            made => made.map(Some),
        }
    }

    /// Queues a copy through the device, and tells whether there was room for that.
    pub(super) fn copy_through_device(
        &self,
        source: View<'_, u8>,
        destination: &ViewMut<'_, u8>,
    ) -> Result<bool> {
        let (bytes, piece) = (source.len(), piece_size(source.len()));
        let Some(mut bounce) = self.bounce_buffer(piece)? else { return Ok(false) };
        let (from, through, to) = (source.address(), bounce.address(), destination.address());
        let uses = [source.used(), destination.used(), bounce.view_mut().used()];
        self.submit_copy(Work::Transfer, &uses, |stream| {
            (0..bytes).step_by(piece).try_for_each(|at| {
                let len = piece.min(bytes - at);
                // SAFETY: the piece lies in both buffers, and fits the one between them.
                unsafe {
                    call!(cuMemcpyAsync(through, from + at as u64, len, stream.raw()))?;
                    call!(cuMemcpyAsync(to + at as u64, through, len, stream.raw()))
                }
            })
        })?;
        Ok(true)
    }

    /// Queues a fill that starts on the device, and tells whether there was room for that.
    pub(super) fn fill_through_device(
        &self,
        destination: &ViewMut<'_, u8>,
        value: &[u8],
    ) -> Result<bool> {
        let bytes = destination.len();
        let piece = piece_size(bytes).next_multiple_of(value.len());
        let Some(mut pattern) = self.bounce_buffer(piece)? else { return Ok(false) };
        self.fill_bytes(pattern.view_mut(), value)?;
        let (from, to) = (pattern.address(), destination.address());
        self.submit_copy(Work::Transfer, &[pattern.view().used(), destination.used()], |stream| {
            // SAFETY: each piece lies in the destination, and is no longer than the pattern.
            (0..bytes).step_by(piece).try_for_each(|at| unsafe {
                call!(cuMemcpyAsync(to + at as u64, from, piece.min(bytes - at), stream.raw()))
            })
        })?;
        Ok(true)
    }
}
