//! Tensor maps, arrays, textures and surfaces.
//!
//! Each handle is the address of its memory, and so is a map's first word. A launch then touches
//! that memory as it would through a pointer.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::memory::{free_bytes, free_now, require_idle};
use crate::driver::Driver;
use crate::memory::Origin;
use crate::status::*;

/// A `CUDA_ARRAY3D_DESCRIPTOR`: three sizes, then the format, the channels and the flags.
#[repr(C)]
struct ArrayDescription([usize; 3], [u32; 3]);

/// The start of a `CUDA_RESOURCE_DESC`: the resource's type, and its array or address.
type Resource = [u64; 2];

/// The room for each level of each mipmapped array.
pub static LEVEL_BYTES: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

impl ArrayDescription {
    fn bytes(&self) -> usize {
        let Self(sizes, [format, channels, _]) = self;
        let channel = match format {
            1 | 8 => 1,
            2 | 9 | 16 => 2,
            _ => 4,
        };
        sizes.iter().fold(channel * *channels as usize, |all, size| all * size.max(&1))
    }
}

fn create_array(
    driver: &mut Driver,
    description: &ArrayDescription,
    levels: usize,
) -> Outcome<u64> {
    let (device, bytes) = (driver.current_device()?, description.bytes() * levels);
    if bytes > free_bytes(driver, device) {
        return Err(OUT_OF_MEMORY);
    }
    driver.descriptions.push(format!("array {:?} {:?}", description.0, description.1));
    Ok(driver.memory.allocate(device, Origin::Allocated, bytes))
}

fn destroy_array(driver: &mut Driver, array: u64) -> Outcome {
    if driver.texture_objects.contains(&array) {
        return Err(
            driver.record_violation(INVALID_VALUE, "came before its objects were destroyed")
        );
    }
    free_now(driver, array)
}

fn create_object(driver: &mut Driver, object: &mut u64, resource: &Resource) -> Outcome {
    driver.current_device()?;
    *object = resource[1];
    driver.texture_objects.push(*object);
    Ok(())
}

fn destroy_object(driver: &mut Driver, object: u64) -> Outcome {
    driver.current_device()?;
    // An object may outlast the mapping of an OpenGL image, whose unmap followed its uses.
    if !driver
        .memory
        .block(object)
        .is_some_and(|(_, it)| it.origin == Origin::Imported && it.is_freed)
    {
        require_idle(driver, object, 1)?;
    }
    let at = driver.texture_objects.iter().position(|other| *other == object);
    let at = at.ok_or_else(|| driver.record_violation(INVALID_VALUE, "got a dead object"))?;
    driver.texture_objects.remove(at);
    Ok(())
}

