//! The signatures in cuda-loader that a generated crate uses, with nothing behind them.

use core::ffi::{CStr, c_void};
use core::ptr::NonNull;

#[non_exhaustive]
pub enum Error {
    NotFound {},
}

pub struct Spec;

/// Defines methods of `Spec` that ignore their arguments.
macro_rules! settings {
    ($($name:ident($($argument:ty),*);)*) => {$(
        pub const fn $name(self, $(_: $argument),*) -> Self {
            self
        }
    )*};
}

impl Spec {
    pub const fn toolkit(_: &str, _: u32) -> Self {
        Self
    }

    pub const fn with_driver(_: &str) -> Self {
        Self
    }

    pub const unsafe fn version_function(self, _: &str) -> Self {
        self
    }

    pub const unsafe fn runtime_version_function(self, _: &str) -> Self {
        self
    }

    settings! {
        files(&[&str], &[&str]);
        package(&str);
        remedy(&str);
        companion(&str, &str);
        compiler();
        reads_only_source();
        same_name_in_every_major();
        major_from_linked_runtime();
        major_from_export_since_13(&str);
        needs(&[&Library]);
        may_open(&[&Library]);
        part_files(&[&str], &[&str]);
    }
}

pub struct Library;

pub static DRIVER: Library = Library;

impl Library {
    pub const fn new(_: Spec) -> Self {
        Self
    }
}

pub struct Function;

impl Function {
    pub const fn driver(_: &str, _: &CStr, _: u32) -> Self {
        Self
    }

    pub const fn exported(_: &Library, _: &str, _: &[&CStr]) -> Self {
        Self
    }

    pub fn cached(&self) -> Option<NonNull<c_void>> {
        None
    }

    pub fn address(&self) -> Result<NonNull<c_void>, Error> {
        Err(Error::NotFound {})
    }
}
