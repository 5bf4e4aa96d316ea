//! Arrays with several levels of detail, each half the size of the one before.
//!
//! [`Stream::alloc_mipmapped_array`] makes an [`Array`] whose [texture](Array::texture) samples all
//! its levels, by `tex2DLod`, `tex2DGrad` and the like. Its own copies and surfaces are those of
//! level 0. Each [`Level`] is ordered by itself, so a kernel can read one and write the next.
//!
//! ```no_run
//! # use cuda_core::{ArrayShape, LaunchConfig, Sampling};
//! # fn f(stream: cuda_core::Stream, halve: cuda_core::Kernel) -> cuda_core::Result<()> {
//! let mut image = stream.alloc_mipmapped_array::<f32>(ArrayShape::Plane(16, 16), 5)?;
//! stream.copy_to_array(&[1.0; 256], &mut image)?;
//! for index in 1..image.level_count() {
//!     let mut levels = image.levels_mut();
//!     let (larger, smaller) = (levels.nth(index - 1).unwrap(), levels.next().unwrap());
//!     let from = larger.view().texture(&Sampling::new().interpolate(true))?;
//!     let block = (16 >> index, 16 >> index);
//!     // SAFETY: each thread samples the texture and writes one element of the surface.
//!     unsafe { stream.launch(&halve, LaunchConfig::new(1, block), (&from, &mut smaller.surface_mut()?))? };
//! }
//! # Ok(())
//! # }
//! ```

use std::any::Any;

use super::array::descriptor;
use super::objects::{Layout, Object};
use super::texel::Format;
use super::{Array, ArrayShape, Sampling, Surface, Texel, Texture};
use crate::base::error::{Error, Result, log_failure};
use crate::base::range_map::ByteRange;
use crate::device::Device;
use crate::device::attribute::device as attribute;
use crate::ffi::driver::Handle;
use crate::ffi::sys;
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::{Allocation, Backing, Placement, housekeeping};
use crate::stream::Stream;
use crate::stream::ordering::{Access, Use};

/// A borrow of one level of an [`Array`], to read.
#[derive(Debug)]
pub struct Level<'a, T> {
    array: &'a Array<T>,
    index: usize,
}

/// A borrow of one level of an [`Array`], to read and write.
#[derive(Debug)]
pub struct LevelMut<'a, T>(Level<'a, T>);

impl<T> Clone for Level<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Level<'_, T> {}

impl Stream {
    /// An array with this many [levels](crate::mipmap), whose elements have arbitrary values.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the shape is past the device's limits, or if `levels` is 0 or goes on after
    /// the level of one element.
    #[doc(alias = "cuMipmappedArrayCreate", alias = "CUmipmappedArray")]
    pub fn alloc_mipmapped_array<T: Texel>(
        &self,
        shape: ArrayShape,
        levels: usize,
    ) -> Result<Array<T>> {
        let device = self.device();
        shape.check(device)?;
        shape.check_levels(device, levels)?;
        crate::base::fork::check()?;
        let is_alike = |old: &RawMipmap| {
            (old.shape, old.format, old.levels.len()) == (shape, T::FORMAT, levels)
                && old.foreign_memory.is_none()
        };
        let (mipmap, earlier) = match deferred::reuse(device, self.outside().id(), is_alike) {
            Some(reused) => reused,
            None => (Box::new(create(device, shape, T::FORMAT, levels)?), Default::default()),
        };
        let first = mipmap.levels[0].clone();
        let allocation =
            Allocation::new(self, 0, Placement::Device, Backing::Object(mipmap), &earlier);
        Ok(Array::over(allocation, first, shape))
    }
}

