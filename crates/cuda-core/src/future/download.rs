//! Downloads that can be awaited.

use bytemuck::Pod;

use super::Completion;
use crate::base::error::Result;
use crate::memory::{PinnedBuffer, View};
use crate::stream::Stream;
use crate::transfer::with_room_for;

impl Stream {
    /// Queues a download, and gives a future of the elements as they are at this point in the order.
    ///
    /// The buffer may be written or dropped at once. The elements pass through a
    /// [pinned buffer](Self::alloc_pinned) of their own size. To save that copy, `copy` into a
    /// [`PinnedBuffer`] of your own and await the stream.
    pub fn download_async<'s, T: Pod + Send>(
        &self,
        source: impl Into<View<'s, T>>,
    ) -> Completion<Vec<T>> {
        let source = source.into();
        let len = source.len();
        let (future, promise) = Completion::new();
        match source.cast().and_then(|bytes| self.copy_to_pinned(bytes)) {
            Err(error) => promise.keep(Err(error)),
            Ok(pinned) if pinned.is_empty() => promise.keep(collect(pinned, len)),
            Ok(pinned) => self.when_done(Box::new(move |outcome| {
                let len = if promise.is_wanted() { len } else { 0 };
                // The pinned memory goes back before the task wakes, for its next download to find.
                promise.keep(outcome.and_then(|()| collect(pinned, len)));
            })),
        }
        future
    }

    fn copy_to_pinned(&self, source: View<'_, u8>) -> Result<PinnedBuffer<u8>> {
        self.check_not_captured()?;
        let mut pinned = self.alloc_pinned(source.len())?;
        self.copy(source, &mut pinned)?;
        Ok(pinned)
    }
}

/// The first `len` elements in some bytes.
fn collect<T: Pod>(pinned: PinnedBuffer<u8>, len: usize) -> Result<Vec<T>> {
    let mut elements = with_room_for::<T>(len)?;
    let bytes = pinned.read()?;
    let bytes = &bytes[..len * size_of::<T>()];
    // SAFETY: the vector has room for the bytes, and any bytes are a `T`.
    unsafe {
        bytes.as_ptr().copy_to_nonoverlapping(elements.as_mut_ptr().cast(), bytes.len());
        elements.set_len(len);
    }
    Ok(elements)
}
