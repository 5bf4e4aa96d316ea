//! Streams. The work that they take is in `memory`, `transfer` and `launch`.

mod capture_hook;
pub mod context_limits;
mod event;
pub(crate) mod failed_objects;
mod operation;
pub(crate) mod ordering;
mod partition;
mod position;
mod priority;
mod raw_stream;
pub(crate) mod registry;
mod sleep;
pub(crate) mod stall;
mod whole_device;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

pub(crate) use capture_hook::{
    CaptureHook, KeepAlive, KernelOptions, OpaqueWork, Recorder, Redirection, Work,
};
pub use event::Event;
pub(crate) use ordering::StreamId;
pub(crate) use position::{EventPosition, tick};
pub(crate) use raw_stream::RawStream;
pub(crate) use whole_device::{CountedCapture, can_wait_for_device};

use self::ordering::Timeline;
use crate::base::error::{Error, Result, log_failure};
use crate::base::fork;
use crate::device::{ContextGuard, Device, Partition};
use crate::ffi::capture_mode::CaptureModeGuard;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{self, CUstream_flags};
use crate::memory::{deferred, housekeeping};

/// A queue of work on a device. Work on different streams may overlap.
///
/// Clones are the same stream, and can be used from any thread. Dropping the last one lets the
/// queued work finish.
///
/// ```no_run
/// let device = cuda_core::Device::new(0)?;
/// let (first, second) = (device.stream()?, device.stream()?);
/// let mut numbers = first.alloc::<u32>(4)?;
/// first.fill(&mut numbers, 7)?;
/// // The second stream waits for the fill by itself.
/// assert_eq!(second.download(&numbers)?, [7; 4]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream {
    shared: Arc<Shared>,
    /// Whether this handle's work runs now, even while its thread is capturing the stream.
    ignores_captures: bool,
}

struct Shared {
    /// That of `raw`, kept here to save each launch a step.
    handle: Handle<sys::CUstream_st>,
    device: Device,
    timeline: Arc<Timeline>,
    raw: Arc<RawStream>,
    /// What takes its work, if it is one of a capture's own streams.
    hook: Option<Arc<dyn CaptureHook>>,
    /// How many captures were begun on it and have not ended, on any threads.
    redirections: AtomicUsize,
}

impl Device {
    /// A new stream, which runs independently of all others.
    #[doc(alias = "cuStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        housekeeping::retry_with_room(self, || self.stream_without_retry())
    }

    /// As [`stream`](Self::stream), but out of memory it gives nothing back, and so takes no lock.
    pub(crate) fn stream_without_retry(&self) -> Result<Stream> {
        let _current = self.enter()?;
        // SAFETY: the result is all that it writes.
        let handle = unsafe { get!(cuStreamCreate(CUstream_flags::CU_STREAM_NON_BLOCKING.0)) }?;
        Ok(Stream::assemble(self, handle, None, None))
    }
}

impl Stream {
    /// Whether the driver's calls for batches take it. They refuse the legacy default stream.
    pub(crate) fn takes_batches(&self) -> bool {
        self.raw() != sys::CU_STREAM_LEGACY
    }

    /// The partition that its kernels run on, if it is a stream of one.
    #[inline]
    pub fn partition(&self) -> Option<&Partition> {
        self.shared.raw.partition()
    }

    /// Takes charge of a `CUstream`. With an `owner` it is adopted, and else it is ours to destroy.
    pub(crate) fn assemble(
        device: &Device,
        handle: sys::CUstream,
        owner: Option<Box<dyn Any + Send + Sync>>,
        partition: Option<Partition>,
    ) -> Self {
        Self::over(device, Arc::new(RawStream::new(device, handle, owner, partition)), None)
    }

    /// One of a capture's streams, whose work `hook` records by way of the driver's stream `private`.
    pub(crate) fn of_capture(private: &Self, hook: Arc<dyn CaptureHook>) -> Self {
        Self::over(private.device(), Arc::clone(&private.shared.raw), Some(hook))
    }

    fn over(device: &Device, raw: Arc<RawStream>, hook: Option<Arc<dyn CaptureHook>>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let timeline = Timeline::new(NEXT_ID.fetch_add(1, Ordering::Relaxed), Arc::clone(&raw));
        if raw.needs_entering() || hook.is_some() {
            timeline.close_fast_path();
        }
        if raw.is_adopted() {
            // Nothing can be recorded later on, when its owner may be capturing it.
            let eager = timeline.start_tracking().and(timeline.share_with_other_code());
            log_failure("adopt a stream", eager);
        }
        let shared = Shared {
            handle: Handle(raw.handle()),
            device: device.clone(),
            timeline,
            raw,
            hook,
            redirections: AtomicUsize::new(0),
        };
        Self { shared: Arc::new(shared), ignores_captures: false }
    }

