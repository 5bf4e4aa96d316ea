//! Finding every header that a compile can read, since NVRTC does not say which it did.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::directives::Directives;
use super::macros::{self, Definitions};
use super::stamp::{Stamper, age, look_at};
use super::{Foreseen, Text, real_path, standard};
use crate::compile::cache::{Fields, Store};

/// File systems keep time coarsely, so a file this young can change again and keep its stamp.
const SETTLING: Duration = Duration::from_secs(3);

/// The state of the headers on disk.
#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::compile) struct Headers {
    /// A hash of their bytes, and of the paths by which they are reached.
    pub(in crate::compile) contents: u128,
    /// A hash of their bytes and real paths, which is the same from any working directory.
    pub(in crate::compile) files: u128,
    /// The identifiers that were looked up to expand an `#include`, joined by spaces.
    consulted: String,
    /// A hash of how the source itself defines those.
    own_definitions: u128,
    /// Each path that was tried, and the stamp of what is there.
    stamps: Vec<(PathBuf, Vec<u8>)>,
}

/// The includes of one text, and the folder that it is in.
#[derive(Clone, Debug)]
struct Includes {
    folder: PathBuf,
    names: Vec<String>,
    /// See [`Directives::searched`].
    searched: BTreeSet<String>,
    computed: Vec<String>,
}

/// Where a search for headers starts.
#[derive(Debug)]
pub(in crate::compile) struct Survey {
    roots: Vec<Includes>,
    definitions: Definitions,
    /// The source's folder and the include folders.
    user_folders: Vec<PathBuf>,
    toolkit_folders: Vec<PathBuf>,
    /// Whether an `#include "…"` looks first beside the file that has it.
    looks_beside: bool,
}

impl Survey {
    /// From the texts in memory, the source first. `toolkit` is called only if they include anything.
    pub(in crate::compile) fn new<'a>(
        texts: impl IntoIterator<Item = &'a Text>,
        folders: &[PathBuf],
        toolkit: impl FnOnce() -> Vec<PathBuf>,
    ) -> Foreseen<Self> {
        let (mut roots, mut definitions) = (Vec::new(), Definitions::new());
        for text in texts {
            let root = scan(&text.name(), &text.bytes, text.folder(), &mut definitions)?;
            // A text in memory has only a name for a folder, so its includes are looked for everywhere.
            roots.push(Includes { searched: root.names.iter().cloned().collect(), ..root });
        }
        let beside_source = roots.first().map(|source| source.folder.clone());
        let user_folders = beside_source.into_iter().chain(folders.iter().cloned()).collect();
        roots.retain(|root| !(root.names.is_empty() && root.computed.is_empty()));
        let toolkit_folders = if roots.is_empty() { Vec::new() } else { toolkit() };
        Ok(Self { roots, definitions, user_folders, toolkit_folders, looks_beside: true })
    }

    /// Takes account of the options that keep NVRTC from looking beside a file: `--no-source-include`,
    /// and `-I-`, which reads as a folder.
    pub(in crate::compile) fn with_options(self, words: &[String]) -> Self {
        let is_turned_off = words.iter().any(|word| word.contains("no-source-include"))
            || self.user_folders.iter().any(|folder| folder == Path::new("-"));
        Self { looks_beside: !is_turned_off, ..self }
    }

    /// Reading the toolkit's headers takes a good part of a compile's time, so the outcome is kept
    /// too, for as long as every stamp stays the same.
    pub(in crate::compile) fn run(&self, store: Option<&Store>) -> Foreseen<Headers> {
        self.run_with(store, SETTLING)
    }

    fn run_with(&self, store: Option<&Store>, settling: Duration) -> Foreseen<Headers> {
        let Some(store) = store.filter(|_| !self.roots.is_empty()) else {
            return Ok(Walk::new(self, settling).finish()?.0);
        };
        // The source's macros are left out, so that sources that differ in those share an entry.
        let Self { roots, user_folders, toolkit_folders, looks_beside, .. } = self;
        let standard = standard::fingerprint();
        let key = format!(
            "survey 2 {standard} {roots:?} {user_folders:?} {toolkit_folders:?} {looks_beside}"
        );
        if let Some(kept) =
            store.get(key.as_bytes()).and_then(|fields| Headers::if_current(&fields))
            && kept.own_definitions == self.hash_of_definitions(&kept.consulted)
        {
            return Ok(kept);
        }
        let (headers, is_settled) = Walk::new(self, settling).finish()?;
        if let Some(fields) = headers.to_fields().filter(|_| is_settled) {
            store.put(key.into_bytes(), fields);
        }
        Ok(headers)
    }

    fn hash_of_definitions(&self, names: &str) -> u128 {
        let definitions: Vec<_> = names.split(' ').map(|name| self.definitions.get(name)).collect();
        xxh3_128(format!("{definitions:?}").as_bytes())
    }
}

