//! NVIDIA's libraries as safe calls on [`cuda_core`]'s buffers, in one binary for CUDA 12 and 13.
//!
//! Each library is a module, behind the feature of its name.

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

#[cfg(doctest)]
mod manual;
