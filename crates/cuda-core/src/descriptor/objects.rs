//! The driver's texture and surface objects. They belong to the memory that they describe, since
//! that is what queued work and graphs keep alive.

use std::ptr;
use std::sync::{Mutex, PoisonError};

use super::Sampling;
use super::texel::Format;
use crate::backend::sys::{CUDA_RESOURCE_DESC, CUresourcetype};
use crate::memory::{Allocation, Backing};
use crate::sync::lock;
use crate::{Device, Result};

#[derive(Debug, Default)]
pub(crate) struct Objects(Mutex<Vec<(Object, u64)>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Object {
    Surface,
    Texture(Layout, Format, Sampling),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Array,
    Linear { address: u64, len: usize },
    Rows { address: u64, width: usize, height: usize, pitch: usize },
}

impl Object {
    /// Its handle, which is made on first need. The layout must lie inside the allocation.
    pub(super) fn over(self, allocation: &Allocation) -> Result<u64> {
        let _current = allocation.device().enter()?;
        let mut objects = lock(&allocation.objects.0);
        if let Some((_, handle)) = objects.iter().find(|(object, _)| *object == self) {
            return Ok(*handle);
        }
        let mut resource = CUDA_RESOURCE_DESC::default();
        if let Backing::Array(array) = &allocation.backing {
            resource.resType = CUresourcetype::CU_RESOURCE_TYPE_ARRAY;
            resource.res.array_mut().hArray = array.0;
        }
        let handle = match self {
            // SAFETY: the array is alive, and the result is all that it writes.
            Self::Surface => unsafe { get!(cuSurfObjectCreate(&resource)) },
            Self::Texture(layout, format, sampling) => {
                layout.describe(format, &mut resource);
                let sampling = sampling.to_raw(format)?;
                // SAFETY: the memory is alive, and the result is all that it writes.
                unsafe { get!(cuTexObjectCreate(&resource, &sampling, ptr::null())) }
            }
        }?;
        objects.push((self, handle));
        Ok(handle)
    }
}

impl Layout {
    fn describe(self, format: Format, resource: &mut CUDA_RESOURCE_DESC) {
        match self {
            Self::Array => {}
            Self::Linear { address, len } => {
                resource.resType = CUresourcetype::CU_RESOURCE_TYPE_LINEAR;
                let raw = resource.res.linear_mut();
                (raw.format, raw.numChannels) = (format.channel, format.channels);
                (raw.devPtr, raw.sizeInBytes) = (address, len * format.bytes);
            }
            Self::Rows { address, width, height, pitch } => {
                resource.resType = CUresourcetype::CU_RESOURCE_TYPE_PITCH2D;
                let raw = resource.res.pitch2D_mut();
                (raw.format, raw.numChannels) = (format.channel, format.channels);
                (raw.devPtr, raw.pitchInBytes) = (address, pitch * format.bytes);
                (raw.width, raw.height) = (width, height);
            }
        }
    }
}

impl Objects {
    #[inline]
    pub(crate) fn is_empty(&mut self) -> bool {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// # Safety
    ///
    /// No work may use them any more.
    pub(crate) unsafe fn destroy(&self, device: &Device) -> Result<()> {
        let _current = device.enter()?;
        for (object, handle) in lock(&self.0).drain(..) {
            // SAFETY: this is their only owner, and the caller vouches that they are idle.
            unsafe {
                match object {
                    Object::Surface => call!(cuSurfObjectDestroy(handle)),
                    Object::Texture(..) => call!(cuTexObjectDestroy(handle)),
                }
            }?;
        }
        Ok(())
    }
}
