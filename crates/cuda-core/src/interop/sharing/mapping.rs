//! One piece of physical memory, or a multicast object, mapped at addresses of its own.

use std::sync::Mutex;

use crate::base::error::{Result, log_failure};
use crate::base::range_map::ByteRange;
use crate::base::sync::lock;
use crate::device::Device;
use crate::memory::virtual_memory::{self, PageHandle, PageMapper};

/// It has no `Drop`, since only its owner knows when it is idle.
#[derive(Debug)]
pub(super) struct Mapping {
    pub(super) range: ByteRange,
    device: Device,
    mapper: Mutex<PageMapper>,
}

impl Mapping {
    /// Maps an object of `bytes` for the mapper's device, which must be entered.
    pub(super) fn new(
        device: &Device,
        mapper: PageMapper,
        object: &PageHandle,
        bytes: usize,
    ) -> Result<Self> {
        // SAFETY: the result is all that it writes.
        let start = unsafe { get!(cuMemAddressReserve(bytes, mapper.granularity, 0, 0)) }?;
        let range = ByteRange::at(start, bytes);
        // SAFETY: the range is newly reserved, and the driver checks it against the object's size.
        if let Err(error) = unsafe { mapper.map(range, bytes, |at| object.map_at(at)) } {
            // SAFETY: `map` leaves nothing mapped after an error.
            log_failure("free addresses", unsafe { virtual_memory::unreserve(range) });
            return Err(error);
        }
        Ok(Self { range, device: device.clone(), mapper: Mutex::new(mapper) })
    }

    /// Lets another device use the addresses if it can, and tells whether it can.
    pub(super) fn open_to(&self, peer: &Device) -> Result<bool> {
        if !peer.can_access_peer(&self.device)? {
            return Ok(false);
        }
        let _current = self.device.enter()?;
        lock(&self.mapper).add_user(peer, [self.range]).map(|()| true)
    }

    /// # Safety
    ///
    /// No work may use the addresses any more, and this may be called only once.
    pub(super) unsafe fn remove(&self) -> Result<()> {
        // SAFETY: by the contract above.
        unsafe {
            virtual_memory::unmap(self.range, self.range.len())?;
            virtual_memory::unreserve(self.range)
        }
    }
}
