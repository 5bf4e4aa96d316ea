//! What a managed pool keeps.
//!
//! The driver's own managed pools gave stale values (see docs/architecture.md), so this keeps plain
//! managed allocations, and gives each out again for one of the same size.

use std::sync::Mutex;

use crate::base::error::{Result, log_failure};
use crate::base::sync::lock;
use crate::device::Device;
use crate::ffi::calls;
use crate::ffi::newest::{CUmem_advise, CUmemAttach_flags, CUmemLocation};
use crate::stream::Stream;
use crate::stream::ordering::PooledEvent;

/// It bounds the search for a size.
const MOST_BLOCKS: usize = 1024;

#[derive(Debug)]
pub(super) struct ManagedFreeList {
    device: Device,
    preferred: Option<CUmemLocation>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// From the longest unused.
    blocks: Vec<Block>,
    idle: usize,
    reserved: usize,
    peak: usize,
}

#[derive(Debug)]
struct Block {
    address: u64,
    bytes: usize,
    /// After its last use.
    dropped: PooledEvent,
}

impl ManagedFreeList {
    pub(super) fn new(device: &Device, preferred: Option<CUmemLocation>) -> Self {
        Self { device: device.clone(), preferred, state: Mutex::default() }
    }

    /// A block that may be used after this point in the stream.
    pub(super) fn take(&self, stream: &Stream, bytes: usize) -> Result<u64> {
        let mut state = lock(&self.state);
        if let Some(at) = state.blocks.iter().position(|block| block.bytes == bytes) {
            state.blocks[at].dropped.event().make_stream_wait(stream)?;
            state.idle -= bytes;
            return Ok(state.blocks.remove(at).address);
        }
        drop(state);
        let address = self.allocate(bytes)?;
        let mut state = lock(&self.state);
        state.reserved += bytes;
        state.peak = state.peak.max(state.reserved);
        Ok(address)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let (_current, flags) = (self.device.enter()?, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0);
        let advice = CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION;
        // SAFETY: the result is all that it writes, and nothing else has the block yet.
        unsafe {
            let address =
                super::with_room(&self.device, bytes, || get!(cuMemAllocManaged(bytes, flags)))?;
            if let Some(location) = self.preferred {
                calls::advise(address, bytes, advice, location).inspect_err(|_| {
                    log_failure("free managed memory", call!(cuMemFree(address)))
                })?;
            }
            Ok(address)
        }
    }

    /// Keeps a block that nothing uses after this point in the stream.
    pub(super) fn put(&self, stream: &Stream, address: u64, bytes: usize) -> Result<()> {
        let dropped = PooledEvent::record(stream)?;
        let mut state = lock(&self.state);
        state.blocks.push(Block { address, bytes, dropped });
        state.idle += bytes;
        Ok(())
    }

    /// Frees blocks until at most this many bytes are idle, or the next one is still in use.
    pub(super) fn shrink_to(&self, idle: usize) -> Result<()> {
        loop {
            let mut state = lock(&self.state);
            let has_surplus = state.idle > idle || state.blocks.len() > MOST_BLOCKS;
            let Some(oldest) = state.blocks.first().filter(|_| has_surplus) else { return Ok(()) };
            if !oldest.dropped.event().is_complete()? {
                return Ok(());
            }
            let block = state.blocks.remove(0);
            (state.idle, state.reserved) = (state.idle - block.bytes, state.reserved - block.bytes);
            drop(state);
            // SAFETY: its last use is over.
            unsafe { self.free(&block) }?;
        }
    }

    /// # Safety
    ///
    /// It must be off the shelf, and its mark must have passed.
    unsafe fn free(&self, block: &Block) -> Result<()> {
        let _current = self.device.enter()?;
        // SAFETY: by the contract above.
        unsafe { call!(cuMemFree(block.address)) }
    }

    /// The bytes that it has from the driver, and the most that it ever had.
    pub(super) fn reserved(&self) -> (usize, usize) {
        let state = lock(&self.state);
        (state.reserved, state.peak)
    }
}

impl Drop for ManagedFreeList {
    fn drop(&mut self) {
        if crate::base::fork::is_child() {
            return;
        }
        for block in std::mem::take(&mut lock(&self.state).blocks) {
            // SAFETY: this comes after the wait for its last use.
            let free = |()| unsafe { self.free(&block) };
            log_failure("free managed memory", block.dropped.event().synchronize().and_then(free));
        }
    }
}
