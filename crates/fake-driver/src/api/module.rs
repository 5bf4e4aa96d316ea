//! Modules and launches.

use std::ffi::{CStr, c_char};

use crate::driver::{Driver, Kind, Launch};
use crate::memory::{Origin, Touch};
use crate::status::*;
use crate::timeline::{Clock, Handle};

const ATTRIBUTE_COOPERATIVE: u32 = 2;
const ATTRIBUTE_CLUSTER_DIMENSION: u32 = 4;
const COOPERATIVE_LAUNCH_TOO_LARGE: u32 = 720;
const INVALID_CLUSTER_SIZE: u32 = 912;
const MAX_DYNAMIC_SHARED: u32 = 8;

/// A `CUlaunchConfig`.
#[repr(C)]
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    stream: Handle,
    /// Each `CUlaunchAttribute` is an id, padding, and 64 bytes of value.
    options: *const [i32; 18],
    count: u32,
}

/// How many blocks a multiprocessor runs at once.
fn blocks_per_multiprocessor(threads: u32) -> u32 {
    (2048 / threads.max(1)).min(32)
}

fn shared_limit(driver: &mut Driver, kernel: Handle) -> Outcome<&mut u32> {
    match &mut driver.object_in_current_context(kernel)?.kind {
        Kind::Kernel { shared, .. } => Ok(shared),
        _ => Err(INVALID_HANDLE),
    }
}

fn read_c_string(pointer: *const c_char) -> String {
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
        let name = declaration.split_whitespace().last()?;
        let bits =
            declaration.split_whitespace().find_map(|word| word.get(2..)?.parse::<usize>().ok())?;
        let (name, count) =
            name.strip_suffix(']').and_then(|name| name.split_once('[')).unwrap_or((name, "1"));
        Some((name.to_owned(), bits / 8 * count.parse::<usize>().ok()?))
    };
    Some(list.split(',').filter_map(parameter).collect())
}

