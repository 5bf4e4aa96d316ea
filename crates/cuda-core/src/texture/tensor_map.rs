//! Descriptors for the tensor memory accelerator.

use std::{fmt, ptr};

use super::Tiling;
use crate::base::element::{DataType, TensorElement};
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
    /// Only the driver's own copy has to be aligned.
    pub(super) raw: [u64; 16],
}

macro_rules! tensor_map {
    ($($view:ident $stores:literal),*) => {$(
        impl<T: TensorElement> $view<'_, T> {
            /// A tensor map that starts at its first element. An error names the rule that is broken.
            #[doc(alias = "cuTensorMapEncodeTiled")]
            pub fn tensor_map(self, tiling: &Tiling) -> Result<TensorMap<Self>> {
                let raw = encode(self.allocation, self.address(), self.len(), T::DATA_TYPE, tiling)?;
                if $stores {
                    tiling.check_for_stores(size_of::<T>())?;
                }
                Ok(TensorMap { memory: self, raw })
            }
        }
    )*};
}

tensor_map!(View false, ViewMut true);

fn encode(
    allocation: &Allocation,
    address: u64,
    len: usize,
    DataType { code, bits, .. }: DataType,
    tiling: &Tiling,
) -> Result<[u64; 16]> {
    let device = allocation.device();
    device.require(Ability::TensorMaps)?;
    let size = usize::from(bits / 8);
    let checked = tiling.check(address, len, size)?;
    // By DLPack's codes. The hardware has no signed type of 8 or 16 bits.
    let element = match (code, bits) {
        (0 | 1, _) if tiling.fills_with_nan => {
            return Err(Error::invalid("a tensor of integers cannot be filled with NaN"));
        }
        (0 | 1, 8) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        (0 | 1, 16) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        (0, 32) => Type::CU_TENSOR_MAP_DATA_TYPE_INT32,
        (1, 32) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        (0, _) => Type::CU_TENSOR_MAP_DATA_TYPE_INT64,
        (1, _) => Type::CU_TENSOR_MAP_DATA_TYPE_UINT64,
        (2, 16) => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        (2, 32) => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        (2, _) => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
        _ => Type::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
    };
    let (_current, mut map) = (device.enter()?, sys::CUtensorMap::default());
    // SAFETY: each array has an element for every axis, and the map is all that it writes.
    let encoded = unsafe {
        call!(cuTensorMapEncodeTiled(
            &mut map,
            element,
            checked.rank,
            ptr::without_provenance_mut(address as usize),
            checked.shape.as_ptr(),
            checked.strides.as_ptr(),
            checked.tile.as_ptr(),
            checked.steps.as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle_enum(tiling.swizzle.map_or(0, |swizzle| swizzle.describe().0)),
            sys::CUtensorMapL2promotion_enum(checked.l2_promotion),
            sys::CUtensorMapFloatOOBfill_enum(tiling.fills_with_nan.into()),
        ))
    };
    match encoded {
        // The header leaves this rule out.
        Err(error) if error.is(Status::CUDA_ERROR_INVALID_VALUE) => {
            let axes = checked.tile.iter().zip(checked.steps).take(checked.rank as usize);
            let bytes =
                axes.fold(size as u64, |all, (tile, step)| all * u64::from(tile.div_ceil(step)));
            let most = device.limits()?.shared_memory_per_block;
            Err(match bytes > most.into() {
                true => error.advise(format!(
                    "a tile is {bytes} bytes, but a block has {most} of shared memory"
                )),
                false => error,
            })
        }
        other => other.map(|()| map.opaque),
    }
}

impl<B: fmt::Debug> fmt::Debug for TensorMap<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorMap").field(&self.memory).finish()
    }
}
