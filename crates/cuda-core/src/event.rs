//! Events.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::sys::{self, CUevent_flags};
use crate::driver::{self, Handle};
use crate::error::log_failure;
use crate::future::Place;
use crate::{Device, Error, Result, Stream};

/// A point in a stream's work, from [`Stream::record`]. Clones are the same event.
///
/// One from a graph is that point of its latest replay, and before the first counts as complete.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let start = stream.record()?;
/// let zeros = stream.zeros::<f32>(1 << 28)?;
/// println!("{:?}", stream.record()?.duration_since(&start)?);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Event(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    raw: RawEvent,
    place: Place,
}

impl Event {
    pub(crate) fn record(stream: &Stream) -> Result<Self> {
        Self::record_with(stream, CUevent_flags::CU_EVENT_DEFAULT.0)
    }

    pub(crate) fn record_with(stream: &Stream, flags: u32) -> Result<Self> {
        let raw = RawEvent::create(stream.device(), flags)?;
        let place = Place::of(stream, || raw.record(stream))?;
        Ok(Self(Arc::new(Shared { raw, place })))
    }

    pub(crate) fn assemble(raw: RawEvent) -> Self {
        Self(Arc::new(Shared { raw, place: Place::unknown() }))
    }

    pub(crate) fn place(&self) -> Place {
        self.0.place
    }

    /// One that a graph will record.
    pub(crate) fn unrecorded(device: &Device) -> Result<Self> {
        RawEvent::create(device, CUevent_flags::CU_EVENT_DEFAULT.0).map(Self::assemble)
    }

    pub(crate) fn raw(&self) -> &RawEvent {
        &self.0.raw
    }

    /// Waits until it has happened.
    #[doc(alias = "cuEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.raw().synchronize()
    }

    /// Whether it has happened.
    #[doc(alias = "cuEventQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        self.raw().is_complete()
    }

    /// Waits for both events, and gives the time between them on the device's clock.
    ///
    /// As with `Instant`, it is zero if `earlier` turns out to be the later one.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn duration_since(&self, earlier: &Self) -> Result<Duration> {
        if self.raw().device != earlier.raw().device {
            let (a, b) = (earlier.raw().device.ordinal(), self.raw().device.ordinal());
            let message = format!("the events are from devices {a} and {b}, whose clocks differ");
            return Err(Error::invalid(message).advise("record both on one device"));
        }
        earlier.synchronize()?;
        self.synchronize()?;
        let _current = self.raw().device.enter()?;
        // SAFETY: both events are alive.
        let milliseconds: f32 =
            unsafe { get!(cuEventElapsedTime(earlier.raw().handle.0, self.raw().handle.0)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1000.0).unwrap_or_default())
    }
}

/// An event of the driver's, which can be recorded again and again.
#[derive(Debug)]
pub(crate) struct RawEvent {
    handle: Handle<sys::CUevent_st>,
    pub(crate) device: Device,
    /// What destroys an adopted event, in our place.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl RawEvent {
    pub(crate) fn create(device: &Device, flags: u32) -> Result<Self> {
        let _current = device.enter()?;
        // SAFETY: the result is all that it writes.
        Ok(Self::adopt(device, unsafe { get!(cuEventCreate(flags)) }?, None))
    }

    pub(crate) fn adopt(
        device: &Device,
        handle: sys::CUevent,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        Self { handle: Handle(handle), device: device.clone(), owner }
    }

    pub(crate) fn handle(&self) -> sys::CUevent {
        self.handle.0
    }

    pub(crate) fn record(&self, stream: &Stream) -> Result<()> {
        let _current = stream.enter()?;
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuEventRecord(self.handle.0, stream.raw())) }
    }

    /// Makes a stream wait for what the event stands for now, whatever becomes of it later.
    pub(crate) fn hold_back(&self, stream: &Stream) -> Result<()> {
        let _current = stream.enter()?;
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuStreamWaitEvent(stream.raw(), self.handle.0, 0)) }
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        let _current = self.device.enter()?;
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(self.handle.0)) }
    }

    pub(crate) fn is_complete(&self) -> Result<bool> {
        let _current = self.device.enter()?;
        // SAFETY: the event is alive.
        driver::is_ready(unsafe { call!(cuEventQuery(self.handle.0)) })
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return crate::fork::spare(&mut self.owner);
        }
        // SAFETY: this is the only owner, and the driver keeps what pending waits need.
        let destroy = |_current| unsafe { call!(cuEventDestroy(self.handle.0)) };
        log_failure("destroy an event", self.device.enter().and_then(destroy));
    }
}

// Its owner is only ever dropped.
impl std::panic::RefUnwindSafe for RawEvent {}
