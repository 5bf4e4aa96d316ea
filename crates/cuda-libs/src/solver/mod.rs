//! Dense linear algebra on cuSOLVER: linear systems, least squares, eigenvalues and singular values.
//!
//! | Call | Gives |
//! |---|---|
//! | [`solve`] | `x` with `a x = b` |
//! | [`least_squares`] | the `x` that comes closest, or the shortest of those that fit |
//! | [`lu`], [`cholesky`], [`qr`] | a factorization, to solve with many times |
//! | [`eigh`], [`eigvalsh`] | the eigenvalues of a symmetric or Hermitian matrix, with or without vectors |
//! | [`svd`], [`singular_values`] | the singular values, with or without vectors |
//!
//! Matrices may have any strides, and inputs are never changed. These calls wait for their own stream
//! to learn whether there is an answer, and return an error of the kind
//! [`Numerical`](cuda_core::ErrorKind::Numerical) if there is none. Solving with a kept factorization
//! waits for nothing, and works in a capture.
//!
//! ```no_run
//! use cuda_libs::{Matrix, MatrixMut, solver};
//!
//! # let stream = cuda_core::Device::new(0)?.stream()?;
//! let a = stream.upload(&[2.0_f64, 1.0, 4.0, 4.0])?;
//! let b = stream.upload(&[4.0, 12.0])?;
//! let mut x = stream.alloc(2)?;
//! let (a, b) = (Matrix::new(&a, [2, 2])?, Matrix::new(&b, [2, 1])?);
//! solver::solve(&stream, a, b, MatrixMut::new(&mut x, [2, 1])?)?;
//! assert_eq!(stream.download(&x)?, [1.0, 2.0]);
//! # Ok::<(), cuda_core::Error>(())
//! ```

mod cholesky;
mod eigen;
mod element;
mod householder;
mod kernels;
mod library;
mod lu;
mod operand;
mod qr;
mod routines;
mod status;
mod svd;

pub use cholesky::{Cholesky, cholesky};
pub use eigen::{eigh, eigvalsh};
pub use element::Element;
pub use lu::{Lu, lu, solve};
pub use qr::{Qr, least_squares, qr};
pub use svd::{singular_values, svd};
