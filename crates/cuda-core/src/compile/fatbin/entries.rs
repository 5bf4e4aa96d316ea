//! Reading and writing a fatbin's container: a header, and then an *entry* for each build.
//!
//! Nothing is decompressed here. The driver and the linkers do that, so a compressed entry is passed
//! to them in a fatbin of its own. NVIDIA does not document the format, so the tests check these
//! fields against the output of real nvcc and nvFatbin.

use cuda_loader::Version;

use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use crate::base::text::until_nul;
use crate::compile::{Image, ImageKind, ptx};

/// A little-endian number in a header: its offset and its length, in bytes.
struct Field(usize, usize);

const FATBIN_MAGIC: Field = Field(0, 4);
const FATBIN_HEADER_BYTES: Field = Field(6, 2);
/// The bytes that follow the header, of the fatbin and of an entry alike.
const CONTENT_BYTES: Field = Field(8, 8);
const ENTRY_KIND: Field = Field(0, 2);
const ENTRY_HEADER_BYTES: Field = Field(4, 4);
/// For PTX, its `.version`. For a cubin, the minor is the ABI version of its ELF header.
const ENTRY_MINOR: Field = Field(24, 2);
const ENTRY_MAJOR: Field = Field(26, 2);
/// The 90 of `sm_90`.
const ENTRY_ARCH: Field = Field(28, 4);
const ENTRY_FLAGS: Field = Field(40, 4);

/// How a fatbin starts: its magic number, version 1, and a header of 16 bytes.
const FATBIN_START: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];

const FLAG_LZ4: u32 = 0x2000;
const FLAG_ZSTD: u32 = 0x8000;
const FLAG_SPECIFIC: u32 = 0x10_0000;
const FLAG_FAMILY: u32 = 0x20_0000;

/// One build in a fatbin.
#[derive(Clone, Copy)]
pub(in crate::compile) struct Entry<'a> {
    /// `None` for a kind of entry that is not known here.
    pub(in crate::compile) kind: Option<ImageKind>,
    pub(in crate::compile) arch: Arch,
    version: Version,
    flags: u32,
    code: &'a [u8],
    /// The entry's header, and then its code.
    bytes: &'a [u8],
}

/// The entries of a fatbin, in their order.
pub(in crate::compile) fn read(bytes: &[u8]) -> Result<Vec<Entry<'_>>> {
    if FATBIN_MAGIC.read(bytes) != FATBIN_MAGIC.read(&FATBIN_START) {
        return Err(Error::invalid("this is not a fatbin: it does not start as one"));
    }
    let cut_off = || Error::invalid("this is not a whole fatbin: it is cut off or damaged");
    let (mut rest, beyond) = split_content(bytes, FATBIN_HEADER_BYTES).ok_or_else(cut_off)?;
    if beyond.iter().any(|byte| *byte != 0) {
        return Err(Error::invalid(format!("{} more bytes follow the fatbin", beyond.len()))
            .with_advice("if these are several fatbins, take each by itself"));
    }
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let entry = Entry::first_of(rest).ok_or_else(cut_off)?;
        rest = &rest[entry.bytes.len()..];
        entries.push(entry);
    }
    Ok(entries)
}

/// The bytes of a fatbin that holds these entries.
pub(in crate::compile) fn write(entries: &[Entry<'_>]) -> Vec<u8> {
    let content_bytes: u64 = entries.iter().map(|entry| entry.bytes.len() as u64).sum();
    let mut fatbin = [FATBIN_START, content_bytes.to_le_bytes()].concat();
    entries.iter().for_each(|entry| fatbin.extend_from_slice(entry.bytes));
    fatbin
}

impl<'a> Entry<'a> {
    fn first_of(bytes: &'a [u8]) -> Option<Self> {
        let (code, after) = split_content(bytes, ENTRY_HEADER_BYTES)?;
        let bytes = &bytes[..bytes.len() - after.len()];
        let number = |field: Field| u32::try_from(field.read(bytes)?).ok();
        let kind = match number(ENTRY_KIND)? {
            1 => Some(ImageKind::Ptx),
            2 => Some(ImageKind::Cubin),
            8 => Some(ImageKind::LtoIr),
            _ => None,
        };
        let flags = number(ENTRY_FLAGS)?;
        let arch = match Arch::from_number(number(ENTRY_ARCH)?) {
            arch if flags & FLAG_SPECIFIC != 0 => arch.specific(),
            // As `Image::arch` says, the suffix `f` changes nothing for a cubin.
            arch if flags & FLAG_FAMILY != 0 && kind != Some(ImageKind::Cubin) => arch.family(),
            arch => arch,
        };
        let version = Version::new(number(ENTRY_MAJOR)?, number(ENTRY_MINOR)?);
        Some(Self { kind, arch, version, flags, code, bytes })
    }

    /// The entry's code, unless it is compressed.
    pub(in crate::compile) fn plain_code(&self) -> Option<&'a [u8]> {
        (self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0).then_some(self.code)
    }

    /// The entry as an image, if it is a cubin or PTX.
    ///
    /// # Safety
    ///
    /// As for [`Image::from_cubin`].
    pub(super) unsafe fn image(&self) -> Result<Option<Image>> {
        Ok(Some(match (self.kind, self.plain_code()) {
            (Some(ImageKind::Ptx), Some(code)) => Image::from_ptx(&until_nul(code))?,
            // SAFETY: the caller vouches for the cubin.
            (Some(ImageKind::Cubin), Some(code)) => unsafe { Image::from_cubin(code) }?,
            (Some(kind @ (ImageKind::Ptx | ImageKind::Cubin)), None) => {
                let ptx_version = (kind == ImageKind::Ptx).then_some(self.version);
                let fatbin = write(&[*self]);
                Image::compressed(&fatbin, kind, self.arch, self.min_driver(), ptx_version)
            }
            _ => return Ok(None),
        }))
    }

    /// The oldest driver that may load a compressed entry, as far as its header tells.
    fn min_driver(&self) -> Version {
        const FIRST_WITH_ZSTD: Version = Version::new(12, 4);
        const NEW_CUBIN_ABI: u32 = 8;
        let for_code = match self.kind {
            Some(ImageKind::Ptx) => ptx::cuda_release(self.version),
            // CUDA 12 wrote the new ABI only for Blackwell.
            _ if self.version.minor() >= NEW_CUBIN_ABI && self.arch < Arch::new(10, 0) => {
                Version::new(13, 0)
            }
            _ => Version::new(12, 0),
        };
        if self.flags & FLAG_ZSTD == 0 { for_code } else { for_code.max(FIRST_WITH_ZSTD) }
    }
}

/// The content of the fatbin or the entry that `bytes` starts with, and the bytes after that.
fn split_content(bytes: &[u8], header_bytes: Field) -> Option<(&[u8], &[u8])> {
    const SHORTEST_HEADER: usize = 16;
    let header_bytes = header_bytes.read(bytes).filter(|len| *len >= SHORTEST_HEADER)?;
    bytes.get(header_bytes..)?.split_at_checked(CONTENT_BYTES.read(bytes)?)
}

impl Field {
    fn read(self, header: &[u8]) -> Option<usize> {
        let Self(offset, len) = self;
        let digits = header.get(offset..offset + len)?.iter().rev();
        Some(digits.fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }
}
