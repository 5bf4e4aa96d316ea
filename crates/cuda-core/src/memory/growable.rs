//! A buffer that grows in place, by mapping memory into addresses reserved in advance.

use std::sync::Mutex;

use bytemuck::Pod;

use super::deferred::Release;
use super::virtual_memory::{self, PageMapper};
use super::{Allocation, Buffer, GrowableMemory, Placement, Span, housekeeping};
use crate::base::error::{Error, Result};
use crate::base::range_map::ByteRange;
use crate::base::sync::{lock, unshared};
use crate::device::{Ability, Device};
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
struct Mappings {
    max_len: usize,
    reservation: ByteRange,
    mapper: PageMapper,
    /// In the order of their addresses.
    mapped: Mutex<Vec<ByteRange>>,
}

impl Stream {
    /// An empty buffer that can [`grow`](Buffer::grow) to `max_len` elements.
    #[doc(alias = "cuMemAddressReserve")]
    pub fn alloc_growable<T: Pod>(&self, max_len: usize) -> Result<GrowableBuffer<T>> {
        let (device, bytes) = (self.device(), Span::<T>::size_of(max_len)?);
        device.require(Ability::GrowableBuffers)?;
        let _current = device.enter()?;
        let mapper = PageMapper::new(device, &device.into())?;
        let reserved = bytes.max(1).next_multiple_of(mapper.granularity);
        let reservation = virtual_memory::reserve(reserved).map_err(|error| {
            error.with_advice(format!(
                "{reserved} bytes of addresses are not free; lower the greatest length"
            ))
        })?;
        let mappings = Mappings { max_len, reservation, mapper, mapped: Mutex::default() };
        Buffer::over(Allocation::of_object(self, reservation.start, mappings), 0)
    }
}

impl<T: Pod> GrowableBuffer<T> {
    /// Lengthens this buffer to `len` elements, of which the new ones have arbitrary values.
    ///
    /// If it is that long already, or on an error, it stays as it is.
    #[doc(alias = "cuMemMap")]
    pub fn grow(&mut self, len: usize) -> Result<()> {
        if let Some(mappings) = self.allocation.object::<Mappings>() {
            if len > mappings.max_len {
                let message = format!(
                    "cannot grow to {len} elements a buffer made for at most {}",
                    mappings.max_len
                );
                return Err(Error::invalid(message)
                    .with_advice("give alloc_growable more; it costs only addresses"));
            }
            mappings.cover(self.device(), len * size_of::<T>())?;
            self.span.len = self.span.len.max(len);
        }
        Ok(())
    }
}

impl Mappings {
    /// Maps memory for the first `bytes`. Its caller has the buffer borrowed mutably.
    fn cover(&self, device: &Device, bytes: usize) -> Result<()> {
        let _current = device.enter()?;
        let Some(missing) = bytes.checked_sub(self.bytes()).filter(|missing| *missing > 0) else {
            return Ok(());
        };
        let size = missing.next_multiple_of(self.mapper.granularity);
        let range = ByteRange::at(self.reservation.start + self.bytes() as u64, size);
        // SAFETY: the range is reserved and not yet mapped.
        let map = || unsafe { self.mapper.map_new(range, size) };
        housekeeping::allocate_with_room(device, Placement::Device, size, map)?;
        lock(&self.mapped).push(range);
        Ok(())
    }
}

impl Release for Mappings {
    fn bytes(&self) -> usize {
        lock(&self.mapped).last().map_or(0, |last| (last.end - self.reservation.start) as usize)
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: each is one whole mapping, which the caller vouches is idle, and they are all.
        unsafe {
            let mut mapped = unshared(&mut self.mapped).iter();
            mapped.try_for_each(|range| virtual_memory::unmap(*range, range.len()))?;
            virtual_memory::unreserve(self.reservation)
        }
    }
}
