//! The files that a module is compiled from.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Component, Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use crate::compiler::Compiler;
use crate::module::Resolved;
use crate::{Error, Result, cargo, committed};

/// Text by which a source can ask which architecture it is being compiled for.
const ARCH_MACROS: [&str; 6] =
    ["__CUDA_ARCH", "__CUDA_MINIMUM_ARCH", "NV_IF_", "NV_DISPATCH_", "NV_TARGET_", "PTX_ARCH"];

/// The state of a module's files, taken before it is compiled.
#[derive(Default)]
pub(crate) struct Inputs {
    /// The sources and the user's own headers, each with its [`committed::hash`].
    pub(crate) own: BTreeMap<String, String>,
    pub(crate) toolkit: Vec<PathBuf>,
    /// Where a header was looked for outside the toolkit and there was no file, in a list for each unit.
    pub(crate) absent: Vec<Vec<PathBuf>>,
    pub(crate) absent_from_toolkit: Vec<Vec<PathBuf>>,
    /// Whether the user's code may depend on a header's being there, without reading it.
    pub(crate) tests_for_headers: bool,
    /// Text that changes with the exact bytes of the files, or `None` if they cannot all be known.
    pub(crate) digest: Option<String>,
    /// Whether the user's code may declare other kernels or types for another architecture.
    pub(crate) may_vary_by_arch: bool,
}

impl Inputs {
    pub(crate) fn of(module: &Resolved, compiler: &Compiler) -> Result<Self> {
        let mut inputs = Self { digest: Some(String::new()), ..Self::default() };
        for path in module.sources.iter().chain(&module.binaries) {
            let bytes = inputs.add_own(path.clone())?;
            inputs.add_to_digest(xxh3_128(&bytes));
        }
        for unit in module.units() {
            let Some(included) = compiler.included_files(unit)? else {
                (inputs.digest, inputs.may_vary_by_arch) = (None, true);
                continue;
            };
            inputs.add_to_digest(included.digest);
            inputs.toolkit.extend(included.toolkit);
            inputs.absent.push(included.absent);
            inputs.absent_from_toolkit.push(included.absent_from_toolkit);
            for header in &included.own {
                inputs.add_own(spelling(module, header)?)?;
            }
        }
        let options = &module.options;
        let from_environment = compiler.options_from_environment();
        let texts = (options.defines.iter().flat_map(|(name, value)| [name, value]))
            .chain(options.headers.values())
            .chain(&options.compiler_options)
            .chain(&from_environment);
        texts.for_each(|text| inputs.note_what_is_asked(text));
        Ok(inputs)
    }

    pub(crate) fn add_own(&mut self, path: String) -> Result<Vec<u8>> {
        let bytes = fs::read(&path).map_err(Error::of_file("read", &path))?;
        self.note_what_is_asked(&String::from_utf8_lossy(&bytes));
        self.own.insert(path, committed::hash(&bytes));
        Ok(bytes)
    }

    fn note_what_is_asked(&mut self, text: &str) {
        self.may_vary_by_arch |= ARCH_MACROS.iter().any(|name| text.contains(name));
        self.tests_for_headers |= text.contains("has_include") || text.contains("HAS_INCLUDE");
    }

    /// The first of the user's files that is no longer as it was.
    pub(crate) fn changed_file(&self) -> Option<&str> {
        let is_changed =
            |path, hash| fs::read(path).map_or(true, |now| committed::hash(&now) != hash);
        self.own
            .iter()
            .find(|(path, hash)| is_changed(*path, hash.as_str()))
            .map(|(path, _)| &**path)
    }

    fn add_to_digest(&mut self, hash: u128) {
        self.digest.iter_mut().for_each(|digest| *digest += &format!("{hash:x} "));
    }
}

/// The folders of a module's sources, and then its include folders.
pub(crate) fn folders(module: &Resolved) -> impl Iterator<Item = PathBuf> {
    let beside = module.sources.iter().filter_map(|source| Path::new(source).parent());
    let folders = beside.chain(module.options.folders.iter().map(PathBuf::as_path));
    folders.map(|folder| Path::new(".").join(folder))
}

/// A header's path as another checkout has it too: from the folder that the build script named, even
/// if that is a link, or else from the crate's root.
pub(crate) fn spelling(module: &Resolved, header: &Path) -> Result<String> {
    let folder = folder_spelling(module, header.parent().unwrap_or(header))?;
    cargo::portable(&folder.join(header.file_name().unwrap_or_default()))
}

/// The [`spelling`] of paths that have no file, and whose folders may not exist.
pub(crate) fn absent_spellings(module: &Resolved, paths: &[PathBuf]) -> Result<Vec<String>> {
    let (mut spelt_folders, mut spellings) = (HashMap::new(), Vec::new());
    for path in paths {
        // A relative path starts at a folder that the build script named.
        let mut folders = path.ancestors().skip(1).filter(|_| path.is_absolute());
        let spelt = match folders.find(|it| it.is_dir()) {
            Some(folder) => {
                let spelt_folder = match spelt_folders.entry(folder) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(folder_spelling(module, folder)?),
                };
                &spelt_folder.join(path.strip_prefix(folder).unwrap_or(path))
            }
            None => path,
        };
        // A name that Cargo could not be told is refused if the file is ever there.
        spellings.extend(cargo::portable(spelt));
    }
    Ok(spellings)
}

fn folder_spelling(module: &Resolved, folder: &Path) -> Result<PathBuf> {
    let folder = Path::new(".").join(folder);
    let real = folder.canonicalize().map_err(Error::of_file("find", &folder))?;
    let below =
        |folder: PathBuf| Some(folder.join(real.strip_prefix(folder.canonicalize().ok()?).ok()?));
    let above_root = Path::new(".").canonicalize().map_err(Error::of_file("find", "."))?;
    let parents = (0..above_root.components().count()).map(|count| {
        [Component::CurDir].into_iter().chain(vec![Component::ParentDir; count]).collect()
    });
    let path = folders(module).chain(parents).find_map(below);
    Ok(path.unwrap_or(real))
}
