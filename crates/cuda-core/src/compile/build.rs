//! One compile of a program: from the cache, or by NVRTC.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::Arc;

use cuda_loader::{Identity, Version};

use super::cache::{Fields, Store};
use super::compiler::{Compilation, Nvrtc};
use super::explain::{self, Remedy};
use super::headers::standard::{self, Dialect};
use super::headers::survey::{Headers, Survey};
use super::headers::{Text, overlay};
use super::names::{Export, Names};
use super::options::Options;
use super::origin::Origin;
use super::stack::on_compiler_stack;
use super::toolkit::Toolkit;
use super::{c_bytes, c_string};
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::log::report;
use crate::base::text::until_nul;
use crate::compile::{Image, ImageKind, IncludedFiles, Program};

/// The mangled name of an instance spells out its argument. Being only declared, it adds no code.
const PROBE: &str = "__cuda_core_type_of";

/// A program as NVRTC takes it.
pub(super) struct Build<'a> {
    program: &'a Program,
    kind: ImageKind,
    arch: Arch,
    /// The source, and then the headers that the program has in memory.
    texts: Vec<Text>,
    /// For each export, its address and then its type.
    expressions: Vec<CString>,
    options: Options,
}

impl<'a> Build<'a> {
    pub(super) fn new(program: &'a Program, kind: ImageKind, arch: Arch) -> Result<Self> {
        let options = Options::new(program, kind, arch)?;
        let mut source = Text::new(&program.name, &program.source.0);
        source.bytes.extend(program.appended.bytes());
        if !program.exports.is_empty() {
            source
                .bytes
                .extend(format!("\n\ntemplate<class> __global__ void {PROBE}();\n").bytes());
        }
        let headers = program.headers.iter().map(|(name, text)| Text::new(name, text.as_bytes()));
        let texts: Vec<_> =
            [source].into_iter().chain(headers).chain(options.macros.clone()).collect();
        // A NUL is the user's mistake, and is reported even where there is no NVRTC.
        texts.iter().try_for_each(|text| c_strings(text).map(drop))?;
        let expressions = (program.exports.iter())
            .flat_map(|name| [format!("&{name}"), format!("{PROBE}<decltype({name})>")])
            .map(|expression| c_string("an exported name", &expression))
            .collect::<Result<_>>()?;
        Ok(Self { program, kind, arch, texts, expressions, options })
    }

    /// Uses the first of these that is installed and knows the architecture.
    pub(super) fn run(&self, compilers: impl Iterator<Item = Nvrtc>) -> Result<Image> {
        let store = self.program.cache.open()?;
        let (mut kind, mut reasons) = (ErrorKind::Unavailable, Vec::new());
        for nvrtc in compilers {
            let survey = |identity: &Identity| {
                self.survey(|| toolkit_folders(nvrtc, identity), store.as_ref())
            };
            let identity = nvrtc.library().identity();
            let before = identity.as_ref().and_then(survey);
            let key = store.as_ref().and_then(|_| self.key(identity.as_ref()?, before.as_ref()?));
            if let Some(fields) =
                store.as_ref().zip(key.as_ref()).and_then(|(store, key)| store.get(key))
            {
                self.check_refusal(&fields)?;
                if let Ok(image) = self.image(&fields, nvrtc, before.as_ref()) {
                    return Ok(image);
                }
            }
            let loaded = match nvrtc.open_for(self.arch) {
                Ok(loaded) => loaded,
                Err(error) => {
                    kind = if error.kind() == ErrorKind::Unavailable { kind } else { error.kind() };
                    reasons.push(error.to_string());
                    continue;
                }
            };
            let release = loaded.version().unwrap_or(Version::new(nvrtc.major.number(), 0));
            let toolkit = Toolkit::around(loaded.path(), nvrtc.major);
            let fields = on_compiler_stack(|| self.compile(nvrtc, release, &toolkit))?;
            // The compiler may be another than was forecast, or a header written while it ran.
            let held_still = |before: &Headers| {
                nvrtc.library().identity().is_some_and(|now| {
                    identity.as_ref().is_some_and(|then| then.stamp() == now.stamp())
                        && survey(&now).as_ref() == Some(before)
                })
            };
            let headers = before.filter(held_still);
            let outcome = match self.check_refusal(&fields) {
                Ok(()) => Ok(self.image(&fields, nvrtc, headers.as_ref())?),
                Err(refusal) => Err(refusal),
            };
            if let (Some(store), Some(key), Some(_)) = (&store, key, headers) {
                store.put(key, fields);
            }
            return outcome;
        }
        Err(Error::new(kind, reasons.join("\n")))
    }

