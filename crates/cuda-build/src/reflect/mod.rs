//! Learning a unit's kernels and their types from the compiler itself. No C++ is parsed here.
//!
//! The unit is compiled to PTX with debug information, which has each kernel's parameters, `extern
//! "C"` or not, and each struct's fields and offsets. That lacks a type's namespace, its alignment and
//! an enum's sign, and it leaves out the fields of a struct that is only pointed to. So a unit whose
//! kernels take structs or enums is compiled again, with *probes* after its source that make the
//! compiler record those *facts*.
//!
//! - [`sections`] and [`dwarf`] read the debug information.
//! - [`layout`] turns it into the types of [`model`].
//! - [`probe`] writes the probes, and reads their facts.
//! - [`symbols`] reads mangled names.

mod dwarf;
mod layout;
pub(crate) mod model;
mod probe;
mod sections;
pub(crate) mod symbols;

use std::collections::{BTreeMap, BTreeSet};

use cuda_core::Image;

use self::dwarf::{DebugInfo, Entry};
use self::layout::Layouts;
use self::model::Parameter;
use self::probe::Spellings;
use crate::module::Unit;
use crate::{Error, Result};

/// What a unit offers to the host, for one architecture.
pub(crate) struct Interface {
    /// By [`symbols::signature`].
    pub(crate) kernels: BTreeMap<String, Kernel>,
    /// The symbol of each export that is not a kernel, by the name that it was exported under.
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Kernel {
    /// The C++ name, spelt as it was exported if it was.
    pub(crate) name: String,
    pub(crate) parameters: Vec<Parameter>,
}

/// A kernel as one compile's debug information has it.
struct Found<'a> {
    signature: String,
    /// Its position among the unit's exports.
    export: Option<usize>,
    entry: &'a Entry,
}

/// `debug_ptx` compiles the unit with some text after its source.
pub(crate) fn interface(
    unit: Unit<'_>,
    debug_ptx: impl Fn(&str) -> Result<Image>,
) -> Result<Interface> {
    let exports = probe::exports(unit.exports);
    let compile = |probes: &str| debug_ptx(&format!("{exports}{probes}"));
    let (mut image, mut probed) = (compile("")?, String::new());
    let mut spellings = Spellings::new();
    loop {
        let ptx = String::from_utf8_lossy(image.as_bytes());
        let info = DebugInfo::of_ptx(&ptx)?;
        let exported = probe::exported_symbols(&ptx);
        let kernels = find_kernels(&image, &ptx, &info, &exported)?;
        // Probes can uncover a struct's fields, whose types need probes in turn.
        let next = loop {
            let probes = probe::write(&info, &kernels, &spellings);
            if probes == probed {
                break None;
            }
            match compile(&probes) {
                Ok(image) => break Some((image, probes)),
                Err(error) => {
                    let blamed = probe::blamed_kernels(&error.to_string());
                    let blamed = blamed.into_iter().filter_map(|index| kernels.get(index));
                    let blamed: BTreeSet<_> = blamed.map(|kernel| &*kernel.signature).collect();
                    if blamed.is_empty() {
                        return Err(error);
                    }
                    respell(&mut spellings, &blamed, compile);
                }
            }
        };
        match next {
            Some(next) => (image, probed) = next,
            None => return describe(unit, &info, &kernels, &exported, &spellings),
        }
    }
}

/// Finds the namespace of each blamed kernel that is `extern "C"`. Any other is given up, and so is
/// one that is blamed again.
fn respell(
    spellings: &mut Spellings,
    blamed: &BTreeSet<&str>,
    compile: impl Fn(&str) -> Result<Image>,
) {
    /// The compilers stop at 100 errors.
    const MAX_ERRORS: usize = 90;
    let is_new_and_c =
        |signature: &&str| !spellings.contains_key(*signature) && !signature.ends_with(')');
    let wanted: Vec<_> = blamed.iter().copied().filter(is_new_and_c).collect();
    spellings.extend(blamed.iter().map(|&signature| (signature.to_owned(), None)));
    for names in wanted.chunks(MAX_ERRORS) {
        let Err(error) = compile(&probe::clashing_declarations(names)) else { continue };
        let log = error.to_string();
        spellings
            .extend(names.iter().map(|&name| (name.to_owned(), probe::qualified_name(&log, name))));
    }
}

/// Sorted by signature.
fn find_kernels<'a>(
    image: &Image,
    ptx: &str,
    info: &'a DebugInfo,
    exported: &BTreeMap<usize, String>,
) -> Result<Vec<Found<'a>>> {
    let symbols: BTreeMap<_, _> = image
        .kernel_symbols()
        .into_iter()
        .map(|symbol| (symbols::signature(symbol), symbol))
        .collect();
    let exports: BTreeMap<_, _> =
        exported.iter().map(|(index, symbol)| (&**symbol, *index)).collect();
    let functions: BTreeMap<_, _> =
        info.functions().map(|(symbol, entry)| (symbols::unprefixed(symbol), entry)).collect();
    let counts = parameter_counts(ptx);
    let found = symbols.into_iter().map(|(signature, symbol)| {
        // A parameter that was left out would make the signature silently wrong.
        let is_whole = |entry: &&&Entry| {
            counts.get(symbol) == Some(&info.children(entry, gimli::DW_TAG_formal_parameter).count())
        };
        let entry = functions.get(symbols::unprefixed(symbol)).filter(is_whole).ok_or_else(|| {
            Error::new(format!(
                "the compiler's debug information lacks a parameter of `{signature}`: try another release of it"
            ))
        })?;
        Ok(Found { export: exports.get(symbol).copied(), signature, entry })
    });
    found.collect()
}

/// How many parameters each kernel of PTX has, by its symbol.
fn parameter_counts(ptx: &str) -> BTreeMap<&str, usize> {
    let counts = ptx.split(".entry ").skip(1).filter_map(|declaration| {
        let (symbol, parameters) = declaration.split_once(')')?.0.split_once('(')?;
        Some((symbol.trim(), parameters.matches(".param").count()))
    });
    counts.collect()
}

fn describe(
    unit: Unit<'_>,
    info: &DebugInfo,
    found: &[Found<'_>],
    exported: &BTreeMap<usize, String>,
    spellings: &Spellings,
) -> Result<Interface> {
    let mut layouts = Layouts::new(info, probe::facts(info));
    let (mut kernels, mut warnings) = (BTreeMap::new(), Vec::new());
    for Found { signature, export, entry } in found {
        let exported = export.and_then(|index| unit.exports.get(index));
        let name = exported.map_or(symbols::split(signature).0, String::as_str).to_owned();
        let parameters = layouts
            .parameters(entry)
            .map_err(|error| error.within(format_args!("kernel `{name}`")))?;
        if spellings.get(signature) == Some(&None)
            && parameters.iter().any(|it| layouts.lacks_facts(it))
        {
            warnings.push(format!(
                "{}: the types that kernel `{name}` takes are known only in part, since it cannot be \
                 named from the end of the file. Give its name, with any namespace, to `Module::export`",
                unit.path
            ));
        }
        kernels.insert(signature.clone(), Kernel { name, parameters });
    }
    let is_kernel = |symbol: &str| kernels.contains_key(&symbols::signature(symbol));
    let variables = exported.iter().filter(|(_, symbol)| !is_kernel(symbol));
    let variables = variables
        .filter_map(|(index, symbol)| Some((unit.exports.get(*index)?.clone(), symbol.clone())));
    let variables = variables.collect();
    Ok(Interface { kernels, variables, warnings })
}
