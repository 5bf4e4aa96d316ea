//! Exporting and importing physical memory, and multicast objects. As in `ipc`, one process can
//! play both parts. Unlike a real one, an open file descriptor keeps no memory alive.

use std::collections::BTreeMap;

use super::exported_file::{descriptor_of, object_of};
use super::virtual_memory::{PhysicalMemory, give_back_if_unused, require_whole_pages, unreleased};
use crate::Fake;
use crate::driver::{self, Driver};
use crate::memory::PAGE_BYTES;
use crate::status::*;
use crate::timeline::Handle;

const FILE_DESCRIPTOR: u32 = 1;
/// More than a page, so that a test sees which of the two a size was rounded to.
const MULTICAST_GRANULARITY: usize = 2 * PAGE_BYTES;

/// What the fake knows of objects that are shared with other APIs and processes.
#[derive(Default)]
pub struct Sharing {
    teams: BTreeMap<Handle, Team>,
    pub(super) external: super::external::State,
    pub(super) opengl: super::opengl::State,
}

struct Team {
    members: usize,
    /// Each device that was added, and the memory that is bound for it.
    added: BTreeMap<usize, Option<Handle>>,
}

/// A `CUmulticastObjectProp`: the number of devices, the size, the handle types and the flags.
#[repr(C)]
struct TeamProperties(u32, usize, u64, u64);

fn team(driver: &mut Driver, object: Handle) -> Outcome<&mut Team> {
    unreleased(driver, object)?;
    driver.sharing.teams.get_mut(&object).ok_or(INVALID_VALUE)
}

functions! {
    fn cuMemExportToShareableHandle(driver, exported: *mut u8, handle: Handle, kind: u32, _flags: u64) since 10020 {
        if unreleased(driver, handle)?.handle_types & kind == 0 {
            return Err(driver.record_violation(INVALID_VALUE, "got memory that was not made for that"));
        }
        // SAFETY: the caller has room for a descriptor, or for the 64 bytes of a fabric handle.
        unsafe {
            match kind {
                FILE_DESCRIPTOR => exported.cast::<i32>().write(descriptor_of(handle as u64)?),
                _ => exported.cast::<[Handle; 8]>().write_unaligned([handle; 8]),
            }
        }
        Ok(())
    }

    fn cuMemImportFromShareableHandle(driver, handle: &mut Handle, exported: *const Handle, kind: u32) since 10020 {
        *handle = match kind {
            FILE_DESCRIPTOR => object_of(exported.addr() as i32)? as Handle,
            // SAFETY: the caller passes the 64 bytes of a fabric handle.
            _ => unsafe { exported.add(7).read_unaligned() },
        };
        driver.physical_memory.get_mut(handle).ok_or(INVALID_VALUE).map(|memory| memory.references += 1)
    }

    fn cuMulticastGetGranularity(_, bytes: &mut usize, _properties: usize, _option: u32) since 12010 {
        *bytes = MULTICAST_GRANULARITY;
        Ok(())
    }

    // The object is physical memory that nothing uses, so that it can be mapped and released.
    fn cuMulticastCreate(driver, object: &mut Handle, properties: &TeamProperties) since 12010 {
        let (device, TeamProperties(members, len, handle_types, _)) = (driver.current_device()?, properties);
        require_whole_pages(driver, 0, *len)?;
        if !len.is_multiple_of(MULTICAST_GRANULARITY) {
            return Err(driver.record_violation(INVALID_VALUE, "got a size that is not rounded"));
        }
        *object = PhysicalMemory::create(driver, device, *len, *handle_types as u32);
        driver.sharing.teams.insert(*object, Team { members: *members as usize, added: BTreeMap::new() });
        Ok(())
    }

    fn cuMulticastAddDevice(driver, object: Handle, device: i32) since 12010 {
        let team = team(driver, object)?;
        if team.added.len() == team.members || team.added.insert(device as usize, None).is_some() {
            return Err(driver.record_violation(INVALID_VALUE, "got a device twice, or one too many"));
        }
        Ok(())
    }

    fn cuMulticastBindMem(driver, object: Handle, at: usize, handle: Handle, from: usize, bytes: usize, _flags: u64) since 12010 {
        let PhysicalMemory { device, len, handle_types, .. } = *unreleased(driver, handle)?;
        let PhysicalMemory { len: team_len, handle_types: team_types, .. } = *unreleased(driver, object)?;
        let team = team(driver, object)?;
        let what = match team.added.get(&device) {
            _ if team.added.len() < team.members => "would block until the team is complete",
            _ if at + bytes > team_len || from + bytes > len => "got a range that is too long",
            _ if team_types != 0 && handle_types == 0 => "got private memory for a shared team",
            Some(None) => {
                team.added.insert(device, Some(handle));
                return unreleased(driver, handle).map(|memory| memory.mappings += 1);
            }
            _ => "got memory of a device that is bound, or not a member",
        };
        Err(driver.record_violation(INVALID_VALUE, what))
    }

    fn cuMulticastUnbind(driver, object: Handle, device: i32, at: usize, bytes: usize) since 12010 {
        let bound = team(driver, object)?.added.get_mut(&(device as usize)).and_then(Option::take);
        let Some(handle) = bound.filter(|handle| (at, bytes) == (0, driver.physical_memory[handle].len)) else {
            return Err(driver.record_violation(INVALID_VALUE, "got a range that is not bound"));
        };
        driver.physical_memory.get_mut(&handle).unwrap().mappings -= 1;
        give_back_if_unused(driver, handle);
        Ok(())
    }
}

impl Fake {
    /// Stores a word at once, as a kernel on `device` would by `multimem.st`.
    pub fn store_by_multicast(&self, device: usize, address: u64, word: u32) {
        driver::with(|driver| {
            super::check_reach(driver, device, address, size_of::<u32>()).unwrap();
            let (start, block) = driver.memory.block(address).unwrap();
            let team = &driver.sharing.teams[&(block.physical as Handle)];
            for copy in team.added.values().flatten() {
                let (bytes, _) = driver.memory.contents.at(*copy as u64 + (address - start));
                // SAFETY: an aligned word lies within one chunk.
                unsafe { bytes.cast::<u32>().write_unaligned(word) };
            }
        });
    }
}
