//! Memory that is shared between processes. Unlike a real driver, the fake lets the exporting
//! process open a handle, so that one test can play both parts.

use crate::memory::{Block, HOST, Origin};
use crate::status::*;

/// A `CUipcMemHandle`, whose first word is the exported address.
#[derive(Clone, Copy)]
#[repr(C)]
struct MemoryHandle([u64; 8]);

functions! {
    fn cuIpcGetMemHandle(driver, handle: *mut MemoryHandle, address: u64) since 4010 {
        driver.current_device()?;
        let can_be_shared = |block: &Block| block.origin == Origin::Allocated && block.device != HOST && !block.is_freed;
        let (start, _) = driver.memory.block(address).filter(|(_, block)| can_be_shared(block)).ok_or(INVALID_VALUE)?;
        // SAFETY: the caller has room for a handle, which is an array of bytes to it.
        unsafe { handle.write_unaligned(MemoryHandle([start, 0, 0, 0, 0, 0, 0, 0])) };
        Ok(())
    }

    fn cuIpcOpenMemHandle(driver, address: &mut u64, handle: MemoryHandle, _flags: u32) since 11000 {
        let device = driver.current_device()?;
        let exported = driver.memory.blocks.get(&handle.0[0]).filter(|block| !block.is_freed).ok_or(INVALID_VALUE)?;
        let imported = Block::new(device, Origin::Imported, exported.len, exported.physical);
        *address = driver.memory.new_device_address(imported.len);
        driver.memory.blocks.insert(*address, imported);
        Ok(())
    }

    fn cuIpcCloseMemHandle(driver, address: u64) since 4010 {
        driver.current_device()?;
        let what = match driver.memory.blocks.get(&address).filter(|block| block.origin == Origin::Imported) {
            None => "got memory that is not open",
            Some(block) if !driver.timeline.host.covers(&block.uses) => "came before the host waited for the memory's work",
            Some(_) => {
                driver.memory.blocks.remove(&address);
                return Ok(());
            }
        };
        Err(driver.record_violation(INVALID_VALUE, what))
    }
}
