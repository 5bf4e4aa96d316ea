//! The types that NCCL can reduce, and the ways in which it can.

use bytemuck::Pod;

/// How the ranks' elements are combined. Integers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "ncclRedOp_t")]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The product.
    Product,
    /// The largest.
    Max,
    /// The smallest.
    Min,
    /// The sum divided by the number of ranks. For integers it is rounded towards zero.
    Average,
}

impl Reduction {
    /// Its `ncclRedOp_t`.
    #[inline]
    pub(super) fn code(self) -> u32 {
        match self {
            Self::Sum => 0,
            Self::Product => 1,
            Self::Max => 2,
            Self::Min => 3,
            Self::Average => 4,
        }
    }
}

/// An element that can be reduced. Operations that only move elements take any [`Pod`].
#[diagnostic::on_unimplemented(
    message = "NCCL cannot reduce `{Self}`",
    note = "it reduces integers of 8, 32 and 64 bits, `f32` and `f64`, and with the feature `half`, \
            `f16` and `bf16`"
)]
#[doc(alias = "ncclDataType_t")]
pub trait Reducible: Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        /// Its `ncclDataType_t`.
        const DATA_TYPE: u32;
    }
}
pub(super) use sealed::Sealed;

macro_rules! reducible {
    ($($element:ty = $code:literal),*) => {$(
        impl Reducible for $element {}

        impl Sealed for $element {
            const DATA_TYPE: u32 = $code;
        }
    )*};
}

reducible!(i8 = 0, u8 = 1, i32 = 2, u32 = 3, i64 = 4, u64 = 5, f32 = 7, f64 = 8);
#[cfg(feature = "half")]
reducible!(half::f16 = 6, half::bf16 = 9);
