//! Compiles the code in this crate's pages of the manual.

// blas

// dnn

// fft

#[cfg(feature = "file")]
#[doc = include_str!("../../../docs/file.md")]
struct File;

// nccl

#[cfg(feature = "nvtx")]
#[doc = include_str!("../../../docs/nvtx.md")]
struct Nvtx;

// rand

// solver

// sparse
