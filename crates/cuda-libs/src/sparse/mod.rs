//! Sparse matrices, their products and triangular solves, by cuSPARSE.
//!
//! A [`Csr`] or [`Coo`] checks its indices once and then owns them, so no later call can reach out of
//! bounds. Its values stay writable.
//!
//! | To | Use | In a capture |
//! |---|---|---|
//! | Multiply by a vector or a dense matrix | [`matvec`], [`matmul`] | works |
//! | Solve with a triangle | [`Triangular`] | solves work |
//! | Multiply two sparse matrices | [`matmul_sparse`] | is refused |
//! | Make or convert a sparse matrix | the methods of [`Csr`] and [`Coo`] | is refused |

mod analysis;
mod convert;
mod dense;
mod descriptors;
mod element;
mod kernels;
mod library;
mod matrices;
mod products;
mod spgemm;
mod spmm;
mod spmv;
mod storage;
mod triangular;
mod validate;
mod view;

pub use element::{Element, Index};
pub use matrices::{Coo, Csr};
pub use products::{MatmulOptions, matmul, matmul_with, matvec, matvec_with};
pub use spgemm::matmul_sparse;
pub use triangular::{Triangular, TriangularOptions};
pub use view::SparseView;

pub use crate::matrix::Triangle;