impl ArrayShape {
    /// The shape at a level, which is one that `check_levels` allows. Layers and faces do not shrink.
    fn at_level(self, level: usize) -> Self {
        let halved = |size: usize| (size >> level).max(1);
        match self {
            Self::Line(x) => Self::Line(halved(x)),
            Self::Plane(x, y) => Self::Plane(halved(x), halved(y)),
            Self::Volume(x, y, z) => Self::Volume(halved(x), halved(y), halved(z)),
            Self::LayeredLines(x, layers) => Self::LayeredLines(halved(x), layers),
            Self::LayeredPlanes(x, y, layers) => Self::LayeredPlanes(halved(x), halved(y), layers),
            Self::Cube(x) => Self::Cube(halved(x)),
            Self::LayeredCubes(x, cubes) => Self::LayeredCubes(halved(x), cubes),
        }
    }

    /// Checks what a mipmap adds to the rules for a shape. The driver would clamp the count silently.
    pub(super) fn check_levels(self, device: &Device, levels: usize) -> Result<()> {
        use attribute::*;
        let [width, height, depth] = self.axes();
        let limits: &[_] = match self {
            Self::Line(..) => &[MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH],
            Self::Plane(..) => {
                &[MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH, MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT]
            }
            _ => &[],
        };
        for (size, limit) in [width, height].into_iter().zip(limits) {
            let most = device.attribute(*limit)? as usize;
            if size > most {
                return Err(Error::invalid(format!("a mipmapped array cannot be {self:?}"))
                    .with_advice(format!("where it has {size}, this device allows 1 to {most}")));
            }
        }
        let depth = if matches!(self, Self::Volume(..)) { depth } else { 1 };
        let most = 1 + width.max(height).max(depth).ilog2() as usize;
        if (1..=most).contains(&levels) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "an array that is {self:?} has 1 to {most} levels, not {levels}"
        )))
    }
}

/// The owner of a `CUmipmappedArray`. Destroying one stalls, so a dropped one serves the next of its kind.
#[derive(Debug)]
pub(super) struct RawMipmap {
    pub(super) handle: Handle<sys::CUmipmappedArray_st>,
    /// They belong to `handle`, and are not destroyed by themselves.
    pub(super) levels: Vec<Handle<sys::CUarray_st>>,
    shape: ArrayShape,
    format: Format,
    /// What keeps its memory alive, if that is another API's.
    pub(super) foreign_memory: Option<Box<dyn Any + Send + Sync>>,
}

impl Release for RawMipmap {
    fn bytes(&self) -> usize {
        bytes_of(self.shape, self.format, self.levels.len())
    }

    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Stalls
    }

    fn is_urgent(&self) -> bool {
        self.foreign_memory.is_some()
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: this is the only owner, and the caller vouches that it is idle.
        unsafe { call!(cuMipmappedArrayDestroy(self.handle.0)) }
    }
}

fn bytes_of(shape: ArrayShape, format: Format, levels: usize) -> usize {
    (0..levels).map(|level| shape.at_level(level).len() * format.bytes).sum()
}

fn create(device: &Device, shape: ArrayShape, format: Format, levels: usize) -> Result<RawMipmap> {
    deferred::hold_to_bound(device)?;
    let (raw, bytes) = (descriptor(shape, format), bytes_of(shape, format, levels));
    let _current = device.enter()?;
    // SAFETY: the result is all that it writes.
    let create = || unsafe { get!(cuMipmappedArrayCreate(&raw, levels as u32)) };
    let handle = housekeeping::allocate_with_room(device, Placement::Device, bytes, create)?;
    take_charge(handle, shape, format, levels)
}

/// Owns a new `CUmipmappedArray` of that description, whose device is entered.
pub(super) fn take_charge(
    handle: sys::CUmipmappedArray,
    shape: ArrayShape,
    format: Format,
    levels: usize,
) -> Result<RawMipmap> {
    // SAFETY: the array has that level, and the result is all that it writes.
    let level = |index| unsafe { get!(cuMipmappedArrayGetLevel(handle, index)) }.map(Handle);
    let levels = (0..levels as u32).map(level).collect::<Result<_>>().inspect_err(|_| {
        // SAFETY: nothing else has it.
        log_failure("destroy an array", unsafe { call!(cuMipmappedArrayDestroy(handle)) });
    })?;
    Ok(RawMipmap { handle: Handle(handle), levels, shape, format, foreign_memory: None })
}

