//! Streams. The work that they take is in `memory`, `transfer` and `launch`.

mod capture_hook;
mod event;
pub(crate) mod ordering;
mod position;
mod progress;

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

pub(crate) use capture_hook::{CaptureHook, KeepAlive, KernelOptions, Work};
pub use event::Event;
pub(crate) use position::{EventPosition, tick};
pub(crate) use progress::Progress;

use self::ordering::PooledEvent;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::device::{ContextGuard, Device, Partition};
use crate::ffi::driver::{self, Handle};
use crate::ffi::sys;
use crate::memory::StreamCache;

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
pub struct Stream(Arc<Shared>);

struct Shared {
    raw: Handle<sys::CUstream_st>,
    id: StreamId,
    device: Device,
    /// Before CUDA 13, a call on a stream is not known to work outside the stream's context. And an
    /// adopted stream may be capturing.
    needs_slow_path: bool,
    /// What destroys an adopted stream, in our place.
    owner: Option<Box<dyn Any + Send + Sync>>,
    cache: StreamCache,
    /// The part of the device that it is confined to, which must outlive it.
    partition: Option<Partition>,
    staged: Progress,
    /// Its place in a capture, if it is one of a capture's streams.
    capture: Option<Box<dyn CaptureHook>>,
}

#[derive(Debug)]
pub(crate) struct WeakStream(Weak<Shared>);

impl WeakStream {
    pub(crate) fn upgrade(&self) -> Option<Stream> {
        self.0.upgrade().map(Stream)
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// Unlike a handle or an address, it is never used again. None is 0.
pub(crate) type StreamId = u64;

impl Device {
    /// A new stream, which runs independently of all others.
    #[doc(alias = "cuStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        Stream::create(self)
    }
}

impl Partition {
    /// A new stream, whose kernels run on this part.
    #[doc(alias = "cuGreenCtxStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::assemble(self.device(), self.create_raw_stream()?, None, Some(self.clone())))
    }
}

