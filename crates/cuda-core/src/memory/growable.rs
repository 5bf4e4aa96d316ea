//! A buffer that grows in place, by mapping memory into addresses reserved in advance.

use std::sync::Mutex;

use bytemuck::Pod;

use super::{Allocation, Backing, Buffer, GrowableMemory, Span};
use crate::base::error::{Error, Result, log_failure};
use crate::base::sync::lock;
use crate::device::{Ability, Device};
use crate::ffi::newest::{
    self, CUmemAllocationGranularity_flags, CUmemAllocationProp, CUmemAllocationType,
};
use crate::memory::Location;
use crate::stream::Stream;

/// Device memory that grows without moving: its address and elements stay, and nothing waits.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut cache = stream.alloc_growable::<f32>(1 << 34)?; // takes addresses, but no memory
/// cache.grow(1024)?;
/// stream.fill(&mut cache, 0.0)?;
/// cache.grow(1 << 20)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub type GrowableBuffer<T> = Buffer<T, GrowableMemory>;

#[derive(Debug)]
pub(crate) struct Mappings {
    max_len: usize,
    reserved: usize,
    page: usize,
    /// The size of each mapping, in the order of their addresses.
    sizes: Mutex<Vec<usize>>,
}

fn properties(device: &Device) -> Result<CUmemAllocationProp> {
    let mut properties = CUmemAllocationProp::default();
    properties.type_ = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = Location::from(device).to_raw(device)?;
    Ok(properties)
}

impl Stream {
    /// An empty buffer that can [`grow`](Buffer::grow) to `max_len` elements.
    ///
    /// Dropping it waits for its uses.
    #[doc(alias = "cuMemAddressReserve")]
    pub fn alloc_growable<T: Pod>(&self, max_len: usize) -> Result<GrowableBuffer<T>> {
        let (device, bytes) = (self.device(), Span::<T>::size_of(max_len)?);
        device.require(Ability::GrowableBuffers)?;
        let _current = device.enter()?;
        let (mut page, smallest) =
            (0, CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM);
        // SAFETY: the result is all that it writes.
        unsafe {
            call!(in newest, cuMemGetAllocationGranularity(&mut page, &properties(device)?, smallest))
        }?;
        let page = page.max(1);
        let reserved = bytes.max(1).next_multiple_of(page);
        // SAFETY: the result is all that it writes.
        let address = unsafe { get!(cuMemAddressReserve(reserved, 0, 0, 0)) }.map_err(|error| {
            error.advise(format!(
                "{reserved} bytes of addresses are not free; lower the greatest length"
            ))
        })?;
        let mappings = Mappings { max_len, reserved, page, sizes: Mutex::default() };
        Buffer::over(Allocation::new(self, address, Backing::Growable(Box::new(mappings))), 0)
    }
}

impl<T: Pod> GrowableBuffer<T> {
    /// Lengthens it to `len` elements, of which the new ones have arbitrary values.
    ///
    /// If it is that long already, or on an error, it stays as it is.
    #[doc(alias = "cuMemMap")]
    pub fn grow(&mut self, len: usize) -> Result<()> {
        if let Backing::Growable(mappings) = &self.allocation.backing {
            if len > mappings.max_len {
                let message = format!(
                    "cannot grow to {len} elements a buffer made for at most {}",
                    mappings.max_len
                );
                return Err(Error::invalid(message)
                    .advise("give alloc_growable more; it costs only addresses"));
            }
            mappings.cover(self.device(), self.span.address, len * size_of::<T>())?;
            self.span.len = self.span.len.max(len);
        }
        Ok(())
    }
}

impl Mappings {
    fn cover(&self, device: &Device, start: u64, bytes: usize) -> Result<()> {
        let mut sizes = lock(&self.sizes);
        let mapped: usize = sizes.iter().sum();
        if bytes <= mapped {
            return Ok(());
        }
        let (address, size) = (start + mapped as u64, (bytes - mapped).next_multiple_of(self.page));
        let (properties, access) =
            (properties(device)?, Location::from(device).read_write(device)?);
        let _current = device.enter()?;
        let mut memory = 0;
        // SAFETY: the range is reserved and not yet mapped. The mapping keeps the memory alive
        // after its handle is released, and nothing can use a range that is unmapped again.
        unsafe {
            super::with_room(
                device,
                size,
                || call!(in newest, cuMemCreate(&mut memory, size, &properties, 0)),
            )?;
            let is_mapped = call!(cuMemMap(address, size, 0, memory, 0));
            log_failure("release a memory handle", call!(cuMemRelease(memory)));
            is_mapped?;
            call!(in newest, cuMemSetAccess(address, size, &access, 1))
                .inspect_err(|_| log_failure("unmap memory", call!(cuMemUnmap(address, size))))?;
        }
        sizes.push(size);
        Ok(())
    }

    /// # Safety
    ///
    /// These must be the mappings at `start`, and nothing may use them again.
    pub(super) unsafe fn release(&self, start: u64) -> Result<()> {
        let mut address = start;
        for size in lock(&self.sizes).drain(..) {
            // SAFETY: this is one whole mapping, which the caller vouches is idle.
            unsafe { call!(cuMemUnmap(address, size)) }?;
            address += size as u64;
        }
        // SAFETY: nothing is mapped there any more.
        unsafe { call!(cuMemAddressFree(start, self.reserved)) }
    }
}
