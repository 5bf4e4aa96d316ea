//! Memory from `cuMemAlloc`, `cuMemHostAlloc` and `cuMemAllocManaged`, and giving it back.

use super::Placement;
use super::deferred::{self, Release, ReleaseCost};
use crate::base::error::Result;
use crate::device::{Ability, Device, PerDevice};
use crate::ffi::newest::CUmemAttach_flags;
use crate::ffi::{Status, sys};
use crate::stream::Stream;
use crate::stream::ordering::Points;

/// One allocation of the driver's.
#[derive(Debug)]
pub(crate) struct PlainMemory {
    pub(crate) address: u64,
    bytes: usize,
    placement: Placement,
    /// The stream to free it on, where that avoids the stall of `cuMemFree`.
    free_stream: Option<&'static Stream>,
}

impl PlainMemory {
    pub(crate) fn allocate(device: &Device, placement: Placement, bytes: usize) -> Result<Self> {
        let mut memory = Self::allocated(device, placement, 0, bytes)?;
        let _current = device.enter()?;
        // SAFETY: the result is all that each call writes.
        memory.address = unsafe {
            match placement {
                Placement::Device => get!(cuMemAlloc(bytes)),
                Placement::Managed => {
                    get!(cuMemAllocManaged(bytes, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0))
                }
                Placement::Pinned => {
                    let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
                    get!(cuMemHostAlloc(bytes, flags))
                        .map(|pointer: *mut _| pointer.expose_provenance() as u64)
                }
            }
        }?;
        Ok(memory)
    }

    /// Describes memory that [`allocate`](Self::allocate) gave.
    pub(super) fn allocated(
        device: &Device,
        placement: Placement,
        address: u64,
        bytes: usize,
    ) -> Result<Self> {
        static FREE_STREAMS: PerDevice<Stream> = PerDevice::new();
        let is_async = placement == Placement::Device && device.has(Ability::DevicePools)?;
        let stream = || FREE_STREAMS.get_or_try_init(device, || device.stream_without_retry());
        Ok(Self { address, bytes, placement, free_stream: is_async.then(stream).transpose()? })
    }
}

impl Release for PlainMemory {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn cost(&self) -> ReleaseCost {
        if self.free_stream.is_some() { ReleaseCost::Quick } else { ReleaseCost::Stalls }
    }

    unsafe fn release(&mut self, device: &Device) -> Result<()> {
        // SAFETY: no work uses it any more, and each call suits the one that allocated it.
        unsafe {
            match (self.free_stream, self.placement) {
                (Some(stream), _) => {
                    call!(cuMemFreeAsync(self.address, stream.raw()))?;
                    let queued = QueuedFree { stream, bytes: self.bytes };
                    deferred::release_after(device, Points::new(), Box::new(queued));
                    Ok(())
                }
                (None, Placement::Pinned) => {
                    call!(cuMemFreeHost(std::ptr::with_exposed_provenance_mut(self.address as _)))
                }
                (None, _) => call!(cuMemFree(self.address)),
            }
        }
    }
}

/// Memory from `cuMemFreeAsync`, which the driver takes back only when its stream is waited for.
#[derive(Debug)]
struct QueuedFree {
    stream: &'static Stream,
    bytes: usize,
}

impl Release for QueuedFree {
    fn bytes(&self) -> usize {
        self.bytes
    }

    /// The stream has only frees, but can share a hardware queue with one that is held up.
    fn cost(&self) -> ReleaseCost {
        ReleaseCost::MayWait
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        self.stream.wait_for_queued_work()
    }
}

/// Lets a peer's kernels use all of a device's memory from `cuMemAlloc`.
pub(super) fn open_to_peer(device: &Device, peer: &Device) -> Result<()> {
    let _current = peer.enter()?;
    // SAFETY: the context is retained, and the flags must be 0.
    match unsafe { call!(cuCtxEnablePeerAccess(device.context()?, 0)) } {
        Err(error) if error.is(Status::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) => Ok(()),
        outcome => outcome,
    }
}
