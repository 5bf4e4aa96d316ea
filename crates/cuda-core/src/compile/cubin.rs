//! What a cubin's ELF headers say about it.

use elf::ElfBytes;
use elf::abi::STT_FUNC;
use elf::endian::LittleEndian;

use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use cuda_loader::Version;

pub(super) const EM_CUDA: u16 = 190;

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
    let section = |name| section(&file, name);
    let flags = file.ehdr.e_flags;
    // The toolkit is written as 129 for 12.9. The newer format began in 12.8.
    let (number, specific, toolkit) = if file.ehdr.abiversion < 8 {
        (flags & 0xff, flags & 0x800 != 0, file.ehdr.version)
    } else {
        let specific = flags & 0x8 != 0 || section(".nv.compat").is_some_and(is_specific);
        (flags >> 8 & 0xff, specific, if section(".note.nv.cuinfo").is_some() { 130 } else { 128 })
    };
    let arch = Arch::from_number(number);
    // Every driver of a major loads that major's cubins.
    Ok((if specific { arch.specific() } else { arch }, Version::new(toolkit / 10, 0)))
}

/// How many parameters a kernel has, if the cubin says so in a way that is known here.
pub(super) fn parameter_count(bytes: &[u8], kernel: &str) -> Option<usize> {
    const ONE_PARAMETER: [u8; 2] = [0x17, 0x45];
    const ALL_PARAMETERS: [u8; 2] = [0x0a, 0x19];
    let info = section(&ElfBytes::minimal_parse(bytes).ok()?, &format!(".nv.info.{kernel}"))?;
    let count = |kinds: [u8; 2]| attributes(info).filter(|(kind, _)| kinds.contains(kind)).count();
    Some(count(ONE_PARAMETER)).filter(|found| *found > 0 || count(ALL_PARAMETERS) == 0)
}

/// The symbols of its kernels.
pub(super) fn kernels(bytes: &[u8]) -> Option<Vec<&str>> {
    const IS_ENTRY: u8 = 0x10;
    let (symbols, names) =
        ElfBytes::<LittleEndian>::minimal_parse(bytes).ok()?.symbol_table().ok()??;
    let kernels = symbols.iter().filter(|symbol| {
        symbol.st_symtype() == STT_FUNC && symbol.st_other & IS_ENTRY != 0 && !symbol.is_undefined()
    });
    kernels.map(|symbol| names.get(symbol.st_name as usize).ok()).collect()
}

fn is_specific(compatibility: &[u8]) -> bool {
    attributes(compatibility).any(|attribute| attribute == (9, 1))
}

fn section<'a>(file: &ElfBytes<'a, LittleEndian>, name: &str) -> Option<&'a [u8]> {
    let header = file.section_header_by_name(name).ok()??;
    Some(file.section_data(&header).ok()?.0)
}

/// Each is a format, a kind and a 16-bit value, which in format 4 counts bytes that follow.
fn attributes(mut section: &[u8]) -> impl Iterator<Item = (u8, u16)> {
    std::iter::from_fn(move || {
        let ([format, kind, low, high], rest) = section.split_first_chunk()?;
        let value = u16::from_le_bytes([*low, *high]);
        section = rest.get(if *format == 4 { value.into() } else { 0 }..)?;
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
