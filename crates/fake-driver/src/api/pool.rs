//! Memory pools.

use std::sync::Arc;

use crate::driver::{Driver, Kind};
use crate::memory::{HOST, Origin, Touch};
use crate::status::*;
use crate::timeline::{Handle, Work};

const ATTRIBUTE_RELEASE_THRESHOLD: u32 = 4;
const ATTRIBUTE_RESERVED_MEM_CURRENT: u32 = 5;
const ATTRIBUTE_RESERVED_MEM_HIGH: u32 = 6;

pub struct Pool {
    /// The device that the pool's memory is on, or `HOST`.
    location: usize,
    is_managed: bool,
    peers: Vec<usize>,
    threshold: usize,
    reserved: usize,
    peak: usize,
    /// The size of each block given to `cuMemFreeAsync`. The queued free holds a clone of the `Arc`
    /// until it has run, and until then the pool cannot release the block.
    pending_frees: Vec<Arc<usize>>,
}

impl Pool {
    pub fn is_accessible_from(&self, device: usize) -> bool {
        self.is_managed || self.location == device || self.peers.contains(&device)
    }
}

fn pool(driver: &mut Driver, handle: Handle) -> Outcome<&mut Pool> {
    match &mut driver.object(handle)?.kind {
        Kind::Pool(pool) => Ok(pool),
        _ => Err(INVALID_HANDLE),
    }
}

fn used(driver: &Driver, pool: Handle) -> usize {
    driver
        .memory
        .live()
        .filter(|block| block.origin == Origin::Pool(pool))
        .map(|block| block.len)
        .sum()
}

fn pools(driver: &Driver) -> impl Iterator<Item = (Handle, &Pool)> {
    driver.objects.iter().filter_map(|(handle, object)| match &object.kind {
        Kind::Pool(pool) => Some((*handle, pool)),
        _ => None,
    })
}

pub fn reserved_on(driver: &Driver, device: usize) -> usize {
    pools(driver).filter(|(_, pool)| pool.location == device).map(|(_, pool)| pool.reserved).sum()
}

fn trim(driver: &mut Driver, handle: Handle, to: usize) -> Outcome {
    let used = used(driver, handle);
    let pool = pool(driver, handle)?;
    pool.pending_frees.retain(|bytes| Arc::strong_count(bytes) > 1);
    let held = used + pool.pending_frees.iter().map(|bytes| **bytes).sum::<usize>();
    pool.reserved = pool.reserved.min(to.max(held));
    Ok(())
}

/// The work that `cuMemFreeAsync` queues. The block's pool cannot release it until this has run.
pub fn free_work(driver: &mut Driver, address: u64) -> Work {
    let block = &driver.memory.blocks[&address];
    let Origin::Pool(handle) = block.origin else { return Box::new(|_| ()) };
    let mut bytes = Some(Arc::new(block.len));
    if let Some(Kind::Pool(pool)) = driver.objects.get_mut(&handle).map(|it| &mut it.kind) {
        pool.pending_frees.extend(bytes.clone());
    }
    Box::new(move |_| drop(bytes.take()))
}

/// Trims each pool to its release threshold, as every synchronization does.
///
/// As in a real driver, the threshold counts memory in use too.
pub fn release_idle_pool_memory(driver: &mut Driver) {
    for (handle, threshold) in
        pools(driver).map(|(handle, pool)| (handle, pool.threshold)).collect::<Vec<_>>()
    {
        trim(driver, handle, threshold).unwrap();
    }
}

functions! {
    // `properties` is the start of a CUmemPoolProps: the allocation type, the handle types, and the
    // location's type and id.
    fn cuMemPoolCreate(driver, handle: &mut Handle, properties: &[u32; 4]) since 11020 {
        let (device, version) = (driver.current_device()?, driver.config.version);
        let (location, is_managed) = match *properties {
            [1, 0, 1, id] if driver.config.pools => (id as usize, false),
            [1, 0, 3, _] if version >= (12, 2) => (HOST, false),
            [2, 0, ..] if version >= (13, 0) => (HOST, true),
            _ => return Err(driver.record_violation(NOT_SUPPORTED, "asked for a pool that this driver lacks")),
        };
        let pool = Pool { location, is_managed, peers: Vec::new(), threshold: 0, reserved: 0, peak: 0, pending_frees: Vec::new() };
        *handle = driver.create(device, Kind::Pool(pool));
        Ok(())
    }

    fn cuMemPoolDestroy(driver, _handle: Handle) since 11020 {
        Err(driver.record_violation(INVALID_VALUE, "can crash a real driver"))
    }

    fn cuMemPoolSetAttribute(driver, handle: Handle, attribute: u32, value: &usize) since 11020 {
        let pool = pool(driver, handle)?;
        match (attribute, *value) {
            (ATTRIBUTE_RELEASE_THRESHOLD, bytes) => pool.threshold = bytes,
            (ATTRIBUTE_RESERVED_MEM_HIGH, 0) => pool.peak = pool.reserved,
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }

    fn cuMemPoolGetAttribute(driver, handle: Handle, attribute: u32, value: &mut usize) since 11020 {
        pool(driver, handle).map(|pool| *value = if attribute == ATTRIBUTE_RESERVED_MEM_CURRENT { pool.reserved } else { pool.peak })
    }

    fn cuMemPoolTrimTo(driver, handle: Handle, bytes: usize) since 11020 {
        trim(driver, handle, bytes)
    }

    fn cuMemPoolSetAccess(driver, handle: Handle, access: &[u32; 3], _count: usize) since 11020 {
        let [1, device, 3] = *access else { return Err(INVALID_VALUE) };
        pool(driver, handle).map(|pool| pool.peers.push(device as usize))
    }

    fn cuMemAllocFromPoolAsync(driver, address: &mut u64, bytes: usize, handle: Handle, stream: Handle) since 11020 {
        driver.stream_device(stream)?;
        let (location, reserved) = pool(driver, handle).map(|pool| (pool.location, pool.reserved))?;
        let more = (used(driver, handle) + bytes).saturating_sub(reserved);
        if location != HOST && more > super::memory::free_bytes(driver, location) {
            return Err(OUT_OF_MEMORY);
        }
        pool(driver, handle).map(|pool| (pool.reserved, pool.peak) = (reserved + more, pool.peak.max(reserved + more)))?;
        *address = driver.memory.allocate(location, Origin::Pool(handle), bytes);
        driver.enqueue(stream, &[(*address, bytes, Touch::Write)], Box::new(|_| ())).map(drop)
    }
}
