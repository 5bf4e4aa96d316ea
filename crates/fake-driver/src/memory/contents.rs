//! The bytes of memory, by physical address. Only those that something has written take room.

use std::collections::BTreeMap;
use std::ops::Range;

use super::host_pages::{HostPages, UNINITIALIZED_BYTE};

const CHUNK_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Contents {
    /// Memory that the CPU cannot use, in aligned chunks.
    chunks: BTreeMap<u64, Box<[u8]>>,
    /// Memory that the CPU can use: its length, and the pages that hold it.
    on_host: BTreeMap<u64, (u64, HostPages)>,
}

impl Contents {
    /// The bytes from a physical address on: where they are, and how many are contiguous there.
    pub fn at(&mut self, physical: u64) -> (*mut u8, usize) {
        if let Some((start, (len, pages))) = self.on_host.range(..=physical).next_back()
            && physical < start + len
        {
            return ((pages.address + physical - start) as *mut u8, (start + len - physical) as _);
        }
        let new = || vec![UNINITIALIZED_BYTE; CHUNK_BYTES as usize].into_boxed_slice();
        let offset = physical % CHUNK_BYTES;
        let rest = &mut self.chunks.entry(physical - offset).or_insert_with(new)[offset as usize..];
        (rest.as_mut_ptr(), rest.len())
    }

    pub fn is_on_host(&self, physical: u64) -> bool {
        self.on_host.contains_key(&physical)
    }

    /// Moves a range to pages at a virtual address, where the CPU can use it.
    pub fn move_to_host(&mut self, physical: Range<u64>, address: u64) {
        let len = physical.end - physical.start;
        let pages = HostPages::new(address, len as usize);
        for (start, chunk) in self.take_chunks(&physical) {
            let to = (address + start - physical.start) as *mut u8;
            // SAFETY: only a range of whole pages has chunks, so each lies within the new pages.
            unsafe { to.copy_from(chunk.as_ptr(), chunk.len()) };
        }
        self.on_host.insert(physical.start, (len, pages));
    }

    /// Drops the bytes of a whole allocation.
    pub fn discard(&mut self, physical: Range<u64>) {
        self.on_host.remove(&physical.start);
        self.take_chunks(&physical);
    }

    fn take_chunks(&mut self, physical: &Range<u64>) -> Vec<(u64, Box<[u8]>)> {
        let starts: Vec<u64> = self.chunks.range(physical.clone()).map(|it| *it.0).collect();
        starts.iter().filter_map(|start| self.chunks.remove_entry(start)).collect()
    }
}
