//! Naming the causes that NVRTC's log leaves obscure.

use std::path::PathBuf;

use super::headers::standard::Dialect;
use super::toolkit::Toolkit;
use crate::base::arch::{Arch, Suffix};
use crate::base::error::{Error, ErrorKind};

/// A way of compiling that a source turned out to need, and that `Program::load` can take itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    /// The architecture with the suffix `a`, as `wgmma` needs.
    SpecificArch,
    /// Relocatable code, as a kernel that launches a kernel needs.
    Relocatable,
}

impl Remedy {
    /// What the log of a failed compile for this architecture asks for.
    pub(super) fn for_log(log: &str, arch: Arch) -> Option<Self> {
        let has_suffixes = arch.suffix == Suffix::None && arch >= Arch::new(9, 0);
        let names_target = |line: &str| {
            let line = line.to_ascii_lowercase();
            line.starts_with("ptxas")
                && (line.contains(&format!("'{arch}'"))
                    || line.contains(&arch.specific().to_string()))
        };
        let errors = || log.lines().filter(|line| line.contains("error: "));
        if has_suffixes && log.lines().any(names_target) {
            Some(Self::SpecificArch)
        } else if errors().next().is_some()
            && errors().all(|line| line.contains("device-side kernel launch"))
        {
            Some(Self::Relocatable)
        } else {
            None
        }
    }

    pub(super) fn error(self, name: &str, arch: Arch, log: &str) -> Error {
        let (cause, advice) = match self {
            Self::SpecificArch => (
                format!("has an instruction that {arch} lacks"),
                format!(
                    "if {} has it, compile for `Arch::specific`, as `Program::load` does by itself",
                    arch.specific()
                ),
            ),
            Self::Relocatable => (
                "launches a kernel".to_owned(),
                "make it `relocatable` and give it to a `Linker`, as `Program::load` does by itself".to_owned(),
            ),
        };
        Error::new(ErrorKind::Compilation, format!("{name} {cause}"))
            .with_advice(advice)
            .with_log(log)
    }
}

/// How many errors C++'s front end reported. One that stopped it counts as more than any number.
pub(super) fn front_end_errors(error: &Error) -> usize {
    let log = error.log().unwrap_or_default();
    match log.contains("catastrophic error") {
        true => usize::MAX,
        false => log.lines().filter(|line| line.contains("): error")).count(),
    }
}

/// Whether a second attempt came nearer to compiling than the first, so that its log is the better.
pub(super) fn is_nearer(second: &Error, first: &Error) -> bool {
    let missing = missing_header(first.log().unwrap_or_default());
    front_end_errors(second) < front_end_errors(first)
        || missing.is_some() && missing != missing_header(second.log().unwrap_or_default())
}

fn missing_header(log: &str) -> Option<&str> {
    Some(log.split_once("open source file \"")?.1.split_once('"')?.0)
}

/// What to do about the errors in a log. `searched` are the folders that headers were looked for in.
pub(super) fn advice(
    log: &str,
    dialect: Dialect,
    toolkit: &Toolkit,
    searched: &[PathBuf],
) -> Option<String> {
    if let Some(header) = missing_header(log) {
        let remedy = toolkit.how_to_install(header);
        let remedy = remedy.unwrap_or_else(|| "add its folder with `include_folder`".to_owned());
        return Some(format!("the header {header} is in none of {searched:?}; {remedy}"));
    }
    let mut messages_and_lines = log.lines().zip(log.lines().skip(1));
    let stray = messages_and_lines
        .find(|(message, line)| message.ends_with("unrecognized token") && !line.is_ascii());
    let advice = match stray {
        Some((_, line)) if line.contains('\u{feff}') => {
            "a header that a macro or an option names starts with a byte-order mark; save it without one"
        }
        Some(_) => {
            "NVRTC takes characters outside ASCII only in comments and strings, and no UTF-16"
        }
        None if log.contains("more than one instance") && log.contains("\"cuda::std::") => {
            "after `using namespace std`, libcu++'s math functions rival CUDA's; write `std::` before the name"
        }
        None if log.contains("cannot be specialized in the current scope")
            && log.contains("cuda::std::") =>
        {
            "the names in `std` are libcu++'s here; specialize the template in `cuda::std`"
        }
        None if dialect == Dialect::Nvcc => {
            "correct the source; NVRTC compiles only device code, so put any host code inside \
             `#ifndef __CUDACC_RTC__`"
        }
        None => return None,
    };
    Some(advice.to_owned())
}
