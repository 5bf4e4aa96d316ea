//! Tells which CUDA major a library was built for, by reading its file.
//!
//! cuSPARSE, cuDNN, cuRAND, NCCL and cuFile have one file name in every major. Opening such a file
//! to ask it is no way to find out: glibc may never unload it, and would then hand it to every
//! library that asks for that name, such as the other major's cuSOLVER.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use elf::ElfStream;
use elf::endian::AnyEndian;
use memchr::memmem;

/// What in a library's file shows the CUDA major that it was built for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Evidence {
    /// The CUDA runtime that is linked into it, which decides the oldest driver that it runs on.
    LinkedRuntime,
    /// A function that it exports from CUDA 13 on.
    ExportSince13(&'static str),
}

/// The newest major that this module can tell from the one before it.
const NEWEST_KNOWN: u32 = 13;

/// Text that only a linked CUDA runtime has: one of the driver's functions that it looks up or, in
/// later Windows builds, the DLL that it leaves that to.
const IN_ANY_RUNTIME: [&str; 2] = ["cuGraphicsMapResources", "nvcudart_hybrid"];

/// Text that the runtime of a major has and no earlier one, newest first.
const SINCE_MAJOR: [(&str, u32); 4] = [
    ("cuMemDiscardAndPrefetchBatchAsync", 13),
    ("nvcudart_hybrid", 13),
    ("cuStreamGetId", 12),
    ("cuGraphicsMapResources", 11),
];

/// All the text of a linked runtime lies within this many bytes of any part of it.
const RUNTIME_TEXT: u64 = 512 << 10;

/// How much of a file is searched at a time.
const CHUNK: u64 = 256 << 10;

/// The major that a file was built for, if the file shows that it is not `wanted`.
pub(crate) fn other_major(path: &Path, evidence: Evidence, wanted: u32) -> Option<u32> {
    let mut file = File::open(path).ok()?;
    let found = match evidence {
        Evidence::LinkedRuntime => major_of_runtime(&mut file)?,
        Evidence::ExportSince13(function) => {
            let names = elf_section(&mut file, ".dynstr")?;
            if has(&read(&mut file, names)?, function) { 13 } else { 12 }
        }
    };
    (found != wanted.min(NEWEST_KNOWN)).then_some(found)
}

fn major_of_runtime(file: &mut File) -> Option<u32> {
    let whole = 0..file.metadata().ok()?.len();
    let text = elf_section(file, ".rodata").unwrap_or(whole);
    let chunks = (text.end - text.start).div_ceil(CHUNK);
    // A linker puts the runtime's text near one end, and there can be 20 MB between the two.
    let ends_first = (0..chunks).map(|n| if n % 2 == 0 { chunks - 1 - n / 2 } else { n / 2 });
    for start in ends_first.map(|chunk| text.start + chunk * CHUNK) {
        // The margin also takes in a name that lies across two chunks.
        let bytes = read(file, start..start + CHUNK + 64)?;
        if IN_ANY_RUNTIME.iter().any(|name| has(&bytes, name)) {
            let around = start.saturating_sub(RUNTIME_TEXT).max(text.start)
                ..(start + CHUNK + RUNTIME_TEXT).min(text.end);
            let bytes = read(file, around)?;
            return SINCE_MAJOR.iter().find(|(name, _)| has(&bytes, name)).map(|(_, major)| *major);
        }
    }
    None
}

/// Where a section is in the file, if that is an ELF file which holds it whole.
fn elf_section(file: &mut File, name: &str) -> Option<Range<u64>> {
    let len = file.metadata().ok()?.len();
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
    let section = elf.section_header_by_name(name).ok()??;
    let end = section.sh_offset.checked_add(section.sh_size).filter(|end| *end <= len)?;
    Some(section.sh_offset..end)
}

fn read(file: &mut File, range: Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(range.start)).ok()?;
    file.take(range.end - range.start).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn has(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is found in a file of three chunks with these names at these places, for CUDA 12 to 14.
    fn found_in(names: &[(u64, &str)]) -> [Option<u32>; 3] {
        let mut bytes = vec![0; 3 * CHUNK as usize];
        for (at, name) in names {
            bytes[*at as usize..][..name.len()].copy_from_slice(name.as_bytes());
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        [12, 13, 14].map(|wanted| other_major(file.path(), Evidence::LinkedRuntime, wanted))
    }

    #[test]
    fn the_runtime_is_found_wherever_it_lies() {
        for at in [2000, CHUNK - 5, CHUNK + 10, 2 * CHUNK - 1, 3 * CHUNK - 2000] {
            let in_11 = (at, "cuGraphicsMapResources");
            let in_12 = (at - 1000, "cuStreamGetId");
            let in_13 = (at + 1000, "cuMemDiscardAndPrefetchBatchAsync");
            assert_eq!(found_in(&[in_11]), [Some(11); 3]);
            assert_eq!(found_in(&[in_11, in_12]), [None, Some(12), Some(12)]);
            assert_eq!(found_in(&[in_11, in_12, in_13]), [Some(13), None, None]);
        }
        assert_eq!(found_in(&[(9, "nvcudart_hybrid64.dll")]), [Some(13), None, None]);
    }

    #[test]
    fn a_file_with_no_runtime_is_of_no_other_major() {
        assert_eq!(found_in(&[(9, "cuStreamGetId")]), [None; 3]);
    }
}
