//! The types of a tensor's elements.

use bytemuck::Pod;

/// A type that cuDNN computes with: `f32`, `f64`, and with the feature `half`, `f16` and `bf16`.
pub trait Element: Pod + sealed::Sealed {}

pub(super) use sealed::DataType;

mod sealed {
    pub trait Sealed {
        const TYPE: DataType;
    }

    /// The type of a tensor in a cuDNN graph. The last two are only for masks.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum DataType {
        F16,
        Bf16,
        F32,
        F64,
        I32,
        Bool,
    }
}

impl DataType {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 => 8,
        }
    }

    /// The type in which sums of such elements are made.
    pub(super) fn accumulator(self) -> Self {
        if self == Self::F64 { Self::F64 } else { Self::F32 }
    }

    pub(super) fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I32 => "i32",
            Self::Bool => "bool",
        }
    }
}

macro_rules! elements {
    ($($element:ty => $data_type:ident),*) => {$(
        impl Element for $element {}

        impl sealed::Sealed for $element {
            const TYPE: DataType = DataType::$data_type;
        }
    )*};
}

elements!(f32 => F32, f64 => F64);
#[cfg(feature = "half")]
elements!(half::f16 => F16, half::bf16 => Bf16);
