//! Copies of rectangles and boxes between arrays whose rows have different lengths.

use bytemuck::Pod;

use super::Source;
use super::pinned_to_pinned::are_all_pinned;
use crate::base::error::{Error, Result};
use crate::ffi::sys::{CUDA_MEMCPY3D, CUmemorytype};
use crate::memory::{View, ViewMut};
use crate::stream::Stream;
use crate::stream::Work;
use crate::stream::ordering::Use;

/// A rectangle or box of elements, and how the arrays that it is copied between are laid out.
///
/// Each side is packed tightly unless it is given a pitch. To start elsewhere than at an array's
/// first element, slice it.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let image = stream.zeros::<f32>(1920 * 1080)?;
/// let mut tile = stream.alloc(64 * 64)?;
/// let region = cuda_core::Region::new(64, 64, 1).source_pitch(1920, 1080);
/// stream.copy_region(image.slice(100 * 1920 + 200..)?, &mut tile, &region)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Region {
    size: [usize; 3],
    source: [usize; 2],
    destination: [usize; 2],
}

impl Region {
    /// `depth` planes of `height` rows of `width` elements.
    pub fn new(width: usize, height: usize, depth: usize) -> Self {
        Self { size: [width, height, depth], source: [width, height], destination: [width, height] }
    }

    /// Sets the elements in each of the source's rows, and the rows in each of its planes.
    pub fn source_pitch(self, row: usize, rows: usize) -> Self {
        Self { source: [row, rows], ..self }
    }

    /// Sets the elements in each of the destination's rows, and the rows in each of its planes.
    pub fn destination_pitch(self, row: usize, rows: usize) -> Self {
        Self { destination: [row, rows], ..self }
    }

    /// The bytes in a side's rows, once it is known to hold the region.
    fn check<T>(&self, side: &str, [row, rows]: [usize; 2], len: usize) -> Result<usize> {
        let [width, height, depth] = self.size;
        if row < width || rows < height {
            return Err(Error::invalid(format!(
                "the region is {width} by {height}, but the {side}'s planes are {row} by {rows}"
            )));
        }
        let last_row =
            (depth - 1).checked_mul(rows).and_then(|before| before.checked_add(height - 1));
        let needed = last_row.and_then(|last| last.checked_mul(row)?.checked_add(width));
        let pitch =
            row.checked_mul(size_of::<T>()).filter(|_| needed.is_some_and(|needed| needed <= len));
        pitch.ok_or_else(|| {
            Error::invalid(format!("the region does not fit in the {side}'s {len} elements"))
        })
    }

    /// The driver's form, without the addresses. It is `None` if there is nothing to copy.
    fn to_raw<T>(self, source_len: usize, destination_len: usize) -> Result<Option<CUDA_MEMCPY3D>> {
        if self.size.contains(&0) || size_of::<T>() == 0 {
            return Ok(None);
        }
        let mut raw = CUDA_MEMCPY3D::default();
        (raw.srcPitch, raw.srcHeight) =
            (self.check::<T>("source", self.source, source_len)?, self.source[1]);
        (raw.dstPitch, raw.dstHeight) = (
            self.check::<T>("destination", self.destination, destination_len)?,
            self.destination[1],
        );
        (raw.WidthInBytes, raw.Height, raw.Depth) =
            (self.size[0] * size_of::<T>(), self.size[1], self.size[2]);
        (raw.srcMemoryType, raw.dstMemoryType) =
            (CUmemorytype::CU_MEMORYTYPE_UNIFIED, CUmemorytype::CU_MEMORYTYPE_UNIFIED);
        Ok(Some(raw))
    }
}

