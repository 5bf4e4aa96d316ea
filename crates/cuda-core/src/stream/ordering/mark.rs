//! Points in a stream that others can wait for, made of pooled events.

use std::sync::{Arc, Mutex};

use crate::base::error::{Result, log_failure};
use crate::base::sync::lock;
use crate::device::PerDevice;
use crate::device::RawEvent;
use crate::ffi::sys::CUevent_flags;
use crate::stream::Stream;

/// Enough that steady work creates no events, while a burst leaves few behind.
const MOST_KEPT: usize = 1024;

/// A device's idle events.
static IDLE_EVENTS: PerDevice<Mutex<Vec<Arc<RawEvent>>>> = PerDevice::new();

/// The end of the work that a stream held when the mark was made.
#[derive(Clone, Debug)]
pub(crate) struct PooledEvent(Arc<Pooled>);

#[derive(Debug)]
struct Pooled(Arc<RawEvent>);

impl PooledEvent {
    pub(crate) fn record(stream: &Stream) -> Result<Self> {
        crate::base::fork::check()?;
        let device = stream.device();
        let idle = lock(IDLE_EVENTS.get(device)).pop();
        let create =
            || RawEvent::create(device, CUevent_flags::CU_EVENT_DISABLE_TIMING.0).map(Arc::new);
        let event = Pooled(idle.map_or_else(create, Ok)?);
        event.0.record(stream)?;
        Ok(Self(Arc::new(event)))
    }

    /// Whether it is known to have passed, for a caller that can do without knowing.
    pub(crate) fn has_passed(&self) -> bool {
        let mut has_passed = false;
        log_failure("query an event", self.event().is_complete().map(|is| has_passed = is));
        has_passed
    }

    pub(crate) fn event(&self) -> &RawEvent {
        &self.0.0
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if crate::base::fork::is_child() {
            return;
        }
        let mut idle = lock(IDLE_EVENTS.get(&self.0.device));
        if idle.len() < MOST_KEPT {
            idle.push(Arc::clone(&self.0));
        }
    }
}
