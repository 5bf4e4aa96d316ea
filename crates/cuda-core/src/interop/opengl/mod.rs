//! OpenGL's buffers, textures and renderbuffers, as buffers and arrays with no copy.
//!
//! Register an object once, and map it for each frame's work. What OpenGL was given before the map
//! comes before that work, on any stream, and what it is given afterwards comes after.
//!
//! ```no_run
//! # fn f(vertex_buffer: u32) -> cuda_core::Result<()> {
//! use cuda_core::opengl::{self, GlBuffer};
//!
//! let stream = opengl::current_device()?.stream()?;
//! // SAFETY: this thread's OpenGL context stays current, and outlives `vertices`.
//! let mut vertices = unsafe { GlBuffer::<f32>::register(&stream, vertex_buffer) }?;
//! vertices.map(&stream, |vertices| stream.fill(vertices, 0.5))?;
//! vertices.unregister()?;
//! # Ok(())
//! # }
//! ```

mod registration;
mod resource;

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use self::resource::{Resource, explain};
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::ffi::sys::{self, CUGLDeviceList, CUgraphicsRegisterFlags};
use crate::memory::deferred::KeptAlive;
use crate::memory::{Allocation, Backing, Buffer, Placement, Span};
use crate::stream::Stream;
use crate::texture::{Array, Texel};

/// The device that this thread's current OpenGL context renders on.
#[doc(alias = "cuGLGetDevices")]
pub fn current_device() -> Result<Device> {
    crate::ffi::driver::init()?;
    let (mut count, mut first) = (0, 0);
    // SAFETY: there is room for one device, and the results are all that it writes.
    unsafe {
        call!(cuGLGetDevices(&mut count, &mut first, 1, CUGLDeviceList::CU_GL_DEVICE_LIST_ALL))
    }
    .map_err(explain)?;
    Device::new(first.unsigned_abs() as usize)
}

/// An OpenGL buffer object of `T`s that is registered with CUDA. It stays on its context's thread.
#[derive(Debug)]
#[doc(alias = "CUgraphicsResource")]
pub struct GlBuffer<T>(Resource, PhantomData<fn() -> T>);

impl<T: Pod> GlBuffer<T> {
    /// Registers the buffer object `name`, for the streams of this stream's device. It waits for the
    /// whole device.
    ///
    /// # Safety
    ///
    /// - The object's context must be current on this thread whenever this value is used or dropped.
    ///   A thread that will use this module with another context must first [`unregister`](Self::unregister)
    ///   it, and not only drop it.
    /// - While this value lives, the object must keep its storage: no `glBufferData`, and no deletion.
    /// - OpenGL must leave the object alone while it is mapped.
    #[doc(alias = "cuGraphicsGLRegisterBuffer")]
    pub unsafe fn register(stream: &Stream, name: u32) -> Result<Self> {
        // SAFETY: the caller vouches for the object, and the result is all that it writes.
        let register = || unsafe { get!(cuGraphicsGLRegisterBuffer(name, 0)) };
        Ok(Self(Resource::register(stream, register)?, PhantomData))
    }

    /// Waits for the whole device, and ends the registration.
    ///
    /// A drop waits for nothing. On a busy device it leaves this to the thread's next `register` or
    /// `unregister`, or to a `map` or drop that finds the device idle.
    #[doc(alias = "cuGraphicsUnregisterResource")]
    pub fn unregister(self) -> Result<()> {
        self.0.unregister()
    }

    /// Lends the object to `work` as a buffer, which may be used on any stream.
    ///
    /// # Errors
    ///
    /// A capture refuses it, since the address may differ at each map. If a graph or anything else
    /// still holds the buffer when `work` returns, that is an error, and the object stays mapped
    /// until a later call finds it free.
    #[doc(alias = "cuGraphicsMapResources", alias = "cuGraphicsUnmapResources")]
    pub fn map<R>(
        &mut self,
        stream: &Stream,
        work: impl FnOnce(&mut Buffer<T>) -> Result<R>,
    ) -> Result<R> {
        self.0.with_mapped(stream, work, |mapping| {
            let (mut address, mut bytes) = (0, 0);
            // SAFETY: the resource is mapped, and the results are all that it writes.
            unsafe {
                call!(cuGraphicsResourceGetMappedPointer(&mut address, &mut bytes, mapping.handle))
            }?;
            let len = Span::<u8>::new(address, bytes).cast::<T>()?.len;
            let backing = Backing::Object(Box::new(KeptAlive(Box::new(()))));
            let allocation =
                Allocation::new(stream, address, Placement::Device, backing, &mapping.start);
            let buffer = Buffer::over(allocation, len)?;
            Ok((Arc::clone(&buffer.allocation), buffer))
        })
    }
}

