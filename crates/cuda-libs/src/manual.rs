//! Compiles the code in this crate's pages of the manual.

#[cfg(feature = "blas")]
#[doc = include_str!("../../../docs/blas.md")]
struct Blas;

#[cfg(feature = "dnn")]
#[doc = include_str!("../../../docs/dnn.md")]
struct Dnn;

#[cfg(feature = "fft")]
#[doc = include_str!("../../../docs/fft.md")]
struct Fft;

#[cfg(feature = "file")]
#[doc = include_str!("../../../docs/file.md")]
struct File;

#[cfg(feature = "nccl")]
#[doc = include_str!("../../../docs/nccl.md")]
struct Nccl;

#[cfg(feature = "nvtx")]
#[doc = include_str!("../../../docs/nvtx.md")]
struct Nvtx;

#[cfg(feature = "rand")]
#[doc = include_str!("../../../docs/rand.md")]
struct Rand;

#[cfg(feature = "solver")]
#[doc = include_str!("../../../docs/solver.md")]
struct Solver;

#[cfg(feature = "sparse")]
#[doc = include_str!("../../../docs/sparse.md")]
struct Sparse;
