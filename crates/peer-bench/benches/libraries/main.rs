//! cuda-libs beside the raw libraries, cudarc, PyTorch and CuPy. Each library needs its feature.
//!
//! An argument narrows the run to the contests whose names contain it.

#[allow(dead_code, reason = "each choice of features uses a part of it")]
mod python;

// blas

// dnn

// fft

#[cfg(feature = "nccl")]
mod nccl;

#[cfg(feature = "nvtx")]
mod nvtx;

// solver

// sparse

fn main() {
    // blas

    // dnn

    // fft

    #[cfg(feature = "nccl")]
    nccl::run();

    #[cfg(feature = "nvtx")]
    nvtx::run();

    // solver

    // sparse
}
