//! The driver's pools, which are used again rather than destroyed.
//!
//! After `cuMemPoolDestroy` with a free still queued, the driver uses the pool's freed memory (see
//! docs/architecture.md). Waiting for the frees first would make a drop wait for the device.

use std::sync::Mutex;

use crate::base::error::{Result, log_failure};
use crate::base::fork;
use crate::base::sync::lock;
use crate::device::Device;
use crate::ffi::driver::Handle;
use crate::ffi::newest::{
    self, CUmemAllocationType, CUmemPool_attribute as Attribute, CUmemPoolProps,
};
use crate::memory::Location;
use crate::stream::Stream;

/// Past this many of a kind, one is used again even if it has yet to give back its memory.
const MOST_SPARES: usize = 8;

/// Those of dropped pools, from the longest unused. Each gives back its memory at the first wait
/// after its last free.
static SPARES: Mutex<Vec<NativePool>> = Mutex::new(Vec::new());

/// Any call is valid on any clone, since the handle is never destroyed.
#[derive(Clone, Debug)]
pub(super) struct NativePool {
    handle: Handle<newest::CUmemPoolHandle_st>,
    device: Device,
    location: Location,
}

impl NativePool {
    /// One that nothing else uses, with a threshold of 0. The device's context must be current.
    pub(super) fn take(device: &Device, location: Location) -> Result<Self> {
        if let Some(spare) = Self::take_spare(device, &location)? {
            return Ok(spare);
        }
        let (mut handle, mut properties) = (std::ptr::null_mut(), CUmemPoolProps::default());
        properties.allocType = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = location.to_raw(device)?;
        // SAFETY: the result is all that it writes.
        unsafe { call!(in newest, cuMemPoolCreate(&mut handle, &properties)) }?;
        Ok(Self { handle: Handle(handle), device: device.clone(), location })
    }

    fn take_spare(device: &Device, location: &Location) -> Result<Option<Self>> {
        let mut spares = lock(&SPARES);
        let fits = |at: &usize| spares[*at].device == *device && spares[*at].location == *location;
        let fitting: Vec<usize> = (0..spares.len()).filter(fits).collect();
        let mut chosen = fitting.first().copied().filter(|_| fitting.len() >= MOST_SPARES);
        for at in fitting {
            if spares[at].reserved()? == 0 {
                chosen = Some(at);
                break;
            }
        }
        let Some(at) = chosen else { return Ok(None) };
        spares[at].set_threshold(0)?;
        spares[at].set(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, 0)?;
        Ok(Some(spares.remove(at)))
    }

    /// Leaves it for the next [`take`](Self::take). Its owner must have queued every free.
    pub(super) fn retire(self) {
        if fork::is_child() {
            return;
        }
        log_failure("empty a pool", self.set_threshold(0).and_then(|()| self.trim()));
        lock(&SPARES).push(self);
    }

    /// Has a device's spares give back what they still hold.
    pub(super) fn trim_spares(device: &Device) -> Result<()> {
        let mut spares = lock(&SPARES).clone();
        spares.retain(|spare| spare.device == *device);
        if !spares.is_empty() {
            device.synchronize_unless_capturing()?;
        }
        spares.iter().try_for_each(Self::trim)
    }

    /// The stream's context must have been seen to.
    pub(super) fn allocate(&self, stream: &Stream, bytes: usize) -> Result<u64> {
        let (mut address, stream) = (0, stream.raw().cast());
        // SAFETY: the pool and the stream are alive, and the result is all that it writes.
        unsafe {
            call!(in newest, cuMemAllocFromPoolAsync(&mut address, bytes, self.handle.0, stream))
        }?;
        Ok(address)
    }

    /// Gives back what the host has seen to be freed.
    pub(super) fn trim(&self) -> Result<()> {
        // SAFETY: the pool is alive.
        unsafe { call!(in newest, cuMemPoolTrimTo(self.handle.0, 0)) }
    }

    pub(super) fn open_to(&self, peer: &Device) -> Result<()> {
        let access = Location::from(peer).read_write(peer)?;
        // SAFETY: the pool is alive, and there is one descriptor.
        unsafe { call!(in newest, cuMemPoolSetAccess(self.handle.0, &access, 1)) }
    }

    /// Unlike a [`Pool`](super::Pool)'s, it counts used memory too.
    pub(super) fn set_threshold(&self, bytes: usize) -> Result<()> {
        self.set(Attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, bytes)
    }

    pub(super) fn reserved(&self) -> Result<usize> {
        self.get(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
    }

    pub(super) fn peak_reserved(&self) -> Result<usize> {
        self.get(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
    }

    fn get(&self, attribute: Attribute) -> Result<usize> {
        let mut bytes = 0_usize;
        let value = (&raw mut bytes).cast();
        // SAFETY: the pool is alive, and each attribute named in this file has 64 bits.
        unsafe { call!(in newest, cuMemPoolGetAttribute(self.handle.0, attribute, value)) }?;
        Ok(bytes)
    }

    fn set(&self, attribute: Attribute, mut bytes: usize) -> Result<()> {
        let value = (&raw mut bytes).cast();
        // SAFETY: as for `get`.
        unsafe { call!(in newest, cuMemPoolSetAttribute(self.handle.0, attribute, value)) }
    }
}
