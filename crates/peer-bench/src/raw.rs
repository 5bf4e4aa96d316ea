//! The driver with nothing on top.

pub use cuda_core::sys_13::driver as sys;

/// Calls a driver function that must succeed. As unsafe as the function.
#[macro_export]
macro_rules! raw {
    ($function:ident($($argument:expr),*)) => {
        assert_eq!($crate::raw::sys::$function($($argument),*).0, 0, stringify!($function))
    };
    // For a function whose first parameter is where it writes its result.
    (get $function:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        $crate::raw!($function(&mut result $(, $argument)*));
        result
    }};
}

/// A new stream, with the first device's context current as the raw calls need.
pub fn stream() -> sys::CUstream {
    // SAFETY: each call writes only its result.
    unsafe {
        raw!(cuInit(0));
        raw!(cuCtxSetCurrent(raw!(get cuDevicePrimaryCtxRetain(0))));
        raw!(get cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING.0))
    }
}
