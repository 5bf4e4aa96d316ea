//! All that differs between CUDA's majors. Nothing else has a `cfg` on them.

mod nvrtc;

pub(crate) use nvrtc::{NVRTCS, Nvrtc, Output};

#[cfg(not(any(feature = "cuda-12", feature = "cuda-13")))]
compile_error!("cuda-core needs the feature `cuda-12`, the feature `cuda-13`, or both");

// The oldest bindings in the build make the ordinary calls, since newer drivers keep every older
// signature. The newest know the most names.
#[cfg(feature = "cuda-12")]
pub(crate) use cuda_sys_12::driver as sys;
#[cfg(all(feature = "cuda-12", not(feature = "cuda-13")))]
pub(crate) use cuda_sys_12::driver as newest;
#[cfg(all(feature = "cuda-13", not(feature = "cuda-12")))]
pub(crate) use cuda_sys_13::driver as sys;
#[cfg(feature = "cuda-13")]
pub(crate) use cuda_sys_13::driver as newest;

/// The oldest major whose drivers this build can use.
pub(crate) const OLDEST_MAJOR: u32 = sys::CUDA_VERSION / 1000;

pub(crate) mod exports {
    /// The raw bindings for CUDA 12, with the feature `cuda-12`.
    #[cfg(feature = "cuda-12")]
    pub use cuda_sys_12 as sys_12;
    /// The raw bindings for CUDA 13, with the feature `cuda-13`.
    #[cfg(feature = "cuda-13")]
    pub use cuda_sys_13 as sys_13;
}