/// Reads a text's includes, and adds its macros to `definitions`.
fn scan(
    name: &str,
    bytes: &[u8],
    folder: PathBuf,
    definitions: &mut Definitions,
) -> Foreseen<Includes> {
    let found = Directives::of(bytes).map_err(|why| format!("{name} {why}"))?;
    for (name, definition) in found.definitions {
        definitions.entry(name).or_default().insert(definition);
    }
    Ok(Includes { folder, names: found.names, searched: found.searched, computed: found.computed })
}

/// A survey under way.
struct Walk<'a> {
    survey: &'a Survey,
    settling: Duration,
    pending: Vec<Includes>,
    definitions: Definitions,
    /// The names that were looked for in every folder.
    names: HashSet<String>,
    tried: HashSet<OsString>,
    /// The real paths of the files that were read.
    read: HashSet<PathBuf>,
    stamper: Stamper,
    contents: Xxh3,
    headers: Headers,
    is_settled: bool,
}

impl<'a> Walk<'a> {
    fn new(survey: &'a Survey, settling: Duration) -> Self {
        Self {
            survey,
            settling,
            pending: survey.roots.clone(),
            definitions: survey.definitions.clone(),
            names: HashSet::new(),
            tried: HashSet::new(),
            read: HashSet::new(),
            stamper: Stamper::default(),
            contents: Xxh3::new(),
            headers: Headers::default(),
            is_settled: true,
        }
    }

    /// Gives the headers, and whether their stamps can be relied on.
    fn finish(mut self) -> Foreseen<(Headers, bool)> {
        let (mut computed, mut consulted) = (Vec::new(), BTreeSet::new());
        // A header that a macro names may define more macros, which name more headers.
        while !self.pending.is_empty() {
            while let Some(includes) = self.pending.pop() {
                let Includes { folder, names, searched, computed: operands } = includes;
                for name in &names {
                    let beside = folder.join(name);
                    let starts_beside = self.survey.looks_beside
                        && !searched.contains(name)
                        && !standard::has(name);
                    match starts_beside
                        && !name.contains(char::REPLACEMENT_CHARACTER)
                        && beside.is_file()
                    {
                        // Nothing in an include folder can hide this file.
                        true => self.try_file(beside)?,
                        false => self.look_for(name, &folder)?,
                    }
                }
                computed.extend(operands.into_iter().map(|operand| (folder.clone(), operand)));
            }
            for (folder, operand) in &computed {
                let names = macros::header_names(operand, &self.definitions, &mut consulted);
                let names =
                    names.ok_or_else(|| format!("`#include {operand}` may name any header"))?;
                names.iter().try_for_each(|name| self.look_for(name, folder))?;
            }
        }
        let consulted = Vec::from_iter(consulted).join(" ");
        let own_definitions = self.survey.hash_of_definitions(&consulted);
        let contents = self.contents.digest128();
        Ok((Headers { contents, consulted, own_definitions, ..self.headers }, self.is_settled))
    }