/// The kind of OpenGL object that a [`GlImage`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageTarget {
    /// `GL_TEXTURE_2D`.
    Texture2D,
    /// `GL_TEXTURE_RECTANGLE`.
    Rectangle,
    /// `GL_TEXTURE_3D`.
    Texture3D,
    /// `GL_TEXTURE_2D_ARRAY`.
    Texture2DArray,
    /// `GL_TEXTURE_CUBE_MAP`.
    CubeMap,
    /// `GL_RENDERBUFFER`, which must not be multisampled.
    Renderbuffer,
}

impl ImageTarget {
    fn to_gl(self) -> u32 {
        match self {
            Self::Texture2D => 0x0DE1,
            Self::Rectangle => 0x84F5,
            Self::Texture3D => 0x806F,
            Self::Texture2DArray => 0x8C1A,
            Self::CubeMap => 0x8513,
            Self::Renderbuffer => 0x8D41,
        }
    }
}

/// An OpenGL texture or renderbuffer that is registered with CUDA. It stays on its context's thread.
///
/// `T` is its texel as stored, such as `[u8; 4]` for `GL_RGBA8`.
#[derive(Debug)]
#[doc(alias = "CUgraphicsResource")]
pub struct GlImage<T>(Resource, PhantomData<fn() -> T>);

impl<T: Texel> GlImage<T> {
    /// Registers the texture or renderbuffer `name`, for the streams of this stream's device.
    ///
    /// # Safety
    ///
    /// As for [`GlBuffer::register`], which also says what it waits for.
    #[doc(alias = "cuGraphicsGLRegisterImage")]
    pub unsafe fn register(stream: &Stream, name: u32, target: ImageTarget) -> Result<Self> {
        let flags = CUgraphicsRegisterFlags::CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST.0;
        // SAFETY: the caller vouches for the object, and the result is all that it writes.
        let register = || unsafe { get!(cuGraphicsGLRegisterImage(name, target.to_gl(), flags)) };
        Ok(Self(Resource::register(stream, register)?, PhantomData))
    }

    /// Waits for the whole device, and ends the registration; see [`GlBuffer::unregister`].
    pub fn unregister(self) -> Result<()> {
        self.0.unregister()
    }

    /// Lends the first level of the first layer to `work` as an array; see [`GlBuffer::map`].
    ///
    /// # Errors
    ///
    /// Besides those of [`GlBuffer::map`], that the image's texels are not `T`s.
    pub fn map<R>(
        &mut self,
        stream: &Stream,
        work: impl FnOnce(&mut Array<T>) -> Result<R>,
    ) -> Result<R> {
        self.map_level(stream, 0, 0, work)
    }

    /// As [`map`](Self::map), for one mipmap level of one layer, or of one face of a cube map.
    #[doc(alias = "cuGraphicsSubResourceGetMappedArray")]
    pub fn map_level<R>(
        &mut self,
        stream: &Stream,
        level: u32,
        layer: u32,
        work: impl FnOnce(&mut Array<T>) -> Result<R>,
    ) -> Result<R> {
        self.0.with_mapped(stream, work, |mapping| {
            // SAFETY: the resource is mapped, and the result is all that it writes.
            let raw: sys::CUarray =
                unsafe { get!(cuGraphicsSubResourceGetMappedArray(mapping.handle, layer, level)) }
                    .map_err(|error: Error| {
                        error.with_advice(format!(
                            "the image must have level {level} and layer {layer}"
                        ))
                    })?;
            // SAFETY: the array lives while the resource is mapped.
            let shape = unsafe { Array::<T>::shape_of(raw) }?;
            let array = Array::foreign(stream, raw, shape, &mapping.start);
            Ok((Arc::clone(&array.allocation), array))
        })
    }
}
