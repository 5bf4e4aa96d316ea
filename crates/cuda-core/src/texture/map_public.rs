//! The rarer parts of a [`TensorMap`](crate::TensorMap): other formats of element, interleaved
//! channels, and making one again for another buffer.
//!
//! [`Tiling::im2col`](crate::Tiling::im2col) describes a convolution's input.

pub use super::map_options::{Format, Interleave};
pub use super::template::Template;
