//! Events.

use std::sync::Arc;
use std::time::Duration;

use super::{EventPosition, Stream};
use crate::base::error::{Error, Result};
use crate::device::{Device, RawEvent};
use crate::ffi::sys::CUevent_flags;
use crate::memory::housekeeping;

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
    position: EventPosition,
}

impl Event {
    pub(crate) fn record(stream: &Stream) -> Result<Self> {
        Self::record_with(stream, CUevent_flags::CU_EVENT_DEFAULT.0)
    }

    pub(crate) fn record_with(stream: &Stream, flags: u32) -> Result<Self> {
        let raw = RawEvent::create(stream.device(), flags)?;
        let position = EventPosition::of(stream, || raw.record(stream))?;
        Ok(Self(Arc::new(Shared { raw, position })))
    }

    pub(crate) fn assemble(raw: RawEvent) -> Self {
        Self(Arc::new(Shared { raw, position: EventPosition::unknown() }))
    }

    pub(crate) fn position(&self) -> EventPosition {
        self.0.position
    }

    /// An event that a graph will record.
    pub(crate) fn unrecorded(device: &Device) -> Result<Self> {
        RawEvent::create(device, CUevent_flags::CU_EVENT_DEFAULT.0).map(Self::assemble)
    }

    pub(crate) fn raw(&self) -> &RawEvent {
        &self.0.raw
    }

    /// Waits until this event has happened.
    #[doc(alias = "cuEventSynchronize")]
    // remove-waits: wait
    pub fn synchronize(&self) -> Result<()> {
        self.raw().synchronize()?;
        housekeeping::after_waiting(&self.raw().device);
        self.raw().device.check_no_failure()
    }

    /// Whether this event has happened.
    #[doc(alias = "cuEventQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let is_complete = self.raw().is_complete()?;
        self.raw().device.check_no_failure().map(|()| is_complete)
    }

    /// Waits for both events, and gives the time between them on the device's clock.
    ///
    /// As with `Instant`, it is zero if `earlier` turns out to be the later one.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn duration_since(&self, earlier: &Self) -> Result<Duration> {
        if self.raw().device != earlier.raw().device {
            let (a, b) = (earlier.raw().device.ordinal(), self.raw().device.ordinal());
            let message = format!("the events are from devices {a} and {b}, whose clocks differ");
            return Err(Error::invalid(message).with_advice("record both on one device"));
        }
        earlier.synchronize()?;
        self.synchronize()?;
        let _current = self.raw().device.enter()?;
        // SAFETY: both events are alive.
        let milliseconds: f32 =
            unsafe { get!(cuEventElapsedTime(earlier.raw().handle(), self.raw().handle())) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1000.0).unwrap_or_default())
    }
}

impl RawEvent {
    pub(crate) fn record(&self, stream: &Stream) -> Result<()> {
        stream.check_not_captured()?;
        stream.shared.raw.record(self)
    }

    /// Makes a stream wait for what the event stands for now, whatever becomes of it later.
    // remove-waits: wait
    pub(crate) fn make_stream_wait(&self, stream: &Stream) -> Result<()> {
        stream.check_not_captured()?;
        stream.timeline().before_new_work()?;
        stream.shared.raw.wait_for_event(self)
    }
}
