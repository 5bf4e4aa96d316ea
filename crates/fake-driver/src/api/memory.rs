//! Allocating and freeing.

use crate::driver::Driver;
use crate::memory::Touch;
use crate::status::*;
use crate::timeline::Handle;

fn allocate(driver: &mut Driver, device: usize, bytes: usize) -> Outcome<u64> {
    if bytes == 0 {
        return Err(driver.misuse(INVALID_VALUE, "of no bytes"));
    }
    if bytes > driver.config.memory - driver.memory.used(device) {
        return Err(OUT_OF_MEMORY);
    }
    Ok(driver.memory.allocate(device, bytes))
}

fn block_len(driver: &mut Driver, address: u64) -> Outcome<usize> {
    let len = driver.memory.blocks.get(&address).map(|block| block.len);
    len.ok_or_else(|| driver.misuse(INVALID_VALUE, "got an address that no allocation starts at"))
}

fn mark_freed(driver: &mut Driver, address: u64) -> Outcome {
    driver.memory.blocks.get_mut(&address).unwrap().is_freed = true;
    Ok(())
}

functions! {
    fn cuMemGetInfo(driver, free: &mut usize, total: &mut usize) since 3020 {
        let device = driver.current_device()?;
        (*free, *total) = (driver.config.memory - driver.memory.used(device), driver.config.memory);
        Ok(())
    }

    // Each attribute is written in its own width, and an unknown address is no error.
    fn cuPointerGetAttributes(driver, _count: u32, id: &u32, value: &*mut u8, address: u64) since 7000 {
        let found = driver.memory.block(address, 1).map(|(start, block)| (start, block.len, block.device));
        let bytes = match id {
            2 => found.map_or(0_u32, |_| 2).to_ne_bytes().to_vec(),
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
        *address = allocate(driver, device, bytes)?;
        Ok(())
    }

    // The header does not promise that this waits, so it must come after every use.
    fn cuMemFree(driver, address: u64) since 3020 {
        driver.current_device()?;
        let (whole, host) = ((address, block_len(driver, address)?, Touch::Write), driver.timeline.host.clone());
        let touched = driver.memory.touch(whole, ((0, 0), &host), "cuMemFree");
        touched.map_err(|what| driver.misuse(INVALID_VALUE, &what))?;
        mark_freed(driver, address)
    }

    fn cuMemAllocAsync(driver, address: &mut u64, bytes: usize, stream: Handle) since 11020 {
        if !driver.config.pools {
            return Err(NOT_SUPPORTED);
        }
        let device = driver.stream_device(stream)?;
        *address = allocate(driver, device, bytes)?;
        driver.enqueue(stream, &[(*address, bytes, Touch::Write)], Box::new(|_| ())).map(drop)
    }

    fn cuMemFreeAsync(driver, address: u64, stream: Handle) since 11020 {
        let whole = (address, block_len(driver, address)?, Touch::Write);
        driver.enqueue(stream, &[whole], Box::new(|_| ()))?;
        mark_freed(driver, address)
    }
}
