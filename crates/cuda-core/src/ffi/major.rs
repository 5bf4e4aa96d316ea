//! Calling a library whose CUDA major is chosen at run time.
//!
//! Each major has its own file for NVRTC, cuBLAS and the like, and its own bindings for that file.
//! The macros here compile one expression against the bindings of every major in the build, and run
//! the copy for the [`Major`] that they are given. So a library needs no table of its functions.
//!
//! A handle has another Rust type in each major. Keep it as `*mut c_void` beside its `Major`, and
//! `cast` it in the expression. The macros expand to no `cfg`, which would test the features of the
//! crate that uses them.

use std::ffi::c_char;

use crate::base::error::{Error, ErrorKind, Result};
use crate::ffi::{NEWEST_MAJOR, OLDEST_MAJOR, driver};

const _: () = assert!(NEWEST_MAJOR < OLDEST_MAJOR + 2, "`with_bindings!` needs a third branch");

/// A CUDA major that this build has bindings for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Major(u32);

impl Major {
    /// Every major in the build, newest first.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (OLDEST_MAJOR..=NEWEST_MAJOR).rev().map(Self)
    }

    /// The majors whose code the driver can load, newest first. With no driver, all of them.
    pub(crate) fn usable() -> impl Iterator<Item = Self> {
        let installed = driver::driver_version().map_or(u32::MAX, |version| version.major());
        // A build for newer drivers only can still compile for other machines.
        Self::all().filter(move |major| major.0 <= installed.max(OLDEST_MAJOR))
    }

    /// 13 for CUDA 13.
    pub(crate) fn number(self) -> u32 {
        self.0
    }
}

/// Evaluates an expression in which `$module`, such as `nvrtc`, names that major's bindings.
macro_rules! with_bindings {
    ($major:expr, $module:ident => $body:expr) => {
        if $major.number() == $crate::ffi::NEWEST_MAJOR {
            use $crate::ffi::newest_bindings::$module;
            $body
        } else {
            use $crate::ffi::oldest_bindings::$module;
            $body
        }
    };
}

/// The `&'static Library` that a major's module of bindings loads.
macro_rules! library_of {
    ($major:expr, $module:ident) => {
        with_bindings!($major, $module => &$module::LIBRARY)
    };
}

/// Calls a function of a major's library, and gives its [`CallStatus`]. As unsafe as the function.
macro_rules! library_call {
    ($major:expr, $module:ident::$function:ident($($argument:expr),* $(,)?)) => {
        with_bindings!($major, $module => {
            let status = $module::$function($($argument),*);
            $crate::ffi::major::CallStatus {
                function: stringify!($function),
                code: status.0,
                name: status.name(),
            }
        })
    };
}

/// Calls a pair of functions that give an output's size and then its bytes, as a
/// `Result<Vec<u8>, CallStatus>`. The handle must be alive, and of that major's library.
macro_rules! library_output {
    ($major:expr, $module:ident::{$size:ident, $read:ident}($handle:expr)) => {
        $crate::ffi::major::read_output(
            |size| library_call!($major, $module::$size($handle.cast(), size)),
            |bytes| library_call!($major, $module::$read($handle.cast(), bytes.cast())),
        )
    };
}

/// What a library's function returned, in a form that is the same for every major.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub(crate) struct CallStatus {
    pub(crate) function: &'static str,
    pub(crate) code: u32,
    /// The name of the code, unless it is newer than the bindings.
    pub(crate) name: Option<&'static str>,
}

impl CallStatus {
    /// Every one of NVIDIA's libraries reports success as 0.
    pub(crate) fn ok(self) -> Result<(), Self> {
        if self.code == 0 { Ok(()) } else { Err(self) }
    }

    /// An error that names the function and the status.
    pub(crate) fn to_error(self, kind: ErrorKind) -> Error {
        Error::of_call(kind, self.function, self.name, self.code)
    }
}

/// The body of `library_output!`. `read` is given room for as many bytes as `size` reported.
pub(crate) fn read_output(
    size: impl FnOnce(*mut usize) -> CallStatus,
    read: impl FnOnce(*mut c_char) -> CallStatus,
) -> Result<Vec<u8>, CallStatus> {
    let mut len = 0;
    size(&mut len).ok()?;
    // The words align a binary's headers. Some releases of nvJitLink leave a log's NUL out of its size.
    let mut words = vec![0_u64; (len + 1).div_ceil(size_of::<u64>())];
    if len > 0 {
        read(words.as_mut_ptr().cast()).ok()?;
    }
    Ok(bytemuck::cast_slice(&words)[..len].to_vec())
}
