//! The owner of a `CUstream`, and the calls that a timeline makes on it.

use std::any::Any;

use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::fork;
use crate::device::{ContextGuard, Device, Partition, RawEvent};
use crate::ffi::driver::{self, Handle};
use crate::ffi::sys::{self, CUevent_flags, CUstreamCaptureStatus};

pub(crate) struct RawStream {
    handle: Handle<sys::CUstream_st>,
    device: Device,
    /// What destroys an adopted stream, in our place.
    owner: Option<Box<dyn Any + Send + Sync>>,
    /// The part of the device that it is confined to, which must outlive it.
    partition: Option<Partition>,
}

impl RawStream {
    pub(super) fn new(
        device: &Device,
        handle: sys::CUstream,
        owner: Option<Box<dyn Any + Send + Sync>>,
        partition: Option<Partition>,
    ) -> Self {
        Self { handle: Handle(handle), device: device.clone(), owner, partition }
    }

    pub(super) fn handle(&self) -> sys::CUstream {
        self.handle.0
    }

    pub(super) fn partition(&self) -> Option<&Partition> {
        self.partition.as_ref()
    }

    #[inline]
    pub(crate) fn is_adopted(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether [`enter`](Self::enter) has anything to do. Before CUDA 13, a call on a stream is not
    /// known to work outside the stream's context. And an adopted stream may be capturing.
    #[inline]
    pub(super) fn needs_entering(&self) -> bool {
        self.device.0.driver.major() < 13 || self.is_adopted()
    }

    /// Prepares for launches, fills, records and waits.
    #[inline]
    pub(super) fn enter(&self) -> Result<ContextGuard> {
        if self.needs_entering() { self.enter_context() } else { Ok(ContextGuard::UNCHANGED) }
    }

    fn enter_context(&self) -> Result<ContextGuard> {
        let current = self.device.make_current()?;
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        if self.is_adopted() {
            // SAFETY: the stream is alive, and the status is all that it writes.
            unsafe { call!(cuStreamIsCapturing(self.handle(), &mut status)) }?;
        }
        if status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
            // The graph would run the work at times when its buffers are not ordered, or gone.
            let message = "the adopted stream is being captured into a graph";
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_advice("use it after its owner ends the capture"));
        }
        Ok(current)
    }

    /// An event with no timing, which is the cheapest to record.
    pub(crate) fn create_event(&self) -> Result<RawEvent> {
        RawEvent::create(&self.device, CUevent_flags::CU_EVENT_DISABLE_TIMING.0)
    }

    #[inline]
    pub(crate) fn record(&self, event: &RawEvent) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuEventRecord(event.handle(), self.handle())) }
    }

    /// Makes later work wait for what the event stands for now, whatever becomes of it later.
    // remove-waits: wait
    pub(crate) fn wait_for_event(&self, event: &RawEvent) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuStreamWaitEvent(self.handle(), event.handle(), 0)) }
    }

    pub(crate) fn is_idle(&self) -> Result<bool> {
        let _current = self.device.enter()?;
        // SAFETY: the stream is alive.
        driver::is_ready(unsafe { call!(cuStreamQuery(self.handle())) })
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return fork::leak_in_child(&mut self.owner);
        }
        // SAFETY: this is the only owner, and the driver lets queued work finish.
        let destroy = |_current| unsafe { call!(cuStreamDestroy(self.handle())) };
        if let Err(error) = self.device.enter().and_then(destroy) {
            // A green context must outlive its streams.
            std::mem::forget(self.partition.take());
            log_failure("destroy a stream", Err(error));
        }
    }
}

// Its owner is only ever dropped.
impl std::panic::RefUnwindSafe for RawStream {}