    /// Tries every folder that the name can be found in, and not only up to the first that has it.
    fn look_for(&mut self, name: &str, beside: &Path) -> Foreseen<()> {
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(format!("the name of the header {name} is not UTF-8"));
        }
        self.try_file(beside.join(name))?;
        if !self.names.insert(name.to_owned()) {
            return Ok(());
        }
        let Survey { user_folders, toolkit_folders, .. } = self.survey;
        user_folders.iter().try_for_each(|folder| self.try_file(folder.join(name)))?;
        // A standard header hides the system's, where the toolkit's folder is `/usr/include`.
        match standard::text_of(name) {
            Some(text) => {
                // It includes nothing by quotes, so any folder that is searched anyway will do.
                let folder = user_folders.first().cloned().unwrap_or_default();
                self.add_text(name, text.as_bytes(), folder)
            }
            None => toolkit_folders.iter().try_for_each(|folder| self.try_file(folder.join(name))),
        }
    }

    fn try_file(&mut self, file: PathBuf) -> Foreseen<()> {
        if !self.tried.insert(file.clone().into_os_string()) {
            return Ok(());
        }
        let metadata = look_at(&file);
        self.headers.stamps.push((file.clone(), self.stamper.stamp(&file, metadata.as_ref())));
        let Some(metadata) = metadata else { return Ok(()) };
        if !metadata.is_file() {
            return Err(format!("{} is not a plain file", file.display()));
        }
        self.is_settled &= age(&metadata).is_some_and(|age| age >= self.settling);
        let failed = |error| format!("{} cannot be read: {error}", file.display());
        // Without the real path, headers that reach each other by `..` would never end.
        let real = real_path(&file).map_err(failed)?;
        self.contents.update(format!("{file:?} {real:?}\n").as_bytes());
        if !self.read.insert(real.clone()) {
            return Ok(());
        }
        let bytes = fs::read(&file).map_err(failed)?;
        let hash = xxh3_128(format!("{real:?} {}", xxh3_128(&bytes)).as_bytes());
        self.contents.update(&hash.to_le_bytes());
        self.headers.files = self.headers.files.wrapping_add(hash);
        self.add_text(&file.to_string_lossy(), &bytes, real.parent().unwrap_or(&real).to_owned())
    }

    fn add_text(&mut self, name: &str, bytes: &[u8], folder: PathBuf) -> Foreseen<()> {
        self.pending.push(scan(name, bytes, folder, &mut self.definitions)?);
        Ok(())
    }
}

impl Headers {
    /// The paths at which there was a file.
    pub(in crate::compile) fn found(&self) -> impl Iterator<Item = &Path> {
        self.stamps.iter().filter(|(_, stamp)| !stamp.is_empty()).map(|(path, _)| &**path)
    }

    /// The paths that were tried, and at which there was no file.
    pub(in crate::compile) fn absent(&self) -> impl Iterator<Item = &Path> {
        self.stamps.iter().filter(|(_, stamp)| stamp.is_empty()).map(|(path, _)| &**path)
    }

    fn to_fields(&self) -> Option<Fields> {
        let mut fields = Fields::default();
        for hash in [self.contents, self.files, self.own_definitions] {
            fields.push(hash.to_le_bytes());
        }
        fields.push(&self.consulted);
        for (path, stamp) in &self.stamps {
            fields.push(path.to_str()?);
            fields.push(stamp);
        }
        Some(fields)
    }

    /// Reads an entry of the cache, if every path in it still has its stamp.
    pub(in crate::compile) fn if_current(fields: &Fields) -> Option<Self> {
        let mut fields = fields.iter();
        let mut hash = || Some(u128::from_le_bytes(fields.next()?.try_into().ok()?));
        let (contents, files, own_definitions) = (hash()?, hash()?, hash()?);
        let consulted = str::from_utf8(fields.next()?).ok()?.to_owned();
        let (mut stamper, mut stamps) = (Stamper::default(), Vec::new());
        while let Some(path) = fields.next() {
            let path = PathBuf::from(str::from_utf8(path).ok()?);
            let now = stamper.stamp(&path, look_at(&path).as_ref());
            if now != fields.next()? {
                return None;
            }
            stamps.push((path, now));
        }
        Some(Self { contents, files, consulted, own_definitions, stamps })
    }
}

#[cfg(test)]
mod tests;
