//! Allocations, their bytes, and who touched them when.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::timeline::{Clock, Handle, Moment};

/// What new memory holds, so that a test cannot pass on bytes that nothing wrote.
const JUNK: u8 = 0xa5;
/// No host pointer is this high.
const FIRST_ADDRESS: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
}

/// The "device" of memory that is the host's.
pub const HOST: usize = usize::MAX;

pub struct Block {
    pub device: usize,
    /// The pool that it is from, or 0.
    pub pool: Handle,
    pub len: usize,
    pub is_freed: bool,
    bytes: Vec<u8>,
    /// What it lies in, if the fake allocated it from the host.
    pages: Vec<u8>,
    touches: Vec<(Range<u64>, Touch, Moment, &'static str)>,
}

#[derive(Default)]
pub struct Memory {
    pub blocks: BTreeMap<u64, Block>,
    reserved: u64,
}

impl Memory {
    pub fn allocate(&mut self, device: usize, len: usize) -> u64 {
        if device == HOST {
            let mut pages = vec![JUNK; len + 4096];
            let address = pages.as_mut_ptr().expose_provenance().next_multiple_of(4096) as u64;
            self.insert(address, device, len, Vec::new());
            self.blocks.get_mut(&address).unwrap().pages = pages;
            return address;
        }
        let address = self.reserve(len);
        self.insert(address, device, len, vec![JUNK; len]);
        address
    }

    pub fn reserve(&mut self, len: usize) -> u64 {
        let address = FIRST_ADDRESS + self.reserved;
        self.reserved += (len as u64 + 1).next_multiple_of(512);
        address
    }

    /// Adds a block. One with no bytes of its own is at a host address.
    pub fn insert(&mut self, address: u64, device: usize, len: usize, bytes: Vec<u8>) {
        let (pages, touches) = Default::default();
        self.blocks.insert(
            address,
            Block { device, pool: 0, len, is_freed: false, bytes, pages, touches },
        );
    }

    /// Lengthens the block at an address, which may not exist yet.
    pub fn extend(&mut self, address: u64, device: usize, len: usize) {
        if !self.blocks.contains_key(&address) {
            self.insert(address, device, 0, Vec::new());
        }
        let block = self.blocks.get_mut(&address).unwrap();
        block.len += len;
        block.bytes.resize(block.len, JUNK);
    }

    pub fn forget_the_past(&mut self) {
        self.blocks.retain(|_, block| !block.is_freed);
        self.blocks.values_mut().for_each(|block| block.touches.clear());
    }

    /// What is allocated on a device, other than by pools.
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

    /// Notes an access by an operation that has seen `clock`, or says what is wrong with it.
    pub fn touch(
        &mut self,
        (address, len, touch): (u64, usize, Touch),
        (moment, clock): (Moment, &Clock),
        call: &'static str,
    ) -> Result<(), String> {
        let is_slice = address < FIRST_ADDRESS && self.block(address, 1).is_none();
        let Some((_, block)) = self.block(address, len) else {
            return if is_slice { Ok(()) } else { Err("is out of bounds".to_owned()) };
        };
        if block.is_freed {
            return Err("uses freed memory".to_owned());
        }
        let range = address..address + len as u64;
        let unordered = block.touches.iter().find(|(other, how, when, _)| {
            let overlaps = other.start < range.end && range.start < other.end;
            overlaps && [touch, *how].contains(&Touch::Write) && !clock.has_seen(*when)
        });
        if let Some((.., earlier)) = unordered {
            return Err(format!("races with {earlier}"));
        }
        // Whatever is ordered after this one is ordered after those that it replaces.
        block.touches.retain(|(other, how, when, _)| {
            let is_inside = range.start <= other.start && other.end <= range.end;
            !(is_inside && clock.has_seen(*when) && (touch == Touch::Write || *how == Touch::Read))
        });
        block.touches.push((range, touch, moment, call));
        Ok(())
    }

    /// The bytes at a device's or the host's address.
    ///
    /// # Safety
    ///
    /// A host address must be valid for `len` bytes, which is the promise under test.
    pub unsafe fn bytes(&mut self, address: u64, len: usize) -> *mut u8 {
        match self.block(address, len) {
            Some((start, block)) if !block.bytes.is_empty() => {
                block.bytes[(address - start) as usize..].as_mut_ptr()
            }
            _ => std::ptr::with_exposed_provenance_mut(address as usize),
        }
    }
}
