//! Descriptors for the tensor memory accelerator.

use std::{fmt, ptr};

use super::Tiling;
use super::map_options::Format;
use super::tiling::ViewRules;
use crate::base::arch::Arch;
use crate::base::element::{ElementType, TensorElement};
use crate::base::error::{Error, Result};
use crate::device::Ability;
use crate::ffi::Status;
use crate::ffi::sys::{self, CUtensorMapDataType as Type};
use crate::memory::{Allocation, View, ViewMut};

/// Describes a view to the tensor memory accelerator, which copies tiles to and from shared memory.
/// It needs `sm_90` or later.
///
/// A kernel takes it as `const __grid_constant__ CUtensorMap`. Pass `&map` to one that loads, and
/// `&mut map` of a mutable view to one that stores. In a [`Signature`](crate::Signature), these are
/// `TensorMap<*const T>` and `TensorMap<*mut T>`. It takes no memory and no work of the device's,
/// so one can be made for each launch.
///
/// ```no_run
/// # use cuda_core::{LaunchConfig, Swizzle, Tiling};
/// # fn f(stream: cuda_core::Stream, copy: cuda_core::Kernel) -> cuda_core::Result<()> {
/// let (a, mut b) = (stream.zeros::<f32>(1024 * 512)?, stream.alloc::<f32>(1024 * 512)?);
/// let tiling = Tiling::new(&[1024, 512], &[64, 32]).swizzle(Swizzle::Bytes128);
/// let (from, mut to) = (a.view().tensor_map(&tiling)?, b.view_mut().tensor_map(&tiling)?);
/// // SAFETY: each block loads a tile by the first map, and stores it by the second.
/// unsafe { stream.launch(&copy, LaunchConfig::new((16, 16), 1), (&from, &mut to)) }
/// # }
/// ```
#[doc(alias = "CUtensorMap", alias = "TMA")]
#[derive(Clone, Copy)]
pub struct TensorMap<B> {
    pub(super) memory: B,
    /// The `CUtensorMap`. A launch copies it, so it needs none of that type's alignment here.
    pub(super) raw: [u64; 16],
    pub(super) rules: ViewRules,
}

macro_rules! tensor_map {
    ($($view:ident $stores:literal),*) => {$(
        impl<T: TensorElement> $view<'_, T> {
            /// A tensor map that starts at this view's first element.
            ///
            /// # Errors
            ///
            /// `InvalidInput`, naming the hardware's rule that the tiling breaks, and `Unsupported`
            /// on a device before `sm_90`, or before `sm_100` for values of less than a byte.
            #[doc(alias = "cuTensorMapEncodeTiled")]
            pub fn tensor_map(self, tiling: &Tiling) -> Result<TensorMap<Self>> {
                let (raw, rules) =
                    encode(self.allocation, (self.address(), self.len()), T::ELEMENT_TYPE, tiling, $stores)?;
                Ok(TensorMap { memory: self, raw, rules })
            }
        }
    )*};
}

tensor_map!(View false, ViewMut true);

