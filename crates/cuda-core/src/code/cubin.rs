//! What a cubin's ELF headers say about it.

use elf::ElfBytes;
use elf::endian::LittleEndian;

use crate::{Arch, Error, Result, Version};

const EM_CUDA: u16 = 190;

/// Its architecture, and the oldest driver that can load it.
///
/// NVIDIA does not document these fields. The tests check them against real compilers.
pub(super) fn header(bytes: &[u8]) -> Result<(Arch, Version)> {
    let wrong = |what: String| Error::invalid(format!("this is not a whole cubin: {what}"));
    let file =
        ElfBytes::<LittleEndian>::minimal_parse(bytes).map_err(|error| wrong(error.to_string()))?;
    if file.ehdr.e_machine != EM_CUDA {
        return Err(wrong("it is an ELF file for another kind of processor".to_owned()));
    }
    let section = |name| {
        let header = file.section_header_by_name(name).ok()??;
        Some(file.section_data(&header).ok()?.0)
    };
    let flags = file.ehdr.e_flags;
    // The toolkit is written as 129 for 12.9. The newer format began in 12.8.
    let (number, specific, toolkit) = if file.ehdr.abiversion < 8 {
        (flags & 0xff, flags & 0x800 != 0, file.ehdr.version)
    } else {
        let specific = flags & 0x8 != 0 || section(".nv.compat").is_some_and(marks_specific);
        (flags >> 8 & 0xff, specific, if section(".note.nv.cuinfo").is_some() { 130 } else { 128 })
    };
    let arch = Arch::from_number(number);
    // Every driver of a major loads that major's cubins.
    Ok((if specific { arch.specific() } else { arch }, Version::new(toolkit / 10, 0)))
}

/// The section is a list of format, attribute and two bytes, which in format 4 count more bytes.
fn marks_specific(mut attributes: &[u8]) -> bool {
    const SPECIFIC: u8 = 9;
    while let [format, attribute, low, high, rest @ ..] = attributes {
        if *attribute == SPECIFIC {
            return *low != 0;
        }
        let more = if *format == 4 { u16::from_le_bytes([*low, *high]).into() } else { 0 };
        attributes = rest.get(more..).unwrap_or_default();
    }
    false
}
