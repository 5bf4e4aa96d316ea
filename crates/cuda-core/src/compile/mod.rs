//! From source to an [`Image`], by way of a [`Program`] or a [`Linker`]. It needs no GPU.

mod build;
mod cache;
mod compiler;
mod cubin;
mod device_runtime;
mod explain;
mod fatbin;
#[cfg(test)]
mod fuzz;
mod headers;
mod image;
mod installed;
#[cfg(feature = "nvvm")]
mod ir;
mod link;
mod mangled;
mod names;
mod options;
mod origin;
mod program;
mod ptx;
mod required_block;
mod select;
mod stack;
mod target;
mod toolkit;
#[cfg(windows)]
mod windows_path;

pub use cache::Cache;
pub use fatbin::Fatbin;
pub use image::{Image, ImageKind};
pub use installed::{Compiler, IncludedFiles};
pub use link::Linker;
pub(crate) use mangled::{Declaration, squeeze};
pub use program::Program;

pub(crate) use select::{runs_on, what_runs_on};

use std::ffi::CString;

use crate::base::error::Result;
use crate::base::text::c_string;

/// As [`c_string`], for text in any encoding.
fn c_bytes(what: &str, bytes: &[u8]) -> Result<CString> {
    CString::new(bytes).or_else(|_| c_string(what, &String::from_utf8_lossy(bytes)))
}

/// Editors on Windows start a file with a byte-order mark, which NVIDIA's compilers refuse.
fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
