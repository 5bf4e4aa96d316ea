//! Matrix products, vector operations and triangular solves, on cuBLASLt and cuBLAS.
//!
//! ```no_run
//! use cuda_libs::{Matrix, MatrixMut, blas};
//!
//! # let stream = cuda_core::Device::new(0)?.stream()?;
//! let numbers = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let mut product = stream.alloc::<f32>(4)?;
//! let a = Matrix::new(&numbers, [2, 3])?;
//! blas::matmul(&stream, a, a.transposed(), MatrixMut::new(&mut product, [2, 2])?)?;
//! assert_eq!(stream.download(&product)?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), cuda_core::Error>(())
//! ```
//!
//! Operands may have any strides, sizes and alignment: those that the library cannot take are copied
//! through a temporary. Every call can be captured. The first call with given types and shapes may
//! wait for the device while the library loads a kernel, and no other call waits.

mod element;
mod handle;
mod library;
mod matmul;
mod operand;
mod options;
mod product;
mod triangular;
mod vectors;

pub use element::{Dot, Element, Float, Norm, Product, Solvable};
pub use matmul::{matmul, matmul_with, matvec, matvec_with};
pub use options::{Activation, MatmulOptions};
pub use triangular::{
    Side, Triangle, TriangularOptions, solve_triangular_in_place, solve_triangular_in_place_with,
};
pub use vectors::{axpy, dot, dot_conjugated, norm};
