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

functions! {
    fn cuInit(driver, _flags: u32) since 2000 {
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
            _ => return Err(INVALID_VALUE),
        };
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

    fn cuThreadExchangeStreamCaptureMode(_, _mode: &mut u32) since 10010 {
        Ok(())
    }
}
