//! Arrays that are another API's images.

use std::any::Any;

use super::array::{CUBE_FACES, descriptor};
use super::mipmap::take_charge;
use super::texel::Texel;
use super::{Array, ArrayShape};
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::ffi::driver::Handle;
use crate::ffi::sys;
use crate::memory::deferred::Release;
use crate::memory::{Allocation, Backing, Placement};
use crate::stream::Stream;
use crate::stream::ordering::Point;

/// A `CUarray` that is not ours to destroy.
#[derive(Debug)]
pub(super) struct ForeignArray {
    pub(super) handle: Handle<sys::CUarray_st>,
}

impl Release for ForeignArray {
    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        Ok(())
    }
}

impl<T: Texel> Array<T> {
    /// An array of this shape whose uses follow `earlier`. The caller keeps it alive for them.
    pub(crate) fn foreign(
        home: &Stream,
        raw: sys::CUarray,
        shape: ArrayShape,
        earlier: &[Point],
    ) -> Self {
        let backing = Backing::Object(Box::new(ForeignArray { handle: Handle(raw) }));
        let allocation = Allocation::new(home, 0, Placement::Device, backing, earlier);
        Self::over(allocation, Handle(raw), shape)
    }

    /// The driver's description of a mipmapped array, if the device can have one like it.
    pub(crate) fn describe_mipmap(
        device: &Device,
        shape: ArrayShape,
        levels: usize,
    ) -> Result<sys::CUDA_ARRAY3D_DESCRIPTOR> {
        shape.check(device)?;
        shape.check_levels(device, levels)?;
        Ok(descriptor(shape, T::FORMAT))
    }

    /// Takes charge of a new `CUmipmappedArray` that lies in `memory`. It must be as
    /// [`describe_mipmap`](Self::describe_mipmap) said, and its device must be entered.
    pub(crate) fn mipmap_in(
        home: &Stream,
        raw: sys::CUmipmappedArray,
        shape: ArrayShape,
        levels: usize,
        memory: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        let mut mipmap = take_charge(raw, shape, T::FORMAT, levels)?;
        mipmap.foreign_memory = Some(memory);
        let first = mipmap.levels[0].clone();
        Ok(Self::over(Allocation::of_object(home, 0, mipmap), first, shape))
    }

    /// The shape of a `CUarray`, if its texels are `T`s.
    ///
    /// # Safety
    ///
    /// It must be alive, and its device entered.
    pub(crate) unsafe fn shape_of(raw: sys::CUarray) -> Result<ArrayShape> {
        // SAFETY: the caller vouches for the array, and the result is all that it writes.
        let found: sys::CUDA_ARRAY3D_DESCRIPTOR = unsafe { get!(cuArray3DGetDescriptor(raw)) }?;
        if (found.Format, found.NumChannels) != (T::FORMAT.channel, T::FORMAT.channels) {
            let (format, channels) =
                (found.Format.name().unwrap_or("a new format"), found.NumChannels);
            let message = format!("the image's texels are not {}", std::any::type_name::<T>());
            return Err(
                Error::invalid(message).with_advice(format!("each is {channels} of {format}"))
            );
        }
        let is_layered = found.Flags & sys::CUDA_ARRAY3D_LAYERED != 0;
        let is_cube = found.Flags & sys::CUDA_ARRAY3D_CUBEMAP != 0;
        Ok(match (found.Width, found.Height, found.Depth) {
            (x, 0, 0) => ArrayShape::Line(x),
            (x, y, 0) => ArrayShape::Plane(x, y),
            (x, 0, z) => ArrayShape::LayeredLines(x, z),
            (x, _, z) if is_cube && is_layered => ArrayShape::LayeredCubes(x, z / CUBE_FACES),
            (x, ..) if is_cube => ArrayShape::Cube(x),
            (x, y, z) if is_layered => ArrayShape::LayeredPlanes(x, y, z),
            (x, y, z) => ArrayShape::Volume(x, y, z),
        })
    }
}
