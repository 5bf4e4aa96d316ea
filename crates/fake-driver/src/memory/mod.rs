//! The address space: which addresses have memory, who may use it, and what has used it.
//!
//! A *block* is an allocation or a mapping. Its bytes and their history are kept by *physical*
//! address, so that two mappings of the same memory share them. An allocation's physical address
//! is its own address.

mod contents;
mod host_pages;
mod races;

use std::collections::BTreeMap;
use std::ops::Range;

use self::contents::Contents;
pub use self::host_pages::HostPages;
use self::races::AccessHistory;
use crate::timeline::{Clock, OperationId};

/// The first address of `cuMemAlloc`'s memory. No host pointer is this high.
const FIRST_DEVICE_ADDRESS: u64 = 1 << 60;
/// Addresses that a process could use, but that no system hands out unasked. Reservations and host
/// memory come from here, so a reservation takes nothing until host memory is mapped into it.
const MAPPABLE_ADDRESSES: Range<u64> = 0x2000_0000_0000..0x5000_0000_0000;
/// The granularity of virtual memory.
pub const PAGE_BYTES: usize = 2 << 20;

/// How an operation accesses a range of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
}

/// In place of a device's ordinal, the host.
pub const HOST: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `cuMemAlloc`, `cuMemHostAlloc`, an array or a module's variable.
    Allocated,
    Managed,
    Registered,
    /// `cuMemMap`.
    Mapped,
    /// `cuIpcOpenMemHandle`.
    Imported,
}

/// An allocation or a mapping. A freed allocation stays, so that a use of it can be reported.
pub struct Block {
    /// Where the memory is: a device, or `HOST`.
    pub device: usize,
    pub origin: Origin,
    pub len: usize,
    pub physical: u64,
    pub is_freed: bool,
    /// For a mapping, the devices (and `HOST`) that `cuMemSetAccess` has let in.
    pub accessors: Vec<usize>,
    /// The work that has used the memory through this block's addresses.
    pub uses: Clock,
}

impl Block {
    pub fn new(device: usize, origin: Origin, len: usize, physical: u64) -> Self {
        let (accessors, uses) = Default::default();
        Self { device, origin, len, physical, is_freed: false, accessors, uses }
    }

    pub fn is_mapping(&self) -> bool {
        self.origin == Origin::Mapped
    }

    pub fn physical_range(&self) -> Range<u64> {
        self.physical..self.physical + self.len as u64
    }
}

#[derive(Default)]
pub struct Memory {
    pub blocks: BTreeMap<u64, Block>,
    /// The length of each range from `cuMemAddressReserve`.
    pub reservations: BTreeMap<u64, usize>,
    pub contents: Contents,
    history: AccessHistory,
    /// The bytes that are taken on each device and on `HOST`.
    pub used: BTreeMap<usize, usize>,
    device_addresses_taken: u64,
    mappable_addresses_taken: u64,
}

impl Memory {
    pub fn allocate(&mut self, device: usize, origin: Origin, len: usize) -> u64 {
        let address = match device {
            HOST => self.new_mappable_address(len, PAGE_BYTES).expect("addresses are left"),
            _ => self.new_device_address(len),
        };
        let block = Block::new(device, origin, len, address);
        if device == HOST {
            self.contents.move_to_host(block.physical_range(), address);
        }
        *self.used.entry(device).or_default() += len;
        self.blocks.insert(address, block);
        address
    }

    /// Makes physical memory available again.
    pub fn give_back(&mut self, device: usize, physical: Range<u64>) {
        *self.used.get_mut(&device).unwrap() -= (physical.end - physical.start) as usize;
        self.contents.discard(physical);
    }

    /// Addresses that were never used, with a gap after them.
    pub fn new_device_address(&mut self, len: usize) -> u64 {
        let address = FIRST_DEVICE_ADDRESS + self.device_addresses_taken;
        self.device_addresses_taken += (len + 1).next_multiple_of(4096) as u64;
        address
    }