    pub(super) fn included_files(&self) -> Result<Option<IncludedFiles>> {
        let toolkit_of =
            |nvrtc: Nvrtc| Some(Toolkit::around(nvrtc.library().identity()?.path(), nvrtc.major));
        let mut compilers = self.program.compilers()?;
        let (mut folders, mut markers) = (Vec::new(), Vec::new());
        // Finding the toolkit is slow, and is not needed for a source that includes nothing.
        let toolkit = || {
            if let Some(toolkit) = compilers.find_map(toolkit_of) {
                folders = toolkit.include_folders();
                markers = toolkit.absent_markers(&folders);
            }
            folders.clone()
        };
        let headers = self.survey(toolkit, self.program.cache.open()?.as_ref());
        Ok(headers.map(|headers| {
            // What a header includes is looked for beside its real path.
            let real: Vec<_> =
                folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
            // There are thousands of paths, each made by `join`, and bytes are quicker to compare than parts.
            let starts: Vec<_> = folders.iter().chain(&real).map(|it| it.join("")).collect();
            let starts: Vec<_> =
                starts.iter().map(|it| it.as_os_str().as_encoded_bytes()).collect();
            let is_toolkits = |file: &PathBuf| {
                starts.iter().any(|start| file.as_os_str().as_encoded_bytes().starts_with(start))
            };
            let (toolkit, own) = headers.found().map(PathBuf::from).partition(is_toolkits);
            let (mut absent_from_toolkit, absent): (Vec<_>, _) =
                headers.absent().map(PathBuf::from).partition(is_toolkits);
            absent_from_toolkit.extend(markers);
            let digest = headers.contents ^ standard::fingerprint();
            IncludedFiles { own, toolkit, absent, absent_from_toolkit, digest }
        }))
    }

    /// Every header that the compile can read, unless that cannot be known.
    fn survey(
        &self,
        toolkit: impl FnOnce() -> Vec<PathBuf>,
        store: Option<&Store>,
    ) -> Option<Headers> {
        let found = self.options.as_text().and_then(|macros| {
            Survey::new(self.texts.iter().chain([&macros]), &self.options.folders, toolkit)?
                .with_options(&self.options.words)
                .run(store)
        });
        found
            .inspect_err(|why| {
                report(log::Level::Debug, format!("{} cannot be cached: {why}", self.program.name))
            })
            .ok()
    }

    /// All that the result depends on.
    fn key(&self, compiler: &Identity, headers: &Headers) -> Option<Vec<u8>> {
        let Options { words, folders, .. } = &self.options;
        let here = match self.options.records_paths() {
            true => std::env::current_dir().ok()?,
            false => PathBuf::new(),
        };
        let mut key = Fields::default();
        key.push(standard::fingerprint().to_le_bytes());
        key.push(compiler.stamp());
        key.push(format!("{:?} {words:?} {folders:?} {:?}", self.kind, self.expressions));
        key.push(here.as_os_str().as_encoded_bytes());
        key.push(headers.contents.to_le_bytes());
        for text in &self.texts {
            key.push(&text.name);
            key.push(&text.bytes);
        }
        Some(key.into_bytes())
    }

