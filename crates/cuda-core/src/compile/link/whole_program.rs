//! Inputs whose machine code is already linked, as nvcc builds it without `-rdc=true`.
//!
//! The linkers skip such a *whole-program* cubin and report success, so its kernels would go
//! missing. Its PTX is linked in its place, and an input with no PTX is an error.

use elf::ElfBytes;
use elf::endian::LittleEndian;

use super::part::{Form, Part};
use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use crate::compile::fatbin::entries::{self, Entry};
use crate::compile::select::runs_on;
use crate::compile::{ImageKind, cubin};
use crate::ffi::Status;

/// Links some parts alone, with no options, and gives the cubin.
pub(super) type TrialLink<'a> = &'a dyn Fn(&[Part]) -> Result<Vec<u8>>;

/// The part, or what of it a linker will not skip when it links for `arch`.
pub(super) fn linkable(part: Part, arch: Arch, trial_link: TrialLink<'_>) -> Result<Part> {
    match part.form {
        Form::Cubin if cubin::is_whole_program(part.bytes()) => Err(refusal(&part, arch)),
        Form::Fatbin => without_whole_programs(part, arch, trial_link),
        Form::Object | Form::Library if has_only_whole_programs(part.bytes()) => {
            let fatbin = embedded_fatbin(part.bytes()).ok_or_else(|| refusal(&part, arch))?;
            without_whole_programs(part.with_contents(Form::Fatbin, fatbin), arch, trial_link)
        }
        _ => Ok(part),
    }
}

fn without_whole_programs(fatbin: Part, arch: Arch, trial_link: TrialLink<'_>) -> Result<Part> {
    // The linker has the last word on a container that cannot be read here.
    let Ok(mut entries) = entries::read(fatbin.bytes()) else { return Ok(fatbin) };
    let suits = |entry: &Entry<'_>| entry.kind.is_some_and(|kind| runs_on(kind, entry.arch, arch));
    let count = entries.len();
    entries.retain(|entry| {
        let is_candidate = entry.kind == Some(ImageKind::Cubin) && suits(entry);
        !(is_candidate && is_whole_program(entry, &fatbin, trial_link))
    });
    if entries.len() == count {
        return Ok(fatbin);
    }
    if !entries.iter().any(suits) {
        return Err(refusal(&fatbin, arch));
    }
    Ok(fatbin.with_contents(Form::Fatbin, &entries::write(&entries)))
}

/// A compressed cubin's ELF header cannot be read, but the linker shows that it skips one: linking
/// it alone then gives the same bytes as linking nothing, or the driver finds no code in it.
fn is_whole_program(cubin: &Entry<'_>, fatbin: &Part, trial_link: TrialLink<'_>) -> bool {
    if let Some(code) = cubin.plain_code() {
        return cubin::is_whole_program(code);
    }
    let alone = fatbin.with_contents(Form::Fatbin, &entries::write(&[*cubin]));
    match trial_link(&[alone]) {
        Ok(linked) => trial_link(&[]).is_ok_and(|empty| linked == empty),
        Err(error) => error.is(Status::CUDA_ERROR_NO_BINARY_FOR_GPU),
    }
}

/// Whether an object, or every object in a library, lacks relocatable device code while one has
/// other device code. The sections that hold them are told by the 8 bytes of a name that COFF keeps.
fn has_only_whole_programs(host_code: &[u8]) -> bool {
    let has_section = |name: &[u8; 8]| host_code.windows(name.len()).any(|bytes| bytes == name);
    !has_section(b"__nv_rel") && has_section(b".nv_fatb")
}

/// The fatbin of an ELF object, if it has exactly one.
fn embedded_fatbin(object: &[u8]) -> Option<&[u8]> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(object).ok()?;
    cubin::section(&file, ".nv_fatbin").filter(|fatbin| entries::read(fatbin).is_ok())
}

pub(super) fn refusal(part: &Part, arch: Arch) -> Error {
    let name = part.name.to_string_lossy();
    Error::invalid(format!(
        "{name} has no relocatable code for {arch}, so the linker would skip it"
    ))
    .with_advice(
        "compile it with nvcc's `-rdc=true` or `Program::relocatable`, or load it by itself",
    )
}
