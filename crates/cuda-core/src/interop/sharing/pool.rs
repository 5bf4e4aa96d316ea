//! Buffers from one piece of shared memory.
//!
//! This is not one of the driver's exportable pools. Those cannot be destroyed safely (see "Faults of
//! the driver" in docs/architecture.md), and an importer's pointer dangles if the owner frees first.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytemuck::Pod;

use super::{HandleKind, IpcHandle, IpcMemory};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::base::sync::lock;
use crate::device::Device;
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::heap::{Block, Heap, Usable};
use crate::memory::{ALIGNMENT, Allocation, Buffer, Span, View};
use crate::stream::Stream;
use crate::stream::stall::is_in_host_function;

/// How long a full pool sleeps between looks at the work on its dropped buffers.
const PAUSE_WHEN_FULL: Duration = Duration::from_micros(50);

/// A pool of a fixed size, whose buffers other processes can open; see the [module](crate::sharing).
///
/// They [`import`](IpcMemory::import) it once, and can then reach all of it. Keep a buffer until
/// they are done with it, or its bytes may go to the next one. Clones are the same pool, and its
/// buffers keep it alive.
///
/// ```no_run
/// use cuda_core::sharing::{HandleKind, IpcPool};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let pool = IpcPool::new(stream.device(), 1 << 30, HandleKind::FileDescriptor)?;
/// let handle = pool.export()?; // Send this once,
/// let batch = pool.alloc::<f32>(&stream, 1024)?;
/// let offset = pool.offset_of(&batch)?; // and this for each buffer.
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct IpcPool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    memory: IpcMemory,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Only idle blocks, so that another process may use a new buffer at once.
    free: Heap,
    /// The bytes of buffers that were dropped, and whose work may not be complete.
    dropped_bytes: usize,
}

impl IpcPool {
    /// A pool that takes `bytes` of a device's memory now. Each buffer takes a multiple of 512.
    pub fn new(device: &Device, bytes: usize, kind: HandleKind) -> Result<Self> {
        let bytes = Span::<u8>::size_of(bytes)?.next_multiple_of(ALIGNMENT);
        let memory = IpcMemory::new(device, bytes, kind)?;
        let mut state = State::default();
        state.free.insert(Block::idle(ByteRange::at(memory.pages.mapping.range.start, bytes)));
        Ok(Self(Arc::new(Shared { memory, state: Mutex::new(state) })))
    }

    /// A new handle for other processes to [`import`](IpcMemory::import) it by.
    #[doc(alias = "cuMemPoolExportToShareableHandle")]
    pub fn export(&self) -> Result<IpcHandle> {
        self.0.memory.export()
    }

    /// The size of the pool, to import it with.
    pub fn bytes(&self) -> usize {
        self.0.memory.bytes()
    }

    /// A buffer of `len` elements with arbitrary values, which no earlier work of this process uses.
    ///
    /// If the pool is full, this waits until enough of its dropped buffers are no longer in use.
    ///
    /// # Errors
    ///
    /// `OutOfMemory`, if live buffers leave no gap that is large enough.
    pub fn alloc<T: Pod>(&self, stream: &Stream, len: usize) -> Result<Buffer<T>> {
        fork::check()?;
        self.0.memory.pages.check_stream(stream)?;
        let range = self.take(Span::<T>::size_of(len)?.max(1).next_multiple_of(ALIGNMENT))?;
        let block = PoolBlock { pool: Arc::clone(&self.0), range, is_dropped: false };
        Buffer::over(Allocation::of_object(stream, range.start, block), len)
    }

    fn take(&self, bytes: usize) -> Result<ByteRange> {
        let device = &self.0.memory.pages.device;
        let take = || lock(&self.0.state).free.take(bytes, Usable::Idle).map(|block| block.range);
        let is_worth_waiting = || {
            let state = lock(&self.0.state);
            state.dropped_bytes > 0 && state.free.bytes() + state.dropped_bytes >= bytes
        };
        if let Some(range) = take() {
            return Ok(range);
        }
        loop {
            let has_more = deferred::release_ready(device, ReleaseCost::Quick)?;
            if let Some(range) = take() {
                return Ok(range);
            }
            if !is_worth_waiting() || is_in_host_function() {
                break;
            }
            if !has_more {
                // Another thread is releasing the blocks, or a failed release has leaked them.
                deferred::release_waiting(device)?;
                break;
            }
            // No one use can be waited for: it may be held until this thread goes on.
            std::thread::sleep(PAUSE_WHEN_FULL);
        }
        take().ok_or_else(|| {
            let (size, free) = (self.bytes(), lock(&self.0.state).free.bytes());
            let message =
                format!("an IPC pool of {size} bytes, with {free} free, has no room for {bytes}");
            Error::new(ErrorKind::OutOfMemory, message)
                .with_advice("drop other buffers, or make a larger pool")
        })
    }

    /// Where one of its buffers, or a view of one, starts: the offset for [`IpcMemory::buffer`].
    #[doc(alias = "cuMemPoolExportPointer")]
    pub fn offset_of<'a, T: Pod>(&self, buffer: impl Into<View<'a, T>>) -> Result<usize> {
        let view = buffer.into();
        match view.allocation.object::<PoolBlock>() {
            Some(block) if Arc::ptr_eq(&block.pool, &self.0) => {
                Ok((view.address() - self.0.memory.pages.mapping.range.start) as usize)
            }
            _ => Err(Error::invalid("the buffer is not from this IPC pool")
                .with_advice("`copy` it to one that is")),
        }
    }
}

/// What backs a buffer of the pool.
#[derive(Debug)]
struct PoolBlock {
    pool: Arc<Shared>,
    range: ByteRange,
    is_dropped: bool,
}

impl Release for PoolBlock {
    fn buffer_was_dropped(&mut self) {
        if !std::mem::replace(&mut self.is_dropped, true) {
            lock(&self.pool.state).dropped_bytes += self.range.len();
        }
    }

    fn open_to(&self, peer: &Device) -> Result<bool> {
        self.pool.memory.pages.mapping.open_to(peer)
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        self.buffer_was_dropped();
        let mut state = lock(&self.pool.state);
        state.dropped_bytes -= self.range.len();
        state.free.insert(Block::idle(self.range));
        Ok(())
    }
}
