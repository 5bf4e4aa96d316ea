//! What a function of one of NVIDIA's libraries returned.

use super::error::{Error, ErrorKind};

/// What a library's function returned, in a form that is the same for every library and major.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct CallStatus {
    pub(crate) function: &'static str,
    pub(crate) code: u32,
    pub(crate) name: Option<&'static str>,
}

impl CallStatus {
    /// The status `code` of a call of `function`, with the code's name if that is known.
    #[inline]
    pub const fn new(function: &'static str, code: u32, name: Option<&'static str>) -> Self {
        Self { function, code, name }
    }

    /// The function that was called.
    pub fn function(self) -> &'static str {
        self.function
    }

    /// The number that it returned.
    pub fn code(self) -> u32 {
        self.code
    }

    /// The code's name, such as `CUBLAS_STATUS_ALLOC_FAILED`, unless the call succeeded or the code is
    /// newer than the bindings.
    pub fn name(self) -> Option<&'static str> {
        self.name
    }

    /// `Ok` if the code is 0, which is how every one of NVIDIA's libraries reports success.
    #[inline]
    pub fn ok(self) -> Result<(), Self> {
        if self.code == 0 { Ok(()) } else { Err(self) }
    }

    /// An error that names the function and the status, and has it as its
    /// [`library_status`](Error::library_status).
    #[cold]
    pub fn to_error(self, kind: ErrorKind) -> Error {
        Error::of_call(kind, self.function, self.name, self.code).with_library_status(self)
    }
}
