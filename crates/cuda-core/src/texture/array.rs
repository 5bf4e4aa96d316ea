//! Arrays: memory in the layout that textures and surfaces are quickest with.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::texel::{Format, Texel};
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::device::attribute::device as attribute;
use crate::ffi::driver::Handle;
use crate::ffi::sys;
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::{Allocation, Backing, Placement, housekeeping};
use crate::stream::Stream;
use crate::stream::ordering::{Access, Use};

pub(super) const CUBE_FACES: usize = 6;

/// The size of an [`Array`] in elements, which also decides the functions that a kernel reads it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArrayShape {
    /// A width, for `tex1D` and `surf1Dread`.
    Line(usize),
    /// A width and a height, for `tex2D` and `surf2Dread`.
    Plane(usize, usize),
    /// A width, a height and a depth, for `tex3D` and `surf3Dread`.
    Volume(usize, usize, usize),
    /// A width and a number of layers, for `tex1DLayered` and `surf1DLayeredread`.
    LayeredLines(usize, usize),
    /// A width, a height and a number of layers, for `tex2DLayered` and `surf2DLayeredread`.
    LayeredPlanes(usize, usize, usize),
    /// The width of six square faces, for `texCubemap` and `surfCubemapread`. A copy has them in the
    /// order +x, -x, +y, -y, +z, -z.
    #[doc(alias = "cubemap")]
    Cube(usize),
    /// A width and a number of cubes, for `texCubemapLayered` and `surfCubemapLayeredread`.
    LayeredCubes(usize, usize),
}

impl ArrayShape {
    /// The width, height and depth, where the driver takes 0 for an axis that is not there.
    pub(crate) fn axes(self) -> [usize; 3] {
        match self {
            Self::Line(x) => [x, 0, 0],
            Self::Plane(x, y) => [x, y, 0],
            Self::LayeredLines(x, z) => [x, 0, z],
            Self::Volume(x, y, z) | Self::LayeredPlanes(x, y, z) => [x, y, z],
            Self::Cube(x) => [x, x, CUBE_FACES],
            Self::LayeredCubes(x, cubes) => [x, x, cubes.saturating_mul(CUBE_FACES)],
        }
    }

    pub(super) fn is_cube(self) -> bool {
        matches!(self, Self::Cube(..) | Self::LayeredCubes(..))
    }

    /// Once it is checked, this cannot overflow.
    pub(crate) fn len(self) -> usize {
        self.axes().iter().map(|size| size.max(&1)).product()
    }

    pub(super) fn check(self, device: &Device) -> Result<()> {
        use attribute::*;
        let limits = match self {
            Self::Line(..) => [Some(MAXIMUM_SURFACE1D_WIDTH), None, None],
            Self::Plane(..) => {
                [Some(MAXIMUM_SURFACE2D_WIDTH), Some(MAXIMUM_SURFACE2D_HEIGHT), None]
            }
            Self::Volume(..) => {
                [MAXIMUM_SURFACE3D_WIDTH, MAXIMUM_SURFACE3D_HEIGHT, MAXIMUM_SURFACE3D_DEPTH]
                    .map(Some)
            }
            Self::LayeredLines(..) => [
                Some(MAXIMUM_SURFACE1D_LAYERED_WIDTH),
                None,
                Some(MAXIMUM_SURFACE1D_LAYERED_LAYERS),
            ],
            Self::LayeredPlanes(..) => [
                MAXIMUM_SURFACE2D_LAYERED_WIDTH,
                MAXIMUM_SURFACE2D_LAYERED_HEIGHT,
                MAXIMUM_SURFACE2D_LAYERED_LAYERS,
            ]
            .map(Some),
            Self::Cube(..) => [Some(MAXIMUM_SURFACECUBEMAP_WIDTH), None, None],
            // The limit on layers counts faces.
            Self::LayeredCubes(..) => [
                Some(MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH),
                None,
                Some(MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS),
            ],
        };
        for (size, limit) in self.axes().into_iter().zip(limits) {
            let Some(limit) = limit else { continue };
            let most = device.attribute(limit)? as usize;
            if !(1..=most).contains(&size) {
                return Err(Error::invalid(format!("an array cannot be {self:?}"))
                    .with_advice(format!("where it has {size}, this device allows 1 to {most}")));
            }
        }
        Ok(())
    }
}

