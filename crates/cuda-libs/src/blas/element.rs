//! The element types that each call takes, and what cuBLAS calls them.

use bytemuck::Pod;
use cuda_core::TensorElement;
use cuda_core::element::ElementType;
use cuda_core::ext::{Major, with_bindings};
#[cfg(feature = "float8")]
use float8::{F8E4M3, F8E5M2};
#[cfg(feature = "half")]
use half::{bf16, f16};
#[cfg(feature = "num-complex")]
use num_complex::Complex;

/// A type that a result can have.
pub trait Element: TensorElement + sealed::Element {
    /// The type of `alpha` and `beta`, in which sums are made: `f32` for floats narrower than that,
    /// and otherwise the type itself.
    type Scalar: sealed::Scalar;
    /// The type of a bias: `bf16` for `F8E4M3`, and otherwise the type itself.
    type Bias: TensorElement;
}

/// A type whose matrices can be multiplied by matrices of `B`, to give matrices of `C`.
///
/// | `Self` and `B` | `C` |
/// |---|---|
/// | `f32`, `f64`, `Complex<f32>` or `Complex<f64>` | the same |
/// | `f16` or `bf16` | the same, or `f32` |
/// | `i8` | `i32` or `f32` |
/// | `F8E4M3`, or one of that and one of `F8E5M2` | `f32`, `f16`, `bf16` or `F8E4M3` |
#[diagnostic::on_unimplemented(
    message = "cuBLASLt cannot multiply `{Self}` by `{B}` to give `{C}`",
    note = "`blas::Product` lists the types; some need the feature `half`, `float8` or `num-complex`"
)]
pub trait Product<B: TensorElement, C: Element>: TensorElement + sealed::Product<B, C> {}

/// A type that [`dot`](super::dot), [`norm`](super::norm) and [`axpy`](super::axpy) take: `f16`,
/// `bf16`, `f32`, `f64`, `Complex<f32>` or `Complex<f64>`.
pub trait Float: Element {
    /// The type of a norm: that of a complex number's parts, and otherwise the type itself.
    type Real: Float;
}

/// A type whose vectors have a [`dot`](super::dot) product of type `R`, which is the type itself.
#[diagnostic::on_unimplemented(
    message = "cuBLAS cannot give a dot product of `{Self}` as `{R}`",
    note = "give the result the vectors' type, or use `matvec`, which gives `f32` from `f16` and `bf16`"
)]
pub trait Dot<R>: Float {}

/// A type whose vectors have a [`norm`](super::norm) of type `R`, which is its [`Float::Real`].
#[diagnostic::on_unimplemented(message = "cuBLAS cannot give a norm of `{Self}` as `{R}`")]
pub trait Norm<R>: Float {}

impl<T: Float> Dot<T> for T {}
impl<T: Float> Norm<T::Real> for T {}

/// With a second implementation, the compiler never infers a result's type from narrow vectors. So
/// results of `f32` can be added without making any program ambiguous.
#[cfg(feature = "half")]
mod room_for_wider_results {
    use super::{Dot, Norm, bf16, f16};

    /// It is no `Float`, so no call takes it.
    #[derive(Debug)]
    pub enum Reserved {}

    impl Dot<Reserved> for f16 {}
    impl Dot<Reserved> for bf16 {}
    impl Norm<Reserved> for f16 {}
    impl Norm<Reserved> for bf16 {}
}

/// A type that triangular solves take: `f32`, `f64`, `Complex<f32>` or `Complex<f64>`.
pub trait Solvable: Float {}

pub(super) mod sealed {
    pub trait Element {}

    pub trait Product<B, C> {}

    pub trait Scalar: Copy {
        /// The real and imaginary parts, exactly.
        fn parts(self) -> [f64; 2];
    }
}

macro_rules! real_scalars {
    ($($real:ty),*) => {$(
        impl sealed::Scalar for $real {
            fn parts(self) -> [f64; 2] {
                [self.into(), 0.0]
            }
        }
    )*};
}

real_scalars!(i32, f32, f64);

#[cfg(feature = "num-complex")]
impl<T: Copy + Into<f64>> sealed::Scalar for Complex<T> {
    fn parts(self) -> [f64; 2] {
        [self.re.into(), self.im.into()]
    }
}