pub fn check_options(launch: &Launch) -> Outcome {
    let (grid, block, _) = launch.shape;
    for (id, value) in &launch.options {
        let cluster = value.map(i32::unsigned_abs);
        let divides_grid = || grid.iter().zip(cluster).all(|(grid, cluster)| grid % cluster == 0);
        let blocks: u64 = grid.iter().map(|size| u64::from(*size)).product();
        match *id {
            ATTRIBUTE_CLUSTER_DIMENSION
                if !divides_grid() || cluster.iter().product::<u32>() > 8 =>
            {
                return Err(INVALID_CLUSTER_SIZE);
            }
            ATTRIBUTE_COOPERATIVE
                if blocks > 132 * u64::from(blocks_per_multiprocessor(block.iter().product())) =>
            {
                return Err(COOPERATIVE_LAUNCH_TOO_LARGE);
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn launch(
    driver: &mut Driver,
    kernel: Handle,
    launch: Launch,
    stream: Handle,
    values: *const *const u8,
) -> Outcome {
    if driver.object(kernel)?.device != driver.stream_device(stream)? {
        return Err(driver.record_violation(INVALID_HANDLE, "got a kernel of another device"));
    }
    let Kind::Kernel { module, name, parameters, shared } = &driver.objects[&kernel].kind else {
        return Err(INVALID_HANDLE);
    };
    let (grid, block, shared_bytes) = launch.shape;
    let threads: u64 = block.iter().map(|size| u64::from(*size)).product();
    if grid.contains(&0)
        || grid[0] > i32::MAX as u32
        || grid[1].max(grid[2]) > 65535
        || !(1..=1024).contains(&threads)
        || block[2] > 64
        || shared_bytes > *shared
    {
        return Err(INVALID_VALUE);
    }
    check_options(&launch)?;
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
    if let Some(at) = parameters.iter().position(|(name, _)| name == "touched_bytes") {
        let bytes = usize::from_ne_bytes(launch.arguments[at][..].try_into().unwrap());
        touches.iter_mut().for_each(|touch| touch.1 = bytes);
    }
    touches.retain(|touch| touch.0 != 0);
    touches
        .iter()
        .try_for_each(|touch| super::copy::require_local(driver, (touch.0, touch.1), stream))?;
    let clock = driver.enqueue(stream, &touches, Box::new(|_| ()))?;
    driver.record_launch(stream, module, launch, &clock)
}

functions! {
    fn cuModuleLoadDataEx(
        driver, module: &mut Handle, image: *const c_char, _count: u32, _options: usize, _values: usize
    ) since 2010 {
        let (device, text) = (driver.current_device()?, read_c_string(image));
        if ptx_version(&text) > Some(newest_ptx(driver)) {
            return Err(UNSUPPORTED_PTX_VERSION);
        }
        *module = driver.create(device, Kind::Module { text, launches: Clock::default(), variables: Default::default() });
        Ok(())
    }

    fn cuModuleUnload(driver, module: Handle) since 2000 {
        driver.object_in_current_context(module)?;
        let Kind::Module { launches, variables, .. } = driver.objects.remove(&module).unwrap().kind else { return Err(INVALID_HANDLE) };
        if !driver.timeline.is_done(&launches) {
            return Err(driver.record_violation(INVALID_VALUE, "came while a kernel may be running"));
        }
        variables.into_values().try_for_each(|address| super::memory::free_now(driver, address))
    }

    fn cuModuleGetFunction(driver, kernel: &mut Handle, module: Handle, name: *const c_char) since 2000 {
        let (name, object) = (read_c_string(name), driver.object_in_current_context(module)?);
        let Kind::Module { text, .. } = &object.kind else { return Err(INVALID_HANDLE) };
        let (device, parameters) = (object.device, parameters(text, &name).ok_or(NOT_FOUND)?);
        *kernel = driver.create(device, Kind::Kernel { module, name, parameters, shared: 48 << 10 });
        Ok(())
    }

    // The fake finds only variables that are declared as `.b8 name[size]`.
    fn cuModuleGetGlobal(driver, address: &mut u64, size: &mut usize, module: Handle, name: *const c_char) since 3020 {
        let (name, device) = (read_c_string(name), driver.object_in_current_context(module)?.device);
        let object = driver.objects.get_mut(&module).unwrap();
        let Kind::Module { text, variables, .. } = &mut object.kind else { return Err(INVALID_HANDLE) };
        let declared = text.split_once(&format!(".b8 {name}[")).ok_or(NOT_FOUND)?.1;
        *size = declared.split(']').next().unwrap().parse().unwrap();
        *address = *variables.entry(name).or_insert_with(|| driver.memory.allocate(device, Origin::Allocated, *size));
        Ok(())
    }

    fn cuFuncGetParamInfo(driver, kernel: Handle, index: usize, offset: &mut usize, size: &mut usize) since 12040 {
        let Kind::Kernel { parameters, .. } = &driver.object_in_current_context(kernel)?.kind else { return Err(INVALID_HANDLE) };
        *size = parameters.get(index).ok_or(INVALID_VALUE)?.1;
        // Each is taken to be aligned to its size, or to 8 bytes at most.
        let aligned = |at: usize, size: usize| at.next_multiple_of(size.next_power_of_two().min(8));
        *offset = aligned(parameters[..index].iter().fold(0, |at, (_, size)| aligned(at, *size) + size), *size);
        Ok(())
    }

    fn cuFuncGetModule(driver, result: &mut Handle, kernel: Handle) since 11000 {
        let Kind::Kernel { module, .. } = &driver.object_in_current_context(kernel)?.kind else { return Err(INVALID_HANDLE) };
        *result = *module;
        Ok(())
    }

    fn cuFuncGetName(driver, result: &mut *const c_char, kernel: Handle) since 12030 {
        let Kind::Kernel { name, .. } = &driver.object_in_current_context(kernel)?.kind else { return Err(INVALID_HANDLE) };
        *result = std::ffi::CString::new(name.as_str()).unwrap().into_raw();
        Ok(())
    }

    fn cuLaunchKernel(
        driver, kernel: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32,
        stream: Handle, values: *const *const u8, _extra: usize
    ) since 4000 {
        let shape = ([gx, gy, gz], [bx, by, bz], shared);
        launch(driver, kernel, Launch { shape, ..Launch::default() }, stream, values)
    }

    fn cuLaunchKernelEx(driver, config: &LaunchConfig, kernel: Handle, values: *const *const u8, _extra: usize) since 11060 {
        // SAFETY: the caller passes `config.count` launch attributes.
        let options = unsafe { std::slice::from_raw_parts(config.options, config.count as usize) };
        let options = options.iter().map(|words| (words[0] as u32, [words[2], words[3], words[4]])).collect();
        let shape = (config.grid, config.block, config.shared);
        launch(driver, kernel, Launch { shape, options, ..Launch::default() }, config.stream, values)
    }

    fn cuLaunchHostFunc(driver, stream: Handle, function: extern "C" fn(usize), data: usize) since 10000 {
        driver.enqueue(stream, &[], Box::new(move |_| function(data))).map(drop)
    }

    fn cuFuncGetAttribute(driver, value: &mut u32, attribute: u32, kernel: Handle) since 2020 {
        let shared = *shared_limit(driver, kernel)?;
        *value = match attribute {
            0 => 1024,
            MAX_DYNAMIC_SHARED => shared,
            _ => 0,
        };
        Ok(())
    }

    fn cuFuncSetAttribute(driver, kernel: Handle, attribute: u32, value: u32) since 9000 {
        if attribute != MAX_DYNAMIC_SHARED || value > 227 << 10 {
            return Err(INVALID_VALUE);
        }
        *shared_limit(driver, kernel)? = value;
        Ok(())
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(driver, blocks: &mut u32, kernel: Handle, threads: u32, _shared: usize) since 6050 {
        *blocks = blocks_per_multiprocessor(threads);
        driver.object_in_current_context(kernel).map(drop)
    }

    fn cuOccupancyMaxPotentialClusterSize(driver, blocks: &mut u32, kernel: Handle, _config: &LaunchConfig) since 11070 {
        *blocks = 8;
        driver.object_in_current_context(kernel).map(drop)
    }
}
