//! NVIDIA's libraries as safe calls on [`cuda_core`]'s buffers, in one binary for CUDA 12 and 13.
//!
//! ```no_run
//! # #[cfg(feature = "blas")] {
//! use cuda_libs::{Matrix, MatrixMut, blas};
//!
//! let stream = cuda_core::Device::new(0)?.stream()?;
//! let (a, mut c) = (stream.zeros::<f32>(6)?, stream.alloc::<f32>(4)?);
//! let a = Matrix::new(&a, [2, 3])?;
//! blas::matmul(&stream, a, a.transposed(), MatrixMut::new(&mut c, [2, 2])?)?;
//! # }
//! # Ok::<(), cuda_core::Error>(())
//! ```
//!
//! Each module needs the feature of its name. `half`, `float8` and `num-complex` add those element types.
//!
//! | Module | Does | On |
//! |---|---|---|
//! | `blas` | matrix products, vector operations, triangular solves | cuBLASLt, cuBLAS |
//! | `solver` | LU, Cholesky, QR, least squares, eigenvalues, SVD | cuSOLVER |
//! | `sparse` | CSR and COO matrices | cuSPARSE |
//! | `fft` | Fourier transforms | cuFFT |
//! | `dnn` | convolutions and attention | cuDNN |
//! | `nccl` | collectives | NCCL |
//! | `rand` | random numbers | the driver |
//! | `file` | transfers between files and buffers | cuFile, or the driver |
//! | `nvtx` | ranges and marks | a profiler, if one is attached |
//!
//! A call is ordered exactly like a launch, and checks its shapes first. Arrays are row-major. The
//! module `cuda_core::manual` has a page for each library.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

#[allow(dead_code, reason = "each choice of features uses a part of it")]
mod common;
#[allow(dead_code, reason = "each choice of features uses a part of it")]
mod matrix;

pub use matrix::{Matrix, MatrixMut, Vector, VectorMut};
#[cfg(feature = "blas")]
pub mod blas;
#[cfg(feature = "dnn")]
pub mod dnn;
#[cfg(feature = "fft")]
pub mod fft;
#[cfg(feature = "file")]
pub mod file;
#[cfg(feature = "nccl")]
pub mod nccl;
#[cfg(feature = "nvtx")]
pub mod nvtx;
#[cfg(feature = "rand")]
pub mod rand;
#[cfg(feature = "solver")]
pub mod solver;
#[cfg(feature = "sparse")]
pub mod sparse;
