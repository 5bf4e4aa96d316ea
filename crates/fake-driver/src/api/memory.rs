//! Allocating and freeing device memory.

use crate::driver::Driver;
use crate::memory::{HOST, Origin, Touch};
use crate::status::*;
use crate::timeline::Handle;

pub fn free_bytes(driver: &Driver, device: usize) -> usize {
    let total = if device == HOST { driver.config.host_memory } else { driver.config.memory };
    total - driver.memory.used.get(&device).unwrap_or(&0)
}

fn block_len(driver: &mut Driver, address: u64) -> Outcome<usize> {
    let len = driver
        .memory
        .blocks
        .get(&address)
        .filter(|block| !block.is_mapping())
        .map(|block| block.len);
    len.ok_or_else(|| {
        driver.record_violation(INVALID_VALUE, "got an address that no allocation starts at")
    })
}

/// Frees the memory of the `cuMemFreeAsync` calls on the streams that the host has just synchronized.
///
/// In a real driver, a query or an event does not make memory from `cuMemAlloc` free.
pub fn see_frees(driver: &mut Driver, is_synchronized: impl Fn(Handle, usize) -> bool) {
    let seen =
        driver.unseen_frees.extract_if(.., |(stream, device, _)| is_synchronized(*stream, *device));
    seen.for_each(|(_, device, physical)| driver.memory.give_back(device, physical));
}

/// Checks that the host has waited for all work that touches a range.
pub fn require_idle(driver: &mut Driver, address: u64, bytes: usize) -> Outcome {
    let host = driver.timeline.host.clone();
    let touched = driver.memory.touch((address, bytes, Touch::Write), ((0, 0), &host), "a free");
    touched.map_err(|what| driver.record_violation(INVALID_VALUE, &what))
}

/// Frees a block outside stream order, as `cuMemFree` and `cuMemFreeHost` do.
///
/// The header does not promise that these calls wait, so the host must have waited for every use.
pub fn free_now(driver: &mut Driver, address: u64) -> Outcome {
    if driver.sharing.external.mapped.contains_key(&address) {
        return super::external::unmap(driver, address);
    }
    let (current, len) = (driver.current_device()?, block_len(driver, address)?);
    let block = &driver.memory.blocks[&address];
    let expected = match (block.origin, block.device) {
        (Origin::Registered, _) => "cuMemHostUnregister",
        (Origin::Allocated, HOST) => "cuMemFreeHost",
        _ => "cuMemFree",
    };
    let is_for_memory = driver.current_call.starts_with("cuMem");
    if block.origin == Origin::Imported || (is_for_memory && driver.current_call != expected) {
        return Err(driver.record_violation(INVALID_VALUE, "got memory that it does not free"));
    }
    if ![HOST, current].contains(&block.device) {
        return Err(
            driver.record_violation(INVALID_CONTEXT, "was called in another device's context")
        );
    }
    require_idle(driver, address, len)?;
    let block = driver.memory.blocks.get_mut(&address).unwrap();
    block.is_freed = true;
    let (device, physical) = (block.device, block.physical_range());
    if block.origin != Origin::Registered {
        driver.memory.give_back(device, physical);
    }
    Ok(())
}

functions! {
    fn cuMemGetInfo(driver, free: &mut usize, total: &mut usize) since 3020 {
        let device = driver.current_device()?;
        (*free, *total) = (free_bytes(driver, device), driver.config.memory);
        Ok(())
    }

    // Each attribute is written in its own width, and an unknown address is no error.
    fn cuPointerGetAttributes(driver, _count: u32, id: &u32, value: &*mut u8, address: u64) since 7000 {
        let found = driver.memory.block(address).map(|(start, block)| {
            let range = driver.memory.reservation(address).unwrap_or(start..start + block.len as u64);
            (range.start, range.end - range.start, block.device)
        });
        let bytes = match id {
            2 => found.map_or(0_u32, |found| if found.2 == crate::memory::HOST { 1 } else { 2 }).to_ne_bytes().to_vec(),
            3 => found.map_or(0, |_| address).to_ne_bytes().to_vec(),
            8 => vec![0],
            9 => found.map_or(-2, |found| found.2 as i32).to_ne_bytes().to_vec(),
            11 => found.map_or(0, |found| found.0).to_ne_bytes().to_vec(),
            12 => found.map_or(0, |found| found.1).to_ne_bytes().to_vec(),
            _ => return Err(INVALID_VALUE),
        };
        // SAFETY: the caller has room for the attribute.
        unsafe { value.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn cuMemAlloc(driver, address: &mut u64, bytes: usize) since 3020 {
        let device = driver.current_device()?;
        if bytes == 0 {
            return Err(driver.record_violation(INVALID_VALUE, "of no bytes"));
        }
        *address = (bytes <= free_bytes(driver, device)).then(|| driver.memory.allocate(device, Origin::Allocated, bytes)).ok_or(OUT_OF_MEMORY)?;
        Ok(())
    }

    fn cuMemFree(driver, address: u64) since 3020 {
        free_now(driver, address)
    }

    fn cuMemFreeAsync(driver, address: u64, stream: Handle) since 11020 {
        let whole = (address, block_len(driver, address)?, Touch::Write);
        let block = &driver.memory.blocks[&address];
        if block.origin != Origin::Allocated || block.device == HOST || !driver.config.pools {
            return Err(driver.record_violation(INVALID_VALUE, "got memory that it does not free"));
        }
        driver.enqueue(stream, &[whole], Box::new(|_| ()))?;
        let block = driver.memory.blocks.get_mut(&address).unwrap();
        block.is_freed = true;
        driver.unseen_frees.push((stream, block.device, block.physical_range()));
        Ok(())
    }
}
