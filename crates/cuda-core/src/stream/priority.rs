//! Streams whose kernels go before others'.

use std::ops::RangeInclusive;

use super::Stream;
use crate::base::error::Result;
use crate::device::{Device, Partition};
use crate::ffi::sys::{CU_STREAM_LEGACY, CUstream_flags};
use crate::memory::housekeeping;

impl Device {
    /// The priorities that this device's streams can have, from the most urgent to 0, the default.
    #[doc(alias = "cuCtxGetStreamPriorityRange")]
    pub fn stream_priorities(&self) -> Result<RangeInclusive<i32>> {
        let _current = self.enter()?;
        let (mut least_urgent, mut most_urgent) = (0, 0);
        // SAFETY: the two results are all that it writes.
        unsafe { call!(cuCtxGetStreamPriorityRange(&mut least_urgent, &mut most_urgent)) }?;
        Ok(most_urgent..=least_urgent)
    }

    /// A new stream whose waiting blocks start before those of streams with higher numbers.
    ///
    /// A priority is a hint, which copies and running blocks ignore. One outside
    /// [`stream_priorities`](Self::stream_priorities) becomes the nearest inside. The stream's
    /// [forks](Stream::fork) have its priority too.
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn stream_with_priority(&self, priority: i32) -> Result<Stream> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
        let handle = housekeeping::retry_with_room(self, || {
            let _current = self.enter()?;
            // SAFETY: the result is all that it writes.
            unsafe { get!(cuStreamCreateWithPriority(flags, priority)) }
        })?;
        Ok(Stream::assemble(self, handle, None, None))
    }
}

impl Partition {
    /// A new stream on this part, with a priority as for [`Device::stream_with_priority`].
    pub fn stream_with_priority(&self, priority: i32) -> Result<Stream> {
        let handle = self.create_raw_stream(priority)?;
        Ok(Stream::assemble(self.device(), handle, None, Some(self.clone())))
    }
}

impl Stream {
    /// This stream's priority. Lower numbers go first, and 0 is the default.
    #[doc(alias = "cuStreamGetPriority")]
    pub fn priority(&self) -> Result<i32> {
        let _current = self.device().enter()?;
        let (stream, mut priority) = (self.outside().raw(), 0);
        // Asking about the legacy stream would void another library's capture of a blocking one.
        if stream != CU_STREAM_LEGACY {
            // SAFETY: the stream is alive, and the result is all that it writes.
            unsafe { call!(cuStreamGetPriority(stream, &mut priority)) }?;
        }
        Ok(priority)
    }

    /// A new stream on the same device and the same part of it, with the same priority.
    pub(crate) fn sibling(&self) -> Result<Self> {
        match (self.partition(), self.priority()?) {
            (Some(partition), priority) => partition.stream_with_priority(priority),
            (None, 0) => self.device().stream(),
            (None, priority) => self.device().stream_with_priority(priority),
        }
    }
}
