//! Streams. The work that they take is in `memory`, `transfer` and `launch`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::backend::sys;
use crate::device::Current;
use crate::driver::{self, Handle};
use crate::error::log_failure;
use crate::{Device, Event, Result};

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
    /// Before CUDA 13, a call on a stream is not known to work outside the stream's context.
    needs_context: bool,
}

/// Unlike a handle or an address, it is never used again. None is 0.
pub(crate) type StreamId = u64;

impl Stream {
    pub(crate) fn create(device: &Device) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let _current = device.enter()?;
        // SAFETY: the result is all that it writes.
        let raw = unsafe { get!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING.0)) }?;
        Ok(Self(Arc::new(Shared {
            raw: Handle(raw),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            device: device.clone(),
            needs_context: device.0.driver.major() < 13,
        })))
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
        unsafe { call!(cuStreamSynchronize(self.raw())) }
    }

    /// Whether all work queued so far is done.
    #[doc(alias = "cuStreamQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let _current = self.device().enter()?;
        // SAFETY: the stream is alive.
        driver::is_ready(unsafe { call!(cuStreamQuery(self.raw())) })
    }

    /// An event that happens when the work queued so far is done.
    #[doc(alias = "cuEventRecord")]
    pub fn record(&self) -> Result<Event> {
        Event::record(self)
    }

    /// Makes work queued from now on wait for an event, of any device. The caller does not wait.
    ///
    /// Buffers never need this: it is for ordering that they do not express.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait(&self, event: &Event) -> Result<()> {
        event.raw().hold_back(self)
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
    pub(crate) fn enter(&self) -> Result<Current> {
        if self.0.needs_context { self.device().enter() } else { Ok(Current::UNCHANGED) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this was the last owner, and the driver lets queued work finish.
        let destroy = |_current| unsafe { call!(cuStreamDestroy(self.raw.0)) };
        log_failure("destroy a stream", self.device.enter().and_then(destroy));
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