impl<T> Array<T> {
    /// How many levels it has, which is 1 unless it is [mipmapped](crate::mipmap).
    pub fn level_count(&self) -> usize {
        self.allocation.object::<RawMipmap>().map_or(1, |mipmap| mipmap.levels.len())
    }

    /// One of its levels, of which 0 is the largest.
    #[doc(alias = "cuMipmappedArrayGetLevel")]
    pub fn level(&self, index: usize) -> Result<Level<'_, T>> {
        let count = self.level_count();
        if index >= count {
            return Err(Error::invalid(format!(
                "there is no level {index}: the array has {count}"
            )));
        }
        Ok(Level { array: self, index })
    }

    /// One of its levels, to write.
    pub fn level_mut(&mut self, index: usize) -> Result<LevelMut<'_, T>> {
        self.level(index).map(LevelMut)
    }

    /// All its levels from the largest on, to write at the same time.
    pub fn levels_mut(&mut self) -> impl ExactSizeIterator<Item = LevelMut<'_, T>> {
        let array = &*self;
        (0..array.level_count()).map(move |index| LevelMut(Level { array, index }))
    }
}

impl<'a, T> Level<'a, T> {
    /// The level's own shape.
    pub fn shape(&self) -> ArrayShape {
        self.array.shape().at_level(self.index)
    }

    pub(super) fn raw(&self) -> sys::CUarray {
        let mipmap = self.array.allocation.object::<RawMipmap>();
        mipmap.map_or(self.array.raw(), |mipmap| mipmap.levels[self.index].0)
    }

    /// An array has no addresses, so for ordering, each level is the "byte" at its index.
    pub(super) fn used(&self, access: Access) -> Use<'a> {
        Use {
            allocation: &self.array.allocation,
            range: ByteRange::at(self.index as u64, 1),
            access,
        }
    }
}

impl<T: Texel> Level<'_, T> {
    /// A texture that samples this level alone, as it would an array of that shape.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the hardware would ignore one of the sampling options, and for one
    /// of several levels of layers or cubes.
    pub fn texture(self, sampling: &Sampling) -> Result<Texture<Self>> {
        use ArrayShape::*;
        // The driver's texture would space the layers as if there were no other levels between them.
        if self.array.level_count() > 1
            && !matches!(self.shape(), Line(..) | Plane(..) | Volume(..))
        {
            return Err(Error::invalid("one level of layers or cubes cannot be a texture")
                .with_advice(
                    "use the level's surface, or the array's texture with `level_range`",
                ));
        }
        let layout = Layout::Level { index: self.index, is_cube: self.shape().is_cube() };
        let raw = Object::Texture(layout, T::FORMAT, *sampling).over(&self.array.allocation)?;
        Ok(Texture { memory: self, raw })
    }

    /// A surface through which a kernel reads this level.
    pub fn surface(self) -> Result<Surface<Self>> {
        let raw = Object::Surface { level: self.index }.over(&self.array.allocation)?;
        Ok(Surface { memory: self, raw })
    }
}

impl<T> LevelMut<'_, T> {
    /// The same level, to read.
    pub fn view(&self) -> Level<'_, T> {
        self.0
    }

    /// The same level for a shorter time, so that this borrow can be used again afterwards.
    pub fn view_mut(&mut self) -> LevelMut<'_, T> {
        LevelMut(self.0)
    }
}

impl<T: Texel> LevelMut<'_, T> {
    /// A surface through which a kernel reads and writes this level.
    pub fn surface_mut(self) -> Result<Surface<Self>> {
        Ok(Surface { raw: self.0.surface()?.raw, memory: self })
    }
}
