//! Pinned, registered and managed memory, all of which the fake keeps in host memory.

use super::memory::{free_bytes, free_now};
use crate::driver::Driver;
use crate::memory::{Block, HOST, Origin, Touch};
use crate::status::*;
use crate::timeline::Handle;

const HOST_MEMORY_ALREADY_REGISTERED: u32 = 712;

/// A `CUmemLocation`: its type and its id.
#[derive(Clone, Copy)]
#[repr(C)]
struct Location(u32, i32);

fn allocate(driver: &mut Driver, address: &mut u64, origin: Origin, bytes: usize) -> Outcome {
    driver.current_device()?;
    *address = (bytes <= free_bytes(driver, HOST))
        .then(|| driver.memory.allocate(HOST, origin, bytes))
        .ok_or(OUT_OF_MEMORY)?;
    Ok(())
}

/// Where devices see registered memory: elsewhere than the host does, if a test has said so.
fn registered_address(driver: &Driver, host_address: u64) -> u64 {
    const CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM: u32 = 91;
    const PAST_HOST_ADDRESSES: u64 = 1 << 58;
    match driver.attributes.get(&CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) {
        Some(0) => host_address + PAST_HOST_ADDRESSES,
        _ => host_address,
    }
}

fn record_hint(driver: &mut Driver, advice: u32, location: Location, bytes: usize) -> Outcome {
    driver.current_device()?;
    driver.hints.push([advice, location.0, location.1 as u32, bytes as u32, 0, 0]);
    Ok(())
}

fn prefetch(
    driver: &mut Driver,
    range: (u64, usize, Touch),
    location: Location,
    stream: Handle,
) -> Outcome {
    driver.enqueue(stream, &[range], Box::new(|_| ()))?;
    record_hint(driver, 0, location, range.1)
}

/// Each location applies from the range at its index in `starts` until the next one does.
fn prefetch_batch(
    driver: &mut Driver,
    (addresses, sizes, count): (*const u64, *const usize, usize),
    (locations, starts, location_count): (*const Location, *const usize, usize),
    touch: Touch,
    stream: Handle,
) -> Outcome {
    // SAFETY: the caller's arrays have these lengths.
    let (addresses, sizes, locations, starts) = unsafe {
        use std::slice::from_raw_parts as list;
        (
            list(addresses, count),
            list(sizes, count),
            list(locations, location_count),
            list(starts, location_count),
        )
    };
    let are_in_order = starts.first() == Some(&0) && starts.is_sorted_by(|a, b| a < b);
    if !are_in_order || starts[location_count - 1] >= count || sizes.contains(&0) {
        return Err(driver.record_violation(INVALID_VALUE, "got wrong indices, or an empty range"));
    }
    (0..count).try_for_each(|at| {
        let location = locations[starts.partition_point(|start| *start <= at) - 1];
        prefetch(driver, (addresses[at], sizes[at], touch), location, stream)
    })
}

/// Converts the device argument of the signatures before CUDA 12.2, where -1 is `CU_DEVICE_CPU`.
fn location_of_device(device: i32) -> Location {
    if device == -1 { Location(2, 0) } else { Location(1, device) }
}

functions! {
    fn cuMemHostAlloc(driver, address: &mut u64, bytes: usize, _flags: u32) since 2020 {
        allocate(driver, address, Origin::Allocated, bytes)
    }

    fn cuMemAllocManaged(driver, address: &mut u64, bytes: usize, _flags: u32) since 6000 {
        allocate(driver, address, Origin::Managed, bytes)
    }

    fn cuMemFreeHost(driver, address: u64) since 2000 {
        free_now(driver, address)
    }

    fn cuMemHostRegister(driver, host_address: u64, bytes: usize, _flags: u32) since 6050 {
        driver.current_device()?;
        let address = registered_address(driver, host_address);
        let last_before_end = driver.memory.blocks.range(..address + bytes as u64).next_back();
        if last_before_end.is_some_and(|(start, block)| start + block.len as u64 > address) {
            return Err(HOST_MEMORY_ALREADY_REGISTERED);
        }
        driver.memory.blocks.insert(address, Block::new(HOST, Origin::Registered, bytes, host_address));
        Ok(())
    }

    fn cuMemHostGetDevicePointer(driver, result: &mut u64, address: u64, _flags: u32) since 3020 {
        *result = registered_address(driver, address);
        Ok(())
    }

    fn cuMemHostUnregister(driver, address: u64) since 4000 {
        let address = registered_address(driver, address);
        free_now(driver, address)?;
        driver.memory.blocks.remove(&address);
        Ok(())
    }

    fn cuMemAdvise(driver, _address: u64, bytes: usize, advice: u32, device: i32) since 8000 {
        record_hint(driver, advice, location_of_device(device), bytes)
    }

    fn cuMemAdvise(driver, _address: u64, bytes: usize, advice: u32, location: Location) since 12020 {
        record_hint(driver, advice, location, bytes)
    }

    fn cuMemPrefetchAsync(driver, address: u64, bytes: usize, device: i32, stream: Handle) since 8000 {
        prefetch(driver, (address, bytes, Touch::Read), location_of_device(device), stream)
    }

    fn cuMemPrefetchAsync(
        driver, address: u64, bytes: usize, location: Location, _flags: u32, stream: Handle
    ) since 12020 {
        prefetch(driver, (address, bytes, Touch::Read), location, stream)
    }

    fn cuMemPrefetchBatchAsync(
        driver, addresses: *const u64, sizes: *const usize, count: usize, locations: *const Location,
        starts: *const usize, location_count: usize, _flags: u64, stream: Handle
    ) since 13000 {
        prefetch_batch(driver, (addresses, sizes, count), (locations, starts, location_count), Touch::Read, stream)
    }

    fn cuMemDiscardAndPrefetchBatchAsync(
        driver, addresses: *const u64, sizes: *const usize, count: usize, locations: *const Location,
        starts: *const usize, location_count: usize, _flags: u64, stream: Handle
    ) since 13000 {
        prefetch_batch(driver, (addresses, sizes, count), (locations, starts, location_count), Touch::Write, stream)
    }
}
