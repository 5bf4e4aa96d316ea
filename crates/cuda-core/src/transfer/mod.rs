//! Copies and fills.

mod batch;
mod copy;
mod fill;
mod host;
mod options;
mod pinned_to_pinned;
mod region;
mod staging;

pub(crate) use fill::repeated_word;
pub use options::{CopyOptions, Source, SourceOrder};
pub use region::Region;
pub use staging::{set_copy_threads, set_staging_limit};

use crate::base::error::{Error, ErrorKind, Result};
use crate::memory::Buffer;
use crate::stream::Stream;
use crate::stream::Work;
use crate::stream::ordering::Use;

impl Stream {
    /// As [`submit`](Self::submit), for copies. With no context current, even a CUDA 13 driver
    /// refuses a range that spans mappings, as any buffer's may.
    pub(crate) fn submit_copy(
        &self,
        work: Work<'_>,
        uses: &[Use<'_>],
        enqueue: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let _current = self.device().enter()?;
        self.submit(work, uses, enqueue)
    }

    /// Sleeps until a copy with these uses would start at once. A copy that has to wait calls this
    /// first, so that meanwhile it holds no thread, staging memory or claim.
    // remove-waits: wait
    fn sleep_until_turn_of(&self, uses: &[Use<'_>]) -> Result<()> {
        self.check_not_captured()?;
        self.submit(Work::Transfer, uses, |_| Ok(()))?;
        self.timeline().now().sleep_until_complete()
    }

    /// In a capture, a copy of a slice on the device, for every replay to read in its place.
    fn recorded_slice(&self, slice: &[u8]) -> Result<Option<Buffer<u8>>> {
        self.recorder().map(|recorder| recorder.keep_slice(slice)).transpose()
    }
}

#[inline]
pub(crate) fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let message = format!("cannot copy {source} elements into {destination}");
    Err(Error::invalid(message).with_advice("slice the longer side to the length of the other"))
}

/// An empty vector for a download of `len` elements.
pub(crate) fn with_room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| no_room(len * size_of::<T>()))?;
    Ok(elements)
}

#[cold]
fn no_room(bytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {bytes} bytes"))
        .with_advice("download it in slices")
}
