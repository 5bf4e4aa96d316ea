//! Adopting and lending the driver's own handles.
//!
//! A handle is a `*mut c_void`, which casts to any crate's type for it. This crate never destroys
//! one that it adopted. It holds an `owner` in its place, and drops that once it is done.

use std::any::Any;
use std::ffi::c_void;

use bytemuck::Pod;

use crate::base::error::{Error, ErrorKind, Result};
use crate::device::{Device, RawEvent};
use crate::ffi::Status;
use crate::ffi::sys::{self, CUevent_flags, CUstreamCaptureStatus};
use crate::launch::Args;
use crate::memory::{Allocation, Buffer, Placement, Span};
use crate::stream::Work;
use crate::stream::{Event, Stream};

impl Device {
    /// This device's primary `CUcontext`, which lives until the process ends.
    pub fn raw_context(&self) -> Result<*mut c_void> {
        Ok(self.context()?.cast())
    }

    /// The device whose primary context this is. Other contexts are `Unsupported`.
    ///
    /// # Safety
    ///
    /// It must be a live `CUcontext`.
    pub unsafe fn from_raw_context(context: *mut c_void) -> Result<Self> {
        crate::ffi::driver::init()?;
        // SAFETY: the caller vouches for the context, and it is popped again.
        let ordinal: i32 = unsafe {
            call!(cuCtxPushCurrent(context.cast()))?;
            let ordinal = get!(cuCtxGetDevice());
            get!(cuCtxPopCurrent()).and_then(|_: sys::CUcontext| ordinal)
        }?;
        let device = Self::new(ordinal.unsigned_abs() as usize)?;
        if device.raw_context()? != context {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the context is not its device's primary one",
            )
            .with_advice(
                "have the other code use cuDevicePrimaryCtxRetain, as the CUDA runtime does",
            ));
        }
        Ok(device)
    }
}

impl Stream {
    /// This stream's `CUstream`, which is valid while this stream or a clone lives.
    ///
    /// Other code may queue work on it, but must not destroy or capture it. To have a capture
    /// record that work, use [`lend`](Self::lend).
    pub fn as_raw(&self) -> *mut c_void {
        self.share_raw().cast()
    }

    /// Adopts a stream that was created in a primary context.
    ///
    /// While its owner captures it into a graph, it refuses work. The default streams cannot be
    /// adopted: use [`Device::legacy_stream`] or
    /// [`within_per_thread_stream`](Self::within_per_thread_stream).
    ///
    /// # Safety
    ///
    /// It must be a `CUstream` that lives until `owner` is dropped, and no capture of it may begin
    /// during a call that uses it or its buffers.
    pub unsafe fn from_raw(stream: *mut c_void, owner: impl Any + Send + Sync) -> Result<Self> {
        if stream.addr() <= sys::CU_STREAM_PER_THREAD.addr() {
            return Err(Error::invalid(
                "a default stream cannot be adopted, since it differs by thread and context",
            )
            .with_advice("use `Device::legacy_stream`, or `Stream::within_per_thread_stream`"));
        }
        crate::ffi::driver::init()?;
        let mut context = std::ptr::null_mut();
        // SAFETY: the caller vouches for the stream, and so for its context.
        let device = unsafe {
            call!(cuStreamGetCtx(stream.cast(), &mut context))
                .and_then(|()| Device::from_raw_context(context.cast()))
        }?;
        Ok(Self::assemble(&device, stream.cast(), Some(Box::new(owner)), None))
    }

    /// Lets other code queue work on this stream that uses some buffers, in their order.
    ///
    /// `buffers` are given as to a launch. `work` gets the `CUstream`, and runs with the device's
    /// context current. What it queues there comes after earlier uses of the buffers on any stream,
    /// and before later ones. In a capture it becomes a part of the graph, which keeps the buffers
    /// alive, but nothing of the other library's.
    ///
    /// ```no_run
    /// # fn scale(_: *mut std::ffi::c_void, _: u64, _: u64) {}
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let (x, mut y) = (stream.zeros::<f32>(8)?, stream.zeros::<f32>(8)?);
    /// let (from, to) = (x.address(), y.address());
    /// stream.lend((&x, &mut y), |raw_stream| scale(raw_stream, from, to))?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    pub fn lend<'a, R>(
        &self,
        buffers: impl Args<'a>,
        work: impl FnOnce(*mut c_void) -> R,
    ) -> Result<R> {
        crate::launch::with_uses(buffers, |uses| self.submit_foreign(Work::Foreign, uses, work))
    }

    /// Makes this stream wait for the work that is in another library's stream now.
    ///
    /// # Safety
    ///
    /// `other` must be a default stream, or a live one of this device that is not capturing.
    // remove-waits: wait
    pub unsafe fn join_raw(&self, other: *mut c_void) -> Result<()> {
        let _current = self.device().enter()?;
        let event = RawEvent::create(self.device(), CUevent_flags::CU_EVENT_DISABLE_TIMING.0)?;
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(cuEventRecord(event.handle(), other.cast())) }?;
        event.make_stream_wait(self)
    }

    /// Makes another library's stream wait for the work that is in this stream now.
    ///
    /// # Safety
    ///
    /// As for [`join_raw`](Self::join_raw).
    // remove-waits: wait
    pub unsafe fn hold_back_raw(&self, other: *mut c_void) -> Result<()> {
        let _current = self.device().enter()?;
        let _checked = self.enter()?;
        let Some(event) = self.timeline().now().event()? else { return Ok(()) };
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(cuStreamWaitEvent(other.cast(), event.handle(), 0)) }
    }
}

/// Whether an event on another library's stream would become a part of a capture, or void one.
///
/// # Safety
///
/// `stream` must be a default stream, or a live one of this device.
pub(super) unsafe fn is_capturing(device: &Device, stream: *mut c_void) -> Result<bool> {
    let _current = device.enter()?;
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller vouches for the stream, and the status is all that it writes.
    match unsafe { call!(cuStreamIsCapturing(stream.cast(), &mut status)) } {
        // The legacy stream's answer while a blocking stream is captured.
        Err(error) if error.is(Status::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) => Ok(true),
        asked => asked.map(|()| status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE),
    }
}

impl Event {
    /// This event's `CUevent`, which is valid while this lives. Other code may wait for it.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw().handle().cast()
    }

    /// Adopts an event. A null one is refused.
    ///
    /// # Safety
    ///
    /// Unless null, it must be a `CUevent` of this device's primary context that lives until
    /// `owner` is dropped.
    pub unsafe fn from_raw(
        device: &Device,
        event: *mut c_void,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        if event.is_null() {
            return Err(Error::invalid("a null event cannot be adopted"));
        }
        Ok(Self::assemble(RawEvent::adopt(device, event.cast(), Some(Box::new(owner)))))
    }
}

impl<T: Pod> Buffer<T> {
    /// Adopts `len` elements of a device's memory, with `stream` as their home.
    ///
    /// Dropping the buffer waits for its uses, and then drops `owner`.
    ///
    /// # Safety
    ///
    /// The memory must be the stream's device's, and live until `owner` is dropped. Other code's
    /// uses of it must be in the stream already, or go through [`Stream::lend`].
    pub unsafe fn from_raw(
        stream: &Stream,
        address: u64,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        Span::<T>::size_of(len)?;
        Self::over(Allocation::foreign(stream, address, Placement::Device, Box::new(owner)), len)
    }
}