impl Stream {
    /// Queues a copy of a region from a buffer, or makes one from a slice.
    #[doc(alias = "cuMemcpy2DAsync", alias = "cuMemcpy3DAsync")]
    pub fn copy_region<'s, 'd, T: Pod>(
        &self,
        source: impl Into<Source<'s, T>>,
        destination: impl Into<ViewMut<'d, T>>,
        region: &Region,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        let Some(mut raw) = region.to_raw::<T>(source.len(), destination.len())? else {
            return Ok(());
        };
        raw.dstDevice = destination.address();
        match source {
            Source::View(view) => {
                raw.srcDevice = view.address();
                self.copy_checked_region(&raw, &[view.used(), destination.used()])
            }
            Source::Slice(slice) => self.copy_region_from_slice(raw, slice, destination.used()),
        }
    }

    /// Waits for the work that writes a buffer, and copies a region of it into a slice.
    pub fn download_region<'s, T: Pod>(
        &self,
        source: impl Into<View<'s, T>>,
        destination: &mut [T],
        region: &Region,
    ) -> Result<()> {
        self.check_not_captured()?;
        let source = source.into();
        let Some(mut raw) = region.to_raw::<T>(source.len(), destination.len())? else {
            return Ok(());
        };
        raw.srcDevice = source.address();
        (raw.dstMemoryType, raw.dstHost) =
            (CUmemorytype::CU_MEMORYTYPE_HOST, destination.as_mut_ptr().cast());
        self.copy_region_with_slice(&raw, source.used())
    }

    /// Queues a copy of a region that both sides hold, neither of which is a slice.
    pub(crate) fn copy_checked_region(
        &self,
        raw: &CUDA_MEMCPY3D,
        uses: &[Use<'_>; 2],
    ) -> Result<()> {
        let bytes = raw.WidthInBytes * raw.Height * raw.Depth;
        let bounce = are_all_pinned(uses).then(|| self.bounce_buffer(bytes)).transpose()?;
        if let Some(mut bounce) = bounce.flatten() {
            // A copy that is refused must queue neither half.
            uses[1].allocation.check_reach(self.device())?;
            let (mut inward, mut outward) = (*raw, *raw);
            let packed = (bounce.address(), raw.WidthInBytes, raw.Height);
            (inward.dstDevice, inward.dstPitch, inward.dstHeight) = packed;
            (outward.srcDevice, outward.srcPitch, outward.srcHeight) = packed;
            self.copy_checked_region(&inward, &[uses[0], bounce.view_mut().used()])?;
            return self.copy_checked_region(&outward, &[bounce.view().used(), uses[1]]);
        }
        // SAFETY: both sides hold the region.
        let enqueue = |stream: &Self| unsafe { call!(cuMemcpy3DAsync(raw, stream.raw())) };
        self.submit_copy(Work::Transfer, uses, enqueue)
    }

    /// Copies a region that both sides hold from a slice, which `raw` does not name yet.
    pub(crate) fn copy_region_from_slice<T: Pod>(
        &self,
        mut raw: CUDA_MEMCPY3D,
        slice: &[T],
        destination: Use<'_>,
    ) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(slice);
        let on_device = match self.recorded_slice(bytes)? {
            None => self.upload_if_small(bytes)?,
            recorded => recorded,
        };
        if let Some(kept) = on_device {
            raw.srcDevice = kept.address();
            return self.copy_checked_region(&raw, &[kept.view().used(), destination]);
        }
        (raw.srcMemoryType, raw.srcHost) =
            (CUmemorytype::CU_MEMORYTYPE_HOST, slice.as_ptr().cast());
        self.copy_region_with_slice(&raw, destination)
    }

    /// Copies a region between a buffer or array and the slice that `raw` names, and waits for that.
    pub(crate) fn copy_region_with_slice(&self, raw: &CUDA_MEMCPY3D, used: Use<'_>) -> Result<()> {
        self.sleep_until_turn_of(&[used])?;
        self.submit_copy(Work::Transfer, &[used], |stream| {
            // SAFETY: both sides hold the region, and the slice stays borrowed until the copy is over.
            stream.finish(unsafe { call!(cuMemcpy3DAsync(raw, stream.raw())) })
        })
    }
}
