//! Naming the limit that a launch broke. It runs once the driver has refused, so a good launch
//! pays nothing for it.

use crate::base::error::{Error, ErrorKind, Result};
use crate::launch::{Kernel, LaunchConfig};

/// The largest cluster that every device with clusters runs.
const PORTABLE_CLUSTER_BLOCKS: u32 = 8;

/// Adds the broken limit to an error, if there is one.
#[cold]
#[inline(never)]
pub(crate) fn explain(error: Error, kernel: &Kernel, config: LaunchConfig) -> Error {
    let may_be_a_limit = matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Other);
    match may_be_a_limit.then(|| broken_limit(kernel, &config)) {
        Some(Ok(Some(limit))) => error
            .with_kind(ErrorKind::InvalidInput)
            .with_advice(format!("for kernel `{}`, {limit}", kernel.name())),
        _ => error,
    }
}

fn broken_limit(kernel: &Kernel, config: &LaunchConfig) -> Result<Option<String>> {
    let LaunchConfig { grid, block, shared_bytes, .. } = *config;
    let device = kernel.device().limits()?;
    if block.is_empty() {
        return Ok(Some(format!("a block of {block} has no threads")));
    }
    if let Some(required) = kernel.required_block().filter(|required| *required != block) {
        return Ok(Some(format!(
            "the block is {block} threads, but its code requires exactly {required}"
        )));
    }
    for (what, unit, size, limits) in
        [("grid", "blocks", grid, device.grid), ("block", "threads", block, device.block)]
    {
        for ((axis, size), most) in ['x', 'y', 'z'].into_iter().zip(size.axes()).zip(limits.axes())
        {
            if size > most {
                return Ok(Some(format!(
                    "the {what} has {size} {unit} along {axis}, but the device's limit is {most}"
                )));
            }
        }
    }
    let attributes = kernel.attributes()?;
    let threads = block.volume();
    let most = attributes.max_threads_per_block;
    if threads > most.into() {
        let cause = match most < device.threads_per_block {
            true => "its registers or `__launch_bounds__` set a limit of",
            false => "the device's limit is",
        };
        return Ok(Some(format!("the block has {threads} threads, but {cause} {most}")));
    }
    if shared_bytes > attributes.max_dynamic_shared_memory {
        return Ok(Some(format!(
            "{shared_bytes} bytes of dynamic shared memory are over its limit of {}, which \
             `Kernel::allow_shared_memory` can raise to {}",
            attributes.max_dynamic_shared_memory,
            device.shared_memory_per_block.saturating_sub(attributes.static_shared_memory)
        )));
    }
    if let Some(cluster) = config.cluster.or(attributes.blocks_per_cluster) {
        if cluster.is_empty() {
            return Ok(None);
        }
        if let Some(fixed) = attributes.blocks_per_cluster.filter(|fixed| *fixed != cluster) {
            return Ok(Some(format!(
                "the cluster is {cluster}, but `__cluster_dims__` fixes it at {fixed}"
            )));
        }
        if grid.axes().into_iter().zip(cluster.axes()).any(|(grid, cluster)| grid % cluster != 0) {
            return Ok(Some(format!(
                "the grid counts blocks, and {grid} is not a whole number of clusters of {cluster}"
            )));
        }
        let most = largest_cluster(kernel, config)?;
        if cluster.volume() > most.into() {
            let hint = if most == PORTABLE_CLUSTER_BLOCKS {
                ", which `Kernel::allow_large_clusters` may raise"
            } else {
                ""
            };
            return Ok(Some(format!(
                "the cluster has {} blocks, but the limit is {most}{hint}",
                cluster.volume()
            )));
        }
    }
    if config.cooperative {
        let each = kernel
            .blocks_per_multiprocessor(LaunchConfig::new(1, block).shared_memory(shared_bytes))?;
        let most = each * device.multiprocessors;
        if grid.volume() > most.into() {
            return Ok(Some(format!(
                "a cooperative grid has {} blocks, but the device runs at most {most} of them at once",
                grid.volume()
            )));
        }
    }
    Ok(None)
}

/// The most blocks that a cluster of this kernel can have, by `cuOccupancyMaxPotentialClusterSize`.
fn largest_cluster(kernel: &Kernel, config: &LaunchConfig) -> Result<u32> {
    let _current = kernel.device().enter()?;
    let plain = LaunchConfig::new(config.grid, config.block).shared_memory(config.shared_bytes);
    super::with_raw_config(&plain, kernel.device(), std::ptr::null_mut(), |raw| {
        // SAFETY: the kernel is loaded, the config is whole, and the result is all that it writes.
        unsafe { get!(cuOccupancyMaxPotentialClusterSize(kernel.raw(), raw)) }
            .map(i32::unsigned_abs)
    })
}
