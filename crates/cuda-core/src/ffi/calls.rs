//! The driver calls that are not the same in every major.
//!
//! A call that this build lacks does nothing. Its caller has checked the `Ability` first.

#![allow(unused_variables, reason = "each build uses a part")]

use super::newest::{self, CUdevResource, CUmem_advise, CUmemLocation, CUmemcpyAttributes};
use super::sys::{self, CUstream};
use crate::base::error::Result;
use crate::base::range_map::ByteRange;

/// Makes a location name a locality domain of a device, as CUDA 13.4 allows.
pub(crate) fn localize(location: &mut CUmemLocation, device: u8, domain: u8) {
    #[cfg(feature = "cuda-13")]
    {
        location.type_ =
            cuda_sys_13::driver::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN;
        let arm = location.localized_mut();
        (arm.deviceId, arm.localityDomainId) = (device, domain);
    }
}

/// Before 12.2, a location was a device's ordinal, with one value for the host.
#[cfg(feature = "cuda-12")]
fn early_location(location: CUmemLocation) -> Option<i32> {
    let is_device = location.type_ == newest::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    let early = if is_device { location.id } else { newest::CU_DEVICE_CPU };
    newest::functions::cuMemPrefetchAsync_v2.address().is_err().then_some(early)
}

/// # Safety
///
/// The range must be managed memory.
pub(crate) unsafe fn prefetch(
    stream: CUstream,
    address: u64,
    bytes: usize,
    location: CUmemLocation,
) -> Result<()> {
    // SAFETY: the caller vouches for the range.
    unsafe {
        #[cfg(feature = "cuda-12")]
        if let Some(location) = early_location(location) {
            return call!(in cuda_sys_12::driver, cuMemPrefetchAsync(address, bytes, location, stream));
        }
        call!(in newest, cuMemPrefetchAsync_v2(address, bytes, location, 0, stream.cast()))
    }
}

/// # Safety
///
/// The range must be managed memory.
pub(crate) unsafe fn advise(
    address: u64,
    bytes: usize,
    advice: CUmem_advise,
    location: CUmemLocation,
) -> Result<()> {
    // SAFETY: the caller vouches for the range.
    unsafe {
        #[cfg(feature = "cuda-12")]
        if let Some(location) = early_location(location) {
            let advice = cuda_sys_12::driver::CUmem_advise(advice.0);
            return call!(in cuda_sys_12::driver, cuMemAdvise(address, bytes, advice, location));
        }
        call!(in newest, cuMemAdvise_v2(address, bytes, advice, location))
    }
}

/// Ranges of managed memory and where each should go, as the parallel arrays that the driver takes.
#[derive(Default)]
pub(crate) struct PrefetchBatch {
    addresses: Vec<u64>,
    sizes: Vec<usize>,
    locations: Vec<CUmemLocation>,
    /// The first range of each location. Here every range has its own.
    starts: Vec<usize>,
}

impl PrefetchBatch {
    /// Adds a range, unless it is empty.
    pub(crate) fn push(&mut self, range: ByteRange, location: CUmemLocation) {
        if !range.is_empty() {
            self.starts.push(self.addresses.len());
            self.addresses.push(range.start);
            self.sizes.push(range.len());
            self.locations.push(location);
        }
    }

    /// # Safety
    ///
    /// The ranges must be managed memory. `is_native` takes `Ability::NativeBatchPrefetches`.
    pub(crate) unsafe fn prefetch(&mut self, stream: CUstream, is_native: bool) -> Result<()> {
        let count = self.addresses.len();
        #[cfg(feature = "cuda-13")]
        if is_native && count > 0 {
            // SAFETY: each array has `count` elements, and the caller vouches for the ranges.
            return unsafe {
                call!(in newest, cuMemPrefetchBatchAsync(
                    self.addresses.as_mut_ptr(), self.sizes.as_mut_ptr(), count,
                    self.locations.as_mut_ptr(), self.starts.as_mut_ptr(), count, 0, stream.cast(),
                ))
            };
        }
        // SAFETY: the caller vouches for the ranges.
        (0..count).try_for_each(|at| unsafe {
            prefetch(stream, self.addresses[at], self.sizes[at], self.locations[at])
        })
    }

    /// A discard alone would leave values that can differ from one read to the next, so this
    /// prefetches too.
    ///
    /// # Safety
    ///
    /// The ranges must be managed memory that this stream may write. If there are any, the device
    /// must have `Ability::Discarding`.
    pub(crate) unsafe fn discard(&mut self, stream: CUstream) -> Result<()> {
        let count = self.addresses.len();
        #[cfg(feature = "cuda-13")]
        if count > 0 {
            // SAFETY: each array has `count` elements, and the caller vouches for the ranges.
            unsafe {
                call!(in newest, cuMemDiscardAndPrefetchBatchAsync(
                    self.addresses.as_mut_ptr(), self.sizes.as_mut_ptr(), count,
                    self.locations.as_mut_ptr(), self.starts.as_mut_ptr(), count, 0, stream.cast(),
                ))
            }?;
        }
        Ok(())
    }
}

/// Groups of exactly these numbers of a device's multiprocessors, and the rest.
pub(crate) fn split_exactly(
    whole: &CUdevResource,
    sizes: &[u32],
) -> Result<(Vec<CUdevResource>, CUdevResource)> {
    #[allow(unused_mut, reason = "only CUDA 13 writes them")]
    let (mut groups, mut rest) = (vec![Default::default(); sizes.len()], Default::default());
    #[cfg(feature = "cuda-13")]
    {
        let mut wishes = vec![newest::CU_DEV_SM_RESOURCE_GROUP_PARAMS::default(); sizes.len()];
        wishes.iter_mut().zip(sizes).for_each(|(wish, size)| wish.smCount = *size);
        let (room, count) = (groups.as_mut_ptr(), sizes.len() as u32);
        // SAFETY: both arrays have `count` elements.
        unsafe {
            call!(in newest, cuDevSmResourceSplit(room, count, whole, &mut rest, 0, wishes.as_mut_ptr()))
        }?;
    }
    Ok((groups, rest))
}

