//! Downloads that can be awaited, and the pinned memory that they land in.

use std::ffi::c_void;
use std::sync::Mutex;

use bytemuck::Pod;

use super::Completion;
use crate::base::error::{Result, log_failure};
use crate::base::sync::{lock, spawn};
use crate::device::Device;
use crate::ffi::capture_mode::CaptureModeGuard;
use crate::ffi::driver::Handle;
use crate::memory::{View, after_trimming};
use crate::stream::Stream;

const SMALLEST: usize = 512;
const MOST_KEPT: usize = 64 << 20;

/// Freeing pinned memory waits for the whole device, so blocks are used again.
static SPARE: Mutex<Spare> = Mutex::new(Spare { blocks: Vec::new(), bytes: 0 });

struct Spare {
    /// From the longest unused.
    blocks: Vec<Block>,
    bytes: usize,
}

/// It has no `Drop`, so it leaks unless the device is known to be done with it.
struct Block {
    pointer: Handle<c_void>,
    bytes: usize,
    device: Device,
}

/// Gets the block that the bytes have arrived in, unless there are none.
type Receiver = Box<dyn FnOnce(Result<Option<Block>>) + Send>;

impl Stream {
    /// Queues a download, and gives a future of the elements as they are at this point in the order.
    ///
    /// The buffer may be written or dropped at once. The elements pass through pinned memory of
    /// their own size, of which up to 64 MiB is kept for later downloads. For more than that, `copy`
    /// into a [`PinnedBuffer`](crate::PinnedBuffer) and await the stream.
    pub fn download_async<'s, T: Pod + Send>(
        &self,
        source: impl Into<View<'s, T>>,
    ) -> Completion<Vec<T>> {
        let source = source.into();
        let (len, (future, promise)) = (source.len(), Completion::new());
        let receive = move |block: Result<Option<Block>>| {
            let elements = block.and_then(|block| {
                // SAFETY: the copy wrote that many elements, and is over.
                let elements =
                    unsafe { collect(block.as_ref(), if promise.is_wanted() { len } else { 0 }) };
                // Before the task wakes, so that its next download finds the block.
                block.into_iter().for_each(Block::give_back);
                elements
            });
            promise.keep(elements);
        };
        self.download_to(source.cast(), Box::new(receive));
        future
    }

    fn download_to(&self, source: Result<View<'_, u8>>, receive: Receiver) {
        match source.and_then(|source| self.copy_to_block(source)) {
            Ok(Some(block)) => {
                self.when_done(Box::new(|outcome| receive(outcome.map(|()| Some(block)))))
            }
            nothing => receive(nothing),
        }
    }

    fn copy_to_block(&self, source: View<'_, u8>) -> Result<Option<Block>> {
        self.check_not_captured()?;
        let (from, bytes, mut block) = (source.address(), source.len(), None);
        if bytes > 0 {
            self.ordered_copy(&[source.used()], || {
                let to = block.insert(Block::take(self.device(), bytes)?).pointer.0;
                // SAFETY: the block has room, and is not used again until the copy is over.
                unsafe {
                    call!(cuMemcpyAsync(to.expose_provenance() as u64, from, bytes, self.raw()))
                }
            })?;
        }
        Ok(block)
    }
}

/// # Safety
///
/// The block must hold `len` elements. With no block, they must have no bytes.
unsafe fn collect<T: Pod>(block: Option<&Block>, len: usize) -> Result<Vec<T>> {
    let mut elements = crate::transfer::with_room_for::<T>(len)?;
    // SAFETY: the vector has room for the bytes, and any bytes are a `T`.
    unsafe {
        if let Some(block) = block {
            block
                .pointer
                .0
                .cast::<u8>()
                .copy_to_nonoverlapping(elements.as_mut_ptr().cast(), len * size_of::<T>());
        }
        elements.set_len(len);
    }
    Ok(elements)
}

impl Block {
    fn take(device: &Device, bytes: usize) -> Result<Self> {
        crate::base::fork::check()?;
        let bytes = if bytes > MOST_KEPT { bytes } else { bytes.max(SMALLEST).next_power_of_two() };
        let mut spare = lock(&SPARE);
        if let Some(at) = spare.blocks.iter().rposition(|block| block.bytes == bytes) {
            spare.bytes -= bytes;
            return Ok(spare.blocks.remove(at));
        }
        drop(spare);
        let pointer = Handle(after_trimming(device, || device.alloc_host(bytes))?);
        Ok(Self { pointer, bytes, device: device.clone() })
    }

    fn give_back(self) {
        let mut surplus = Vec::new();
        if self.bytes > MOST_KEPT {
            surplus.push(self);
        } else {
            let mut spare = lock(&SPARE);
            spare.bytes += self.bytes;
            spare.blocks.push(self);
            while spare.bytes > MOST_KEPT {
                let oldest = spare.blocks.remove(0);
                spare.bytes -= oldest.bytes;
                surplus.push(oldest);
            }
        }
        if surplus.is_empty() {
            return;
        }
        // On this thread, the wait for the device would hold up the stream's other futures.
        let free = move || CaptureModeGuard::exempt(&mut || surplus.drain(..).for_each(Self::free));
        if let Err(error) = spawn("cuda free", free) {
            log::warn!("could not free pinned memory: {error}");
        }
    }

    fn free(self) {
        // SAFETY: this is the only owner, and the device is done with it.
        let free = |_current| unsafe { call!(cuMemFreeHost(self.pointer.0)) };
        log_failure("free pinned memory", self.device.enter().and_then(free));
    }
}
