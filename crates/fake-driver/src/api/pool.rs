//! Memory pools.

use std::sync::Arc;

use crate::driver::{Driver, Kind};
use crate::memory::{HOST, Touch};
use crate::status::*;
use crate::timeline::{Handle, Work};

pub struct Pool {
    /// The device whose memory it has, or the host.
    place: usize,
    is_managed: bool,
    peers: Vec<usize>,
    threshold: usize,
    reserved: usize,
    peak: usize,
    /// The size of each freed block, which its queued free shares until it has run.
    freeing: Vec<Arc<usize>>,
}

impl Pool {
    pub fn is_open_to(&self, device: usize) -> bool {
        self.is_managed || self.place == device || self.peers.contains(&device)
    }
}

fn pool(driver: &mut Driver, handle: Handle) -> Outcome<&mut Pool> {
    match &mut driver.object(handle)?.kind {
        Kind::Pool(pool) => Ok(pool),
        _ => Err(INVALID_HANDLE),
    }
}

fn used(driver: &Driver, pool: Handle) -> usize {
    driver.memory.live().filter(|block| block.pool == pool).map(|block| block.len).sum()
}

fn pools(driver: &Driver) -> impl Iterator<Item = (Handle, &Pool)> {
    driver.objects.iter().filter_map(|(handle, object)| match &object.kind {
        Kind::Pool(pool) => Some((*handle, pool)),
        _ => None,
    })
}

pub fn reserved_on(driver: &Driver, device: usize) -> usize {
    pools(driver).filter(|(_, pool)| pool.place == device).map(|(_, pool)| pool.reserved).sum()
}

fn trim(driver: &mut Driver, handle: Handle, to: usize) -> Outcome {
    let used = used(driver, handle);
    let pool = pool(driver, handle)?;
    pool.freeing.retain(|bytes| Arc::strong_count(bytes) > 1);
    let held = used + pool.freeing.iter().map(|bytes| **bytes).sum::<usize>();
    pool.reserved = pool.reserved.min(to.max(held));
    Ok(())
}

/// The work of a free, before which its pool cannot give the block back.
pub fn freeing(driver: &mut Driver, address: u64) -> Work {
    let block = &driver.memory.blocks[&address];
    let (handle, mut bytes) = (block.pool, Some(Arc::new(block.len)));
    if let Some(Kind::Pool(pool)) = driver.objects.get_mut(&handle).map(|it| &mut it.kind) {
        pool.freeing.extend(bytes.clone());
    }
    Box::new(move |_| drop(bytes.take()))
}

/// What a synchronization does. As in a real driver, the threshold counts used memory too.
pub fn release_idle(driver: &mut Driver) {
    for (handle, threshold) in
        pools(driver).map(|(handle, pool)| (handle, pool.threshold)).collect::<Vec<_>>()
    {
        trim(driver, handle, threshold).unwrap();
    }
}

functions! {
    // The words are the kind of memory, the handle types, and the location's type and id.
    fn cuMemPoolCreate(driver, handle: &mut Handle, properties: &[u32; 4]) since 11020 {
        let (device, version) = (driver.current_device()?, driver.config.version);
        let (place, is_managed) = match *properties {
            [1, 0, 1, id] if driver.config.pools => (id as usize, false),
            [1, 0, 3, _] if version >= (12, 2) => (HOST, false),
            [2, 0, ..] if version >= (13, 0) => (HOST, true),
            _ => return Err(driver.misuse(NOT_SUPPORTED, "asked for a pool that this driver lacks")),
        };
        let pool = Pool { place, is_managed, peers: Vec::new(), threshold: 0, reserved: 0, peak: 0, freeing: Vec::new() };
        *handle = driver.create(device, Kind::Pool(pool));
        Ok(())
    }

    fn cuMemPoolDestroy(driver, _handle: Handle) since 11020 {
        Err(driver.misuse(INVALID_VALUE, "can crash a real driver"))
    }

    fn cuMemPoolSetAttribute(driver, handle: Handle, attribute: u32, value: &usize) since 11020 {
        let pool = pool(driver, handle)?;
        match (attribute, *value) {
            (4, bytes) => pool.threshold = bytes,
            (6, 0) => pool.peak = pool.reserved,
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }

    fn cuMemPoolGetAttribute(driver, handle: Handle, attribute: u32, value: &mut usize) since 11020 {
        pool(driver, handle).map(|pool| *value = if attribute == 5 { pool.reserved } else { pool.peak })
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
        let (place, reserved) = pool(driver, handle).map(|pool| (pool.place, pool.reserved))?;
        let more = (used(driver, handle) + bytes).saturating_sub(reserved);
        if place != HOST && more > super::memory::free_bytes(driver, place) {
            return Err(OUT_OF_MEMORY);
        }
        pool(driver, handle).map(|pool| (pool.reserved, pool.peak) = (reserved + more, pool.peak.max(reserved + more)))?;
        *address = driver.memory.allocate(place, bytes);
        driver.memory.blocks.get_mut(address).unwrap().pool = handle;
        driver.enqueue(stream, &[(*address, bytes, Touch::Write)], Box::new(|_| ())).map(drop)
    }
}
