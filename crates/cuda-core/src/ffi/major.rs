//! Calling a library whose CUDA major is chosen at run time.
//!
//! Each major has its own file for NVRTC, cuBLAS and the like, and its own bindings for that file.
//! The macros here compile one expression against the bindings of every major in the build, and run
//! the copy for the [`Major`] that they are given. So a library needs no table of its functions.
//!
//! The macros expand to no `cfg`, which would test the features of the crate that uses them.

use std::ffi::c_char;

use cuda_loader::Library;

pub(crate) use crate::base::call_status::CallStatus;
use crate::base::error::Result;
use crate::ffi::{NEWEST_MAJOR, OLDEST_MAJOR, driver};

const _: () = assert!(NEWEST_MAJOR < OLDEST_MAJOR + 2, "`with_bindings!` needs a third branch");

/// A CUDA major that this build has bindings for.
///
/// ```no_run
/// use cuda_core::ext::{Major, library_of};
///
/// let major = Major::newest_with(|major| library_of!(major, nvrtc))?;
/// println!("This process uses NVRTC for CUDA {}.", major.number());
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Major(u32);

impl Major {
    /// Every major in the build, newest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (OLDEST_MAJOR..=NEWEST_MAJOR).rev().map(Self)
    }

    /// The majors whose code the driver can load, newest first. With no driver, all of them.
    pub fn usable() -> impl Iterator<Item = Self> {
        let installed = driver::driver_version().map_or(u32::MAX, |version| version.major());
        // A build for newer drivers only can still compile for other machines.
        Self::all().filter(move |major| major.0 <= installed.max(OLDEST_MAJOR))
    }

    /// The newest [`usable`](Self::usable) major whose build of a library loads. `library` is
    /// usually `|major| library_of!(major, module)`.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if none does, with the places that were tried
    /// for the newest and the command that installs it.
    pub fn newest_with(library: impl Fn(Self) -> &'static Library) -> Result<Self> {
        let newest = Self::usable().next().unwrap_or(Self(OLDEST_MAJOR));
        let found = Self::usable().find(|major| library(*major).load().is_ok());
        library(found.unwrap_or(newest)).load()?;
        Ok(found.unwrap_or(newest))
    }

    /// 13 for CUDA 13.
    #[inline]
    pub fn number(self) -> u32 {
        self.0
    }

    /// Whether it is the newest major in the build, which is how the macros choose their bindings.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_newest(self) -> bool {
        self.0 == NEWEST_MAJOR
    }
}

/// Evaluates an expression in which `$module`, such as `cublas`, names that [`Major`]'s bindings.
///
/// The expression is compiled once for each major in the build, and must have one type. A handle
/// has another type in each, so keep it as `*mut c_void` and `cast` it in the expression.
///
/// ```
/// use cuda_core::ext::{Major, with_bindings};
///
/// for major in Major::all() {
///     assert_eq!(with_bindings!(major, driver => driver::CUDA_VERSION) / 1000, major.number());
/// }
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __with_bindings {
    ($major:expr, $module:ident => $body:expr) => {
        if $major.is_newest() {
            use $crate::__macro_support::newest_bindings::$module;
            $body
        } else {
            use $crate::__macro_support::oldest_bindings::$module;
            $body
        }
    };
}
pub use __with_bindings as with_bindings;

/// The `&'static Library` that a [`Major`]'s module of bindings loads.
#[doc(hidden)]
#[macro_export]
macro_rules! __library_of {
    ($major:expr, $module:ident) => {
        $crate::__with_bindings!($major, $module => &$module::LIBRARY)
    };
}
pub use __library_of as library_of;

/// Calls `module::function(arguments)` of a [`Major`]'s library, and gives its [`CallStatus`].
///
/// It is as unsafe as the function. In the arguments, `module` names that major's bindings.
#[doc(hidden)]
#[macro_export]
macro_rules! __library_call {
    ($major:expr, $module:ident::$function:ident($($argument:expr),* $(,)?)) => {
        $crate::__with_bindings!($major, $module => {
            let status = $module::$function($($argument),*);
            // Naming a status is a search, which a call that succeeds should not pay for.
            let name = if status.0 == 0 { None } else { status.name() };
            $crate::__macro_support::CallStatus::new(stringify!($function), status.0 as u32, name)
        })
    };
}
pub use __library_call as library_call;

/// Calls a pair of functions that give an output's size and then its bytes, as a
/// `Result<Vec<u8>, CallStatus>`. The handle must be alive, and of that major's library.
macro_rules! library_output {
    ($major:expr, $module:ident::{$size:ident, $read:ident}($handle:expr)) => {
        $crate::ffi::major::read_output(
            |size| $crate::ffi::major::library_call!($major, $module::$size($handle.cast(), size)),
            |bytes| {
                $crate::ffi::major::library_call!(
                    $major,
                    $module::$read($handle.cast(), bytes.cast())
                )
            },
        )
    };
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
