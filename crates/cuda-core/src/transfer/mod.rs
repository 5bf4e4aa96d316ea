//! Copies and fills.

mod batch;
mod copy;
mod fill;
mod host;
mod options;
mod region;
mod staging;

pub(crate) use fill::repeated_word;
pub use options::{CopyOptions, Source, SourceOrder};
pub use region::Region;
pub use staging::{set_copy_threads, set_staging_limit};

use crate::base::error::{Error, ErrorKind, Result};
use crate::stream::Stream;
use crate::stream::ordering::Use;

impl Stream {
    /// As [`ordered`](Self::ordered), for copies. With no context current, even a CUDA 13 driver
    /// refuses a range that spans mappings, as one of a growable or an adopted buffer may.
    pub(crate) fn ordered_copy(
        &self,
        uses: &[Use<'_>],
        enqueue: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let _current = self.device().enter()?;
        self.ordered(uses, enqueue)
    }
}

#[inline]
pub(crate) fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let message = format!("cannot copy {source} elements into {destination}");
    Err(Error::invalid(message).advise("slice the longer side to the length of the other"))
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
        .advise("download it in slices")
}