/// Elements that kernels reach through a [`Texture`](crate::Texture) or a
/// [`Surface`](crate::Surface), in a layout of the device's own.
///
/// It is ordered like a buffer, on any stream and thread.
///
/// ```no_run
/// # use cuda_core::{ArrayShape, LaunchConfig, Sampling};
/// # fn f(stream: cuda_core::Stream, enlarge: cuda_core::Kernel) -> cuda_core::Result<()> {
/// let mut small = stream.alloc_array::<f32>(ArrayShape::Plane(2, 2))?;
/// let mut large = stream.alloc_array::<f32>(ArrayShape::Plane(8, 8))?;
/// stream.copy_to_array(&[1.0, 2.0, 3.0, 4.0], &mut small)?;
/// let args = (&small.texture(&Sampling::new().interpolate(true))?, &mut large.surface_mut()?);
/// // SAFETY: each thread samples the texture and writes one element of the surface.
/// unsafe { stream.launch(&enlarge, LaunchConfig::new(1, (8, 8)), args)? };
/// let pixels = stream.download_array(&large)?;
/// # Ok(())
/// # }
/// ```
#[doc(alias = "CUarray")]
pub struct Array<T> {
    pub(crate) allocation: Arc<Allocation>,
    raw: Handle<sys::CUarray_st>,
    shape: ArrayShape,
    _elements: PhantomData<fn() -> T>,
}

impl Stream {
    /// An array whose elements have arbitrary values.
    #[doc(alias = "cuArray3DCreate", alias = "cuArrayCreate")]
    pub fn alloc_array<T: Texel>(&self, shape: ArrayShape) -> Result<Array<T>> {
        let device = self.device();
        shape.check(device)?;
        crate::base::fork::check()?;
        let is_alike = |old: &RawArray| old.shape == shape && old.format == T::FORMAT;
        let (array, earlier) = match deferred::reuse(device, self.outside().id(), is_alike) {
            Some(reused) => reused,
            None => (Box::new(create(device, shape, T::FORMAT)?), Default::default()),
        };
        let raw = array.handle.clone();
        let backing = Backing::Object(array);
        Ok(Array::over(Allocation::new(self, 0, Placement::Device, backing, &earlier), raw, shape))
    }
}

/// The owner of a `CUarray`. Destroying one stalls, so a dropped one serves the next of its kind.
#[derive(Debug)]
pub(super) struct RawArray {
    pub(super) handle: Handle<sys::CUarray_st>,
    shape: ArrayShape,
    format: Format,
}

impl Release for RawArray {
    fn bytes(&self) -> usize {
        self.shape.len() * self.format.bytes
    }

    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Stalls
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: this is the only owner, and the caller vouches that it is idle.
        unsafe { call!(cuArrayDestroy(self.handle.0)) }
    }
}

pub(super) fn descriptor(shape: ArrayShape, format: Format) -> sys::CUDA_ARRAY3D_DESCRIPTOR {
    use ArrayShape::*;
    let mut raw = sys::CUDA_ARRAY3D_DESCRIPTOR::default();
    [raw.Width, raw.Height, raw.Depth] = shape.axes();
    (raw.Format, raw.NumChannels) = (format.channel, format.channels);
    raw.Flags = sys::CUDA_ARRAY3D_SURFACE_LDST;
    if matches!(shape, LayeredLines(..) | LayeredPlanes(..) | LayeredCubes(..)) {
        raw.Flags |= sys::CUDA_ARRAY3D_LAYERED;
    }
    if shape.is_cube() {
        raw.Flags |= sys::CUDA_ARRAY3D_CUBEMAP;
    }
    raw
}

fn create(device: &Device, shape: ArrayShape, format: Format) -> Result<RawArray> {
    deferred::hold_to_bound(device)?;
    let raw = descriptor(shape, format);
    let _current = device.enter()?;
    // SAFETY: the result is all that it writes.
    let create = || unsafe { get!(cuArray3DCreate(&raw)) };
    let bytes = shape.len() * format.bytes;
    let handle = housekeeping::allocate_with_room(device, Placement::Device, bytes, create)?;
    Ok(RawArray { handle: Handle(handle), shape, format })
}

impl<T> Array<T> {
    /// `raw` is level 0, which the allocation keeps alive.
    pub(super) fn over(
        allocation: Allocation,
        raw: Handle<sys::CUarray_st>,
        shape: ArrayShape,
    ) -> Self {
        Self { allocation: Arc::new(allocation), raw, shape, _elements: PhantomData }
    }

    /// The shape that it was made with.
    pub fn shape(&self) -> ArrayShape {
        self.shape
    }

    /// The number of elements, which is never 0. In a mipmapped array, it is that of level 0.
    #[allow(clippy::len_without_is_empty, reason = "none is empty")]
    pub fn len(&self) -> usize {
        self.shape.len()
    }

    /// The device that it was made on.
    pub fn device(&self) -> &Device {
        self.allocation.device()
    }

    pub(crate) fn raw(&self) -> sys::CUarray {
        self.raw.0
    }

    pub(crate) fn used(&self, access: Access) -> Use<'_> {
        Use::whole(&self.allocation, access)
    }
}

impl<T> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(&format!("Array<{}>", std::any::type_name::<T>()))
            .field("shape", &self.shape)
            .field("device", self.device())
            .finish()
    }
}
