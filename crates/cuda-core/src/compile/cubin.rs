//! What a cubin's ELF headers say about it.

use cuda_loader::Version;
use elf::ElfBytes;
use elf::abi::{ET_EXEC, STT_FUNC};
use elf::endian::LittleEndian;
use elf::section::SectionHeader;

use super::required_block::RequiredBlocks;
use crate::base::arch::Arch;
use crate::base::dim3::Dim3;
use crate::base::error::{Error, Result};

pub(super) const EM_CUDA: u16 = 190;

/// A cubin's architecture, and the oldest driver that can load it.
///
/// NVIDIA does not document these fields. The tests check them against real compilers.
pub(super) fn header(bytes: &[u8]) -> Result<(Arch, Version)> {
    /// The ABI version that began in CUDA 12.8, and moved the fields within `e_flags`.
    const NEW_ABI: u8 = 8;
    let wrong = |what: String| Error::invalid(format!("this is not a whole cubin: {what}"));
    let file =
        ElfBytes::<LittleEndian>::minimal_parse(bytes).map_err(|error| wrong(error.to_string()))?;
    if file.ehdr.e_machine != EM_CUDA {
        return Err(wrong("it is an ELF file for another kind of processor".to_owned()));
    }
    let section = |name| section(&file, name);
    let flags = file.ehdr.e_flags;
    // The toolkit is written as 129 for 12.9.
    let (number, specific, toolkit) = if file.ehdr.abiversion < NEW_ABI {
        (flags & 0xff, flags & 0x800 != 0, file.ehdr.version)
    } else {
        let specific = flags & 0x8 != 0 || section(".nv.compat").is_some_and(is_specific);
        (flags >> 8 & 0xff, specific, if section(".note.nv.cuinfo").is_some() { 130 } else { 128 })
    };
    let arch = Arch::from_number(number);
    // Every driver of a major loads that major's cubins.
    Ok((if specific { arch.specific() } else { arch }, Version::new(toolkit / 10, 0)))
}

/// Whether a cubin is already linked, and so is not relocatable.
pub(super) fn is_whole_program(bytes: &[u8]) -> bool {
    ElfBytes::<LittleEndian>::minimal_parse(bytes).is_ok_and(|file| file.ehdr.e_type == ET_EXEC)
}

/// How many parameters a kernel has, if the cubin says so in a way that is known here.
pub(super) fn parameter_count(bytes: &[u8], kernel: &str) -> Option<usize> {
    const ONE_PARAMETER: [u8; 2] = [0x17, 0x45];
    const ALL_PARAMETERS: [u8; 2] = [0x0a, 0x19];
    let info = kernel_info(bytes, kernel)?;
    let count = |kinds: [u8; 2]| attributes(info).filter(|(kind, _)| kinds.contains(kind)).count();
    Some(count(ONE_PARAMETER)).filter(|found| *found > 0 || count(ALL_PARAMETERS) == 0)
}

/// The blocks that `.reqntid` fixed for a cubin's kernels.
pub(super) fn required_blocks(bytes: &[u8]) -> Option<RequiredBlocks> {
    const REQUIRED_THREADS: u8 = 0x10;
    let file = ElfBytes::<LittleEndian>::minimal_parse(bytes).ok()?;
    let (Some(headers), Some(names)) = file.section_headers_with_strtab().ok()? else {
        return None;
    };
    let of_section = |header: SectionHeader| {
        let kernel = names.get(header.sh_name as usize).ok()?.strip_prefix(".nv.info.")?;
        let mut attributes = attributes(file.section_data(&header).ok()?.0);
        let (_, sizes) = attributes.find(|(kind, _)| *kind == REQUIRED_THREADS)?;
        let [x, y, z] = bytemuck::try_pod_read_unaligned::<[u32; 3]>(sizes).ok()?.map(u32::from_le);
        Some((kernel.to_owned(), Dim3 { x, y, z }))
    };
    Some(headers.iter().filter_map(of_section).collect())
}

/// The section that holds a kernel's attributes.
fn kernel_info<'a>(bytes: &'a [u8], kernel: &str) -> Option<&'a [u8]> {
    section(&ElfBytes::minimal_parse(bytes).ok()?, &format!(".nv.info.{kernel}"))
}

/// The symbols of a cubin's kernels.
pub(super) fn kernels(bytes: &[u8]) -> Option<Vec<&str>> {
    const IS_ENTRY: u8 = 0x10;
    let (symbols, names) =
        ElfBytes::<LittleEndian>::minimal_parse(bytes).ok()?.symbol_table().ok()??;
    let kernels = symbols.iter().filter(|symbol| {
        symbol.st_symtype() == STT_FUNC && symbol.st_other & IS_ENTRY != 0 && !symbol.is_undefined()
    });
    kernels.map(|symbol| names.get(symbol.st_name as usize).ok()).collect()
}

/// Whether a `.nv.compat` section gives the architecture the suffix `a`.
fn is_specific(compatibility: &[u8]) -> bool {
    const IS_SPECIFIC: u8 = 9;
    attributes(compatibility).any(|attribute| matches!(attribute, (IS_SPECIFIC, [1, 0])))
}

pub(super) fn section<'a>(file: &ElfBytes<'a, LittleEndian>, name: &str) -> Option<&'a [u8]> {
    let header = file.section_header_by_name(name).ok()??;
    Some(file.section_data(&header).ok()?.0)
}

/// The kind and the value of each attribute in a `.nv.info` or `.nv.compat` section.
///
/// An attribute is a format, a kind and two bytes. Those are its value, or in one format the length
/// of the value that follows.
fn attributes(mut section: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const VALUE_FOLLOWS: u8 = 4;
    std::iter::from_fn(move || {
        let ([format, kind, low, high], rest) = section.split_first_chunk()?;
        let (value, rest) = match *format {
            VALUE_FOLLOWS => rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())?,
            _ => (&section[2..4], rest),
        };
        section = rest;
        Some((*kind, value))
    })
}

#[cfg(test)]
mod real_libraries {
    use crate::base::arch::Arch;
    use crate::compile::{ImageKind, Program};

    #[test]
    #[ignore = "needs NVRTC"]
    fn parameters_are_counted_in_every_form() {
        let source = r#"struct Big { char bytes[8000]; }; extern "C" {
            __global__ void none() {}
            __global__ void three(char a, double* b, short c) {}
            __global__ void big(Big a, int b) {}
        }"#;
        for (kind, major) in [(ImageKind::Cubin, 8), (ImageKind::Cubin, 12), (ImageKind::Ptx, 9)] {
            let image = Program::new(source).compile(kind, Arch::new(major, 0)).unwrap();
            let counts = ["none", "three", "big", "absent"].map(|name| image.parameter_count(name));
            assert_eq!(counts, [Some(0), Some(3), Some(2), None], "{image}");
        }
    }
}
