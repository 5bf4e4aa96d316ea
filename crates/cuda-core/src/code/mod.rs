//! From source to kernels: a [`Program`] compiles to an [`Image`], which loads as a [`Module`].

mod arch;
mod compiler;
mod cubin;
mod image;
mod kernel;
mod module;
mod program;
mod ptx;
mod select;

use std::ffi::CString;

pub use arch::Arch;
pub use image::{Image, ImageKind};
pub use kernel::Kernel;
pub use module::Module;
pub use program::Program;

use crate::{Error, Result};

/// Text for a C function, which would silently stop reading at a NUL.
fn c_string(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|nul| {
        let line = 1 + text.bytes().take(nul.nul_position()).filter(|byte| *byte == b'\n').count();
        Error::invalid(format!("{what} has a NUL byte on line {line}"))
            .advise("remove it; if the text was saved as UTF-16, save it as UTF-8")
    })
}

/// Editors on Windows start a file with a byte-order mark, which NVIDIA's compilers refuse.
fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
