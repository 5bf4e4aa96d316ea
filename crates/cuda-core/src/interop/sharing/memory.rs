//! One piece of device memory that several processes map.

use std::sync::Arc;

use bytemuck::Pod;

use super::handle::explain_fabric;
use super::mapping::Mapping;
use super::{HandleKind, IpcHandle};
use crate::base::error::{Error, ErrorKind, Result};
use crate::device::Device;
use crate::interop::shared_object::{SharedObject, check_size, check_within};
use crate::memory::deferred::Release;
use crate::memory::virtual_memory::{PageHandle, PageMapper};
use crate::memory::{Allocation, Buffer, Placement, Span, housekeeping};
use crate::stream::Stream;

/// Device memory that other processes can map too; see the [module](crate::sharing).
///
/// It is freed once every process has dropped it and its buffers, and closed its handles. No drop
/// waits. Peer devices can use its buffers.
///
/// ```no_run
/// use cuda_core::sharing::{HandleKind, IpcMemory};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let memory = IpcMemory::new(stream.device(), 1 << 20, HandleKind::FileDescriptor)?;
/// let (handle, bytes) = (memory.export()?, memory.bytes()); // Send these to the other process.
/// let mut shared = memory.into_buffer::<f32>(&stream)?;
/// stream.fill(&mut shared, 1.0)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "CUmemGenericAllocationHandle")]
pub struct IpcMemory {
    pub(super) pages: Arc<SharedObject<MappedPages>>,
    bytes: usize,
    /// `None` if it was imported.
    kind: Option<HandleKind>,
}

impl IpcMemory {
    /// `bytes` of new memory with arbitrary values. It takes whole pages, which hold nothing else.
    #[doc(alias = "cuMemCreate")]
    pub fn new(device: &Device, bytes: usize, kind: HandleKind) -> Result<Self> {
        check_size(bytes)?;
        let _current = device.enter()?;
        let mapper = PageMapper::exportable(device, kind.to_raw(device)?)?;
        let size = bytes.next_multiple_of(mapper.granularity);
        let handle = create_pages(device, &mapper, size)?;
        let mapping = Mapping::new(device, mapper, &handle, size)?;
        let pages = SharedObject::new(device, MappedPages { mapping, handle: Some(handle) });
        Ok(Self { pages, bytes, kind: Some(kind) })
    }

    /// Maps the memory of another process's `IpcMemory` or [`IpcPool`](super::IpcPool), which
    /// was made with `bytes`. It must be on `device`, or on a peer of that.
    ///
    /// # Safety
    ///
    /// The handle must be of such memory. This process's buffers in it, from all its imports, must
    /// not overlap, and the processes must order their conflicting uses.
    #[doc(alias = "cuMemImportFromShareableHandle", alias = "cuMemPoolImportFromShareableHandle")]
    pub unsafe fn import(device: &Device, handle: &IpcHandle, bytes: usize) -> Result<Self> {
        check_size(bytes)?;
        let _current = device.enter()?;
        let mapper = PageMapper::exportable(device, handle.kind().to_raw(device)?)?;
        let size = bytes.next_multiple_of(mapper.granularity);
        let mapping = Mapping::new(device, mapper, &handle.import(device)?, size);
        let mapping = mapping.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::Unsupported => {
                error.with_kind(ErrorKind::InvalidInput).with_advice(format!(
                    "the memory must have been made with {bytes} bytes, on this device or a peer"
                ))
            }
            _ => error,
        })?;
        let pages = SharedObject::new(device, MappedPages { mapping, handle: None });
        Ok(Self { pages, bytes, kind: None })
    }

    /// A new handle for other processes to [`import`](Self::import) it by.
    ///
    /// # Errors
    ///
    /// Imported memory is refused: pass on the handle that it came by.
    #[doc(alias = "cuMemExportToShareableHandle")]
    pub fn export(&self) -> Result<IpcHandle> {
        let (kind, handle) = self.kind.zip(self.pages.handle.as_ref()).ok_or_else(|| {
            Error::invalid("imported memory cannot be exported")
                .with_advice("pass on the handle that it came by")
        })?;
        kind.export(&self.pages.device, handle)
    }

    /// The size that it was made or imported with.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// All of it as one buffer, if it is a whole number of `T`s.
    pub fn into_buffer<T: Pod>(self, stream: &Stream) -> Result<Buffer<T>> {
        let len = Span::<u8>::new(0, self.bytes).cast::<T>()?.len;
        // SAFETY: any other buffer came from `buffer`, whose caller ruled out this one.
        unsafe { self.buffer(stream, 0, len) }
    }

    /// A buffer of `len` elements, from byte `offset` on. It takes no driver call.
    ///
    /// # Safety
    ///
    /// While it lives, and until its work is complete, no other buffer of this process may have any
    /// of those bytes.
    #[doc(alias = "cuMemPoolImportPointer")]
    pub unsafe fn buffer<T: Pod>(
        &self,
        stream: &Stream,
        offset: usize,
        len: usize,
    ) -> Result<Buffer<T>> {
        self.pages.check_stream(stream)?;
        check_within::<T>(offset, len, self.bytes)?;
        let address = self.pages.mapping.range.start + offset as u64;
        Buffer::over(Allocation::of_object(stream, address, Part(Arc::clone(&self.pages))), len)
    }
}

/// Physical memory of `size`, a multiple of the mapper's granularity. The device must be entered.
pub(super) fn create_pages(
    device: &Device,
    mapper: &PageMapper,
    size: usize,
) -> Result<PageHandle> {
    housekeeping::allocate_with_room(device, Placement::Device, size, || mapper.create_page(size))
        .map_err(explain_fabric)
}

#[derive(Debug)]
pub(super) struct MappedPages {
    pub(super) mapping: Mapping,
    /// Kept for exporting. The mapping alone keeps the memory alive.
    handle: Option<PageHandle>,
}

impl Release for MappedPages {
    fn bytes(&self) -> usize {
        self.mapping.range.len()
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        drop(self.handle.take());
        // SAFETY: the caller vouches that it is idle.
        unsafe { self.mapping.remove() }
    }
}

/// What backs a buffer in shared memory.
#[derive(Debug)]
struct Part(Arc<SharedObject<MappedPages>>);

impl Release for Part {
    fn open_to(&self, peer: &Device) -> Result<bool> {
        self.0.mapping.open_to(peer)
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        Ok(())
    }
}