    /// Free addresses with a gap after them. None is used again until all have been used.
    pub fn new_mappable_address(&mut self, len: usize, alignment: usize) -> Option<u64> {
        let Range { start: first, end: last } = MAPPABLE_ADDRESSES;
        let (mut from, mut has_wrapped) = (first + self.mappable_addresses_taken, false);
        loop {
            let start = from.next_multiple_of(alignment as u64);
            let end = start.checked_add(len as u64)?.checked_add(1)?;
            let reserved = self.reservations.range(..end).next_back().map(|it| (it.0, *it.1));
            let allocated = self.blocks.range(..end).next_back().map(|it| (it.0, it.1.len));
            let ends = reserved.into_iter().chain(allocated).map(|(at, len)| at + len as u64 + 1);
            match ends.max().filter(|taken| *taken > start) {
                _ if end > last && has_wrapped => return None,
                _ if end > last => (from, has_wrapped) = (first, true),
                Some(taken) => from = taken,
                None => {
                    self.mappable_addresses_taken = end - first;
                    return Some(start);
                }
            }
        }
    }

    /// Drops the freed blocks, and the accesses recorded for the others.
    pub fn clear_history(&mut self) {
        self.blocks.retain(|_, block| !block.is_freed);
        self.blocks.values_mut().for_each(|block| block.uses = Clock::default());
        self.history = AccessHistory::default();
    }

    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values().filter(|block| !block.is_freed)
    }

    /// The block that holds an address, and where it starts.
    pub fn block(&self, address: u64) -> Option<(u64, &Block)> {
        let (start, block) = self.blocks.range(..=address).next_back()?;
        (address < start + block.len as u64).then_some((*start, block))
    }

    /// The reservation that holds an address.
    pub fn reservation(&self, address: u64) -> Option<Range<u64>> {
        let (start, len) = self.reservations.range(..=address).next_back()?;
        Some(*start..start + *len as u64).filter(|range| range.contains(&address))
    }

    /// Whether an address is the program's own memory, of which the driver knows nothing.
    pub fn is_pageable(&self, address: u64) -> bool {
        address < FIRST_DEVICE_ADDRESS
            && !MAPPABLE_ADDRESSES.contains(&address)
            && self.block(address).is_none()
    }

    /// Each block that a range lies in, by its address, and the range's physical addresses there.
    pub fn translate(&self, address: u64, len: usize) -> Result<Vec<(u64, Range<u64>)>, String> {
        let (mut at, end, mut parts) = (address, address + len as u64, Vec::new());
        while at < end && !self.is_pageable(address) {
            let (start, block) = match self.block(at) {
                Some((_, block)) if block.is_freed => return Err("uses freed memory".into()),
                Some((start, block)) if at == address || block.is_mapping() => (start, block),
                _ if self.reservation(at).is_some() => return Err("uses an unmapped page".into()),
                _ => return Err("is out of bounds".into()),
            };
            let part_end = end.min(start + block.len as u64);
            parts.push((start, block.physical + (at - start)..block.physical + (part_end - start)));
            at = part_end;
        }
        Ok(parts)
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
        for (start, physical) in self.translate(address, len)? {
            if let Some(earlier) = self.history.race(&physical, touch, clock) {
                return Err(format!("races with {earlier}"));
            }
            self.history.record(physical, touch, (operation, call), clock);
            self.blocks.get_mut(&start).unwrap().uses.include(operation);
        }
        Ok(())
    }

    /// The bytes from an address on: where they are, and how many are contiguous there.
    fn bytes(&mut self, address: u64) -> (*mut u8, usize) {
        match self.block(address) {
            Some((start, block)) if block.origin != Origin::Registered => {
                self.contents.at(block.physical + (address - start))
            }
            Some((start, block)) => ((block.physical + (address - start)) as *mut u8, usize::MAX),
            None => (address as *mut u8, usize::MAX),
        }
    }

    /// # Safety
    ///
    /// Each range must have passed [`Self::touch`], and one of pageable memory must be valid.
    pub unsafe fn copy(&mut self, to: u64, from: u64, len: usize) {
        let mut done = 0;
        while done < len {
            let (source, source_len) = self.bytes(from + done as u64);
            let (target, target_len) = self.bytes(to + done as u64);
            let bytes = (len - done).min(source_len).min(target_len);
            // SAFETY: both sides have that many bytes.
            unsafe { target.copy_from(source, bytes) };
            done += bytes;
        }
    }

    /// Repeats a word of 1, 2 or 4 bytes over a range that is aligned to it.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`].
    pub unsafe fn fill(&mut self, to: u64, word: &[u8], len: usize) {
        let (pattern, mut done) = (word.repeat(len.min(4096) / word.len()), 0);
        while done < len {
            let (target, target_len) = self.bytes(to + done as u64);
            let bytes = (len - done).min(pattern.len()).min(target_len);
            // SAFETY: both sides have that many bytes.
            unsafe { target.copy_from(pattern.as_ptr(), bytes) };
            done += bytes;
        }
    }
}
