//! Allocating and freeing device memory, and virtual memory management.

use crate::driver::{Driver, Kind, Object};
use crate::memory::{HOST, Touch};
use crate::status::*;
use crate::timeline::Handle;

pub fn free_bytes(driver: &Driver, device: usize) -> usize {
    driver.config.memory - driver.memory.used(device) - super::pool::reserved_on(driver, device)
}

fn block_len(driver: &mut Driver, address: u64) -> Outcome<usize> {
    let len = driver.memory.blocks.get(&address).map(|block| block.len);
    len.ok_or_else(|| {
        driver.record_violation(INVALID_VALUE, "got an address that no allocation starts at")
    })
}

fn mark_freed(driver: &mut Driver, address: u64) -> Outcome {
    driver.memory.blocks.get_mut(&address).unwrap().is_freed = true;
    Ok(())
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
    let (current, len) = (driver.current_device()?, block_len(driver, address)?);
    let block = &driver.memory.blocks[&address];
    if block.pool != 0 || (block.device != HOST && driver.current_call().contains("Host")) {
        return Err(driver.record_violation(INVALID_VALUE, "got memory that it does not free"));
    }
    if ![HOST, current].contains(&block.device) {
        return Err(
            driver.record_violation(INVALID_CONTEXT, "was called in another device's context")
        );
    }
    require_idle(driver, address, len)?;
    mark_freed(driver, address)
}

fn release(driver: &mut Driver, handle: Handle) -> Outcome {
    driver.object(handle)?;
    driver.objects.remove(&handle);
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
        let found = driver.memory.block(address, 1).map(|(start, block)| (start, block.len, block.device));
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
        *address = (bytes <= free_bytes(driver, device)).then(|| driver.memory.allocate(device, bytes)).ok_or(OUT_OF_MEMORY)?;
        Ok(())
    }

    fn cuMemFree(driver, address: u64) since 3020 {
        free_now(driver, address)
    }

    fn cuMemFreeAsync(driver, address: u64, stream: Handle) since 11020 {
        let whole = (address, block_len(driver, address)?, Touch::Write);
        let work = super::pool::free_work(driver, address);
        driver.enqueue(stream, &[whole], work)?;
        mark_freed(driver, address)
    }

    fn cuMemGetAllocationGranularity(_, bytes: &mut usize, _properties: usize, _option: u32) since 10020 {
        *bytes = 4096;
        Ok(())
    }

    fn cuMemAddressReserve(driver, address: &mut u64, bytes: usize, _align: usize, _at: u64, _flags: u64) since 10020 {
        let device = driver.current_device()?;
        *address = driver.memory.reserve(bytes);
        driver.memory.extend(*address, device, 0);
        Ok(())
    }

    fn cuMemCreate(driver, handle: &mut u64, bytes: usize, _properties: usize, _flags: u64) since 10020 {
        let device = driver.current_device()?;
        *handle = (bytes <= free_bytes(driver, device)).then(|| driver.create(device, Kind::VirtualMemory) as u64).ok_or(OUT_OF_MEMORY)?;
        Ok(())
    }

    // A mapping is an object whose handle is its address.
    fn cuMemMap(driver, address: Handle, bytes: usize, _offset: usize, handle: Handle, _flags: u64) since 10020 {
        let device = driver.object(handle)?.device;
        driver.objects.insert(address, Object { device, kind: Kind::VirtualMemory, created_by: "cuMemMap" });
        if bytes.is_multiple_of(4096) { Ok(()) } else { Err(driver.record_violation(INVALID_VALUE, "of part of a page")) }
    }

    fn cuMemRelease(driver, handle: Handle) since 10020 {
        release(driver, handle)
    }

    // A mapping becomes usable with this call, and must start where the usable part of its range
    // ends.
    fn cuMemSetAccess(driver, address: u64, bytes: usize, access: &[u32; 3], _count: usize) since 10020 {
        let found = driver.memory.block(address, 0).map(|(start, block)| (start, start + block.len as u64, block.device));
        let (start, _, device) = found.filter(|found| found.1 == address && *access == [1, found.2 as u32, 3]).ok_or(INVALID_VALUE)?;
        driver.memory.extend(start, device, bytes);
        Ok(())
    }

    fn cuMemUnmap(driver, address: u64, bytes: usize) since 10020 {
        release(driver, address as Handle)?;
        // A mapping that never got cuMemSetAccess has no bytes that work could be using.
        if driver.memory.block(address, 1).is_some() { require_idle(driver, address, bytes) } else { Ok(()) }
    }

    fn cuMemAddressFree(driver, address: u64, _bytes: usize) since 10020 {
        free_now(driver, address)
    }
}
