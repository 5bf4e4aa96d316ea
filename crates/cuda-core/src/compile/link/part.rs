//! One input of a link, as a linker takes it.

use std::ffi::{CString, c_void};
use std::fmt;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::compile::{Image, ImageKind, c_string, cubin, ptx};
use cuda_loader::Version;

/// What kind of file a part is. The numbers are those of `nvJitLinkInputType`.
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
    /// Whether it was given as bytes, so that its architecture is not known as an image's is.
    pub(super) is_from_bytes: bool,
    /// Aligned as ELF requires, and ending in at least one NUL as PTX does.
    words: Arc<[u64]>,
    len: usize,
}

impl Part {
    fn new(name: CString, form: Form, bytes: &[u8]) -> Self {
        let mut words = vec![0_u64; bytes.len() / size_of::<u64>() + 1];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self { name, form, is_from_bytes: true, words: words.into(), len: bytes.len() }
    }

    pub(super) fn of_image(name: &str, image: &Image) -> Result<Self> {
        let form = match image.kind() {
            _ if image.is_compressed() => Form::Fatbin,
            ImageKind::Ptx => Form::Ptx,
            ImageKind::Cubin => Form::Cubin,
            ImageKind::LtoIr => Form::LtoIr,
        };
        let part = Self::new(c_string("an input's name", name)?, form, image.as_bytes());
        Ok(Self { is_from_bytes: false, ..part })
    }

    /// Tells a file's form from its first bytes, as early nvJitLinks and `cuLinkAddData` cannot.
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
                return Ok(Self { is_from_bytes: true, ..Self::of_image(name, &image)? });
            }
        };
        Ok(Self::new(c_string("an input's name", name)?, form, bytes))
    }

    /// Makes PTX from a later release acceptable to this one.
    pub(super) fn restamped(self, release: Version) -> Self {
        let bytes = Some(self.bytes()).filter(|_| self.form == Form::Ptx);
        match bytes.and_then(|bytes| ptx::restamp(str::from_utf8(bytes).ok()?, release)) {
            Some(text) => self.with_contents(self.form, text.as_bytes()),
            None => self,
        }
    }

    /// A part of the same name that holds something else.
    pub(super) fn with_contents(&self, form: Form, bytes: &[u8]) -> Self {
        Self { is_from_bytes: self.is_from_bytes, ..Self::new(self.name.clone(), form, bytes) }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }

    /// The part's address and size for a linker, where the size of PTX counts the NUL.
    pub(super) fn data(&self) -> (*const c_void, usize) {
        (self.words.as_ptr().cast(), self.len + usize::from(self.form == Form::Ptx))
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({:?}, {} bytes)", self.name, self.form, self.len)
    }
}
