//! Virtual memory management: reservations, physical memory on a device or the host, and mappings.

use super::device::are_peers;
use super::memory::free_bytes;
use crate::driver::Driver;
use crate::memory::{Block, HOST, Origin, PAGE_BYTES};
use crate::status::*;
use crate::timeline::Handle;

const ACCESS_NONE: u32 = 0;
const ACCESS_READ_WRITE: u32 = 3;

/// Memory from `cuMemCreate`, which lasts until it is released and no longer mapped.
pub struct PhysicalMemory {
    pub device: usize,
    pub len: usize,
    /// The types of handle that it can be exported as.
    pub handle_types: u32,
    /// Its creation and its imports, less its releases.
    pub references: usize,
    pub mappings: usize,
}

impl PhysicalMemory {
    pub fn create(driver: &mut Driver, device: usize, len: usize, handle_types: u32) -> Handle {
        let handle = driver.memory.new_device_address(len) as Handle;
        *driver.memory.used.entry(device).or_default() += len;
        let memory = Self { device, len, handle_types, references: 1, mappings: 0 };
        driver.physical_memory.insert(handle, memory);
        handle
    }
}

/// The device that a `CUmemLocation` names, or `HOST`.
fn location(driver: &mut Driver, kind: u32, id: u32) -> Outcome<usize> {
    match (kind, id as usize) {
        (1, device) if device < driver.config.devices => Ok(device),
        (2, _) if driver.config.version >= (13, 0) => Ok(HOST),
        (3, 0) if driver.config.version >= (12, 2) => Ok(HOST),
        _ => Err(driver.record_violation(INVALID_VALUE, "got a location that this driver lacks")),
    }
}

pub fn require_whole_pages(driver: &mut Driver, address: u64, bytes: usize) -> Outcome {
    if bytes == 0 || !(address as usize | bytes).is_multiple_of(PAGE_BYTES) {
        return Err(driver.record_violation(INVALID_VALUE, "of part of a page"));
    }
    Ok(())
}

pub fn unreleased(driver: &mut Driver, handle: Handle) -> Outcome<&mut PhysicalMemory> {
    if driver.physical_memory.get(&handle).is_none_or(|memory| memory.references == 0) {
        return Err(driver.record_violation(INVALID_HANDLE, "got a dead handle"));
    }
    Ok(driver.physical_memory.get_mut(&handle).unwrap())
}

pub fn give_back_if_unused(driver: &mut Driver, handle: Handle) {
    let PhysicalMemory { device, len, references, mappings, .. } = driver.physical_memory[&handle];
    if references == 0 && mappings == 0 {
        driver.physical_memory.remove(&handle);
        driver.memory.give_back(device, handle as u64..(handle + len) as u64);
    }
}

/// The addresses of the mappings that make up a range, which must have no hole and cut none.
fn whole_mappings(driver: &mut Driver, address: u64, bytes: usize) -> Outcome<Vec<u64>> {
    let (mut at, mut starts) = (address, Vec::new());
    while at < address + bytes as u64
        && let Some(block) = driver.memory.blocks.get(&at).filter(|block| block.is_mapping())
    {
        starts.push(at);
        at += block.len as u64;
    }
    if bytes == 0 || at != address + bytes as u64 {
        return Err(
            driver.record_violation(INVALID_VALUE, "got a range that is not whole mappings")
        );
    }
    Ok(starts)
}

fn set_access(driver: &mut Driver, address: u64, accessor: usize, flags: u32) -> Outcome {
    let block = &driver.memory.blocks[&address];
    let (owner, physical) = (block.device, block.physical_range());
    if owner != HOST && owner != accessor && (accessor == HOST || !are_peers(owner, accessor)) {
        return Err(INVALID_DEVICE);
    }
    if ![ACCESS_NONE, ACCESS_READ_WRITE].contains(&flags) {
        return Err(INVALID_VALUE);
    }
    if accessor == HOST && flags == ACCESS_READ_WRITE && !block.accessors.contains(&HOST) {
        if driver.memory.contents.is_on_host(physical.start) {
            let what = "gave the CPU a second address for memory, which the fake cannot do";
            return Err(driver.record_violation(NOT_SUPPORTED, what));
        }
        driver.memory.contents.move_to_host(physical, address);
    }
    let accessors = &mut driver.memory.blocks.get_mut(&address).unwrap().accessors;
    accessors.retain(|other| *other != accessor);
    accessors.extend((flags == ACCESS_READ_WRITE).then_some(accessor));
    Ok(())
}

