//! DLPack tensors whose element type, memory and access are known only at run time.
//!
//! Where all three are known in advance, [`Tensor`](crate::Tensor) is enough.

pub use super::{AnyTensor, MemoryKind, TensorMemory};
