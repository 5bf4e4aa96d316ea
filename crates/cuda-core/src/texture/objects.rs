//! The driver's texture and surface objects. They belong to the memory that they describe, since
//! that is what queued work and graphs keep alive.

use std::collections::HashMap;
use std::ptr;

use super::Sampling;
use super::array::RawArray;
use super::foreign::ForeignArray;
use super::mipmap::RawMipmap;
use super::texel::Format;
use crate::base::error::Result;
use crate::device::Device;
use crate::ffi::sys::{CUDA_RESOURCE_DESC, CUresourcetype};
use crate::memory::{Allocation, Attachment};

/// The objects over one allocation, and their handles.
#[derive(Debug, Default)]
struct Objects(HashMap<Object, u64>);

/// All that tells one `CUtexObject` or `CUsurfObject` over an allocation from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Object {
    Surface { level: usize },
    Texture(Layout, Format, Sampling),
}

/// The part of an allocation that a texture reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Layout {
    /// One level of an array.
    Level {
        index: usize,
        is_cube: bool,
    },
    /// All of an array that has several levels.
    Levels {
        count: usize,
        is_cube: bool,
    },
    Linear {
        address: u64,
        len: usize,
    },
    Rows {
        address: u64,
        width: usize,
        height: usize,
        pitch: usize,
    },
}

impl Object {
    /// The object's handle over an allocation, which `cuTexObjectCreate` or `cuSurfObjectCreate`
    /// makes on first need. The layout must lie inside the allocation.
    pub(super) fn over(self, allocation: &Allocation) -> Result<u64> {
        let _current = allocation.device().enter()?;
        allocation.with_attachment(|objects: &mut Objects| self.find_or_create(allocation, objects))
    }

    fn find_or_create(self, allocation: &Allocation, objects: &mut Objects) -> Result<u64> {
        if let Some(handle) = objects.0.get(&self) {
            return Ok(*handle);
        }
        let mut resource = CUDA_RESOURCE_DESC::default();
        let handle = match self {
            Self::Surface { level } => {
                describe_level(allocation, level, &mut resource);
                // SAFETY: the array is alive, and the result is all that it writes.
                unsafe { get!(cuSurfObjectCreate(&resource)) }
            }
            Self::Texture(layout, format, sampling) => {
                layout.describe(allocation, format, &mut resource);
                let sampling = sampling.to_raw(format, layout)?;
                // SAFETY: the memory is alive, and the result is all that it writes.
                unsafe { get!(cuTexObjectCreate(&resource, &sampling, ptr::null())) }
            }
        }?;
        objects.0.insert(self, handle);
        Ok(handle)
    }
}

fn describe_level(allocation: &Allocation, level: usize, resource: &mut CUDA_RESOURCE_DESC) {
    let of_mipmap = allocation.object::<RawMipmap>().map(|mipmap| &mipmap.levels[level]);
    let own = allocation.object::<RawArray>().map(|array| &array.handle);
    let foreign = allocation.object::<ForeignArray>().map(|array| &array.handle);
    if let Some(array) = of_mipmap.or(own).or(foreign) {
        resource.resType = CUresourcetype::CU_RESOURCE_TYPE_ARRAY;
        resource.res.array_mut().hArray = array.0;
    }
}

impl Layout {
    fn describe(self, allocation: &Allocation, format: Format, resource: &mut CUDA_RESOURCE_DESC) {
        match self {
            Self::Level { index, .. } => describe_level(allocation, index, resource),
            Self::Levels { .. } => {
                resource.resType = CUresourcetype::CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
                if let Some(mipmap) = allocation.object::<RawMipmap>() {
                    resource.res.mipmap_mut().hMipmappedArray = mipmap.handle.0;
                }
            }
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

impl Attachment for Objects {
    unsafe fn destroy(&mut self, device: &Device) -> Result<()> {
        let _current = device.enter()?;
        for (object, handle) in self.0.drain() {
            // SAFETY: this is their only owner, and the caller vouches that they are idle.
            unsafe {
                match object {
                    Object::Surface { .. } => call!(cuSurfObjectDestroy(handle)),
                    Object::Texture(..) => call!(cuTexObjectDestroy(handle)),
                }
            }?;
        }
        Ok(())
    }
}
