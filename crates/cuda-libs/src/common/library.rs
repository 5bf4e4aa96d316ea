//! Choosing the build of a library that a process uses, and holding its handles.

use std::ffi::c_void;
use std::sync::OnceLock;

use cuda_core::Result;
use cuda_core::ext::Major;

/// The CUDA major whose build of one library this process uses, chosen on first need.
pub(crate) struct ChosenMajor {
    choose: fn() -> Result<Major>,
    outcome: OnceLock<Result<Major>>,
}

impl ChosenMajor {
    /// `choose` is usually `|| Major::newest_with(|major| library_of!(major, module))`.
    pub(crate) const fn new(choose: fn() -> Result<Major>) -> Self {
        Self { choose, outcome: OnceLock::new() }
    }

    /// The major, or an error with the command that installs the library.
    #[inline]
    pub(crate) fn get(&self) -> Result<Major> {
        self.outcome.get_or_init(self.choose).clone()
    }
}

/// A library's opaque handle, whose Rust type differs between the majors.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(crate) struct RawHandle(*mut c_void);

// SAFETY: it is only a number here. Each call that passes it to the library is unsafe, and says why
// that thread may use it.
unsafe impl Send for RawHandle {}
// SAFETY: as above.
unsafe impl Sync for RawHandle {}

impl RawHandle {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());

    /// The handle, as whichever type the call takes.
    #[inline(always)]
    pub(crate) fn cast<T>(self) -> *mut T {
        self.0.cast()
    }

    /// Where a call that creates a handle writes it.
    #[inline(always)]
    pub(crate) fn out<T>(&mut self) -> *mut *mut T {
        (&raw mut self.0).cast()
    }
}
