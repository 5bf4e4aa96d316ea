//! Parts of a device's multiprocessors, which CUDA calls green contexts.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::base::error::{Error, Result, log_failure};
use crate::base::sync::{lock, unshared};
use crate::device::{Ability, Device};
use crate::ffi::Status;
use crate::ffi::calls::split_exactly;
use crate::ffi::driver::Handle;
use crate::ffi::newest::{self, CUdevResource, CUdevResourceType, CUgreenCtxCreate_flags};
use crate::ffi::sys::{self, CUstream_flags};

/// Some of a device's multiprocessors, from [`Device::split`]: a green context.
///
/// Kernels on its streams run only there. In all else they are streams of the device, and take the
/// same buffers, kernels and events. It lives while a clone, one of its streams or a graph captured on
/// one does, and until their work is done.
///
/// ```no_run
/// # let device = cuda_core::Device::new(0)?;
/// let (parts, rest) = device.split(&[16])?;
/// let urgent = parts[0].stream()?;
/// let bulk = rest.expect("the device has more than 16").stream()?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "CUgreenCtx", alias = "GreenContext")]
#[derive(Clone)]
pub struct Partition(Arc<Green>);

struct Green {
    /// By CUDA 12's header, calls on one green context are not safe from several threads.
    raw: Mutex<Handle<sys::CUgreenCtx_st>>,
    device: Device,
    multiprocessors: u32,
}

/// The resources of each part, and what is left.
type Shares = (Vec<Vec<CUdevResource>>, CUdevResource);

impl Device {
    /// Does the job of `Device::split`, whose `cuGreenCtxCreate` stalls.
    pub(crate) fn create_partitions(
        &self,
        sizes: &[u32],
    ) -> Result<(Vec<Partition>, Option<Partition>)> {
        self.require(Ability::Partitions)?;
        if sizes.is_empty() || sizes.contains(&0) {
            return Err(Error::invalid(format!("cannot split a device into parts of {sizes:?}"))
                .with_advice("give at least one size, and none that is 0"));
        }
        let _current = self.enter()?;
        let (mut whole, kind) = (Default::default(), CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM);
        // SAFETY: the resource is all that it writes.
        unsafe { call!(in newest, cuDeviceGetDevResource(self.0.raw, &mut whole, kind)) }?;
        let (parts, rest) = self.share_out(&whole, sizes)?;
        let parts = parts.into_iter().map(|mut part| Partition::create(self, &mut part));
        let has_rest = rest.type_ == kind && rest.sm.smCount > 0;
        Ok((
            parts.collect::<Result<_>>()?,
            has_rest.then(|| Partition::create(self, &mut [rest])).transpose()?,
        ))
    }

    fn share_out(&self, whole: &CUdevResource, sizes: &[u32]) -> Result<Shares> {
        // Only the newer drivers say what the step is, but all show it in their smallest group.
        let (smallest, _) = split_evenly(whole, 1)?;
        let (step, total) = (smallest.first().unwrap_or(whole).sm.smCount.max(1), whole.sm.smCount);
        let steps: Vec<u32> = sizes.iter().map(|size| size.div_ceil(step)).collect();
        let wanted: u64 = steps.iter().copied().map(u64::from).sum();
        let too_many = || {
            let ordinal = self.ordinal();
            let message = format!("device {ordinal} cannot be split into parts of {sizes:?}");
            match split_evenly(whole, total / step) {
                Ok((groups, _)) => Error::invalid(message).with_advice(format!(
                    "sizes are rounded up to a multiple of {step}, and {} of its {total} \
                     multiprocessors can be set apart so",
                    groups.len() as u32 * step
                )),
                Err(error) => error,
            }
        };
        if wanted > u64::from(total / step) {
            return Err(too_many());
        }
        if self.has(Ability::NativeSplit)? {
            let sizes: Vec<u32> = steps.iter().map(|steps| steps * step).collect();
            return match split_exactly(whole, &sizes) {
                Err(error) if error.is(Status::CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION) => {
                    Err(too_many())
                }
                split => {
                    split.map(|(parts, rest)| (parts.iter().map(|p| vec![*p]).collect(), rest))
                }
            };
        }
        let (mut groups, rest) = split_evenly(whole, wanted as u32)?;
        if groups.len() as u64 != wanted {
            return Err(too_many());
        }
        Ok((steps.iter().map(|steps| groups.drain(..*steps as usize).collect()).collect(), rest))
    }
}

/// Up to `count` groups of the smallest size, and the rest.
fn split_evenly(
    whole: &CUdevResource,
    mut count: u32,
) -> Result<(Vec<CUdevResource>, CUdevResource)> {
    let (mut groups, mut rest) = (vec![Default::default(); count as usize], Default::default());
    let room = groups.as_mut_ptr();
    // SAFETY: there is room for `count` groups, and the input is from the driver.
    unsafe {
        call!(in newest, cuDevSmResourceSplitByCount(room, &mut count, whole, &mut rest, 0, 1))
    }?;
    groups.truncate(count as usize);
    Ok((groups, rest))
}

impl Partition {
    fn create(device: &Device, resources: &mut [CUdevResource]) -> Result<Self> {
        let (first, count) = (resources.as_mut_ptr(), resources.len() as u32);
        let (mut description, mut raw) = Default::default();
        let flags = CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM.0;
        // SAFETY: the resources are from one split of this device, and each call writes its result.
        unsafe {
            call!(in newest, cuDevResourceGenerateDesc(&mut description, first, count))?;
            call!(in newest, cuGreenCtxCreate(&mut raw, description, device.0.raw, flags))?;
        }
        Ok(Self(Arc::new(Green {
            raw: Mutex::new(Handle(raw.cast())),
            device: device.clone(),
            multiprocessors: resources.iter().map(|resource| resource.sm.smCount).sum(),
        })))
    }

    pub(crate) fn add_new(known: &mut Vec<Self>, more: &[Self]) {
        for part in more {
            if !known.iter().any(|other| Arc::ptr_eq(&other.0, &part.0)) {
                known.push(part.clone());
            }
        }
    }

    /// The device that it is a part of.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// How many multiprocessors it has.
    pub fn multiprocessors(&self) -> u32 {
        self.0.multiprocessors
    }

    /// A new `CUstream` of the green context, which the caller owns.
    pub(crate) fn create_raw_stream(&self, priority: i32) -> Result<sys::CUstream> {
        let _current = self.device().enter()?;
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
        // SAFETY: the green context is alive, and the result is all that it writes.
        unsafe { get!(cuGreenCtxStreamCreate(lock(&self.0.raw).0, flags, priority)) }
    }
}

impl Drop for Green {
    fn drop(&mut self) {
        let raw = unshared(&mut self.raw).0;
        // SAFETY: this was the last owner. Streams and graphs keep theirs until their work is done.
        let destroy = |_current| unsafe { call!(cuGreenCtxDestroy(raw)) };
        log_failure("destroy a partition", self.device.enter().and_then(destroy));
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partition")
            .field("device", self.device())
            .field("multiprocessors", &self.multiprocessors())
            .finish()
    }
}
