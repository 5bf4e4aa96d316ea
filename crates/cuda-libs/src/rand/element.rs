//! The types that can be filled.

use bytemuck::Pod;

/// `f32` or `f64`.
pub trait Float: Pod + Into<f64> + sealed::Sealed {}

/// `u32` or `u64`.
pub trait Bits: Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
    impl Sealed for u32 {}
    impl Sealed for u64 {}
}

impl Float for f32 {}
impl Float for f64 {}
impl Bits for u32 {}
impl Bits for u64 {}
