//! Finding the C++ types of `extern "C"` kernels, by compiling their program once more.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::Declaration;
use super::build::Build;
use super::compiler::Nvrtc;
use super::options::split_folders;
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::{Image, ImageKind, Program};

/// A program that went into an image, and how it was compiled.
pub(super) struct Origin {
    program: Program,
    nvrtc: Nvrtc,
    arch: Arch,
    /// What the program's relative paths were relative to.
    working_directory: PathBuf,
    /// The hash of the headers that it was compiled with, if they are known.
    headers: Option<u128>,
    /// What it compiled to.
    code: Image,
    /// For each of its `extern "C"` kernels, the mangled name that spells out its type, or `None` if
    /// it could not be asked for along with the others.
    probes: OnceLock<HashMap<String, Option<String>>>,
}

impl Origin {
    pub(super) fn new(
        program: &Program,
        nvrtc: Nvrtc,
        arch: Arch,
        headers: Option<u128>,
        code: Image,
    ) -> Self {
        let working_directory = std::env::current_dir().unwrap_or_default();
        let program = program.clone();
        Self { program, nvrtc, arch, working_directory, headers, code, probes: OnceLock::new() }
    }

    /// The declaration of an `extern "C"` kernel, or `None` if this program has no such kernel.
    pub(super) fn declaration(&self, symbol: &str) -> Result<Option<Declaration>> {
        let probes = match self.probes.get() {
            Some(probes) => probes,
            // No lock is held during the compile, which may call the logger.
            None => {
                let probes = self.probe_all(symbol)?;
                self.probes.get_or_init(|| probes)
            }
        };
        match probes.get(symbol) {
            None => Ok(None),
            Some(Some(probe)) => Ok(Declaration::of_probe(probe)),
            Some(None) => match self.compile_with(&[symbol], symbol) {
                Ok(image) => Ok(image.exported_declaration(symbol)),
                Err(error) if error.kind() == ErrorKind::Compilation => Err(unrecorded(symbol)
                    .with_advice("name it in `Program::export`, with any namespace")),
                Err(error) => Err(error),
            },
        }
    }

    /// Asks for all the kernels in one compile. `asked` is the one that messages name.
    fn probe_all(&self, asked: &str) -> Result<HashMap<String, Option<String>>> {
        let unless_changed = |error: Error| match error.kind() {
            ErrorKind::Compilation => {
                header_changed(asked).with_log(error.log().unwrap_or_default())
            }
            _ => error,
        };
        let code = match self.code.kind() {
            ImageKind::LtoIr => self.compile_with(&[], asked).map_err(unless_changed)?,
            _ => self.code.clone(),
        };
        let mut wanted = code.kernel_symbols();
        wanted.retain(|symbol| !symbol.starts_with("_Z"));
        let mut probes: HashMap<_, _> =
            wanted.iter().map(|&symbol| (symbol.to_owned(), None)).collect();
        while !wanted.is_empty() {
            let error = match self.compile_with(&wanted, asked) {
                Ok(image) => {
                    for export in &image.names.exports {
                        probes.insert(export.symbol.clone(), Some(export.probe.clone()));
                    }
                    break;
                }
                Err(error) => error,
            };
            // A kernel that is in a namespace, or is overloaded, cannot be named by its symbol.
            let log = error.log().unwrap_or_default();
            let complaints = log.lines().filter(|line| line.contains("nv_mangled_name"));
            let blamed: HashSet<_> = complaints
                .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
                .collect();
            let count = wanted.len();
            wanted.retain(|symbol| !blamed.contains(symbol));
            if wanted.len() == count {
                return Err(unless_changed(error));
            }
        }
        Ok(probes)
    }

    fn compile_with(&self, exports: &[&str], asked: &str) -> Result<Image> {
        let mut program = self.program.clone();
        program.exports.extend(exports.iter().map(|&symbol| symbol.to_owned()));
        if std::env::current_dir().ok().as_ref() != Some(&self.working_directory) {
            program = anchored(program, &self.working_directory);
        }
        let image =
            Build::new(&program, ImageKind::Ptx, self.arch)?.run([self.nvrtc].into_iter())?;
        match image.names.origins.iter().all(|now| now.headers == self.headers) {
            true => Ok(image),
            false => Err(header_changed(asked)),
        }
    }
}

/// The same program, with each relative path taken from this folder.
fn anchored(mut program: Program, folder: &Path) -> Program {
    program.folders = program.folders.iter().map(|path| folder.join(path)).collect();
    let (options, folders) = split_folders(&program);
    program.options = options;
    program.folders = folders.iter().map(|path| folder.join(path)).collect();
    program.name = folder.join(&program.name).to_string_lossy().into_owned();
    program.cache = program.cache.anchored(folder);
    program
}

fn header_changed(symbol: &str) -> Error {
    Error::invalid(format!("a header changed after kernel `{symbol}` was compiled"))
        .with_advice("compile it again")
}

pub(super) fn unrecorded(symbol: &str) -> Error {
    let message = format!("the image does not record the signature of kernel `{symbol}`");
    Error::new(ErrorKind::Unsupported, message)
}
