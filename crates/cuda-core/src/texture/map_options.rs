//! The options of a tensor map that change what its elements are.

use crate::base::element::ElementType;
use crate::base::error::{Error, Result};
use crate::ffi::sys::CUtensorMapDataType as Type;

/// How a [`TensorMap`](crate::TensorMap) takes a view's elements, in place of moving them as they are.
///
/// The first three are for views of `f32`. The rest are for views of `u8` that hold values of 4 or 6
/// bits with no gaps, and need `sm_100` or later. A [`Tiling`](crate::Tiling) then counts values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUtensorMapDataType")]
pub enum Format {
    /// A load rounds to TF32, which has 10 bits of mantissa.
    Tf32,
    /// As `Tf32`, and a reducing store takes subnormal numbers as 0.
    Tf32FlushToZero,
    /// A reducing store takes subnormal numbers as 0.
    F32FlushToZero,
    /// Values of 4 bits, which have no gaps in shared memory either.
    Bits4,
    /// Values of 4 bits, of which each 16 are padded to 16 bytes in shared memory. It cannot store.
    Bits4Padded,
    /// Values of 6 bits, of which each 16 are padded to 16 bytes in shared memory.
    Bits6Padded,
}

/// How many bytes of channels lie together in an [interleaved](crate::Tiling::interleave) tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUtensorMapInterleave")]
pub enum Interleave {
    /// As in NC/8HWC8 with `f16`.
    Bytes16,
    /// As in NC/16HWC16 with `f16`. It needs [`Swizzle::Bytes32`](crate::Swizzle::Bytes32).
    Bytes32,
}

impl Interleave {
    /// The `CUtensorMapInterleave` value, and the bytes of a group.
    pub(super) fn raw_and_bytes(self) -> (u32, usize) {
        match self {
            Self::Bytes16 => (1, 16),
            Self::Bytes32 => (2, 32),
        }
    }
}

impl Format {
    /// The bits of a value in global memory.
    pub(super) fn bits(self) -> usize {
        match self {
            Self::Tf32 | Self::Tf32FlushToZero | Self::F32FlushToZero => 32,
            Self::Bits4 | Self::Bits4Padded => 4,
            Self::Bits6Padded => 6,
        }
    }

    pub(super) fn is_packed(self) -> bool {
        self.bits() < 8
    }

    /// Whether each value takes a byte's room in shared memory.
    pub(super) fn is_padded(self) -> bool {
        matches!(self, Self::Bits4Padded | Self::Bits6Padded)
    }

    /// The type that the driver is given for a view of `element_type`.
    pub(super) fn hardware_type(
        self,
        element_type: ElementType,
        fills_with_nan: bool,
    ) -> Result<Type> {
        let needed = if self.is_packed() { ElementType::U8 } else { ElementType::F32 };
        if element_type != needed {
            let message =
                format!("Format::{self:?} is for a view of {needed}, not of {element_type}");
            return Err(Error::invalid(message).with_advice("cast the view"));
        }
        if fills_with_nan && self.is_packed() {
            return Err(Error::invalid(format!("Format::{self:?} cannot be filled with NaN")));
        }
        Ok(match self {
            Self::Tf32 => Type::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
            Self::Tf32FlushToZero => Type::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ,
            Self::F32FlushToZero => Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ,
            Self::Bits4 => Type::CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B,
            Self::Bits4Padded => Type::CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B,
            Self::Bits6Padded => Type::CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B,
        })
    }
}
