//! Devices and contexts.

use crate::driver::{CONTEXTS, Driver, context_of};
use crate::status::*;
use crate::timeline::Handle;

const PEER_ACCESS_UNSUPPORTED: u32 = 217;
const PEER_ACCESS_ALREADY_ENABLED: u32 = 704;

fn device(driver: &Driver, device: i32) -> Outcome<usize> {
    usize::try_from(device)
        .ok()
        .filter(|device| *device < driver.config.devices)
        .ok_or(INVALID_DEVICE)
}

/// Only devices 0 and 1 are peers of each other.
pub fn are_peers(device: usize, other: usize) -> bool {
    device + other == 1
}

/// What `cuDeviceGetAttribute` reports for a `CUdevice_attribute` that the test has not set.
///
/// Like some real drivers, the fake gives 0 for an id that it does not know, rather than an error.
fn default_attribute(id: u32) -> i32 {
    match id {
        1 => 1024,       // MAX_THREADS_PER_BLOCK
        2 => 1024,       // MAX_BLOCK_DIM_X
        3 => 1024,       // MAX_BLOCK_DIM_Y
        4 => 64,         // MAX_BLOCK_DIM_Z
        5 => i32::MAX,   // MAX_GRID_DIM_X
        6 => 65535,      // MAX_GRID_DIM_Y
        7 => 65535,      // MAX_GRID_DIM_Z
        8 => 48 << 10,   // MAX_SHARED_MEMORY_PER_BLOCK
        10 => 32,        // WARP_SIZE
        14 => 512,       // TEXTURE_ALIGNMENT
        16 => 132,       // MULTIPROCESSOR_COUNT
        51 => 32,        // TEXTURE_PITCH_ALIGNMENT
        55 => 32768,     // MAXIMUM_SURFACE1D_WIDTH
        56 => 131072,    // MAXIMUM_SURFACE2D_WIDTH
        57 => 65536,     // MAXIMUM_SURFACE2D_HEIGHT
        58 => 16384,     // MAXIMUM_SURFACE3D_WIDTH
        59 => 16384,     // MAXIMUM_SURFACE3D_HEIGHT
        60 => 16384,     // MAXIMUM_SURFACE3D_DEPTH
        61 => 32768,     // MAXIMUM_SURFACE1D_LAYERED_WIDTH
        62 => 2048,      // MAXIMUM_SURFACE1D_LAYERED_LAYERS
        63 => 32768,     // MAXIMUM_SURFACE2D_LAYERED_WIDTH
        64 => 32768,     // MAXIMUM_SURFACE2D_LAYERED_HEIGHT
        65 => 2048,      // MAXIMUM_SURFACE2D_LAYERED_LAYERS
        66 => 32768,     // MAXIMUM_SURFACECUBEMAP_WIDTH
        67 => 32768,     // MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH
        68 => 2046,      // MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS
        69 => 1 << 28,   // MAXIMUM_TEXTURE1D_LINEAR_WIDTH
        70 => 131072,    // MAXIMUM_TEXTURE2D_LINEAR_WIDTH
        71 => 65000,     // MAXIMUM_TEXTURE2D_LINEAR_HEIGHT
        72 => 2097120,   // MAXIMUM_TEXTURE2D_LINEAR_PITCH
        73 => 32768,     // MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH
        74 => 32768,     // MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT
        77 => 32768,     // MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH
        83 => 1,         // MANAGED_MEMORY
        89 => 1,         // CONCURRENT_MANAGED_ACCESS
        91 => 1,         // CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
        95 => 1,         // COOPERATIVE_LAUNCH
        97 => 227 << 10, // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        99 => 1,         // HOST_REGISTER_SUPPORTED
        102 => 1,        // VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED
        103 => 1,        // HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
        113 => 1,        // READ_ONLY_HOST_REGISTER_SUPPORTED
        114 => 1,        // TIMELINE_SEMAPHORE_INTEROP_SUPPORTED
        120 => 1,        // CLUSTER_LAUNCH
        125 => 1,        // IPC_EVENT_SUPPORTED
        127 => 1,        // TENSOR_MAP_ACCESS_SUPPORTED
        128 => 1,        // HANDLE_TYPE_FABRIC_SUPPORTED
        131 => -1,       // NUMA_ID
        132 => 1,        // MULTICAST_SUPPORTED
        134 => -1,       // HOST_NUMA_ID
        142 => 1,        // HOST_NUMA_MEMORY_POOLS_SUPPORTED
        144 => 1,        // HOST_MEMORY_POOLS_SUPPORTED
        149 => 2,        // LOCALITY_DOMAIN_COUNT
        _ => 0,
    }
}

functions! {
    fn cuInit(driver, _flags: u32) since 2000 {
        crate::faults::install_fork_handler();
        driver.is_initialized = driver.config.devices > 0;
        if driver.is_initialized { Ok(()) } else { Err(NO_DEVICE) }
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
            75 => driver.config.arch.0, // COMPUTE_CAPABILITY_MAJOR
            76 => driver.config.arch.1, // COMPUTE_CAPABILITY_MINOR
            115 => driver.config.pools.into(), // MEMORY_POOLS_SUPPORTED
            // HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
            141 if !driver.attributes.contains_key(&141) => (driver.config.version >= (12, 9)).into(),
            other => driver.attributes.get(&other).copied().unwrap_or_else(|| default_attribute(other)),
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

    fn cuDeviceCanAccessPeer(_, can: &mut i32, ordinal: i32, peer: i32) since 4000 {
        *can = are_peers(ordinal as usize, peer as usize).into();
        Ok(())
    }

    fn cuCtxEnablePeerAccess(driver, peer_context: Handle, _flags: u32) since 4000 {
        let pair = (driver.current_device()?, peer_context - context_of(0));
        if !are_peers(pair.0, pair.1) {
            return Err(PEER_ACCESS_UNSUPPORTED);
        }
        if driver.peer_access.contains(&pair) {
            return Err(PEER_ACCESS_ALREADY_ENABLED);
        }
        driver.peer_access.push(pair);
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
        super::memory::see_frees(driver, |_, owner| owner == device);
        Ok(())
    }
}
