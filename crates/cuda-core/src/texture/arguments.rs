//! Textures and surfaces as kernel arguments, and the hardware's rules for their memory.

use super::objects::{Layout, Object};
use super::texel::Format;
use crate::base::error::{Error, Result};
use crate::device::attribute::device as attribute;
use crate::memory::{Allocation, View};
use crate::texture::{Array, Sampling, Texel};

/// An [`Array`] or a view, as a kernel samples it: pass `&texture` for a `cudaTextureObject_t`.
/// In a [`Signature`](crate::Signature), it is `Texture<*const T>`.
///
/// It is for the kernels of its memory's own device. That memory keeps the driver's object, so
/// asking for the same texture again is cheap.
///
/// ```no_run
/// # use cuda_core::{LaunchConfig, Program, Sampling};
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let source = r#"extern "C" __global__ void fetch(cudaTextureObject_t from, float* to) {
///     to[0] = tex1Dfetch<float>(from, 1);
/// }"#;
/// let fetch = Program::new(source).load(stream.device())?.kernel("fetch")?;
/// let (table, mut found) = (stream.upload(&[0.5_f32, 1.5])?, stream.alloc::<f32>(1)?);
/// let texture = table.view().texture(&Sampling::new())?;
/// // SAFETY: the kernel reads the texture, and writes one element.
/// unsafe { stream.launch(&fetch, LaunchConfig::new(1, 1), (&texture, &mut found))? };
/// assert_eq!(stream.download(&found)?, [1.5]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "CUtexObject", alias = "cudaTextureObject_t")]
#[derive(Clone, Copy, Debug)]
pub struct Texture<B> {
    pub(super) memory: B,
    pub(super) raw: u64,
}

/// An [`Array`], as a kernel reads and writes its elements by a `cudaSurfaceObject_t`.
///
/// Pass `&surface` to one that only reads, and `&mut surface` from [`Array::surface_mut`] to one
/// that writes. In a [`Signature`](crate::Signature), these are `Surface<*const T>` and
/// `Surface<*mut T>`.
///
/// ```no_run
/// # use cuda_core::{ArrayShape, LaunchConfig, Program};
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let source = r#"extern "C" __global__ void number(cudaSurfaceObject_t to) {
///     surf2Dwrite(threadIdx.x, to, threadIdx.x * sizeof(unsigned), 0);
/// }"#;
/// let number = Program::new(source).load(stream.device())?.kernel("number")?;
/// let mut row = stream.alloc_array::<u32>(ArrayShape::Plane(3, 1))?;
/// // SAFETY: each of the three threads writes one element of the surface.
/// unsafe { stream.launch(&number, LaunchConfig::new(1, 3), (&mut row.surface_mut()?,))? };
/// assert_eq!(stream.download_array(&row)?, [0, 1, 2]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "CUsurfObject", alias = "cudaSurfaceObject_t")]
#[derive(Clone, Copy, Debug)]
pub struct Surface<B> {
    pub(super) memory: B,
    pub(super) raw: u64,
}

impl<T: Texel> Array<T> {
    /// A texture that samples this array, at all its [levels](crate::mipmap).
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the hardware would ignore one of the sampling options.
    #[doc(alias = "cuTexObjectCreate")]
    pub fn texture(&self, sampling: &Sampling) -> Result<Texture<&Self>> {
        let is_cube = self.shape().is_cube();
        let layout = match self.level_count() {
            1 => Layout::Level { index: 0, is_cube },
            count => Layout::Levels { count, is_cube },
        };
        let raw = Object::Texture(layout, T::FORMAT, *sampling).over(&self.allocation)?;
        Ok(Texture { memory: self, raw })
    }

    /// A surface through which a kernel reads this array.
    #[doc(alias = "cuSurfObjectCreate")]
    pub fn surface(&self) -> Result<Surface<&Self>> {
        Ok(Surface { raw: Object::Surface { level: 0 }.over(&self.allocation)?, memory: self })
    }

