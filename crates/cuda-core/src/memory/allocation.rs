//! The untyped owner of a buffer's memory.

use crate::error::{Status, log_failure};
use crate::ordering::{self, Access, Tracker};
use crate::{Ability, Device, Error, Result, Stream};

#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) tracker: Tracker,
    /// 0 if it has no bytes.
    pub(crate) address: u64,
}

impl Allocation {
    pub(crate) fn new(stream: &Stream, bytes: usize) -> Result<Self> {
        let address = if bytes == 0 { 0 } else { allocate(stream, bytes)? };
        Ok(Self { tracker: Tracker::new(stream), address })
    }

    pub(crate) fn device(&self) -> &Device {
        self.tracker.home().device()
    }

    /// Whether a device's kernels and fills can use it.
    pub(crate) fn check_reach(&self, device: &Device) -> Result<()> {
        if self.device() == device {
            return Ok(());
        }
        Err(ordering::out_of_reach(self.device().ordinal(), device.ordinal()))
    }

    fn free(&self) -> Result<()> {
        let home = self.tracker.home();
        let _current = home.enter()?;
        self.tracker.hold_back(home, Access::Write)?;
        if home.device().supports(Ability::DevicePools).is_ok() {
            // SAFETY: this is the only owner, and every use comes earlier in home's order.
            return unsafe { call!(cuMemFreeAsync(self.address, home.raw())) };
        }
        home.synchronize()?;
        let _current = home.device().enter()?;
        // SAFETY: this is the only owner, and every use has finished.
        unsafe { call!(cuMemFree(self.address)) }
    }
}

fn allocate(stream: &Stream, bytes: usize) -> Result<u64> {
    let device = stream.device();
    let address = if device.supports(Ability::DevicePools).is_ok() {
        let _current = stream.enter()?;
        // SAFETY: the stream is alive, and the result is all that it writes.
        unsafe { get!(cuMemAllocAsync(bytes, stream.raw())) }
    } else {
        let _current = device.enter()?;
        // SAFETY: the result is all that it writes.
        unsafe { get!(cuMemAlloc(bytes)) }
    };
    address.map_err(|error: Error| match error.is(Status::CUDA_ERROR_OUT_OF_MEMORY) {
        true => {
            error.advise(format!("{bytes} bytes do not fit; drop other buffers, or ask for less"))
        }
        false => error,
    })
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.address != 0 {
            // On failure the memory leaks, since it may still be in use.
            log_failure("free a buffer", self.free());
        }
    }
}
