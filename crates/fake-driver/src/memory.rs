//! Allocations, their bytes, and the history of accesses from which races are detected.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::timeline::{Clock, Handle, OperationId};

/// What new memory holds, so that a test cannot pass on bytes that nothing wrote.
const UNINITIALIZED_BYTE: u8 = 0xa5;
/// The first device address. No host pointer is this high, so an address tells which kind it is.
const FIRST_DEVICE_ADDRESS: u64 = 1 << 60;

/// How an operation accesses a range of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
}

/// The value of [`Block::device`] for host memory.
pub const HOST: usize = usize::MAX;

/// One allocation. It stays after it is freed, so that a use after the free can be reported.
pub struct Block {
    pub device: usize,
    /// The memory pool that the block came from, or 0.
    pub pool: Handle,
    pub len: usize,
    pub is_freed: bool,
    bytes: Vec<u8>,
    /// The host allocation that contains the block, if the fake made it, as for `cuMemHostAlloc`.
    host_allocation: Vec<u8>,
    touches: Vec<(Range<u64>, Touch, OperationId, &'static str)>,
}

#[derive(Default)]
pub struct Memory {
    pub blocks: BTreeMap<u64, Block>,
    reserved: u64,
}

impl Memory {
    pub fn allocate(&mut self, device: usize, len: usize) -> u64 {
        if device == HOST {
            let mut host_allocation = vec![UNINITIALIZED_BYTE; len + 4096];
            let address =
                host_allocation.as_mut_ptr().expose_provenance().next_multiple_of(4096) as u64;
            self.insert(address, device, len, Vec::new());
            self.blocks.get_mut(&address).unwrap().host_allocation = host_allocation;
            return address;
        }
        let address = self.reserve(len);
        self.insert(address, device, len, vec![UNINITIALIZED_BYTE; len]);
        address
    }

    pub fn reserve(&mut self, len: usize) -> u64 {
        let address = FIRST_DEVICE_ADDRESS + self.reserved;
        self.reserved += (len as u64 + 1).next_multiple_of(512);
        address
    }

    /// Adds a block. If `bytes` is empty, the block's contents are the host memory at `address`.
    pub fn insert(&mut self, address: u64, device: usize, len: usize, bytes: Vec<u8>) {
        let (host_allocation, touches) = Default::default();
        self.blocks.insert(
            address,
            Block { device, pool: 0, len, is_freed: false, bytes, host_allocation, touches },
        );
    }

    /// Lengthens the block at an address, which may not exist yet.
    pub fn extend(&mut self, address: u64, device: usize, len: usize) {
        if !self.blocks.contains_key(&address) {
            self.insert(address, device, 0, Vec::new());
        }
        let block = self.blocks.get_mut(&address).unwrap();
        block.len += len;
        block.bytes.resize(block.len, UNINITIALIZED_BYTE);
    }

    /// Drops the freed blocks, and the accesses recorded for the others.
    pub fn clear_history(&mut self) {
        self.blocks.retain(|_, block| !block.is_freed);
        self.blocks.values_mut().for_each(|block| block.touches.clear());
    }

    /// The bytes allocated on a device, other than by pools.
    pub fn used(&self, device: usize) -> usize {
        self.live()
            .filter(|block| block.device == device && block.pool == 0)
            .map(|block| block.len)
            .sum()
    }

    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values().filter(|block| !block.is_freed)
    }

    /// The block that holds all of a range, and its address.
    pub fn block(&mut self, address: u64, len: usize) -> Option<(u64, &mut Block)> {
        let (start, block) = self.blocks.range_mut(..=address).next_back()?;
        (address + len as u64 <= start + block.len as u64).then_some((*start, block))
    }

    /// Records an access by an operation that is ordered after `clock`.
    ///
    /// The error describes an access that is out of bounds, uses freed memory or races.
    pub fn touch(
        &mut self,
        (address, len, touch): (u64, usize, Touch),
        (operation, clock): (OperationId, &Clock),
        call: &'static str,
    ) -> Result<(), String> {
        let is_pageable = address < FIRST_DEVICE_ADDRESS && self.block(address, 1).is_none();
        let Some((_, block)) = self.block(address, len) else {
            return if is_pageable { Ok(()) } else { Err("is out of bounds".to_owned()) };
        };
        if block.is_freed {
            return Err("uses freed memory".to_owned());
        }
        let range = address..address + len as u64;
        let unordered = block.touches.iter().find(|(other, other_touch, other_operation, _)| {
            let overlaps = other.start < range.end && range.start < other.end;
            overlaps
                && [touch, *other_touch].contains(&Touch::Write)
                && !clock.has_seen(*other_operation)
        });
        if let Some((.., earlier)) = unordered {
            return Err(format!("races with {earlier}"));
        }
        // Drop the earlier accesses that this access covers: work that is ordered after it is
        // ordered after them too.
        block.touches.retain(|(other, other_touch, other_operation, _)| {
            let is_covered = range.start <= other.start && other.end <= range.end;
            !(is_covered
                && clock.has_seen(*other_operation)
                && (touch == Touch::Write || *other_touch == Touch::Read))
        });
        block.touches.push((range, touch, operation, call));
        Ok(())
    }

    /// The bytes at a device's or the host's address.
    ///
    /// # Safety
    ///
    /// A host address must be valid for `len` bytes, which is what `cuda-core` promises the driver.
    pub unsafe fn bytes(&mut self, address: u64, len: usize) -> *mut u8 {
        match self.block(address, len) {
            Some((start, block)) if !block.bytes.is_empty() => {
                block.bytes[(address - start) as usize..].as_mut_ptr()
            }
            _ => std::ptr::with_exposed_provenance_mut(address as usize),
        }
    }
}
