//! Modules and launches.

use std::ffi::{CStr, c_char};

use crate::driver::{Driver, Kind, Launch};
use crate::memory::Touch;
use crate::status::*;
use crate::timeline::{Clock, Handle};

fn text(pointer: *const c_char) -> String {
    // SAFETY: callers pass C strings. A cubin has a NUL in its first bytes.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// The newest PTX that the driver's release could write.
fn newest_ptx(driver: &Driver) -> (u32, u32) {
    match driver.config.version {
        (12, minor @ 6..) => (8, minor - 1),
        (major, minor) => (major - 4, minor),
    }
}

fn ptx_version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) =
        text.split_once(".version")?.1.split_whitespace().next()?.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}

/// The name and size of each parameter, from `.param .u64 x` or `.param .align 8 .b8 x[16]`.
fn parameters(ptx: &str, kernel: &str) -> Option<Vec<(String, usize)>> {
    let list = ptx.split_once(&format!(".entry {kernel}("))?.1.split_once(')')?.0;
    let parameter = |declaration: &str| {
        let mut words = declaration.split_whitespace().rev();
        let (name, bits) = (words.next()?, words.next()?[2..].parse::<usize>().ok()?);
        let (name, count) =
            name.strip_suffix(']').and_then(|name| name.split_once('[')).unwrap_or((name, "1"));
        Some((name.to_owned(), bits / 8 * count.parse::<usize>().ok()?))
    };
    Some(list.split(',').filter_map(parameter).collect())
}

fn launch(
    driver: &mut Driver,
    kernel: Handle,
    launch: Launch,
    stream: Handle,
    values: *const *const u8,
) -> Outcome {
    if driver.object(kernel)?.device != driver.stream_device(stream)? {
        return Err(driver.misuse(INVALID_HANDLE, "got a kernel of another device"));
    }
    let Kind::Kernel { module, name, parameters } = &driver.objects[&kernel].kind else {
        return Err(INVALID_HANDLE);
    };
    let (grid, block, _) = launch.shape;
    let threads: u64 = block.iter().map(|size| u64::from(*size)).product();
    if grid.contains(&0)
        || grid[0] > i32::MAX as u32
        || grid[1].max(grid[2]) > 65535
        || !(1..=1024).contains(&threads)
    {
        return Err(INVALID_VALUE);
    }
    let (module, mut launch, mut touches) =
        (*module, Launch { kernel: name.clone(), ..launch }, Vec::new());
    for (index, (name, size)) in parameters.iter().enumerate() {
        // SAFETY: the caller passes a value of each parameter's size.
        let value = unsafe { std::slice::from_raw_parts(*values.add(index), *size) };
        launch.arguments.push(value.to_vec());
        for (prefix, touch) in [("read_", Touch::Read), ("write_", Touch::Write)] {
            let addresses = value.chunks(8).filter(|_| name.starts_with(prefix));
            touches.extend(
                addresses
                    .map(|address| (u64::from_ne_bytes(address.try_into().unwrap()), 1, touch)),
            );
        }
    }
    touches.retain(|touch| touch.0 != 0);
    touches.iter().try_for_each(|touch| super::copy::require_local(driver, touch.0, stream))?;
    let clock = driver.enqueue(stream, &touches, Box::new(|_| ()))?;
    if let Kind::Module { launches, .. } = &mut driver.object(module)?.kind {
        launches.join(&clock);
    }
    driver.launches.push(launch);
    Ok(())
}

functions! {
    fn cuModuleLoadDataEx(
        driver, module: &mut Handle, image: *const c_char, _count: u32, _options: usize, _values: usize
    ) since 2010 {
        let (device, text) = (driver.current_device()?, text(image));
        if ptx_version(&text) > Some(newest_ptx(driver)) {
            return Err(UNSUPPORTED_PTX_VERSION);
        }
        *module = driver.create(device, Kind::Module { text, launches: Clock::default() });
        Ok(())
    }

    fn cuModuleUnload(driver, module: Handle) since 2000 {
        driver.in_context(module)?;
        if let Kind::Module { launches, .. } = driver.objects.remove(&module).unwrap().kind
            && !driver.timeline.is_done(&launches)
        {
            return Err(driver.misuse(INVALID_VALUE, "came while a kernel may be running"));
        }
        Ok(())
    }

    fn cuModuleGetFunction(driver, kernel: &mut Handle, module: Handle, name: *const c_char) since 2000 {
        let (name, object) = (text(name), driver.in_context(module)?);
        let Kind::Module { text, .. } = &object.kind else { return Err(INVALID_HANDLE) };
        let (device, parameters) = (object.device, parameters(text, &name).ok_or(NOT_FOUND)?);
        *kernel = driver.create(device, Kind::Kernel { module, name, parameters });
        Ok(())
    }

    fn cuFuncGetParamInfo(driver, kernel: Handle, index: usize, _offset: usize, size: &mut usize) since 12040 {
        let Kind::Kernel { parameters, .. } = &driver.in_context(kernel)?.kind else { return Err(INVALID_HANDLE) };
        *size = parameters.get(index).ok_or(INVALID_VALUE)?.1;
        Ok(())
    }

    fn cuLaunchKernel(
        driver, kernel: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32,
        stream: Handle, values: *const *const u8, _extra: usize
    ) since 4000 {
        let shape = ([gx, gy, gz], [bx, by, bz], shared);
        launch(driver, kernel, Launch { kernel: String::new(), shape, arguments: Vec::new() }, stream, values)
    }
}