macro_rules! elements {
    ($($(#[$feature:meta])? $element:ty: $scalar:ty, $bias:ty;)*) => {$(
        $(#[$feature])?
        impl sealed::Element for $element {}

        $(#[$feature])?
        impl Element for $element {
            type Scalar = $scalar;
            type Bias = $bias;
        }
    )*};
}

elements! {
    i32: i32, i32;
    f32: f32, f32;
    f64: f64, f64;
    #[cfg(feature = "half")] f16: f32, f16;
    #[cfg(feature = "half")] bf16: f32, bf16;
    #[cfg(all(feature = "float8", feature = "half"))] F8E4M3: f32, bf16;
    #[cfg(feature = "num-complex")] Complex<f32>: Self, Self;
    #[cfg(feature = "num-complex")] Complex<f64>: Self, Self;
}

macro_rules! floats {
    ($($(#[$feature:meta])? $float:ty: $real:ty;)*) => {$(
        $(#[$feature])?
        impl Float for $float {
            type Real = $real;
        }
    )*};
}

floats! {
    f32: f32;
    f64: f64;
    #[cfg(feature = "half")] f16: f16;
    #[cfg(feature = "half")] bf16: bf16;
    #[cfg(feature = "num-complex")] Complex<f32>: f32;
    #[cfg(feature = "num-complex")] Complex<f64>: f64;
}

impl Solvable for f32 {}
impl Solvable for f64 {}
#[cfg(feature = "num-complex")]
impl Solvable for Complex<f32> {}
#[cfg(feature = "num-complex")]
impl Solvable for Complex<f64> {}

macro_rules! products {
    ($($a:ty, $b:ty => $($c:ty),+;)*) => {$($(
        impl sealed::Product<$b, $c> for $a {}
        impl Product<$b, $c> for $a {}
    )+)*};
}

products! {
    f32, f32 => f32;
    f64, f64 => f64;
    i8, i8 => i32, f32;
}
#[cfg(feature = "half")]
products! {
    f16, f16 => f16, f32;
    bf16, bf16 => bf16, f32;
}
#[cfg(feature = "num-complex")]
products! {
    Complex<f32>, Complex<f32> => Complex<f32>;
    Complex<f64>, Complex<f64> => Complex<f64>;
}
#[cfg(feature = "float8")]
products! {
    F8E4M3, F8E4M3 => f32;
    F8E4M3, F8E5M2 => f32;
    F8E5M2, F8E4M3 => f32;
}
#[cfg(all(feature = "float8", feature = "half"))]
products! {
    F8E4M3, F8E4M3 => f16, bf16, F8E4M3;
    F8E4M3, F8E5M2 => f16, bf16, F8E4M3;
    F8E5M2, F8E4M3 => f16, bf16, F8E4M3;
}

#[inline]
pub(super) fn bytes_of(element: ElementType) -> usize {
    usize::from(element.bits() / 8)
}

#[inline]
pub(super) fn is_complex(element: ElementType) -> bool {
    matches!(element, ElementType::COMPLEX_F32 | ElementType::COMPLEX_F64)
}

#[inline]
pub(super) fn is_float8(element: ElementType) -> bool {
    matches!(element, ElementType::F8E4M3 | ElementType::F8E5M2)
}

/// [`Element::Scalar`], as a value.
#[inline]
pub(super) fn scalar_type_of(element: ElementType) -> ElementType {
    if element.bits() < 32 { ElementType::F32 } else { element }
}

/// The value of `cudaDataType` for one of this module's element types.
#[allow(clippy::unnecessary_cast, reason = "C's enums are signed on Windows")]
pub(super) fn data_type_of(element: ElementType) -> u32 {
    // The values are the same in every major.
    Major::all().next().map_or(0, |major| {
        with_bindings!(major, cublas => {
            use cublas::cudaDataType as Type;
            let data_type = match element {
                ElementType::I8 => Type::CUDA_R_8I,
                ElementType::I32 => Type::CUDA_R_32I,
                ElementType::F8E4M3 => Type::CUDA_R_8F_E4M3,
                ElementType::F8E5M2 => Type::CUDA_R_8F_E5M2,
                ElementType::F16 => Type::CUDA_R_16F,
                ElementType::BF16 => Type::CUDA_R_16BF,
                ElementType::F64 => Type::CUDA_R_64F,
                ElementType::COMPLEX_F32 => Type::CUDA_C_32F,
                ElementType::COMPLEX_F64 => Type::CUDA_C_64F,
                _ => Type::CUDA_R_32F,
            };
            data_type.0 as u32
        })
    })
}

/// The real and imaginary parts of `alpha` or `beta`, which hold any [`Element::Scalar`] exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Coefficient(pub(super) [f64; 2]);

/// A coefficient in host memory as cuBLAS reads it.
#[repr(C, align(16))]
pub(super) struct RawCoefficient([u8; 16]);

impl Coefficient {
    pub(super) const ZERO: Self = Self([0.0, 0.0]);
    pub(super) const ONE: Self = Self([1.0, 0.0]);

    pub(super) fn new(scalar: impl sealed::Scalar) -> Self {
        Self(scalar.parts())
    }

    /// In the type that goes with results of `element`.
    #[inline]
    pub(super) fn to_raw(self, element: ElementType) -> RawCoefficient {
        fn raw(value: impl Pod) -> RawCoefficient {
            let mut bytes = [0; 16];
            bytes[..size_of_val(&value)].copy_from_slice(bytemuck::bytes_of(&value));
            RawCoefficient(bytes)
        }
        match element {
            ElementType::F64 | ElementType::COMPLEX_F64 => raw(self.0),
            ElementType::I32 => raw(self.0[0] as i32),
            _ => raw(self.0.map(|part| part as f32)),
        }
    }
}

impl RawCoefficient {
    #[inline]
    pub(super) fn as_ptr<T>(&self) -> *const T {
        self.0.as_ptr().cast()
    }
}
