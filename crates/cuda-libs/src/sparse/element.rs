//! The types of a sparse matrix's values and indices, and their forms at run time.

use std::ffi::c_void;
use std::fmt::Display;
use std::ops::Add;

use bytemuck::Pod;
pub(super) use sealed::{IndexType, ValueType};

/// The type of a sparse matrix's values: `f32`, `f64`, and with the feature `num-complex` their
/// `Complex`.
pub trait Element: Pod + Add<Output = Self> + sealed::Element {
    /// The type of `alpha` and `beta`. For each of today's elements, it is the type itself.
    type Scalar: Element;
}

/// The type of a sparse matrix's indices: `i32` or `i64`.
pub trait Index: Pod + Ord + Display + Into<i64> + sealed::Index {}

mod sealed {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct ValueType {
        pub is_complex: bool,
        pub is_double: bool,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum IndexType {
        I32,
        I64,
    }

    pub trait Element {
        const TYPE: ValueType;
        fn to_parts(self) -> [f64; 2];
    }

    pub trait Index {
        const TYPE: IndexType;
        /// `index` must fit.
        fn from_usize(index: usize) -> Self;
    }
}

/// The real and imaginary parts.
pub(super) fn parts_of(value: impl Element) -> [f64; 2] {
    value.to_parts()
}

macro_rules! elements {
    ($($real:ty: is_double = $is_double:literal),*) => {$(
        impl Element for $real {
            type Scalar = Self;
        }

        impl sealed::Element for $real {
            const TYPE: ValueType = ValueType { is_complex: false, is_double: $is_double };

            fn to_parts(self) -> [f64; 2] {
                [self.into(), 0.0]
            }
        }

        #[cfg(feature = "num-complex")]
        impl Element for num_complex::Complex<$real> {
            type Scalar = Self;
        }

        #[cfg(feature = "num-complex")]
        impl sealed::Element for num_complex::Complex<$real> {
            const TYPE: ValueType = ValueType { is_complex: true, is_double: $is_double };

            fn to_parts(self) -> [f64; 2] {
                [self.re.into(), self.im.into()]
            }
        }
    )*};
}

elements!(f32: is_double = false, f64: is_double = true);

macro_rules! indices {
    ($($integer:ty => $variant:ident),*) => {$(
        impl Index for $integer {}

        impl sealed::Index for $integer {
            const TYPE: IndexType = IndexType::$variant;

            fn from_usize(index: usize) -> Self {
                index as Self
            }
        }
    )*};
}

indices!(i32 => I32, i64 => I64);

impl ValueType {
    pub(super) fn bytes(self) -> usize {
        size_of::<f32>() << (u8::from(self.is_complex) + u8::from(self.is_double))
    }

    /// Its `cudaDataType`: `CUDA_R_32F`, `CUDA_R_64F`, `CUDA_C_32F` or `CUDA_C_64F`.
    pub(super) fn code(self) -> u32 {
        4 * u32::from(self.is_complex) + u32::from(self.is_double)
    }

    /// A real and an imaginary part as a value of this type.
    pub(super) fn scalar(self, parts: [f64; 2]) -> Scalar {
        let singles = || bytemuck::cast([parts[0] as f32, parts[1] as f32, 0.0, 0.0]);
        Scalar(if self.is_double { parts } else { singles() })
    }
}

impl IndexType {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::I32 => size_of::<i32>(),
            Self::I64 => size_of::<i64>(),
        }
    }

    /// The most rows, columns or entries. It leaves room for cuSPARSE to round a count up to whole
    /// blocks, and for an array's size in bytes.
    pub(super) fn limit(self) -> usize {
        match self {
            Self::I32 => (1 << 31) - (1 << 20),
            Self::I64 => 1 << 56,
        }
    }
}

/// The bytes of a value of any [`ValueType`], aligned as cuSPARSE reads them.
#[repr(C, align(16))]
pub(super) struct Scalar([f64; 2]);

impl Scalar {
    pub(super) fn is_zero(&self) -> bool {
        self.0 == [0.0; 2]
    }

    pub(super) fn as_ptr(&self) -> *const c_void {
        self.0.as_ptr().cast()
    }
}