impl Stream {
    pub(crate) fn create(device: &Device) -> Result<Self> {
        let _current = device.enter()?;
        // SAFETY: the result is all that it writes.
        let raw = unsafe { get!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING.0)) }?;
        Ok(Self::assemble(device, raw, None, None))
    }

    /// A new stream on the same device, and the same part of it.
    pub(crate) fn sibling(&self) -> Result<Self> {
        self.partition().map_or_else(|| Self::create(self.device()), Partition::stream)
    }

    pub(crate) fn partition(&self) -> Option<&Partition> {
        self.0.partition.as_ref()
    }

    pub(crate) fn assemble(
        device: &Device,
        raw: sys::CUstream,
        owner: Option<Box<dyn Any + Send + Sync>>,
        partition: Option<Partition>,
    ) -> Self {
        Self::with_capture(device, raw, owner, partition, None)
    }

    /// A stream of a capture, whose work goes to `private`.
    pub(crate) fn of_capture(private: &Self, hook: Box<dyn CaptureHook>) -> Self {
        Self::with_capture(private.device(), private.raw(), None, None, Some(hook))
    }

    fn with_capture(
        device: &Device,
        raw: sys::CUstream,
        owner: Option<Box<dyn Any + Send + Sync>>,
        partition: Option<Partition>,
        capture: Option<Box<dyn CaptureHook>>,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self(Arc::new(Shared {
            raw: Handle(raw),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            device: device.clone(),
            needs_slow_path: device.0.driver.major() < 13 || owner.is_some() || capture.is_some(),
            capture,
            owner,
            cache: StreamCache::default(),
            partition,
            staged: Progress::default(),
        }))
    }

    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Waits until all work queued so far is done.
    #[doc(alias = "cuStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the stream is alive.
        self.0.staged.across(|| unsafe { call!(cuStreamSynchronize(self.raw())) })
    }

    /// Whether all work queued so far is done.
    #[doc(alias = "cuStreamQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let _current = (self.enter()?, self.device().enter()?);
        // SAFETY: the stream is alive.
        driver::is_ready(unsafe { call!(cuStreamQuery(self.raw())) })
    }

    /// An event that happens when the work queued so far is done.
    #[doc(alias = "cuEventRecord")]
    pub fn record(&self) -> Result<Event> {
        self.capture_hook().map_or_else(|| Event::record(self), CaptureHook::record)
    }

    /// Makes work queued from now on wait for an event, of any device. The caller does not wait.
    ///
    /// Buffers never need this: it is for ordering that they do not express.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.capture_hook()
            .map_or_else(|| event.raw().make_stream_wait(self), |capture| capture.wait(event))
    }

    /// A new stream, whose work comes after the work queued here so far.
    ///
    /// In a capture it is a branch of the graph, which needs no join.
    pub fn fork(&self) -> Result<Self> {
        let outside = || self.sibling().and_then(|fork| fork.join(self).map(|()| fork));
        self.capture_hook().map_or_else(outside, CaptureHook::fork)
    }

    /// Makes work queued from now on wait for the work that is in another stream now.
    ///
    /// As with [`wait`](Self::wait), buffers never need this.
    pub fn join(&self, other: &Self) -> Result<()> {
        match self.capture_hook() {
            Some(capture) => capture.join(other),
            None => PooledEvent::record(other)?.event().make_stream_wait(self),
        }
    }

    #[inline]
    pub(crate) fn capture_hook(&self) -> Option<&dyn CaptureHook> {
        self.0.capture.as_deref()
    }

    /// Where work goes that is done now: itself, or for a capture's stream the one that began it.
    #[inline]
    pub(crate) fn outside(&self) -> &Self {
        self.capture_hook().map_or(self, CaptureHook::outside)
    }

    /// Refuses a capture's stream, for what a graph cannot do.
    #[inline]
    pub(crate) fn check_not_captured(&self) -> Result<()> {
        self.capture_hook().map_or(Ok(()), |_| Err(captured()))
    }

    #[inline(always)]
    pub(crate) fn needs_slow_path(&self) -> bool {
        self.0.needs_slow_path
    }

    #[inline]
    pub(crate) fn raw(&self) -> sys::CUstream {
        self.0.raw.0
    }

    #[inline]
    pub(crate) fn id(&self) -> StreamId {
        self.0.id
    }

    /// Prepares for launches, copies, fills, allocations, frees, records, waits and synchronizing.
    #[inline]
    pub(crate) fn enter(&self) -> Result<ContextGuard> {
        if self.0.needs_slow_path { self.enter_by_slow_path() } else { Ok(ContextGuard::UNCHANGED) }
    }

    fn enter_by_slow_path(&self) -> Result<ContextGuard> {
        self.check_not_captured()?;
        let current = self.device().enter()?;
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        if self.is_adopted() {
            // SAFETY: the stream is alive, and the status is all that it writes.
            unsafe { call!(cuStreamIsCapturing(self.raw(), &mut status)) }?;
        }
        if status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
            // The graph would run the work at times when its buffers are not ordered, or gone.
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the adopted stream is being captured into a graph",
            )
            .advise("use it after its owner ends the capture"));
        }
        Ok(current)
    }

    #[inline]
    pub(crate) fn is_adopted(&self) -> bool {
        self.0.owner.is_some()
    }

    #[inline]
    pub(crate) fn cache(&self) -> &StreamCache {
        &self.0.cache
    }

    #[inline]
    pub(crate) fn staged(&self) -> &Progress {
        &self.0.staged
    }

    pub(crate) fn downgrade(&self) -> WeakStream {
        WeakStream(Arc::downgrade(&self.0))
    }
}

#[cold]
fn captured() -> Error {
    Error::invalid("a capture's stream only records work, so it cannot wait, download or replay")
        .advise("do this on another stream; to nest a graph, use `Graph::add_child`")
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.capture.is_some() {
            return;
        }
        if self.owner.is_some() {
            return crate::base::fork::leak_in_child(&mut self.owner);
        }
        let destroy = |_current| {
            let emptied = self.cache.empty(&self.device, self.raw.0);
            // SAFETY: this was the last owner, and the driver lets queued work finish.
            emptied.and(unsafe { call!(cuStreamDestroy(self.raw.0)) })
        };
        if let Err(error) = self.device.enter().and_then(destroy) {
            // A green context must outlive its streams.
            std::mem::forget(self.partition.take());
            log_failure("destroy a stream", Err(error));
        }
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

// Its owner is only ever dropped.
impl std::panic::RefUnwindSafe for Shared {}
