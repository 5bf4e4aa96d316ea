//! Element types beyond Rust's own integers and floats.
//!
//! Each works in buffers, in [typed kernels](crate::Signature) and in [tensors](crate::Tensor).
//!
//! | Rust | Feature | C++ | [`ElementType`] |
//! |---|---|---|---|
//! | [`Bool`] | | `bool` | `BOOL` |
//! | `f16`, `bf16` | `half` | `__half`, `__nv_bfloat16` | `F16`, `BF16` |
//! | `F8E4M3`, `F8E5M2` | `float8` | `__nv_fp8_e4m3`, `__nv_fp8_e5m2` | `F8E4M3`, `F8E5M2` |
//! | `Complex<f32>` | `num-complex` | `cuComplex`, `float2`, any `complex<float>` | `COMPLEX_F32` |
//! | `Complex<f64>` | `num-complex` | `cuDoubleComplex`, `double2`, any `complex<double>` | `COMPLEX_F64` |
//! | `Complex<f16>` | `num-complex`, `half` | `__half2`, any `complex<__half>` | `COMPLEX_F16` |
//!
//! C++ aligns a complex number to its whole size, and Rust to half of that. A buffer and its
//! slices suit both, but a view that was [cast](crate::View::cast) from an odd float does not.

pub use super::{Bool, ElementType};
