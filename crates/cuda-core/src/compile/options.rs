//! The options of one run of NVRTC.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use cuda_loader::Version;

use super::c_bytes;
use super::headers::directives::reads_the_clock;
use super::headers::standard::{self, Dialect};
use super::headers::{Foreseen, Text};
use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use crate::compile::{ImageKind, Program};

/// The in-memory header that holds the program's macros.
const MACROS: &str = "__cuda_core_macros.h";

/// The first NVRTC with a cache of its own, for which it calls `cuInit`.
const FIRST_WITH_CACHE: Version = Version::new(12, 9);

/// NVRTC's options that read and write no file, by their long and short names. One that is not
/// here, as a later NVRTC's may not be, makes the program uncachable.
const PURE_OPTIONS: &str = "gpu-architecture arch device-c dc device-w dw relocatable-device-code \
    rdc extensible-whole-program ewp device-debug G generate-line-info lineinfo dopt Ofast-compile \
    Ofc maxrregcount ftz prec-sqrt prec-div fmad fno-signed-zeros ffinite-math-only use_fast_math \
    extra-device-vectorization modify-stack-limit dlink-time-opt dlto gen-opt-lto \
    jump-table-density jtd device-stack-protector frandom-seed define-macro undefine-macro \
    no-source-include std builtin-move-forward builtin-initializer-list disable-warnings w \
    Wreorder Wconversion warning-as-error Werror fmax-errors restrict no-cache \
    device-as-default-execution-space default-device device-int128 device-float128 \
    optimization-info opt-info display-error-number err-no no-display-error-number no-err-no \
    diag-error diag-suppress diag-warn brief-diagnostics brief-diag split-compile minimal utf-8";

/// The options on which ptxas prints and then stops in place of assembling, and the one that reads
/// more options from a file. Some releases stop by calling `exit`.
const PTXAS_QUERIES: &str =
    "help h version V list-arch arch-ls list-version version-ls options-file optf";

/// A program's options, with its include folders and macros told apart from the rest.
pub(super) struct Options {
    /// All but the include folders.
    pub(super) words: Vec<String>,
    /// The user's include folders, in the order that they are searched.
    pub(super) folders: Vec<PathBuf>,
    /// The header that defines those of the program's macros that are not options.
    pub(super) macros: Option<Text>,
}

impl Options {
    pub(super) fn new(program: &Program, kind: ImageKind, arch: Arch) -> Result<Self> {
        let mut words = vec![match kind {
            ImageKind::Cubin => format!("--gpu-architecture={arch}"),
            _ => format!("--gpu-architecture=compute_{}", arch.tail()),
        }];
        words.extend((kind == ImageKind::LtoIr).then(|| "--dlink-time-opt".to_owned()));
        words.extend(program.flags.options());
        let mut macros = String::new();
        for (name, value) in &program.defines {
            check_macro(name, value)?;
            // NVRTC's built-in header sees macros that are options, and `T` or `x` would break it.
            match name == "NDEBUG" || name.starts_with('_') || name.starts_with("CUDA") {
                true => words.push(format!("--define-macro={name}={}", value.trim())),
                false => macros += &format!("#define {name} {}\n", value.trim()),
            }
        }
        let (others, folders) = split_folders(program);
        check_ptxas_options(&others)?;
        words.extend(others);
        let macros = (!macros.is_empty()).then(|| Text::new(MACROS, macros.as_bytes()));
        Ok(Self { words, folders, macros })
    }

    /// The macros that are options, as `#define` lines, unless an option's effect cannot be foreseen.
    pub(super) fn as_text(&self) -> Foreseen<Text> {
        let mut text = String::new();
        for word in &self.words {
            let definition = value_of(word, "-D").or(value_of(word, "--define-macro"));
            let is_pure = PURE_OPTIONS.split_whitespace().any(|pure| pure == name_of(word));
            if !(is_pure || definition.is_some() || word.starts_with("-U")) || reads_the_clock(word)
            {
                return Err(format!("the option {word} may depend on a file or the time"));
            }
            if let Some(definition) = definition {
                let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                text += &format!("#define {name} {value}\n");
            }
        }
        Ok(Text::new("an option", text.as_bytes()))
    }

    /// Whether the code will name the working directory, as debug information does.
    pub(super) fn records_paths(&self) -> bool {
        self.words
            .iter()
            .any(|word| word.contains("line") || word.contains("debug") || word == "-G")
    }

