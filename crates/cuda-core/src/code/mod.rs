//! From source to kernels: a [`Program`] compiles to an [`Image`], which loads as a [`Module`].

mod arch;
mod attributes;
mod build;
mod cache;
mod compiler;
mod cubin;
#[cfg(feature = "nvfatbin")]
mod fatbin;
#[cfg(test)]
mod fuzz;
mod headers;
mod image;
mod includes;
#[cfg(feature = "nvvm")]
mod ir;
mod kernel;
mod link;
mod mangled;
mod module;
mod names;
mod program;
mod ptx;
mod select;
mod toolkit;
mod variable;

use std::ffi::CString;

pub use arch::Arch;
pub use attributes::KernelAttributes;
pub use cache::Cache;
#[cfg(feature = "nvfatbin")]
pub use fatbin::Fatbin;
pub use image::{Image, ImageKind};
pub use kernel::Kernel;
pub use link::Linker;
pub(crate) use mangled::{Declaration, squeeze};
pub use module::Module;
pub use program::Program;

use crate::{Error, Result};

/// Each type that `sort` is used on adds a tenth of a second to every dependant's build.
fn sorted<T: Ord>(items: Vec<T>) -> Vec<T> {
    std::collections::BinaryHeap::from(items).into_sorted_vec()
}

/// Text for a C function, which would silently stop reading at a NUL.
fn c_string(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|nul| {
        let line = 1 + text.bytes().take(nul.nul_position()).filter(|byte| *byte == b'\n').count();
        Error::invalid(format!("{what} has a NUL byte on line {line}"))
            .advise("remove it; if the text was saved as UTF-16, save it as UTF-8")
    })
}

/// The newest major of compiler whose output the driver can load. With no driver, any will do.
fn newest_major() -> u32 {
    let driver = crate::driver_version().map_or(u32::MAX, |version| version.major());
    // A build for newer drivers only can still compile for other machines.
    driver.max(crate::backend::OLDEST_MAJOR)
}

/// Editors on Windows start a file with a byte-order mark, which NVIDIA's compilers refuse.
fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