/// Copies, as the parallel arrays that the driver takes.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) destinations: Vec<u64>,
    pub(crate) sources: Vec<u64>,
    pub(crate) sizes: Vec<usize>,
    /// Each applies from the copy at its index in `starts` until the next one does.
    pub(crate) attributes: Vec<CUmemcpyAttributes>,
    pub(crate) starts: Vec<usize>,
}

impl Batch {
    /// Queues the copies by the newest call that the build and the driver share.
    ///
    /// # Safety
    ///
    /// The ranges must be valid and independent for as long as their attributes say, and the device
    /// must have `Ability::NativeBatchCopies`.
    pub(crate) unsafe fn enqueue(&mut self, stream: CUstream, driver_major: u32) -> Result<()> {
        let (count, kinds) = (self.sizes.len(), self.attributes.len());
        let (to, from) = (self.destinations.as_mut_ptr(), self.sources.as_mut_ptr());
        let (sizes, starts) = (self.sizes.as_mut_ptr(), self.starts.as_mut_ptr());
        let attributes = self.attributes.as_mut_ptr();

        #[cfg(feature = "cuda-13")]
        if count == 1
            && cuda_sys_13::driver::functions::cuMemcpyWithAttributesAsync.address().is_ok()
        {
            // SAFETY: each array has one element, and the caller vouches for the ranges.
            return unsafe {
                call!(in cuda_sys_13::driver, cuMemcpyWithAttributesAsync(*to, *from, *sizes, attributes, stream.cast()))
            };
        }
        // CUDA 13 dropped the parameter for the index of a failed copy.
        #[cfg(feature = "cuda-12")]
        if driver_major.min(super::NEWEST_MAJOR) == 12 {
            const {
                assert!(
                    size_of::<CUmemcpyAttributes>()
                        == size_of::<cuda_sys_12::driver::CUmemcpyAttributes>()
                )
            };
            // SAFETY: the arrays have the lengths given, and the caller vouches for the ranges.
            return unsafe {
                call!(in cuda_sys_12::driver, cuMemcpyBatchAsync(to, from, sizes, count, attributes.cast(), starts, kinds, &mut 0, stream))
            };
        }
        #[cfg(feature = "cuda-13")]
        // SAFETY: as above.
        unsafe {
            call!(in cuda_sys_13::driver, cuMemcpyBatchAsync(to, from, sizes, count, attributes, starts, kinds, stream.cast()))
        }?;
        Ok(())
    }
}

/// The nodes that a capturing stream's next work would depend on.
///
/// # Safety
///
/// The stream must be alive, and no other thread may use it meanwhile.
pub(crate) unsafe fn capture_ends(stream: CUstream) -> Result<Vec<sys::CUgraphNode>> {
    use std::ptr::{null, null_mut};
    let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    let (mut ends, mut count) = (null(), 0);
    // SAFETY: it writes only its results, and its array lasts until the next call on the stream.
    unsafe {
        // The call with edge data is the only one in CUDA 13, and needs 12.3.
        #[cfg(feature = "cuda-12")]
        call!(cuStreamGetCaptureInfo_v2(
            stream,
            &mut status,
            null_mut(),
            null_mut(),
            &mut ends,
            &mut count
        ))?;
        #[cfg(not(feature = "cuda-12"))]
        call!(cuStreamGetCaptureInfo_v3(
            stream,
            &mut status,
            null_mut(),
            null_mut(),
            &mut ends,
            null_mut(),
            &mut count
        ))?;
        if status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE {
            let void = newest::CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
            return Err(crate::base::error::Error::from_status("the capture", void.0));
        }
        Ok(if count == 0 { Vec::new() } else { std::slice::from_raw_parts(ends, count).to_vec() })
    }
}

/// Sets the nodes that a capturing stream's next work depends on.
///
/// # Safety
///
/// The stream must be alive, and the nodes must be of its capture.
pub(crate) unsafe fn set_capture_ends(
    stream: CUstream,
    mut ends: Vec<sys::CUgraphNode>,
) -> Result<()> {
    let replace =
        sys::CUstreamUpdateCaptureDependencies_flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES.0;
    let (first, count) = (ends.as_mut_ptr(), ends.len());
    // SAFETY: there are that many nodes.
    unsafe {
        #[cfg(feature = "cuda-12")]
        call!(cuStreamUpdateCaptureDependencies(stream, first, count, replace))?;
        #[cfg(not(feature = "cuda-12"))]
        call!(cuStreamUpdateCaptureDependencies_v2(
            stream,
            first,
            std::ptr::null(),
            count,
            replace
        ))?;
    }
    Ok(())
}

/// Restores a checkpointed process, given the old and the new UUID of each GPU, as CUDA 13 allows.
pub(crate) fn restore_process_onto(process: i32, gpus: &[[[u8; 16]; 2]]) -> Result<()> {
    #[cfg(feature = "cuda-13")]
    {
        const { assert!(size_of::<newest::CUcheckpointGpuPair>() == 32) };
        let mut options = newest::CUcheckpointRestoreArgs::default();
        options.gpuPairs = gpus.as_ptr().cast_mut().cast();
        options.gpuPairsCount = gpus.len() as u32;
        // SAFETY: a pair is two UUIDs of 16 bytes, and it only reads them.
        unsafe { call!(in newest, cuCheckpointProcessRestore(process, &mut options)) }?;
    }
    Ok(())
}
