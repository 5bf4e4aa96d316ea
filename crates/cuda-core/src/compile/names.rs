//! From the names that people write to an image's symbols, and from those to their types.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::origin::{Origin, unrecorded};
use super::{Declaration, device_runtime, ptx, squeeze};
use crate::base::error::{Error, Result};
use crate::compile::{Image, ImageKind};

/// What is known of one image's names.
#[derive(Default)]
pub(super) struct Names {
    pub(super) exports: Vec<Export>,
    /// Empty unless the image was compiled in this process.
    pub(super) origins: Vec<Arc<Origin>>,
    index: OnceLock<Index>,
}

impl Names {
    pub(super) fn new(exports: Vec<Export>, origin: Origin) -> Self {
        Self { exports, origins: vec![Arc::new(origin)], index: OnceLock::new() }
    }
}

#[derive(Clone)]
pub(super) struct Export {
    pub(super) name: String,
    pub(super) symbol: String,
    /// A mangled name that spells out its type.
    pub(super) probe: String,
}

/// Made on the first look-up, so that later ones do not read the whole image again.
#[derive(Default)]
struct Index {
    /// Each kernel's C++ name, or else its symbol, by its symbol.
    kernels: HashMap<String, String>,
    /// The sorted symbols of the kernels that have each C++ name, without its spaces.
    overloads: HashMap<String, Vec<String>>,
    /// Positions in [`Names::exports`], by the name without its spaces.
    exports_by_name: HashMap<String, usize>,
    exports_by_symbol: HashMap<String, usize>,
    /// How many parameters each kernel of PTX has.
    ptx_parameters: HashMap<String, usize>,
}

impl Index {
    fn of(image: &Image) -> Self {
        let mut index = Self::default();
        // In reverse, so that the first of two with one name stays.
        for (position, export) in image.names.exports.iter().enumerate().rev() {
            index.exports_by_name.insert(squeeze(&export.name), position);
            index.exports_by_symbol.insert(export.symbol.clone(), position);
        }
        let mut symbols = image.kernel_symbols();
        symbols.retain(|symbol| !device_runtime::is_internal(symbol));
        symbols.sort_unstable();
        symbols.dedup();
        for symbol in symbols {
            let name = Declaration::of_symbol(symbol).map(|found| found.name);
            if let Some(name) = &name {
                index.overloads.entry(squeeze(name)).or_default().push(symbol.to_owned());
            }
            index.kernels.insert(symbol.to_owned(), name.unwrap_or_else(|| symbol.to_owned()));
        }
        if image.kind() == ImageKind::Ptx {
            let code = image.plain_code();
            let counts = ptx::parameter_counts(
                code.and_then(|code| str::from_utf8(code).ok()).unwrap_or_default(),
            );
            index.ptx_parameters =
                counts.map(|(symbol, count)| (symbol.to_owned(), count)).collect();
        }
        index
    }
}

impl Image {
    /// The names of its kernels, sorted, as [`Module::kernel`](crate::Module::kernel) takes them.
    ///
    /// Overloads are given mangled. LTO-IR has no kernels until it is linked.
    #[doc(alias = "cuModuleEnumerateFunctions")]
    pub fn kernel_names(&self) -> Vec<String> {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (symbol, name) in &self.index().kernels {
            let name = self.export_of(symbol).map_or(name, |export| &export.name);
            by_name.entry(name).or_default().push(symbol);
        }
        let names = by_name.into_iter().flat_map(|(name, symbols)| match symbols.len() {
            1 => vec![name],
            _ => symbols,
        });
        let mut names: Vec<_> = names.cloned().collect();
        names.sort_unstable();
        names
    }

    fn index(&self) -> &Index {
        self.names.index.get_or_init(|| Index::of(self))
    }

    pub(crate) fn has_kernel_symbol(&self, symbol: &str) -> bool {
        self.index().kernels.contains_key(symbol)
    }

    fn export_of(&self, symbol: &str) -> Option<&Export> {
        self.names.exports.get(*self.index().exports_by_symbol.get(symbol)?)
    }

    pub(crate) fn exported_symbol(&self, name: &str) -> Option<&str> {
        let position = *self.index().exports_by_name.get(&squeeze(name))?;
        Some(&self.names.exports.get(position)?.symbol)
    }

    /// A name that matches nothing is given back, and the driver has the last word on it.
    pub(crate) fn kernel_symbol(&self, name: &str) -> Result<String> {
        if let Some(symbol) = self.exported_symbol(name) {
            return Ok(symbol.to_owned());
        }
        let wanted = squeeze(name);
        if self.index().kernels.contains_key(&wanted) {
            return Ok(wanted);
        }
        match self.index().overloads.get(&wanted).map(Vec::as_slice) {
            None => Ok(name.to_owned()),
            Some([symbol]) => Ok(symbol.clone()),
            Some(symbols) => Err(Error::invalid(format!("kernel `{name}` is overloaded"))
                .with_advice(format!("ask for one of {symbols:?}"))),
        }
    }

    /// How many parameters a kernel has, if the image tells.
    pub(crate) fn indexed_parameter_count(&self, symbol: &str) -> Option<usize> {
        self.index().ptx_parameters.get(symbol).copied().or_else(|| self.parameter_count(symbol))
    }

    /// Why the driver does not find the kernel that was asked for as `name`.
    pub(crate) fn no_such_kernel(&self, name: &str) -> String {
        if self.kernel_symbol(name).is_ok_and(|symbol| self.index().kernels.contains_key(&symbol)) {
            return format!(
                "kernel `{name}` calls a function that is not in the image; load it through a \
                 `Linker`, which adds libcudadevrt.a for a kernel that launches kernels"
            );
        }
        let hint =
            if name.contains('<') { "; instantiate a template with `Program::export`" } else { "" };
        format!("there is no kernel `{name}`, only {:?}{hint}", self.kernel_names())
    }

    pub(super) fn exported_declaration(&self, symbol: &str) -> Option<Declaration> {
        Declaration::of_probe(&self.export_of(symbol)?.probe)
    }

    /// A kernel's C++ declaration.
    pub(crate) fn declaration(&self, symbol: &str) -> Result<Declaration> {
        if let Some(found) =
            self.exported_declaration(symbol).or_else(|| Declaration::of_symbol(symbol))
        {
            return Ok(found);
        }
        let mut failure = unrecorded(symbol).with_advice(
            "compile it with `Program`, or without `extern \"C\"`, or launch it untyped",
        );
        for origin in &self.names.origins {
            match origin.declaration(symbol) {
                Ok(Some(found)) => return Ok(found),
                // The kernel may be in another part of a linked image.
                Ok(None) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}
