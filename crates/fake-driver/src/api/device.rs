//! Devices and contexts.

use crate::driver::{CONTEXTS, Driver, context_of};
use crate::status::*;
use crate::timeline::Handle;

fn device(driver: &Driver, device: i32) -> Outcome<usize> {
    usize::try_from(device)
        .ok()
        .filter(|device| *device < driver.config.devices)
        .ok_or(INVALID_DEVICE)
}

/// Like some real drivers, it gives 0 for an id that it does not know, rather than an error.
fn usual_attribute(id: u32) -> i32 {
    match id {
        1..=3 => 1024,
        4 => 64,
        5 => i32::MAX,
        6 | 7 => 65535,
        8 => 48 << 10,
        10 => 32,
        14 => 512,
        16 => 132,
        51 => 32,
        55 | 61 | 63 | 64 => 32768,
        56 | 70 => 131072,
        57 => 65536,
        58..=60 => 16384,
        62 | 65 => 2048,
        69 => 1 << 28,
        71 => 65000,
        72 => 2097120,
        97 => 227 << 10,
        131 | 134 => -1,
        149 => 2,
        83 | 89 | 91 | 95 | 99 | 102 | 120 | 125 | 127 | 142 | 144 => 1,
        _ => 0,
    }
}

functions! {
    fn cuInit(driver, _flags: u32) since 2000 {
        crate::mishap::watch_for_forks();
        driver.is_started = driver.config.devices > 0;
        if driver.is_started { Ok(()) } else { Err(NO_DEVICE) }
    }

    fn cuDeviceGetCount(driver, count: &mut i32) since 2000 {
        *count = driver.config.devices as i32;
        Ok(())
    }

    fn cuDeviceGet(driver, result: &mut i32, ordinal: i32) since 2000 {
        *result = device(driver, ordinal)? as i32;
        Ok(())
    }

    fn cuDeviceGetName(driver, name: &mut [u8; 7], _capacity: i32, ordinal: i32) since 2000 {
        name.copy_from_slice(format!("Fake {}\0", device(driver, ordinal)?).as_bytes());
        Ok(())
    }

    fn cuDeviceGetAttribute(driver, value: &mut i32, attribute: u32, ordinal: i32) since 2000 {
        device(driver, ordinal)?;
        *value = match attribute {
            75 => driver.config.arch.0,
            76 => driver.config.arch.1,
            115 => driver.config.pools.into(),
            other => driver.attributes.get(&other).copied().unwrap_or_else(|| usual_attribute(other)),
        };
        Ok(())
    }

    fn cuDeviceGetUuid(driver, uuid: &mut [u8; 16], ordinal: i32) since 11040 {
        *uuid = std::array::from_fn(|index| 0x11 * index as u8);
        uuid[0] = device(driver, ordinal)? as u8;
        Ok(())
    }

    fn cuDeviceGetPCIBusId(driver, id: &mut [u8; 13], _capacity: i32, ordinal: i32) since 4010 {
        id.copy_from_slice(format!("0000:{:02x}:00.0\0", device(driver, ordinal)?).as_bytes());
        Ok(())
    }

    fn cuDeviceTotalMem(driver, bytes: &mut usize, _ordinal: i32) since 3020 {
        *bytes = driver.config.memory;
        Ok(())
    }

    // The first two devices are linked.
    fn cuDeviceCanAccessPeer(_, can: &mut i32, ordinal: i32, peer: i32) since 4000 {
        *can = (ordinal + peer == 1).into();
        Ok(())
    }

    fn cuDevicePrimaryCtxRetain(driver, context: &mut Handle, ordinal: i32) since 7000 {
        *context = context_of(device(driver, ordinal)?);
        Ok(())
    }

    fn cuCtxGetCurrent(_, context: &mut Handle) since 4000 {
        *context = CONTEXTS.with(|stack| stack.borrow().last().copied().unwrap_or(0));
        Ok(())
    }

    fn cuCtxPushCurrent(_, context: Handle) since 4000 {
        CONTEXTS.with(|stack| stack.borrow_mut().push(context));
        Ok(())
    }

    fn cuCtxPopCurrent(driver, context: &mut Handle) since 4000 {
        driver.current_device()?;
        *context = CONTEXTS.with(|stack| stack.borrow_mut().pop().unwrap());
        Ok(())
    }

    fn cuCtxGetDevice(driver, result: &mut i32) since 2000 {
        *result = driver.current_device()? as i32;
        Ok(())
    }

    fn cuCtxGetDevice(driver, result: &mut i32, context: Handle) since 13000 {
        *result = device(driver, context.wrapping_sub(context_of(0)) as i32).or(Err(INVALID_CONTEXT))? as i32;
        Ok(())
    }

    fn cuCtxSynchronize(driver) since 2000 {
        let device = driver.current_device()?;
        driver.wait(&driver.queued.get(&device).cloned().unwrap_or_default());
        Ok(())
    }
}
