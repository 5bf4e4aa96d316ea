//! The types that can be filled.

use bytemuck::Pod;

/// An element that a continuous distribution can fill: `f32` or `f64`.
pub trait Continuous: Pod + sealed::Sealed {
    /// The type of a mean or a standard deviation for it.
    type Parameter: Copy + Into<f64>;
}

/// `u32` or `u64`.
pub trait Bits: Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
    impl Sealed for u32 {}
    impl Sealed for u64 {}
}

impl Continuous for f32 {
    type Parameter = f32;
}

impl Continuous for f64 {
    type Parameter = f64;
}

impl Bits for u32 {}
impl Bits for u64 {}
