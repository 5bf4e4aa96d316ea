//! One input of a link, as a linker takes it.

use std::ffi::{CString, c_void};
use std::fmt;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::compile::{Image, ImageKind, c_string, cubin, ptx};
use cuda_loader::Version;

/// The numbers are those of `nvJitLinkInputType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Cubin = 1,
    Ptx = 2,
    LtoIr = 3,
    Fatbin = 4,
    Object = 5,
    Library = 6,
}

#[derive(Clone)]
pub(super) struct Part {
    pub(super) name: CString,
    pub(super) form: Form,
    /// Aligned as ELF requires, and ending in at least one NUL as PTX does.
    words: Arc<[u64]>,
    len: usize,
}

impl Part {
    fn new(name: CString, form: Form, bytes: &[u8]) -> Self {
        let mut words = vec![0_u64; bytes.len() / size_of::<u64>() + 1];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self { name, form, words: words.into(), len: bytes.len() }
    }

    pub(super) fn of_image(name: &str, image: &Image) -> Result<Self> {
        let form = match image.kind() {
            ImageKind::Ptx => Form::Ptx,
            ImageKind::Cubin => Form::Cubin,
            ImageKind::LtoIr => Form::LtoIr,
        };
        Ok(Self::new(c_string("an input's name", name)?, form, image.as_bytes()))
    }

    /// Early nvJitLinks and the driver's linker must be told the form.
    pub(super) fn recognize(name: &str, bytes: &[u8]) -> Result<Self> {
        let is_for_gpu = bytes.get(18..20) == Some(&cubin::EM_CUDA.to_le_bytes());
        let form = match bytes {
            [0x7f, b'E', b'L', b'F', ..] if is_for_gpu => Form::Cubin,
            // The second is COFF for x86-64, as on Windows.
            [0x7f, b'E', b'L', b'F', ..] | [0x64, 0x86, ..] => Form::Object,
            [0x50, 0xed, 0x55, 0xba, ..] => Form::Fatbin,
            [0xed, 0x43, 0x4e, 0x7f, ..] => Form::LtoIr,
            _ if bytes.starts_with(b"!<arch>\n") => Form::Library,
            _ => {
                let image = Image::from_ptx(&String::from_utf8_lossy(bytes)).map_err(|why| {
                    Error::invalid(format!(
                        "{name} is no cubin, fatbin, LTO-IR, object or library, and {why}"
                    ))
                })?;
                return Self::of_image(name, &image);
            }
        };
        Ok(Self::new(c_string("an input's name", name)?, form, bytes))
    }

    /// Makes PTX from a later release acceptable to this one.
    pub(super) fn restamped(self, release: Version) -> Self {
        let bytes =
            Some(&bytemuck::cast_slice(&self.words)[..self.len]).filter(|_| self.form == Form::Ptx);
        match bytes.and_then(|bytes| ptx::restamp(str::from_utf8(bytes).ok()?, release)) {
            Some(text) => Self::new(self.name, self.form, text.as_bytes()),
            None => self,
        }
    }

    /// Its address and size, which for PTX counts the NUL.
    pub(super) fn data(&self) -> (*const c_void, usize) {
        (self.words.as_ptr().cast(), self.len + usize::from(self.form == Form::Ptx))
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({:?}, {} bytes)", self.name, self.form, self.len)
    }
}