    /// The device that this stream's work runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.shared.device
    }

    /// Waits until all work queued so far is done.
    #[doc(alias = "cuStreamSynchronize")]
    // remove-waits: wait
    pub fn synchronize(&self) -> Result<()> {
        self.wait_for_queued_work()?;
        housekeeping::after_waiting(self.device());
        self.device().check_no_failure()
    }

    /// As [`synchronize`](Self::synchronize), but it releases nothing and runs no user's code.
    // remove-waits: wait
    pub(crate) fn wait_for_queued_work(&self) -> Result<()> {
        let _current = self.enter()?;
        let _relaxed = CaptureModeGuard::relaxed()?;
        let issued = self.timeline().issued_so_far();
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(self.raw())) }?;
        self.timeline().mark_complete(issued);
        Ok(())
    }

    /// Whether all work queued so far is done.
    #[doc(alias = "cuStreamQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let _checked = self.enter()?;
        let is_complete = self.shared.raw.is_idle()?;
        self.device().check_no_failure().map(|()| is_complete)
    }

    /// An event that happens when the work queued so far is done.
    #[doc(alias = "cuEventRecord")]
    pub fn record(&self) -> Result<Event> {
        self.recorder().map_or_else(|| Event::record(self), |recorder| recorder.record())
    }

    /// Makes work queued from now on wait for an event, of any device. The caller does not wait.
    ///
    /// Buffers never need this: it is for ordering that they do not express.
    #[doc(alias = "cuStreamWaitEvent")]
    // remove-waits: wait
    pub fn wait(&self, event: &Event) -> Result<()> {
        match self.recorder() {
            Some(recorder) => recorder.wait(event),
            None => event.raw().make_stream_wait(self),
        }
    }

    /// A new stream, whose work comes after the work queued here so far.
    ///
    /// In a capture it is a branch of the graph, which needs no join.
    pub fn fork(&self) -> Result<Self> {
        match self.recorder() {
            Some(recorder) => recorder.fork(),
            None => self.sibling().and_then(|fork| fork.join(self).map(|()| fork)),
        }
    }

    /// Makes work queued from now on wait for the work that is in another stream now.
    ///
    /// As with [`wait`](Self::wait), buffers never need this.
    pub fn join(&self, other: &Self) -> Result<()> {
        if let Some(recorder) = self.recorder() {
            return recorder.join(other);
        }
        let _checked = other.enter()?;
        self.timeline().before_new_work()?;
        self.timeline().make_stream_wait(&other.timeline().now())
    }

    /// Refuses a stream whose work is being recorded, for what a graph cannot do.
    #[inline]
    pub(crate) fn check_not_captured(&self) -> Result<()> {
        self.recorder().map_or(Ok(()), |_| Err(only_records()))
    }

    #[inline]
    pub(crate) fn raw(&self) -> sys::CUstream {
        self.shared.handle.0
    }

    /// The `CUstream`, for other code that may queue work on it at any time from now on.
    pub(crate) fn share_raw(&self) -> sys::CUstream {
        if self.shared.hook.is_none() {
            let shared = self.mark_used().and(self.timeline().share_with_other_code());
            log_failure("lend out a stream", shared);
        }
        self.raw()
    }

    #[inline(always)]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.shared.timeline
    }

    #[inline]
    pub(crate) fn id(&self) -> StreamId {
        self.timeline().id()
    }

    /// Prepares for a call that acts on the stream now, and that no capture can record.
    #[inline]
    pub(crate) fn enter(&self) -> Result<ContextGuard> {
        fork::check()?;
        self.check_not_captured()?;
        self.shared.raw.enter()
    }
}

#[cold]
fn only_records() -> Error {
    Error::invalid(
        "a stream that is being captured only records work, so it cannot wait, download or replay",
    )
    .with_advice("do this on another stream; to nest a graph, use `Graph::add_child`")
}

impl Drop for Shared {
    fn drop(&mut self) {
        if fork::is_child() {
            return std::mem::forget(Arc::clone(&self.raw));
        }
        let ended = self.timeline.end_stream();
        if let Some(partition) = self.raw.partition().filter(|_| !self.timeline.is_unused()) {
            let end = [self.timeline.end()].into_iter().collect();
            deferred::drop_after(&self.device, end, Box::new(partition.clone()));
        }
        log_failure("end a stream", ended);
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("id", &self.id()).field("device", self.device()).finish()
    }
}

impl std::hash::Hash for Stream {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

// A capture that panics is ended, and its hook then refuses all work.
impl std::panic::RefUnwindSafe for Shared {}
