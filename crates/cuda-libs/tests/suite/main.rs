//! The tests of cuda-libs' public API. They are one program, which keeps the GPU bundle small.
//!
//! What is refused before a library is called is tested against the fake driver. Results are tested
//! in modules named `on_gpu`, against references in `f64` on the CPU.

#[allow(dead_code, reason = "each choice of features uses a part of it")]
mod support;

#[cfg(feature = "blas")]
mod blas;
#[cfg(feature = "dnn")]
mod dnn;
#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "file")]
mod file;
mod matrix;
#[cfg(feature = "nccl")]
mod nccl;
#[cfg(feature = "nvtx")]
mod nvtx;
#[cfg(feature = "rand")]
mod rand;
#[cfg(any(feature = "fft", feature = "rand", feature = "sparse"))]
mod shipped_ptx;
#[cfg(feature = "solver")]
mod solver;

#[cfg(all(feature = "sparse", feature = "num-complex"))]
mod sparse;
