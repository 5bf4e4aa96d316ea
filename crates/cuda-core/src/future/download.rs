//! Downloads that can be awaited, and the pinned memory that they land in.

use std::ffi::c_void;
use std::sync::Mutex;

use bytemuck::Pod;

use super::Completion;
use crate::driver::Handle;
use crate::error::log_failure;
use crate::memory::after_trimming;
use crate::sync::{lock, spawn};
use crate::{Device, Error, ErrorKind, Result, Stream, View};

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

/// Gets the bytes that arrived.
type Receiver = Box<dyn FnOnce(Result<&[u8]>) + Send>;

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
        let receive = move |bytes: Result<&[u8]>| {
            if promise.is_wanted() {
                promise.keep(bytes.and_then(|bytes| collect(bytes, len)));
            }
        };
        self.download_to(source.cast(), Box::new(receive));
        future
    }

    fn download_to(&self, source: Result<View<'_, u8>>, receive: Receiver) {
        let bytes = source.as_ref().map_or(0, View::len);
        let block = match source.and_then(|source| self.copy_to_block(source)) {
            Ok(Some(block)) => block,
            nothing => return receive(nothing.map(|_| &[][..])),
        };
        self.when_done(Box::new(move |outcome| {
            if let Err(error) = outcome {
                return receive(Err(error));
            }
            // SAFETY: the copy wrote that many bytes, and is over.
            receive(Ok(unsafe { std::slice::from_raw_parts(block.pointer.0.cast(), bytes) }));
            block.give_back();
        }));
    }

    fn copy_to_block(&self, source: View<'_, u8>) -> Result<Option<Block>> {
        self.check_not_captured()?;
        let (from, bytes, mut block) = (source.address(), source.len(), None);
        if bytes > 0 {
            self.ordered(&[source.used()], || {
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

/// `bytes` are those of `len` elements.
fn collect<T: Pod>(bytes: &[u8], len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::<T>::new();
    elements.try_reserve_exact(len).map_err(|_| no_room(bytes.len()))?;
    // SAFETY: the vector has room for the bytes, and any bytes are a `T`.
    unsafe {
        bytes.as_ptr().copy_to_nonoverlapping(elements.as_mut_ptr().cast(), bytes.len());
        elements.set_len(len);
    }
    Ok(elements)
}

fn no_room(bytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {bytes} bytes"))
        .advise("download the buffer in slices")
}

impl Block {
    fn take(device: &Device, bytes: usize) -> Result<Self> {
        crate::fork::check()?;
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
        let free = || surplus.into_iter().for_each(Self::free);
        if let Err(error) = spawn("cuda free", Box::new(free)) {
            log::warn!("could not free pinned memory: {error}");
        }
    }

    fn free(self) {
        // SAFETY: this is the only owner, and the device is done with it.
        let free = |_current| unsafe { call!(cuMemFreeHost(self.pointer.0)) };
        log_failure("free pinned memory", self.device.enter().and_then(free));
    }
}
