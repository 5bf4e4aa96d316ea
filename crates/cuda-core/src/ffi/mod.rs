//! Calls to NVIDIA's libraries, in raw handles. Nothing else has a `cfg` on CUDA's majors.

#[macro_use]
pub(crate) mod driver;

pub(crate) mod calls;
pub(crate) mod capture_mode;
mod error_log;
#[macro_use]
pub(crate) mod major;
mod status;

#[cfg(not(any(feature = "cuda-12", feature = "cuda-13")))]
compile_error!("cuda-core needs the feature `cuda-12`, the feature `cuda-13`, or both");

// The oldest bindings in the build make the ordinary calls, since newer drivers keep every older
// signature. The newest know the most names.
#[cfg(feature = "cuda-12")]
pub use cuda_sys_12 as oldest_bindings;
#[cfg(all(feature = "cuda-12", not(feature = "cuda-13")))]
pub use cuda_sys_12 as newest_bindings;
#[cfg(all(feature = "cuda-13", not(feature = "cuda-12")))]
pub use cuda_sys_13 as oldest_bindings;
#[cfg(feature = "cuda-13")]
pub use cuda_sys_13 as newest_bindings;

pub(crate) use newest_bindings::driver as newest;
pub(crate) use oldest_bindings::driver as sys;
#[cfg(feature = "system")]
pub(crate) use oldest_bindings::nvml;

/// A status that the driver gave, with the names of the newest bindings.
pub(crate) use newest::CUresult as Status;

/// The oldest major whose drivers this build can use.
pub(crate) const OLDEST_MAJOR: u32 = sys::CUDA_VERSION / 1000;

/// For each major, newest first, the libraries that it has bindings for.
pub(crate) static LIBRARIES: &[&[&cuda_loader::Library]] = &[
    #[cfg(feature = "cuda-13")]
    cuda_sys_13::LIBRARIES,
    #[cfg(feature = "cuda-12")]
    cuda_sys_12::LIBRARIES,
];

/// The newest major whose calls this build can make.
pub(crate) const NEWEST_MAJOR: u32 = newest::CUDA_VERSION / 1000;

/// A function that CUDA 13 added, if the build has it.
macro_rules! function_of_13 {
    ($name:ident) => {{
        #[cfg(feature = "cuda-13")]
        let function = Some(&cuda_sys_13::driver::functions::$name);
        #[cfg(not(feature = "cuda-13"))]
        let function = None;
        function
    }};
}

pub(crate) mod exports {
    /// What the macros of `ext` expand to.
    #[doc(hidden)]
    pub mod __macro_support {
        pub use crate::base::call_status::CallStatus;
        pub use crate::ffi::{newest_bindings, oldest_bindings};
    }

    /// The raw bindings for CUDA 12, with the feature `cuda-12`.
    #[cfg(feature = "cuda-12")]
    pub use cuda_sys_12 as sys_12;
    /// The raw bindings for CUDA 13, with the feature `cuda-13`.
    #[cfg(feature = "cuda-13")]
    pub use cuda_sys_13 as sys_13;
}
