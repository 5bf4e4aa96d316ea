//! Launches that have options.

use std::ffi::c_void;

use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use crate::device::{Ability, Device};
use crate::ffi::sys::{CUlaunchAttribute, CUlaunchAttributeID as Id, CUlaunchConfig, CUstream};
use crate::launch::{Kernel, LaunchConfig};
use crate::stream::Stream;

/// The first architecture with programmatic dependent launch.
const HOPPER: Arch = Arch::new(9, 0);

/// # Safety
///
/// As for [`Stream::launch`], with `values` pointing at each argument.
#[inline(never)]
pub(super) unsafe fn launch(
    stream: &Stream,
    kernel: &Kernel,
    config: LaunchConfig,
    values: *mut *mut c_void,
) -> Result<()> {
    with_raw_config(&config, stream.device(), stream.raw(), |raw| {
        // SAFETY: the config is whole, and the caller vouches for the rest.
        unsafe { call!(cuLaunchKernelEx(raw, kernel.raw(), values, std::ptr::null_mut())) }
    })
}

/// Lends out a config as the driver takes it, built on the stack.
pub(crate) fn with_raw_config<T>(
    config: &LaunchConfig,
    device: &Device,
    stream: CUstream,
    work: impl FnOnce(&CUlaunchConfig) -> Result<T>,
) -> Result<T> {
    let mut attributes = [CUlaunchAttribute::default(); 4];
    let mut count = 0;
    let mut add = |id, set: &dyn Fn(&mut CUlaunchAttribute)| {
        attributes[count].id = id;
        set(&mut attributes[count]);
        count += 1;
    };
    if let Some(cluster) = config.cluster {
        device.require(Ability::Clusters)?;
        // The driver would take this to mean no clusters.
        if cluster.is_empty() {
            return Err(Error::invalid(format!("a cluster of {cluster} has no blocks"))
                .with_advice("give each size as 1 or more"));
        }
        add(Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|attribute| {
            let size = attribute.value.clusterDim_mut();
            [size.x, size.y, size.z] = cluster.axes();
        });
    }
    if config.cooperative {
        device.require(Ability::CooperativeLaunch)?;
        add(Id::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|attribute| {
            *attribute.value.cooperative_mut() = 1
        });
    }
    // It allows an overlap and promises none, so it can be dropped.
    if config.programmatic && device.arch() >= HOPPER {
        add(Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, &|attribute| {
            *attribute.value.programmaticStreamSerializationAllowed_mut() = 1;
        });
    }
    if let Some(priority) = config.priority {
        add(Id::CU_LAUNCH_ATTRIBUTE_PRIORITY, &|attribute| {
            *attribute.value.priority_mut() = priority
        });
    }
    let mut raw = CUlaunchConfig::default();
    [raw.gridDimX, raw.gridDimY, raw.gridDimZ] = config.grid.axes();
    [raw.blockDimX, raw.blockDimY, raw.blockDimZ] = config.block.axes();
    (raw.sharedMemBytes, raw.hStream) = (config.shared_bytes, stream);
    (raw.attrs, raw.numAttrs) = (attributes.as_mut_ptr(), count as u32);
    work(&raw)
}