/// Has the driver encode a map of the `len` elements at `address`, which `stores` or only loads.
fn encode(
    allocation: &Allocation,
    (address, len): (u64, usize),
    element_type: ElementType,
    tiling: &Tiling,
    stores: bool,
) -> Result<([u64; 16], ViewRules)> {
    let device = allocation.device();
    device.require(Ability::TensorMaps)?;
    if tiling.format.is_some_and(Format::is_packed) {
        device.require(Ability::PackedTensorMaps)?;
    }
    let element = match tiling.format {
        Some(format) => format.hardware_type(element_type, tiling.fills_with_nan)?,
        None => hardware_type(element_type, tiling.fills_with_nan)?,
    };
    let checked = tiling.check(usize::from(element_type.bits() / 8))?;
    checked.rules.check(address, len, stores)?;
    let _current = device.enter()?;
    let mut map = sys::CUtensorMap::default();
    let (rank, start) = (checked.rank, ptr::without_provenance_mut(address as usize));
    let (shape, strides, steps) =
        (checked.shape.as_ptr(), checked.strides.as_ptr(), checked.steps.as_ptr());
    let interleave =
        sys::CUtensorMapInterleave_enum(tiling.interleave.map_or(0, |it| it.raw_and_bytes().0));
    let swizzle = sys::CUtensorMapSwizzle_enum(tiling.swizzle.map_or(0, |it| it.raw_and_bytes().0));
    let promotion = sys::CUtensorMapL2promotion_enum(checked.l2_promotion);
    let fill = sys::CUtensorMapFloatOOBfill_enum(tiling.fills_with_nan.into());
    // SAFETY: each array has an element for every axis, and the map is all that it writes.
    let encoded = unsafe {
        match &checked.im2col {
            None => call!(cuTensorMapEncodeTiled(
                &mut map,
                element,
                rank,
                start,
                shape,
                strides,
                checked.tile.as_ptr(),
                steps,
                interleave,
                swizzle,
                promotion,
                fill,
            )),
            Some(im2col) => call!(cuTensorMapEncodeIm2col(
                &mut map,
                element,
                rank,
                start,
                shape,
                strides,
                im2col.lower.as_ptr(),
                im2col.upper.as_ptr(),
                im2col.channels,
                im2col.pixels,
                steps,
                interleave,
                swizzle,
                promotion,
                fill,
            )),
        }
    };
    match encoded {
        // The driver also refuses a tile that shared memory cannot hold, which `cuda.h` leaves out.
        Err(error) if error.is(Status::CUDA_ERROR_INVALID_VALUE) => {
            let (bytes, most) = (checked.tile_bytes, device.limits()?.shared_memory_per_block);
            Err(match bytes > most.into() {
                true => error.with_advice(format!(
                    "a tile is {bytes} bytes, but a block has {most} of shared memory"
                )),
                false => error,
            })
        }
        Err(error) => Err(error),
        Ok(()) => {
            let raw =
                mend_small_tensor_map(map.opaque, checked.rules.extent_bytes(), device.arch());
            Ok((raw, checked.rules))
        }
    }
}

/// The type that `cuTensorMapEncodeTiled` is given. A type that the hardware does not know is moved
/// as an unsigned integer of its size.
fn hardware_type(element_type: ElementType, fills_with_nan: bool) -> Result<Type> {
    Ok(match (element_type, element_type.bits()) {
        (ElementType::F16, _) => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        (ElementType::BF16, _) => Type::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        (ElementType::F32, _) => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        (ElementType::F64, _) => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
        _ if fills_with_nan => {
            let message = format!("a tensor of {element_type} cannot be filled with NaN");
            return Err(Error::invalid(message).with_advice("only f16, bf16, f32 and f64 can"));
        }
        (ElementType::I32, _) => Type::CU_TENSOR_MAP_DATA_TYPE_INT32,
        (ElementType::I64, _) => Type::CU_TENSOR_MAP_DATA_TYPE_INT64,
        (_, 8) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        (_, 16) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        (_, 32) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        (_, 64) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT64,
        _ => {
            let message = format!("a tensor map has no element as large as {element_type}");
            return Err(Error::invalid(message).with_advice("cast the view to f64"));
        }
    })
}

/// Applies NVIDIA's remedy for a known issue of `cuTensorMapEncodeTiled` on Blackwell.
///
/// For a strided tensor of less than 128 KiB, the driver can set a bit of the map that is right
/// only for larger ones, and the kernel may then fault. Driver 595.71.05 still lists the issue, so
/// the bit is cleared under every driver. Before Blackwell it is reserved.
pub(super) fn mend_small_tensor_map(
    mut map: [u64; 16],
    extent_bytes: usize,
    device: Arch,
) -> [u64; 16] {
    const LARGE_TENSOR_BYTES: usize = 128 << 10;
    const LARGE_TENSOR_BIT: u64 = 1 << 21;
    const BLACKWELL: Arch = Arch::new(10, 0);
    if device >= BLACKWELL && extent_bytes < LARGE_TENSOR_BYTES {
        map[1] &= !LARGE_TENSOR_BIT;
    }
    map
}

impl<B: fmt::Debug> fmt::Debug for TensorMap<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorMap").field(&self.memory).finish()
    }
}
