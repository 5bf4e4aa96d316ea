//! Dense operands: checked matrices and vectors over a view of device memory.

mod copy;
mod layout;
mod matrices;
#[cfg(any(feature = "blas", feature = "sparse"))]
mod triangle;
mod vectors;

#[allow(unused_imports, reason = "each choice of features uses a part of it")]
pub(crate) use copy::{copy, copy_bytes, packed};
pub(crate) use layout::{Layout, Order};
pub use matrices::{Matrix, MatrixMut};
#[cfg(any(feature = "blas", feature = "sparse"))]
pub use triangle::Triangle;
pub use vectors::{Vector, VectorMut};
