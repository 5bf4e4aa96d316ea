//! From the names that people write to an image's symbols, and from those to their types.

use std::sync::Arc;

use super::{Declaration, squeeze};
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::{Image, ImageKind, Program};

/// What is known of an image that was compiled in this process.
#[derive(Default)]
pub(super) struct Names {
    pub(super) exports: Vec<Export>,
    pub(super) origins: Vec<Arc<Origin>>,
}

#[derive(Clone)]
pub(super) struct Export {
    pub(super) name: String,
    pub(super) symbol: String,
    /// A mangled name that spells out its type.
    pub(super) probe: String,
}

/// A program that went into the image.
pub(super) struct Origin {
    pub(super) program: Program,
    pub(super) arch: Arch,
    /// The hash of the headers that it was compiled with, if they are known.
    pub(super) headers: Option<u128>,
}

impl Image {
    /// The names of its kernels, sorted, as [`Module::kernel`](crate::Module::kernel) takes them.
    ///
    /// Overloads are given mangled. LTO-IR has no kernels until it is linked.
    #[doc(alias = "cuModuleEnumerateFunctions")]
    pub fn kernel_names(&self) -> Vec<String> {
        let symbols = self.kernel_symbols();
        let plain: Vec<_> = symbols.iter().map(|symbol| self.plain_name(symbol)).collect();
        let is_unique = |name| plain.iter().filter(|other| *other == name).count() == 1;
        let names = plain
            .iter()
            .zip(symbols)
            .map(|(name, symbol)| if is_unique(name) { name } else { symbol });
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort_unstable();
        names
    }

    fn plain_name(&self, symbol: &str) -> String {
        match self.export_of(symbol) {
            Some(export) => export.name.clone(),
            None => Declaration::of_symbol(symbol).map_or(symbol.to_owned(), |found| found.name),
        }
    }

    fn export_of(&self, symbol: &str) -> Option<&Export> {
        self.names.exports.iter().find(|export| export.symbol == symbol)
    }

    pub(crate) fn exported_symbol(&self, name: &str) -> Option<&str> {
        let name = squeeze(name);
        let export = self.names.exports.iter().find(|export| squeeze(&export.name) == name)?;
        Some(&export.symbol)
    }

    /// A name that matches nothing is given back, and the driver has the last word on it.
    pub(crate) fn kernel_symbol(&self, name: &str) -> Result<String> {
        if let Some(symbol) = self.exported_symbol(name) {
            return Ok(symbol.to_owned());
        }
        let (mut symbols, wanted) = (self.kernel_symbols(), squeeze(name));
        if symbols.contains(&&*wanted) {
            return Ok(wanted);
        }
        symbols.retain(|symbol| {
            Declaration::of_symbol(symbol).is_some_and(|found| squeeze(&found.name) == wanted)
        });
        let mut symbols = symbols;
        symbols.sort_unstable();
        match symbols[..] {
            [] => Ok(name.to_owned()),
            [symbol] => Ok(symbol.to_owned()),
            _ => Err(Error::invalid(format!("kernel `{name}` is overloaded"))
                .advise(format!("ask for one of {symbols:?}"))),
        }
    }

    pub(crate) fn no_such_kernel(&self, name: &str) -> String {
        let hint =
            if name.contains('<') { "; instantiate a template with `Program::export`" } else { "" };
        format!("there is no kernel `{name}`, only {:?}{hint}", self.kernel_names())
    }

    /// A kernel's C++ declaration.
    pub(crate) fn declaration(&self, symbol: &str) -> Result<Declaration> {
        let probed = |image: &Self| Declaration::of_probe(&image.export_of(symbol)?.probe);
        if let Some(found) = probed(self).or_else(|| Declaration::of_symbol(symbol)) {
            return Ok(found);
        }
        let mut failure = Error::new(
            ErrorKind::Unsupported,
            format!("the image does not record the signature of kernel `{symbol}`"),
        )
        .advise("compile it with `Program`, or without `extern \"C\"`, or launch it untyped");
        for origin in &self.names.origins {
            match origin.program.clone().export(symbol).compile(ImageKind::Ptx, origin.arch) {
                Ok(image)
                    if image.names.origins.iter().any(|now| now.headers != origin.headers) =>
                {
                    failure = Error::invalid(format!(
                        "a header changed after kernel `{symbol}` was compiled"
                    ))
                    .advise("compile it again");
                }
                Ok(image) => return probed(&image).ok_or(failure),
                // This part of a linked image does not declare it.
                Err(error) if error.kind() == ErrorKind::Compilation => {
                    failure = failure.advise("name it in `Program::export`, with any namespace");
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }
}
