//! One compile of a program: from the cache, or by NVRTC.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuda_loader::Identity;

use super::cache::{Fields, Store, options_are_pure};
use super::compiler::{Compilation, Nvrtc};
use super::headers::{Headers, Search};
use super::names::{Export, Names, Origin};
use super::stack::on_compiler_stack;
use super::{c_string, toolkit, without_bom};
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::until_nul;
use crate::compile::{Image, ImageKind, Program};
use cuda_loader::Version;

/// The mangled name of an instance spells out its argument. Being only declared, it adds no code.
const PROBE: &str = "__cuda_core_type_of";

/// The in-memory header that holds the program's macros.
const MACROS: &str = "__cuda_core_macros.h";

/// A program as NVRTC takes it.
pub(super) struct Build<'a> {
    program: &'a Program,
    kind: ImageKind,
    arch: Arch,
    source: CString,
    name: CString,
    headers: Vec<(CString, CString)>,
    /// For each export, its address and then its type.
    expressions: Vec<CString>,
    options: Vec<String>,
}

impl<'a> Build<'a> {
    pub(super) fn new(program: &'a Program, kind: ImageKind, arch: Arch) -> Result<Self> {
        let mut source = without_bom(&program.source).to_owned();
        if !program.exports.is_empty() {
            source += &format!("\n\ntemplate<class> __global__ void {PROBE}();\n");
        }
        let mut headers = Vec::new();
        for (name, text) in &program.headers {
            headers.push((c_string("a header's name", name)?, c_string(name, without_bom(text))?));
        }
        let expressions = (program.exports.iter())
            .flat_map(|name| [format!("&{name}"), format!("{PROBE}<decltype({name})>")])
            .map(|expression| c_string("an exported name", &expression));

        let mut options = vec![match kind {
            ImageKind::Cubin => format!("--gpu-architecture={arch}"),
            _ => format!("--gpu-architecture=compute_{}", arch.tail()),
        }];
        options.extend((kind == ImageKind::LtoIr).then(|| "--dlink-time-opt".to_owned()));
        options.extend(program.flags.options());
        let mut macros = String::new();
        for (name, value) in &program.defines {
            check_macro(name, value)?;
            // NVRTC's built-in header sees macros that are options, and `T` or `x` would break it.
            match name == "NDEBUG" || name.starts_with('_') || name.starts_with("CUDA") {
                true => options.push(format!("--define-macro={name}={}", value.trim())),
                false => macros += &format!("#define {name} {}\n", value.trim()),
            }
        }
        if !macros.is_empty() {
            headers.push((c_string("a header's name", MACROS)?, c_string("a macro", &macros)?));
        }
        options.extend(program.options.iter().map(|option| option.trim().to_owned()));
        Ok(Self {
            program,
            kind,
            arch,
            source: c_string(&program.name, &source)?,
            name: c_string("the program's name", &program.name)?,
            headers,
            expressions: expressions.collect::<Result<_>>()?,
            options,
        })
    }

