//! DLPack tensors whose element type, memory and access are known only at run time.
//!
//! For a writable tensor of a known type in device memory, [`Tensor`](crate::Tensor) is enough.

pub use super::AnyTensor;