    /// A surface through which a kernel reads and writes this array.
    pub fn surface_mut(&mut self) -> Result<Surface<&mut Self>> {
        Ok(Surface { raw: Object::Surface { level: 0 }.over(&self.allocation)?, memory: self })
    }
}

impl<T: Texel> View<'_, T> {
    /// A texture for `tex1Dfetch`, which takes an index. Of the sampling options, it can only
    /// normalize integers and decode sRGB.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the view's start or length, or a sampling option, does not suit the
    /// hardware.
    pub fn texture(self, sampling: &Sampling) -> Result<Texture<Self>> {
        let layout = linear_layout(self.allocation, self.address(), self.len(), sampling)?;
        let raw = Object::Texture(layout, T::FORMAT, *sampling).over(self.allocation)?;
        Ok(Texture { memory: self, raw })
    }

    /// A texture for `tex2D`, of `height` rows of `width` elements that start `pitch` elements apart.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the rows do not fit in the view, or if its start, a size or a sampling
    /// option does not suit the hardware.
    pub fn texture_2d(
        self,
        width: usize,
        height: usize,
        pitch: usize,
        sampling: &Sampling,
    ) -> Result<Texture<Self>> {
        let size = [width, height, pitch];
        let layout = pitched_layout(self.allocation, self.address(), self.len(), size, T::FORMAT)?;
        let raw = Object::Texture(layout, T::FORMAT, *sampling).over(self.allocation)?;
        Ok(Texture { memory: self, raw })
    }
}

fn linear_layout(
    memory: &Allocation,
    address: u64,
    len: usize,
    sampling: &Sampling,
) -> Result<Layout> {
    if !sampling.suits_indices() {
        return Err(Error::invalid(
            "a texture that is read by index has no filter, scale or edges",
        )
        .with_advice("use `texture_2d`, or an array"));
    }
    let most = memory.device().attribute(attribute::MAXIMUM_TEXTURE1D_LINEAR_WIDTH)?;
    check_size("length", len, most as usize)?;
    check_start(memory, address).map(|()| Layout::Linear { address, len })
}

fn pitched_layout(
    memory: &Allocation,
    address: u64,
    len: usize,
    [width, height, pitch]: [usize; 3],
    format: Format,
) -> Result<Layout> {
    use attribute::*;
    let device = memory.device();
    check_size("width", width, device.attribute(MAXIMUM_TEXTURE2D_LINEAR_WIDTH)? as usize)?;
    check_size("height", height, device.attribute(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT)? as usize)?;
    check_size("pitch", pitch, device.attribute(MAXIMUM_TEXTURE2D_LINEAR_PITCH)? / format.bytes)?;
    let bytes = pitch * format.bytes;
    let step = device.attribute(TEXTURE_PITCH_ALIGNMENT)?;
    if !bytes.is_multiple_of(step) {
        return Err(Error::invalid(format!(
            "the texture's pitch is {bytes} bytes, but must be a multiple of {step}"
        )));
    }
    if width > pitch || (height - 1) * pitch + width > len {
        return Err(Error::invalid(format!(
            "{height} rows of {width} with a pitch of {pitch} do not fit in {len} elements"
        )));
    }
    check_start(memory, address).map(|()| Layout::Rows { address, width, height, pitch })
}

fn check_size(what: &str, size: usize, most: usize) -> Result<()> {
    if (1..=most).contains(&size) {
        return Ok(());
    }
    Err(Error::invalid(format!("the texture's {what} is {size}, but must be 1 to {most}")))
}

fn check_start(memory: &Allocation, address: u64) -> Result<()> {
    let step = memory.device().attribute(attribute::TEXTURE_ALIGNMENT)?;
    if address.is_multiple_of(step as u64) {
        return Ok(());
    }
    Err(Error::invalid(format!("a texture must start on a {step}-byte boundary")))
}
