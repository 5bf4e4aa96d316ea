//! Reading a fatbin.
//!
//! NVIDIA does not document the format. The tests check these fields against real nvFatbins.

use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::Image;

const MAGIC: usize = 0xba55_ed50;
const PTX: usize = 1;
const CUBIN: usize = 2;
const COMPRESSED: usize = 0x2000 | 0x8000;

/// Its cubins and PTX.
///
/// # Safety
///
/// As for [`Image::from_cubin`].
pub(super) unsafe fn images(bytes: &[u8]) -> Result<Vec<Image>> {
    if number(bytes, 0, 4) != Some(MAGIC) {
        return Err(Error::invalid("this is not a fatbin: it does not start as one"));
    }
    let cut_off = || Error::invalid("this is not a whole fatbin: it is cut off or damaged");
    let (mut rest, beyond) = split(bytes, number(bytes, 6, 2)).ok_or_else(cut_off)?;
    if beyond.iter().any(|byte| *byte != 0) {
        return Err(Error::invalid(format!("{} more bytes follow the fatbin", beyond.len()))
            .advise("if these are several fatbins, take each by itself"));
    }
    let mut images = Vec::new();
    while !rest.is_empty() {
        let (kind, flags) = number(rest, 0, 2).zip(number(rest, 40, 4)).ok_or_else(cut_off)?;
        let (code, after) = split(rest, number(rest, 4, 4)).ok_or_else(cut_off)?;
        rest = after;
        match kind {
            PTX | CUBIN if flags & COMPRESSED != 0 => {
                return Err(Error::new(ErrorKind::Unsupported, "the fatbin is compressed")
                    .advise("build it with nvcc's `--no-compress`"));
            }
            PTX => images.push(Image::from_ptx(&crate::base::text::until_nul(code))?),
            // SAFETY: the caller vouches for it.
            CUBIN => images.push(unsafe { Image::from_cubin(code) }?),
            _ => {}
        }
    }
    Ok(images)
}

/// The contents of the file or of an entry, and what follows. Both have that length at offset 8.
fn split(bytes: &[u8], header: Option<usize>) -> Option<(&[u8], &[u8])> {
    bytes.get(header.filter(|len| *len >= 16)?..)?.split_at_checked(number(bytes, 8, 8)?)
}

fn number(bytes: &[u8], offset: usize, len: usize) -> Option<usize> {
    let digits = bytes.get(offset..offset + len)?.iter().rev();
    Some(digits.fold(0, |number, byte| number << 8 | usize::from(*byte)))
}
