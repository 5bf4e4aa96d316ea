//! Copies to and from arrays. The other side holds their rows in turn, with no gaps.

use crate::base::error::Result;
use crate::ffi::sys::{CUDA_MEMCPY3D, CUmemorytype};
use crate::memory::ViewMut;
use crate::stream::Stream;
use crate::stream::ordering::Access;
use crate::texture::mipmap::{Level, LevelMut};
use crate::texture::{Array, ArrayShape, Texel};
use crate::transfer::{Source, check_lengths, with_room_for};

impl Stream {
    /// Queues a copy of a buffer into the whole of an array, or makes one from a slice.
    #[doc(alias = "cuMemcpyHtoA", alias = "cuMemcpyDtoA")]
    pub fn copy_to_array<'s, T: Texel>(
        &self,
        source: impl Into<Source<'s, T>>,
        destination: &mut Array<T>,
    ) -> Result<()> {
        self.copy_to_level(source, destination.level_mut(0)?)
    }

    /// As [`copy_to_array`](Self::copy_to_array), for one level.
    pub fn copy_to_level<'s, T: Texel>(
        &self,
        source: impl Into<Source<'s, T>>,
        destination: LevelMut<'_, T>,
    ) -> Result<()> {
        let destination = destination.view();
        let (source, shape) = (source.into(), destination.shape());
        check_lengths(source.len(), shape.len())?;
        let (mut raw, array) = (whole(shape, size_of::<T>()), destination.used(Access::Write));
        (raw.dstMemoryType, raw.dstArray) = (CUmemorytype::CU_MEMORYTYPE_ARRAY, destination.raw());
        match source {
            Source::View(view) => {
                raw.srcDevice = view.address();
                self.copy_checked_region(&raw, &[view.used(), array])
            }
            Source::Slice(slice) => self.copy_region_from_slice(raw, slice, array),
        }
    }

    /// Queues a copy of the whole of an array into a buffer of the same length.
    #[doc(alias = "cuMemcpyAtoD")]
    pub fn copy_from_array<'d, T: Texel>(
        &self,
        source: &Array<T>,
        destination: impl Into<ViewMut<'d, T>>,
    ) -> Result<()> {
        self.copy_from_level(source.level(0)?, destination)
    }

    /// As [`copy_from_array`](Self::copy_from_array), for one level.
    pub fn copy_from_level<'d, T: Texel>(
        &self,
        source: Level<'_, T>,
        destination: impl Into<ViewMut<'d, T>>,
    ) -> Result<()> {
        let (destination, mut raw) = (destination.into(), whole(source.shape(), size_of::<T>()));
        check_lengths(source.shape().len(), destination.len())?;
        (raw.srcMemoryType, raw.srcArray) = (CUmemorytype::CU_MEMORYTYPE_ARRAY, source.raw());
        raw.dstDevice = destination.address();
        self.copy_checked_region(&raw, &[source.used(Access::Read), destination.used()])
    }

    /// Waits for the work that writes an array, and returns its elements.
    #[doc(alias = "cuMemcpyAtoH")]
    pub fn download_array<T: Texel>(&self, source: &Array<T>) -> Result<Vec<T>> {
        self.download_level(source.level(0)?)
    }

    /// As [`download_array`](Self::download_array), for one level.
    pub fn download_level<T: Texel>(&self, source: Level<'_, T>) -> Result<Vec<T>> {
        self.check_not_captured()?;
        let len = source.shape().len();
        let mut elements = with_room_for::<T>(len)?;
        let mut raw = whole(source.shape(), size_of::<T>());
        (raw.srcMemoryType, raw.srcArray) = (CUmemorytype::CU_MEMORYTYPE_ARRAY, source.raw());
        (raw.dstMemoryType, raw.dstHost) =
            (CUmemorytype::CU_MEMORYTYPE_HOST, elements.as_mut_ptr().cast());
        self.copy_region_with_slice(&raw, source.used(Access::Read))?;
        // SAFETY: every element was written, and any bytes are a `T`.
        unsafe { elements.set_len(len) };
        Ok(elements)
    }
}

/// The driver's form, without the two sides.
fn whole(shape: ArrayShape, element: usize) -> CUDA_MEMCPY3D {
    let ([width, height, depth], mut raw) =
        (shape.axes().map(|size| size.max(1)), CUDA_MEMCPY3D::default());
    (raw.WidthInBytes, raw.Height, raw.Depth) = (width * element, height, depth);
    (raw.srcPitch, raw.srcHeight) = (raw.WidthInBytes, height);
    (raw.dstPitch, raw.dstHeight) = (raw.WidthInBytes, height);
    (raw.srcMemoryType, raw.dstMemoryType) =
        (CUmemorytype::CU_MEMORYTYPE_UNIFIED, CUmemorytype::CU_MEMORYTYPE_UNIFIED);
    raw
}