    /// Uses the first of these that is installed and knows the architecture.
    pub(super) fn run(&self, compilers: impl Iterator<Item = Nvrtc>) -> Result<Image> {
        let store = self.program.cache.open()?;
        let (mut kind, mut reasons) = (ErrorKind::Unavailable, Vec::new());
        for nvrtc in compilers {
            let identity = nvrtc.library().identity();
            let before =
                identity.as_ref().and_then(|identity| self.survey(identity.path(), store.as_ref()));
            let key = store.as_ref().and_then(|_| self.key(identity.as_ref()?, before.as_ref()?));
            if let Some(fields) =
                store.as_ref().zip(key.as_ref()).and_then(|(store, key)| store.get(key))
                && let Ok(image) = self.image(&fields, before.as_ref())
            {
                return Ok(image);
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
            let fields = on_compiler_stack(|| self.compile(nvrtc, loaded.path(), release))?;
            // The compiler may be another than was forecast, or a header written while it ran.
            let held_still = |before: &Headers| {
                nvrtc.library().identity().is_some_and(|now| {
                    identity.as_ref().is_some_and(|then| then.stamp() == now.stamp())
                }) && self.survey(loaded.path(), store.as_ref()).as_ref() == Some(before)
            };
            let headers = before.filter(held_still);
            let image = self.image(&fields, headers.as_ref())?;
            if let (Some(store), Some(key), Some(_)) = (&store, key, headers) {
                store.put(key, fields);
            }
            return Ok(image);
        }
        Err(Error::new(kind, reasons.join("\n")))
    }

    fn folders(&self, compiler: &Path) -> Vec<PathBuf> {
        self.program.folders.iter().cloned().chain(toolkit::include_folders(compiler)).collect()
    }

    /// Every header that the compile can read, unless that cannot be known.
    fn survey(&self, compiler: &Path, store: Option<&Store>) -> Option<Headers> {
        let Program { name, source, .. } = self.program;
        let texts = self
            .headers
            .iter()
            .filter_map(|(name, text)| name.to_str().ok().zip(text.to_str().ok()));
        let found = options_are_pure(&self.options)
            .and_then(|()| Search::new((name, source), texts, &self.folders(compiler))?.run(store));
        found.inspect_err(|why| log::debug!("{name} cannot be cached: {why}")).ok()
    }

    /// All that the result depends on.
    fn key(&self, compiler: &Identity, headers: &Headers) -> Option<Vec<u8>> {
        let mut key = Fields::default();
        key.push(compiler.stamp());
        key.push(format!("{:?} {:?} {:?}", self.kind, self.options, self.program.folders));
        key.push(format!("{:?} {:?}", self.name, self.expressions));
        // Debug information names the working folder.
        let has_paths =
            |option: &String| option.contains("line") || option.contains("debug") || option == "-G";
        let here = match self.options.iter().any(has_paths) {
            true => std::env::current_dir().ok()?,
            false => PathBuf::new(),
        };
        key.push(here.as_os_str().as_encoded_bytes());
        key.push(headers.contents.to_le_bytes());
        key.push(self.source.as_bytes());
        for (name, text) in &self.headers {
            key.push(name.as_bytes());
            key.push(text.as_bytes());
        }
        Some(key.into_bytes())
    }

    /// Gives the code, the log, the compiler's release, and each expression's lowered name.
    fn compile(&self, nvrtc: Nvrtc, file: &Path, release: Version) -> Result<Fields> {
        let folders = self.folders(file);
        let mut options = Vec::new();
        for option in &self.options {
            options.push(c_string("an option", option)?);
        }
        if self.headers.iter().any(|(name, _)| name.as_bytes() == MACROS.as_bytes()) {
            options.insert(0, c_string("an option", &format!("--pre-include={MACROS}"))?);
        }
        for folder in &folders {
            let text = folder.to_str().ok_or_else(|| {
                Error::invalid(format!("the name of {} is not UTF-8", folder.display()))
                    .advise("rename it")
            })?;
            options.push(c_string("a folder's name", &format!("--include-path={text}"))?);
        }
        let mut compilation = Compilation::new(nvrtc, &self.source, &self.name, &self.headers)?;
        self.expressions.iter().try_for_each(|expression| compilation.add_name(expression))?;
        let log = compilation.run(&options).map_err(|error| self.explain(error, nvrtc, file))?;
        let code = compilation.code(self.kind)?;
        if code.is_empty() {
            return Err(Error::invalid(format!("NVRTC wrote no {:?}", self.kind))
                .advise("remove the option that asks for another output or architecture"));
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

    pub(super) fn image(&self, fields: &Fields, headers: Option<&Headers>) -> Result<Image> {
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
        let headers = headers.map(|headers| headers.contents);
        let origin = Origin { program: self.program.clone(), arch: self.arch, headers };
        image.names =
            Arc::new(Names { exports: exports.collect(), origins: vec![Arc::new(origin)] });
        image.log = until_nul(log).into();
        Ok(image)
    }

    /// Names the causes that NVRTC's log leaves obscure.
    fn explain(&self, error: Error, nvrtc: Nvrtc, file: &Path) -> Error {
        let log = error.log().unwrap_or_default().to_owned();
        let has_stray_letter = (log.lines().zip(log.lines().skip(1)))
            .any(|(message, line)| message.ends_with("unrecognized token") && !line.is_ascii());
        if log.contains("open source file") {
            let beside =
                Path::new(&self.program.name).parent().filter(|folder| *folder != Path::new(""));
            let folders =
                [beside.unwrap_or(Path::new(".")).to_owned()].into_iter().chain(self.folders(file));
            error.advise(format!(
                "a header is in none of {:?}; add its folder with `include_folder`, or for one of \
                 the toolkit's, install the `cudart` and `cccl` parts of `cuda-toolkit` beside {}",
                folders.collect::<Vec<_>>(),
                file.display()
            ))
        } else if has_stray_letter && log.contains('\u{feff}') {
            error.advise("a header starts with a byte-order mark; save it as UTF-8 without one")
        } else if has_stray_letter {
            error.advise("NVRTC takes characters outside ASCII only in comments and strings")
        } else if log.contains("value for --gpu-architecture") || log.contains("--nv_arch") {
            nvrtc
                .refuse(self.arch)
                .advise("The suffix `a` starts at sm_90, and `f` at sm_100 in CUDA 12.9")
        } else {
            error
        }
    }
}

/// A name ends at a `=` and a value at a line's end, and what followed would be lost or be code.
fn check_macro(name: &str, value: &str) -> Result<()> {
    let identifier = name.split('(').next().unwrap_or(name);
    if !identifier.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        || !identifier.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        || name.contains(['=', '\n', '\r'])
    {
        return Err(Error::invalid(format!("{name:?} is not a macro's name"))
            .advise("give the name and the value apart"));
    }
    if value.trim().contains(['\n', '\r']) || value.trim().ends_with('\\') {
        return Err(Error::invalid(format!("the value of the macro {name} has several lines"))
            .advise("put it on one line, or in a `header`"));
    }
    Ok(())
}
