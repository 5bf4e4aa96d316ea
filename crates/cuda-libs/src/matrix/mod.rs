//! Dense operands: checked matrices and vectors over a view of device memory.

mod copy;
mod layout;
mod matrices;
mod vectors;

#[allow(unused_imports, reason = "each choice of features uses a part of it")]
pub(crate) use copy::{copy, copy_bytes, packed};
pub(crate) use layout::{Layout, Order};
pub use matrices::{Matrix, MatrixMut};
pub use vectors::{Vector, VectorMut};