    /// All that one release of NVRTC is given.
    pub(super) fn for_nvrtc(
        &self,
        release: Version,
        dialect: Dialect,
        toolkit: &[PathBuf],
    ) -> Result<Vec<CString>> {
        let is_nvcc = dialect == Dialect::Nvcc;
        let mut words = Vec::new();
        words.extend(is_nvcc.then(|| format!("--pre-include={}", standard::IMPLICIT)));
        words.extend(self.macros.as_ref().map(|_| format!("--pre-include={MACROS}")));
        let defaults: [(_, _, &[_]); 3] = [
            // A child could not use CUDA after `fork`, and `Cache::off` would not be off.
            (release >= FIRST_WITH_CACHE, "--no-cache", &["no-cache"]),
            // It would change the whole process's limit, which the compiler's thread does not need.
            (cfg!(target_os = "linux"), "--modify-stack-limit=false", &["modify-stack-limit"]),
            (is_nvcc, "-default-device", &["default-device", "device-as-default-execution-space"]),
        ];
        for (applies, option, names) in defaults {
            // Some releases refuse an option that is given twice.
            if applies && !self.words.iter().any(|word| names.contains(&name_of(word))) {
                words.push(option.to_owned());
            }
        }
        let words = words.iter().chain(&self.words).map(|word| word.as_bytes().to_vec());
        let folders = self.folders.iter().chain(toolkit).map(|folder| folder_option(folder));
        words.chain(folders).map(|word| c_bytes("an option", &word)).collect()
    }
}

/// A program's own options without those that add an include folder, and all its include folders.
pub(super) fn split_folders(program: &Program) -> (Vec<String>, Vec<PathBuf>) {
    let (mut others, mut folders) = (Vec::new(), Vec::new());
    let mut options = program.options.iter().map(|option| option.trim());
    while let Some(option) = options.next() {
        let folder = value_of(option, "-I").or(value_of(option, "--include-path"));
        match folder
            .and_then(|folder| if folder.is_empty() { options.next() } else { Some(folder) })
        {
            Some(folder) => folders.push(PathBuf::from(folder)),
            None => others.push(option.to_owned()),
        }
    }
    for folder in &program.folders {
        // Spaces around a name are a slip in typing it, unless there is such a folder.
        let trimmed = folder.to_str().map(str::trim).filter(|_| !folder.is_dir());
        folders.push(trimmed.map_or_else(|| folder.clone(), PathBuf::from));
    }
    (others, folders)
}

/// NVRTC trims an option's value, so a name that starts or ends with a space is wrapped.
fn folder_option(folder: &Path) -> Vec<u8> {
    let name = folder.as_os_str().as_encoded_bytes();
    let is_bare = name.trim_ascii().len() == name.len();
    let folder = if is_bare { folder.to_owned() } else { Path::new(".").join(folder).join("") };
    #[cfg(windows)]
    let name = &super::windows_path::in_code_page(&folder);
    #[cfg(not(windows))]
    let name = folder.as_os_str().as_encoded_bytes();
    [&b"--include-path="[..], name].concat()
}

/// The `std` of `--std=c++20`.
fn name_of(option: &str) -> &str {
    option.trim_start_matches('-').split(['=', ' ']).next().unwrap_or_default()
}

/// The `x` of `-Ix`, `-I x` and `-I=x`.
fn value_of<'a>(option: &'a str, start: &str) -> Option<&'a str> {
    let value = option.strip_prefix(start)?.trim_start();
    Some(value.strip_prefix('=').unwrap_or(value).trim_start())
}

fn check_ptxas_options(options: &[String]) -> Result<()> {
    let mut is_value_next = false;
    for option in options {
        let own_value =
            ["--ptxas-options", "-Xptxas"].iter().find_map(|start| value_of(option, start));
        let value = own_value.or(is_value_next.then_some(option.as_str())).unwrap_or_default();
        is_value_next = own_value == Some("");
        let words = value.split(|c: char| c.is_whitespace() || ",\"'".contains(c));
        let is_query = |word: &&str| PTXAS_QUERIES.split(' ').any(|query| query == name_of(word));
        if let Some(word) = words.filter(|word| word.starts_with('-')).find(is_query) {
            return Err(Error::invalid(format!(
                "ptxas's option `{word}` can end the process instead of compiling"
            ))
            .with_advice("remove it, and give each of ptxas's other options directly"));
        }
    }
    Ok(())
}

/// A name ends at a `=` and a value at a line's end, and what followed would be lost or be code.
fn check_macro(name: &str, value: &str) -> Result<()> {
    let identifier = name.split('(').next().unwrap_or(name);
    if !identifier.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        || !identifier.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        || name.contains(['=', '\n', '\r'])
    {
        return Err(Error::invalid(format!("{name:?} is not a macro's name"))
            .with_advice("give the name and the value apart"));
    }
    if value.trim().contains(['\n', '\r']) || value.trim().ends_with('\\') {
        return Err(Error::invalid(format!("the value of the macro {name} has several lines"))
            .with_advice("put it on one line, or in a `header`"));
    }
    Ok(())
}