functions! {
    fn cuArray3DCreate(driver, array: &mut u64, description: &ArrayDescription) since 3020 {
        create_array(driver, description, 1).map(|made| *array = made)
    }

    fn cuArrayDestroy(driver, array: u64) since 2000 {
        destroy_array(driver, array)
    }

    // Every level gets the room of the largest, and the handle is that of the first.
    fn cuMipmappedArrayCreate(driver, array: &mut u64, description: &ArrayDescription, levels: u32) since 5000 {
        *array = create_array(driver, description, levels as usize)?;
        driver.descriptions.push(format!("{levels} levels"));
        LEVEL_BYTES.lock().unwrap().insert(*array, description.bytes());
        Ok(())
    }

    fn cuMipmappedArrayGetLevel(_, level: &mut u64, array: u64, index: u32) since 5000 {
        *level = array + u64::from(index) * LEVEL_BYTES.lock().unwrap()[&array] as u64;
        Ok(())
    }

    fn cuMipmappedArrayDestroy(driver, array: u64) since 5000 {
        destroy_array(driver, array)
    }

    // `sampling` is the start of a CUDA_TEXTURE_DESC: three address modes, the filter, the flags,
    // the anisotropy, the filter between levels, and as floats the levels' bias, least and greatest.
    fn cuTexObjectCreate(driver, object: &mut u64, resource: &Resource, sampling: &[u32; 10], _view: usize) since 5000 {
        driver.descriptions.push(format!("texture {} {:?}", resource[0], &sampling[..5]));
        if sampling[5..] != [0; 5] {
            let levels = [7, 8, 9].map(|word| f32::from_bits(sampling[word]));
            driver.descriptions.push(format!("detail {:?} {levels:?}", &sampling[5..7]));
        }
        create_object(driver, object, resource)
    }

    fn cuSurfObjectCreate(driver, object: &mut u64, resource: &Resource) since 5000 {
        create_object(driver, object, resource)
    }

    fn cuTexObjectDestroy(driver, object: u64) since 5000 {
        destroy_object(driver, object)
    }

    fn cuSurfObjectDestroy(driver, object: u64) since 5000 {
        destroy_object(driver, object)
    }

    fn cuTensorMapReplaceAddress(driver, map: &mut [u64; 16], address: u64) since 12000 {
        driver.current_device().map(|_| map[0] = address)
    }

    fn cuTensorMapEncodeIm2col(
        driver, map: &mut [u64; 16], element: u32, rank: u32, address: u64, shape: *const u64,
        strides: *const u64, lower: *const i32, upper: *const i32, channels: u32, pixels: u32,
        steps: *const u32, interleave: u32, swizzle: u32, promotion: u32, fill: u32
    ) since 12000 {
        driver.current_device()?;
        map[0] = address;
        let rank = rank as usize;
        // SAFETY: the caller passes arrays of these lengths.
        let (shape, strides, corners, steps) = unsafe {
            use std::slice::from_raw_parts as list;
            (list(shape, rank), list(strides, rank - 1), [list(lower, rank - 2), list(upper, rank - 2)], list(steps, rank))
        };
        let options = [interleave, swizzle, promotion, fill];
        driver.descriptions.push(format!("{element} {shape:?} {strides:?} {corners:?} {channels} {pixels} {steps:?} {options:?}"));
        Ok(())
    }

    fn cuTensorMapEncodeTiled(
        driver, map: *mut [u64; 16], element: u32, rank: u32, address: u64, shape: *const u64,
        strides: *const u64, tile: *const u32, steps: *const u32, interleave: u32, swizzle: u32,
        promotion: u32, fill: u32
    ) since 12000 {
        driver.current_device()?;
        if !map.addr().is_multiple_of(64) {
            return Err(driver.record_violation(INVALID_VALUE, "got a misaligned map"));
        }
        let rank = rank as usize;
        // From Blackwell on, every other bit is set, so that a test sees which ones are cleared.
        let other_words = if driver.config.arch >= (10, 0) { u64::MAX } else { 0 };
        // SAFETY: the caller passes a map, and arrays of these lengths.
        let (shape, strides, tile, steps) = unsafe {
            use std::slice::from_raw_parts as list;
            *map = std::array::from_fn(|word| if word == 0 { address } else { other_words });
            (list(shape, rank), list(strides, rank - 1), list(tile, rank), list(steps, rank))
        };
        if tile.iter().map(|size| u64::from(*size)).product::<u64>() > 228 << 10 {
            return Err(INVALID_VALUE);
        }
        let options = [interleave, swizzle, promotion, fill];
        driver.descriptions.push(format!("{element} {shape:?} {strides:?} {tile:?} {steps:?} {options:?}"));
        Ok(())
    }
}

impl crate::Fake {
    /// How many texture and surface objects exist.
    pub fn texture_objects(&self) -> usize {
        crate::driver::with(|driver| driver.texture_objects.len())
    }

    /// Takes the log of the arguments that tensor maps, arrays and textures were created with.
    pub fn take_descriptions(&self) -> Vec<String> {
        crate::driver::with(|driver| std::mem::take(&mut driver.descriptions))
    }
}
