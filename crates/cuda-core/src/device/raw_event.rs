//! The owner of a `CUevent`.

use std::any::Any;

use super::Device;
use crate::base::error::{Result, log_failure};
use crate::ffi::driver::{self, Handle};
use crate::ffi::sys;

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

    // remove-waits: wait
    pub(crate) fn synchronize(&self) -> Result<()> {
        let _current = self.device.enter()?;
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(self.handle.0)) }
    }

    pub(crate) fn is_complete(&self) -> Result<bool> {
        let _current = self.device.enter()?;
        self.is_complete_in_context()
    }

    /// As [`is_complete`](Self::is_complete), for a caller that has entered the event's device.
    pub(crate) fn is_complete_in_context(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        driver::is_ready(unsafe { call!(cuEventQuery(self.handle.0)) })
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return crate::base::fork::leak_in_child(&mut self.owner);
        }
        // SAFETY: this is the only owner, and the driver keeps what pending waits need.
        let destroy = |_current| unsafe { call!(cuEventDestroy(self.handle.0)) };
        log_failure("destroy an event", self.device.enter().and_then(destroy));
    }
}

// Its owner is only ever dropped.
impl std::panic::RefUnwindSafe for RawEvent {}
