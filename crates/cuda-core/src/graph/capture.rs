//! Recording a stream's work as a graph, between a beginning and an end.
//!
//! [`Stream::capture`] takes a closure. [`Stream::begin_capture`] gives a [`Capture`], for code that
//! brackets a step with two calls. Graphs that never run together can share a [`GraphMemory`].

use std::{fmt, ptr};

pub use super::temporaries::GraphMemory;
use super::{CaptureBranch, Graph, Node, RawGraph};
use crate::base::error::{Error, Result, log_failure};
use crate::ffi::capture_mode::RelaxedThread;
use crate::ffi::sys::CUstreamCaptureMode as Mode;
use crate::memory::deferred;
use crate::stream::{CountedCapture, Redirection, Stream};

impl Stream {
    /// Records what `work` queues, as a graph. Nothing runs.
    ///
    /// It records this thread's work on this stream, its clones and the stream that `work` is given,
    /// none of which this thread can wait for meanwhile. Other threads' work on this stream runs as
    /// ever. A capture that is begun inside it, on any of those, takes all their work until it ends.
    ///
    /// An upload keeps a copy of its slice. An allocation is made once, now. At that point of each
    /// replay, `zeros` is zeroed again and `alloc` has arbitrary values. A launch's contract holds at
    /// every replay. If `work` fails or panics, everything stays usable.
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
        let capture = self.begin_capture()?;
        let result = work(capture.stream())?;
        Ok((capture.finish()?, result))
    }

    /// Begins to record this thread's work on this stream and its clones, as
    /// [`capture`](Self::capture) does, until the result is finished or dropped.
    ///
    /// Libraries' handles cannot be destroyed during a capture. So if dropped ones have passed the
    /// bound on deferred releases, it first waits up to a second for other captures to end, and then
    /// for the device, to destroy them.
    #[doc(alias = "cuStreamBeginCapture", alias = "capture_begin")]
    pub fn begin_capture(&self) -> Result<Capture> {
        let device = self.device();
        deferred::hold_to_bound_before_capture(device)?;
        let outside = self.outside();
        let private = outside.sibling()?;
        let _current = device.make_current()?;
        let counted = CountedCapture::begin(device)?;
        // Other code on this thread may allocate and wait beside a capture, which the driver would
        // otherwise take for a mistake. Within `lend` its calls are still checked.
        let relaxed = RelaxedThread::enter()?;
        // SAFETY: the stream is new, and nothing else has it.
        unsafe {
            call!(cuStreamBeginCapture(private.raw(), Mode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        }?;
        let stream = CaptureBranch::first(outside, private);
        let redirection = Some(Redirection::new(self, &stream));
        Ok(Capture { stream, redirection, _relaxed: relaxed, _counted: counted })
    }

    /// Whether what this thread queues on this stream is recorded by a [`capture`](Self::capture),
    /// and so runs only at replays.
    ///
    /// A safe function whose launch relies on work that it queued earlier, such as a check of
    /// indices, can refuse such a stream.
    pub fn is_capturing(&self) -> bool {
        self.recorder().is_some()
    }

    /// In a capture, the node of the launch that was just queued on this stream, for
    /// [`GraphExec::set_kernel`](crate::GraphExec::set_kernel) and
    /// [`set_enabled`](crate::GraphExec::set_enabled).
    pub fn captured_launch(&self) -> Result<Node> {
        let recorder = self.recorder();
        let branch = recorder.as_ref().and_then(CaptureBranch::of).ok_or_else(|| {
            Error::invalid("the stream is not being captured")
                .with_advice("call this inside a capture")
        })?;
        branch.last_launch()
    }
}

/// A capture under way, from [`Stream::begin_capture`]. Dropping it ends the capture with no graph.
///
/// A capture belongs to its thread, so this is not `Send`.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut x = stream.zeros::<u32>(2)?;
/// let capture = stream.begin_capture()?;
/// stream.fill(&mut x, 7)?; // is recorded, and does not run
/// let mut step = capture.finish()?.instantiate()?;
/// stream.replay(&mut step)?;
/// assert_eq!(stream.download(&x)?, [7; 2]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[must_use = "dropping it ends the capture"]
pub struct Capture {
    stream: Stream,
    /// `None` once it has ended.
    redirection: Option<Redirection>,
    _relaxed: RelaxedThread,
    _counted: CountedCapture,
}

impl Capture {
    /// The capture's own stream. Work on it is recorded in line with that on the captured stream.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Ends the capture, and gives what it recorded.
    ///
    /// # Errors
    ///
    /// The first error that the driver gave for any of the recorded work.
    #[doc(alias = "cuStreamEndCapture", alias = "capture_end")]
    pub fn finish(mut self) -> Result<Graph> {
        self.end()
    }

    fn end(&mut self) -> Result<Graph> {
        self.redirection = None;
        let device = self.stream.device();
        let mut raw = ptr::null_mut();
        // SAFETY: this thread began the capture, and the result is all that it writes.
        let mut end = |_current| unsafe { call!(cuStreamEndCapture(self.stream.raw(), &mut raw)) };
        let ended = device.make_current().and_then(&mut end);
        // A capture that was left open would forbid this thread most calls for good.
        if ended.as_ref().is_err_and(|error| !error.is_about_capture()) {
            log_failure("end a capture", device.make_current().and_then(end));
        }
        let raw = (!raw.is_null()).then(|| RawGraph::adopt(device, raw));
        // What failed first says more than the driver's word that the capture is void.
        let recorder = self.stream.own_recorder();
        let branch = recorder.as_ref().and_then(CaptureBranch::of);
        let recorded = branch.map(CaptureBranch::close).transpose()?;
        ended?;
        let no_graph = || Error::invalid("the capture gave no graph");
        let (raw, (id, steps, pages)) = raw.zip(recorded).ok_or_else(no_graph)?;
        Ok(Graph::over(raw, id, self.stream.outside(), steps, pages))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if self.redirection.is_some() {
            // The caller has the error or the panic that this would repeat.
            _ = self.end();
        }
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").field("device", self.stream.device()).finish_non_exhaustive()
    }
}
