//! Beginning and ending a capture.

use std::ptr;

use super::{CaptureBranch, Graph, Node, RawGraph};
use crate::base::error::{Error, Result, log_failure};
use crate::device::Capturing;
use crate::ffi::capture_mode::CaptureModeGuard;
use crate::ffi::sys::CUstreamCaptureMode as Mode;
use crate::stream::Stream;

impl Stream {
    /// Records what `work` queues on the stream that it is given, as a graph. Nothing runs.
    ///
    /// That stream is the capture's own, for this thread, and cannot be waited for. An upload keeps
    /// a copy of its slice. An allocation is made once, now. At that point of each replay, `zeros` is
    /// zeroed again and `alloc` has arbitrary values. A launch's contract holds at every replay. If `work` fails or panics,
    /// everything stays usable.
    ///
    /// ```no_run
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let (mut input, mut output) = (stream.zeros::<u32>(2)?, stream.zeros::<u32>(2)?);
    /// let mut step = stream.capture(|stream| stream.copy(&input, &mut output))?.instantiate()?;
    /// for round in 0..3 {
    ///     stream.fill(&mut input, round)?;
    ///     stream.replay(&mut step)?;
    ///     assert_eq!(stream.download(&output)?, [round; 2]);
    /// }
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    #[doc(alias = "cuStreamBeginCapture")]
    pub fn capture(&self, work: impl FnOnce(&Self) -> Result<()>) -> Result<Graph> {
        self.capture_returning(work).map(|(graph, ())| graph)
    }

    /// As [`capture`](Self::capture), for work with a result, such as the buffers that it made, or
    /// an error type of its own.
    pub fn capture_returning<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<(Graph, T), E> {
        let mut capture = Capture::begin(self)?;
        let result = work(&capture.stream)?;
        Ok((capture.finish()?, result))
    }

    /// Whether this is a stream of a [`capture`](Self::capture), whose work runs only at replays.
    ///
    /// A safe function whose launch relies on work that it queued earlier, such as a check of
    /// indices, can refuse such a stream.
    pub fn is_capturing(&self) -> bool {
        self.capture_hook().is_some()
    }

    /// In a capture, the node of the launch that was just queued on this stream, for
    /// [`GraphExec::set_kernel`](crate::GraphExec::set_kernel) and
    /// [`set_enabled`](crate::GraphExec::set_enabled).
    pub fn captured_launch(&self) -> Result<Node> {
        let branch = CaptureBranch::of(self).ok_or_else(|| {
            Error::invalid("the stream is not a capture's").advise("call this inside `capture`")
        })?;
        branch.last_launch()
    }
}

/// A capture under way, which ends on unwinding too.
struct Capture {
    stream: Stream,
    has_ended: bool,
    _relaxed: CaptureModeGuard,
    _counted: Capturing,
}

impl Capture {
    fn begin(origin: &Stream) -> Result<Self> {
        let (origin, device) = (origin.outside(), origin.device());
        let (private, _current) = (origin.sibling()?, device.enter()?);
        // Safe code may allocate, wait and drop beside a capture, which the driver would otherwise
        // take for a mistake. Other libraries' calls are still checked: see `CaptureBranch::queue`.
        let (counted, relaxed) = (Capturing::begin(device)?, CaptureModeGuard::relaxed()?);
        // SAFETY: the stream is new, and nothing else has it.
        unsafe {
            call!(cuStreamBeginCapture(private.raw(), Mode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        }?;
        let stream = CaptureBranch::first(origin, private);
        Ok(Self { stream, has_ended: false, _relaxed: relaxed, _counted: counted })
    }

    fn finish(&mut self) -> Result<Graph> {
        self.has_ended = true;
        let (device, mut raw) = (self.stream.device(), ptr::null_mut());
        // SAFETY: this thread began the capture, and the result is all that it writes.
        let mut end = |_current| unsafe { call!(cuStreamEndCapture(self.stream.raw(), &mut raw)) };
        let ended = device.enter().and_then(&mut end);
        // A capture that was left open would forbid this thread most calls for good.
        if ended.as_ref().is_err_and(|error| !error.is_about_capture()) {
            log_failure("end a capture", device.enter().and_then(end));
        }
        let raw = (!raw.is_null()).then(|| RawGraph::adopt(device, raw));
        // What failed first says more than the driver's word that the capture is void.
        let recorded = CaptureBranch::of(&self.stream).map(CaptureBranch::close).transpose()?;
        ended?;
        let whole = raw.zip(recorded).ok_or_else(|| Error::invalid("the capture gave no graph"));
        whole.map(|(raw, (id, steps))| Graph::over(raw, id, self.stream.outside().clone(), steps))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if !self.has_ended {
            // The caller has the error or the panic that this would repeat.
            _ = self.finish();
        }
    }
}