    /// Gives the code, the log, the compiler's release, and each expression's lowered name.
    ///
    /// A failure that has a [`Remedy`] gives no code and its log, so that the cache spares each later
    /// `Program::load` the attempt.
    fn compile(&self, nvrtc: Nvrtc, release: Version, toolkit: &Toolkit) -> Result<Fields> {
        let folders = toolkit.include_folders();
        let attempt = |dialect| self.compile_as(dialect, nvrtc, release, &folders);
        // NVRTC's rules come first, since source that was written for them may itself declare what
        // nvcc's would.
        let (error, dialect) = match attempt(Dialect::Nvrtc) {
            Ok(fields) => return Ok(fields),
            Err(first) if explain::front_end_errors(&first) == 0 => (first, Dialect::Nvrtc),
            Err(first) => match attempt(Dialect::Nvcc) {
                Ok(fields) => return Ok(fields),
                Err(second) if explain::is_nearer(&second, &first) => (second, Dialect::Nvcc),
                Err(_) => (first, Dialect::Nvrtc),
            },
        };
        let log = error.log().unwrap_or_default().to_owned();
        if Remedy::for_log(&log, self.arch).is_some() {
            let mut refusal = Fields::default();
            refusal.push("");
            refusal.push(log);
            return Ok(refusal);
        }
        if log.contains("value for --gpu-architecture") || log.contains("--nv_arch") {
            let advice = "The suffix `a` starts at sm_90, and `f` at sm_100 in CUDA 12.9";
            return Err(nvrtc.refuse(self.arch).with_advice(advice));
        }
        let beside_source = self.texts[0].folder();
        let searched = [&[beside_source], &self.options.folders[..], &folders].concat();
        Err(explain::advice(&log, dialect, toolkit, &searched)
            .into_iter()
            .fold(error, Error::with_advice))
    }

    fn compile_as(
        &self,
        dialect: Dialect,
        nvrtc: Nvrtc,
        release: Version,
        toolkit: &[PathBuf],
    ) -> Result<Fields> {
        let texts = overlay::texts(&self.texts, &self.options.folders, toolkit, dialect);
        let texts = texts.iter().map(c_strings).collect::<Result<Vec<_>>>()?;
        let (name, source) = &texts[0];
        let mut compilation = Compilation::new(nvrtc, source, name, &texts[1..])?;
        self.expressions.iter().try_for_each(|expression| compilation.add_name(expression))?;
        let log = compilation.run(&self.options.for_nvrtc(release, dialect, toolkit)?)?;
        let code = compilation.code(self.kind)?;
        if code.is_empty() {
            return Err(Error::invalid(format!("NVRTC wrote no {:?}", self.kind))
                .with_advice("remove the option that asks for another output or architecture"));
        }
        let mut fields = Fields::default();
        fields.push(code);
        fields.push(log);
        fields.push((release.major() * 1000 + release.minor() * 10).to_le_bytes());
        for expression in &self.expressions {
            fields.push(compilation.lowered_name(expression)?);
        }
        Ok(fields)
    }

    /// Fails if the fields are those of a failure that has a [`Remedy`].
    fn check_refusal(&self, fields: &Fields) -> Result<()> {
        let [[], log] = fields.iter().collect::<Vec<_>>()[..] else { return Ok(()) };
        let log = until_nul(log);
        let remedy = Remedy::for_log(&log, self.arch);
        remedy.map_or(Ok(()), |remedy| Err(remedy.error(&self.program.name, self.arch, &log)))
    }

    pub(super) fn image(
        &self,
        fields: &Fields,
        nvrtc: Nvrtc,
        headers: Option<&Headers>,
    ) -> Result<Image> {
        let mut fields = fields.iter();
        let mut next = || fields.next().unwrap_or_default();
        let (code, log) = (next(), next());
        let release = Version::from_encoded(next().try_into().map_or(0, u32::from_le_bytes));
        let mut image = match self.kind {
            ImageKind::Ptx => Image::from_ptx(&until_nul(code))?,
            // SAFETY: the compiler wrote it, and the cache gives back only what this user put there.
            ImageKind::Cubin => unsafe { Image::from_cubin(code) }?,
            ImageKind::LtoIr => Image::new(code, self.kind, self.arch, release),
        };
        let exports = self.program.exports.iter().map(|name| Export {
            name: name.clone(),
            symbol: until_nul(next()),
            probe: until_nul(next()),
        });
        let headers = headers.map(|headers| headers.files);
        let origin = Origin::new(self.program, nvrtc, self.arch, headers, image.clone());
        image.names = Arc::new(Names::new(exports.collect(), origin));
        image.log = until_nul(log).into();
        Ok(image)
    }
}

fn toolkit_folders(nvrtc: Nvrtc, compiler: &Identity) -> Vec<PathBuf> {
    Toolkit::around(compiler.path(), nvrtc.major).include_folders()
}

/// A text's name and its bytes.
fn c_strings(text: &Text) -> Result<(CString, CString)> {
    Ok((c_bytes("a file's name", &text.name)?, c_bytes(&text.name(), &text.bytes)?))
}
