//! Text to and from C functions.

use std::ffi::CString;

use super::error::{Error, Result};

/// The text in a buffer that the driver or a compiler filled, up to its NUL.
pub(crate) fn until_nul(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|byte| *byte == 0).next().unwrap_or(buffer)).into_owned()
}

/// Text for a C function, which would silently stop reading at a NUL.
pub(crate) fn c_string(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|nul| {
        let line = 1 + text.bytes().take(nul.nul_position()).filter(|byte| *byte == b'\n').count();
        Error::invalid(format!("{what} has a NUL byte on line {line}"))
            .with_advice("remove it; if the text was saved as UTF-16, save it as UTF-8")
    })
}
