//! cuda-libs beside the raw libraries, cudarc, PyTorch and CuPy. Each library needs its feature.
//!
//! An argument narrows the run to the contests whose names contain it.

#[cfg(feature = "blas")]
mod blas;
#[cfg(feature = "dnn")]
mod dnn;
#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "file")]
mod file;
#[cfg(feature = "nccl")]
mod nccl;
#[cfg(feature = "nvtx")]
mod nvtx;
#[allow(dead_code, reason = "each choice of features uses a part of it")]
mod python;
#[cfg(feature = "rand")]
mod rand;
#[cfg(feature = "solver")]
mod solver;
#[cfg(feature = "sparse")]
mod sparse;

fn main() {
    #[cfg(feature = "blas")]
    blas::run();
    #[cfg(feature = "dnn")]
    dnn::run();
    #[cfg(feature = "fft")]
    fft::run();
    #[cfg(feature = "nccl")]
    nccl::run();
    #[cfg(feature = "rand")]
    rand::run();
    #[cfg(feature = "nvtx")]
    nvtx::run();
    #[cfg(feature = "file")]
    file::run();
    #[cfg(feature = "solver")]
    solver::run();
    #[cfg(feature = "sparse")]
    sparse::run();
}
