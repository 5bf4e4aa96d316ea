//! Another API's memory, and the buffers and arrays that lie in it.

use std::sync::Arc;

use bytemuck::Pod;
use once_cell::sync::OnceCell;

use super::MemoryHandle;
use crate::base::error::Result;
use crate::device::Device;
use crate::ffi::driver::Handle;
use crate::ffi::sys;
use crate::interop::shared_object::{SharedObject, check_size, check_within};
use crate::memory::deferred::{self, KeptAlive, Release, ReleaseCost};
use crate::memory::{Allocation, Buffer};
use crate::stream::Stream;
use crate::texture::{Array, ArrayShape, Texel};

/// One allocation of another API's, such as a `VkDeviceMemory`; see the [module](crate::external).
///
/// Its buffers and arrays keep it alive, even once the other API has freed it. No drop waits.
///
/// ```no_run
/// use cuda_core::external::{ExternalMemory, MemoryHandle};
///
/// # fn f(stream: cuda_core::Stream, handle: MemoryHandle) -> cuda_core::Result<()> {
/// // SAFETY: Vulkan exported 4096 bytes on this GPU, and has finished with them.
/// let vertices =
///     unsafe { ExternalMemory::import(stream.device(), handle, 4096)?.buffer::<f32>(&stream, 0, 1024)? };
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[doc(alias = "CUexternalMemory")]
pub struct ExternalMemory(Arc<SharedObject<Import>>);

/// How another API made an image, with optimal tiling, in an [`ExternalMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ImageLayout {
    shape: ArrayShape,
    levels: usize,
    is_color_attachment: bool,
}

impl ImageLayout {
    /// An image with one level, which is not rendered to.
    pub fn new(shape: ArrayShape) -> Self {
        Self { shape, levels: 1, is_color_attachment: false }
    }

    /// Sets how many mipmap levels the image has.
    pub fn levels(self, levels: usize) -> Self {
        Self { levels, ..self }
    }

    /// Sets whether the other API may render to the image.
    pub fn color_attachment(self, is_color_attachment: bool) -> Self {
        Self { is_color_attachment, ..self }
    }
}

impl ExternalMemory {
    /// Imports an allocation of `bytes` that is not dedicated to one buffer or image.
    ///
    /// # Safety
    ///
    /// The handle must be of such an allocation, of exactly that size, on the GPU of `device`.
    #[doc(alias = "cuImportExternalMemory")]
    pub unsafe fn import(device: &Device, handle: MemoryHandle, bytes: usize) -> Result<Self> {
        // SAFETY: the caller's contract is the same.
        unsafe { Self::import_with_flags(device, handle, bytes, 0) }
    }

    /// Imports an allocation of `bytes` that was made with `VkMemoryDedicatedAllocateInfo`.
    ///
    /// # Safety
    ///
    /// As for [`import`](Self::import).
    pub unsafe fn import_dedicated(
        device: &Device,
        handle: MemoryHandle,
        bytes: usize,
    ) -> Result<Self> {
        let flags = sys::CUDA_EXTERNAL_MEMORY_DEDICATED;
        // SAFETY: the caller's contract is the same.
        unsafe { Self::import_with_flags(device, handle, bytes, flags) }
    }

    unsafe fn import_with_flags(
        device: &Device,
        handle: MemoryHandle,
        bytes: usize,
        flags: u32,
    ) -> Result<Self> {
        check_size(bytes)?;
        deferred::hold_to_bound(device)?;
        let _current = device.enter()?;
        // SAFETY: the caller vouches for the handle.
        let handle = Handle(unsafe { handle.import(bytes, flags) }?);
        Ok(Self(SharedObject::new(device, Import { handle, bytes, address: OnceCell::new() })))
    }

    /// The size of the allocation.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// A buffer of `len` elements, from byte `offset` on.
    ///
    /// # Safety
    ///
    /// While it lives, and until its work is complete, no other buffer or array may have any of those
    /// bytes. The other API's uses of them must be ordered with this buffer's, as by a semaphore.
    #[doc(alias = "cuExternalMemoryGetMappedBuffer")]
    pub unsafe fn buffer<T: Pod>(
        &self,
        stream: &Stream,
        offset: usize,
        len: usize,
    ) -> Result<Buffer<T>> {
        self.0.check_stream(stream)?;
        check_within::<T>(offset, len, self.bytes())?;
        let _current = self.0.device.enter()?;
        // The header advises one mapping of the whole, since two need not agree where they meet.
        let start = self.0.address.get_or_try_init(|| {
            let mut whole = sys::CUDA_EXTERNAL_MEMORY_BUFFER_DESC::default();
            whole.size = self.bytes() as u64;
            // SAFETY: the memory is alive, and the result is all that it writes.
            unsafe { get!(cuExternalMemoryGetMappedBuffer(self.0.handle.0, &whole)) }
        })?;
        let memory = KeptAlive(Box::new(Arc::clone(&self.0)));
        Buffer::over(Allocation::of_object(stream, start + offset as u64, memory), len)
    }

    /// The image that is bound at byte `offset`, with all its [levels](crate::mipmap).
    ///
    /// # Safety
    ///
    /// The image must have this layout, and texels of `T`. The rest is as for
    /// [`buffer`](Self::buffer).
    #[doc(alias = "cuExternalMemoryGetMappedMipmappedArray")]
    pub unsafe fn array<T: Texel>(
        &self,
        stream: &Stream,
        offset: usize,
        layout: &ImageLayout,
    ) -> Result<Array<T>> {
        let device = &self.0.device;
        self.0.check_stream(stream)?;
        let mut raw = sys::CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC::default();
        raw.arrayDesc = Array::<T>::describe_mipmap(device, layout.shape, layout.levels)?;
        check_within::<T>(offset, layout.shape.len(), self.bytes())?;
        (raw.offset, raw.numLevels) = (offset as u64, layout.levels as u32);
        if layout.is_color_attachment {
            raw.arrayDesc.Flags |= sys::CUDA_ARRAY3D_COLOR_ATTACHMENT;
        }
        deferred::hold_to_bound(device)?;
        let _current = device.enter()?;
        // SAFETY: the caller vouches for the layout, and the result is all that it writes.
        let mipmap =
            unsafe { get!(cuExternalMemoryGetMappedMipmappedArray(self.0.handle.0, &raw)) }?;
        let memory = Box::new(Arc::clone(&self.0));
        Array::mipmap_in(stream, mipmap, layout.shape, layout.levels, memory)
    }
}

#[derive(Debug)]
struct Import {
    handle: Handle<sys::CUextMemory_st>,
    bytes: usize,
    /// Where all of it is mapped, once a buffer has been asked for.
    address: OnceCell<u64>,
}

impl Release for Import {
    fn bytes(&self) -> usize {
        self.bytes
    }

    /// `cuMemFree` stalls, and a mapping cannot go by `cuMemFreeAsync`.
    fn cost(&self) -> ReleaseCost {
        if self.address.get().is_some() { ReleaseCost::Stalls } else { ReleaseCost::Quick }
    }

    /// The other API's memory is not free while it is imported.
    fn is_urgent(&self) -> bool {
        true
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: this is the only owner of both, and the caller vouches that they are idle.
        unsafe {
            self.address.take().map_or(Ok(()), |address| call!(cuMemFree(address)))?;
            call!(cuDestroyExternalMemory(self.handle.0))
        }
    }
}