functions! {
    fn cuMemGetAllocationGranularity(_, bytes: &mut usize, _properties: usize, _option: u32) since 10020 {
        *bytes = PAGE_BYTES;
        Ok(())
    }

    fn cuMemAddressReserve(driver, address: &mut u64, bytes: usize, alignment: usize, _at: u64, _flags: u64) since 10020 {
        require_whole_pages(driver, 0, bytes)?;
        if alignment != 0 && !alignment.is_power_of_two() {
            return Err(driver.record_violation(INVALID_VALUE, "got an alignment that is no power of two"));
        }
        *address = driver.memory.new_mappable_address(bytes, alignment.max(PAGE_BYTES)).ok_or(OUT_OF_MEMORY)?;
        driver.memory.reservations.insert(*address, bytes);
        Ok(())
    }

    fn cuMemAddressFree(driver, address: u64, bytes: usize) since 10020 {
        if driver.memory.reservations.get(&address) != Some(&bytes) {
            return Err(driver.record_violation(INVALID_VALUE, "got a range that is not a reservation"));
        }
        if driver.memory.blocks.range(address..address + bytes as u64).next().is_some() {
            return Err(driver.record_violation(INVALID_VALUE, "came while memory is mapped there"));
        }
        driver.memory.reservations.remove(&address);
        Ok(())
    }

    // `properties` is the start of a CUmemAllocationProp: the allocation type, the handle types, and
    // the location's type and id. The handle is the memory's physical address.
    fn cuMemCreate(driver, handle: &mut Handle, bytes: usize, properties: &[u32; 4], _flags: u64) since 10020 {
        let device = location(driver, properties[2], properties[3])?;
        require_whole_pages(driver, 0, bytes)?;
        if bytes > free_bytes(driver, device) {
            return Err(OUT_OF_MEMORY);
        }
        *handle = PhysicalMemory::create(driver, device, bytes, properties[1]);
        Ok(())
    }

    fn cuMemRelease(driver, handle: Handle) since 10020 {
        unreleased(driver, handle)?.references -= 1;
        give_back_if_unused(driver, handle);
        Ok(())
    }

    fn cuMemMap(driver, address: u64, bytes: usize, offset: usize, handle: Handle, _flags: u64) since 10020 {
        let PhysicalMemory { device, len, .. } = *unreleased(driver, handle)?;
        require_whole_pages(driver, address, bytes)?;
        if (offset, bytes) != (0, len) {
            return Err(driver.record_violation(NOT_SUPPORTED, "got part of a handle's memory"));
        }
        let end = address + bytes as u64;
        let is_reserved = driver.memory.reservation(address).is_some_and(|range| end <= range.end);
        let last_before_end = driver.memory.blocks.range(..end).next_back();
        if !is_reserved || last_before_end.is_some_and(|(start, block)| start + block.len as u64 > address) {
            return Err(driver.record_violation(INVALID_VALUE, "got addresses that are mapped, or not reserved"));
        }
        driver.memory.blocks.insert(address, Block::new(device, Origin::Mapped, bytes, handle as u64));
        unreleased(driver, handle).map(|memory| memory.mappings += 1)
    }

    // A CUmemAccessDesc is a location's type and id, and the flags.
    fn cuMemSetAccess(driver, address: u64, bytes: usize, descriptions: *const [u32; 3], count: usize) since 10020 {
        let mappings = whole_mappings(driver, address, bytes)?;
        // SAFETY: the caller passes `count` descriptions.
        for [kind, id, flags] in unsafe { std::slice::from_raw_parts(descriptions, count) } {
            let accessor = location(driver, *kind, *id)?;
            mappings.iter().try_for_each(|mapping| set_access(driver, *mapping, accessor, *flags))?;
        }
        Ok(())
    }

    fn cuMemUnmap(driver, address: u64, bytes: usize) since 10020 {
        let mappings = whole_mappings(driver, address, bytes)?;
        if !mappings.iter().all(|mapping| driver.timeline.host.covers(&driver.memory.blocks[mapping].uses)) {
            return Err(driver.record_violation(INVALID_VALUE, "came before the host waited for the memory's work"));
        }
        for mapping in mappings {
            let block = driver.memory.blocks.remove(&mapping).unwrap();
            if block.accessors.contains(&HOST) {
                driver.memory.contents.discard(block.physical_range());
            }
            driver.physical_memory.get_mut(&(block.physical as Handle)).unwrap().mappings -= 1;
            give_back_if_unused(driver, block.physical as Handle);
        }
        Ok(())
    }
}
