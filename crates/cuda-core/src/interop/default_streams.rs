//! Working beside code that uses CUDA's default streams.
//!
//! The legacy stream's handle means one stream in each context, and every call on an adopted stream
//! is made in its device's context. So it can be a [`Stream`]. The per-thread handle means another
//! stream on each thread, while any thread may have to record an event on a `Stream`.

use std::panic::{self, AssertUnwindSafe};

use super::raw::is_capturing;
use crate::base::error::{Error, ErrorKind, Result};
use crate::device::{Device, PerDevice};
use crate::ffi::sys;
use crate::stream::Stream;

static LEGACY_STREAMS: PerDevice<Stream> = PerDevice::new();

impl Device {
    /// This device's legacy default stream, on which PyTorch works unless it is told otherwise.
    ///
    /// Work on it is in line with other libraries' work there. As ever, that also waits for their
    /// blocking streams, and is refused while one of those is being captured. Every call gives the
    /// same stream.
    #[doc(alias = "CU_STREAM_LEGACY", alias = "default_stream")]
    pub fn legacy_stream(&self) -> Result<Stream> {
        self.context()?;
        let adopt = || Ok(Stream::assemble(self, sys::CU_STREAM_LEGACY, Some(Box::new(())), None));
        LEGACY_STREAMS.get_or_try_init(self, adopt).cloned()
    }
}

impl Stream {
    /// Runs `work`, and orders what it queues on this stream as if that were on this thread's
    /// per-thread default stream: after what is there now, and before what comes later.
    ///
    /// The host does not wait. The order holds even if `work` fails or panics.
    ///
    /// ```no_run
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// # let mut x = stream.zeros::<f32>(8)?;
    /// stream.within_per_thread_stream(|stream| stream.fill(&mut x, 1.0))?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `work`, and an error if either stream is being captured.
    #[doc(alias = "CU_STREAM_PER_THREAD")]
    pub fn within_per_thread_stream<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.is_capturing() {
            let error = Error::invalid("a capture cannot be ordered with a default stream");
            return Err(error.with_advice("do this around the graph's replay").into());
        }
        let theirs = sys::CU_STREAM_PER_THREAD.cast();
        check_per_thread_stream(self.device())?;
        // SAFETY: it is a default stream.
        unsafe { self.join_raw(theirs) }?;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(self)));
        // SAFETY: as above.
        let hold_back = |()| unsafe { self.outside().hold_back_raw(theirs) };
        let held_back = check_per_thread_stream(self.device()).and_then(hold_back);
        let result = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        Ok(held_back.map(|()| result)?)
    }
}

/// Refuses this thread's default stream while it is captured, which an event would draw ours into.
fn check_per_thread_stream(device: &Device) -> Result<()> {
    // SAFETY: it is a default stream.
    if !unsafe { is_capturing(device, sys::CU_STREAM_PER_THREAD.cast()) }? {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Unsupported, "this thread's default stream is being captured")
        .with_advice("do this after that capture ends"))
}
