//! Keeping the results of compiles, in memory and on disk.

mod disk;
mod fields;

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

#[cfg(test)]
pub(super) use disk::{seal, unseal};
pub(super) use fields::Fields;

use self::disk::Disk;
use super::includes::reads_the_clock;
use crate::base::error::{Error, Result};
use crate::base::sync::lock;

const VARIABLE: &str = "CUDA_CORE_CACHE";
const MOST_IN_MEMORY: usize = 64 << 20;

/// Where a [`Program`](crate::Program) keeps what it compiles.
///
/// The default is in memory and in the user's cache folder, unless the variable `CUDA_CORE_CACHE`
/// is `off` or the absolute path of another folder. A result is used again only if the source,
/// options, headers and compiler are the same. A folder that cannot be used is no error.
///
/// ```
/// use cuda_core::{Cache, Program};
///
/// let program = Program::new("").cache(Cache::in_folder("kernels").max_bytes(32 << 20));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cache {
    place: Place,
    max_bytes: u64,
}

#[derive(Clone, Debug)]
enum Place {
    Usual,
    Nowhere,
    Memory,
    Folder(PathBuf),
}

impl Default for Cache {
    fn default() -> Self {
        Self { place: Place::Usual, max_bytes: 512 << 20 }
    }
}

impl Cache {
    /// Compiles every time.
    pub fn off() -> Self {
        Self { place: Place::Nowhere, ..Self::default() }
    }

    /// Keeps results until the process ends, and writes no file.
    pub fn in_memory() -> Self {
        Self { place: Place::Memory, ..Self::default() }
    }

    /// Keeps results in memory and in this folder, which is made if need be.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self { place: Place::Folder(folder.into()), ..Self::default() }
    }

    /// Bounds the folder, in place of 512 MiB. What was used longest ago goes first.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    pub(super) fn open(&self) -> Result<Option<Store>> {
        let folder = match &self.place {
            Place::Nowhere => return Ok(None),
            Place::Memory => None,
            Place::Folder(folder) => Some(folder.clone()),
            Place::Usual => {
                let value = env::var_os(VARIABLE).unwrap_or_default();
                match value.to_string_lossy().trim() {
                    "" => users_folder(),
                    word if word.eq_ignore_ascii_case("off") => return Ok(None),
                    _ if PathBuf::from(&value).is_absolute() => Some(value.into()),
                    _ => {
                        return Err(Error::invalid(format!("{VARIABLE} is {value:?}"))
                            .advise("set it to `off` or to the absolute path of a folder"));
                    }
                }
            }
        };
        Ok(Some(Store(folder.map(|folder| Disk::new(&folder, self.max_bytes)))))
    }
}

fn users_folder() -> Option<PathBuf> {
    let variable = if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" };
    let named = env::var_os(variable).map(PathBuf::from);
    let usual = env::home_dir().map(|home| home.join(".cache"));
    Some(named.into_iter().chain(usual).find(|folder| folder.is_absolute())?.join("cuda-core"))
}

/// A cache that is on.
pub(super) struct Store(Option<Disk>);

/// The folder is part of the key, so that each folder gets its own copy of a result.
type Remembered = HashMap<(Option<PathBuf>, Vec<u8>), Arc<Fields>>;

/// The results, and no less than their size in all.
static MEMORY: LazyLock<Mutex<(Remembered, usize)>> = LazyLock::new(Mutex::default);

impl Store {
    pub(super) fn get(&self, key: &[u8]) -> Option<Arc<Fields>> {
        if let Some(found) = lock(&MEMORY).0.get(&(self.folder(), key.to_vec())) {
            return Some(Arc::clone(found));
        }
        let found = Arc::new(self.0.as_ref()?.get(key)?);
        self.remember(key.to_vec(), Arc::clone(&found));
        Some(found)
    }

    pub(super) fn put(&self, key: Vec<u8>, value: Fields) {
        if let Some(disk) = &self.0
            && let Err(error) = disk.put(&key, &value)
        {
            log::warn!(
                "could not write to the compile cache in {}: {error}",
                disk.folder.display()
            );
        }
        self.remember(key, Arc::new(value));
    }

    fn folder(&self) -> Option<PathBuf> {
        self.0.as_ref().map(|disk| disk.folder.clone())
    }

    fn remember(&self, key: Vec<u8>, value: Arc<Fields>) {
        let size = key.len() + value.as_bytes().len();
        let (results, total) = &mut *lock(&MEMORY);
        if *total + size > MOST_IN_MEMORY {
            (*results, *total) = Default::default();
        }
        if size <= MOST_IN_MEMORY {
            results.insert((self.folder(), key), value);
            *total += size;
        }
    }
}

/// NVRTC's options that read and write no file, by their long and short names. One that is not
/// here, as a later NVRTC's may not be, makes the program uncachable.
const PURE_OPTIONS: &str = "gpu-architecture arch device-c dc device-w dw relocatable-device-code \
    rdc extensible-whole-program ewp device-debug G generate-line-info lineinfo dopt Ofast-compile \
    Ofc maxrregcount ftz prec-sqrt prec-div fmad fno-signed-zeros ffinite-math-only use_fast_math \
    extra-device-vectorization modify-stack-limit dlink-time-opt dlto gen-opt-lto \
    jump-table-density jtd device-stack-protector frandom-seed define-macro undefine-macro \
    no-source-include std builtin-move-forward builtin-initializer-list disable-warnings w \
    Wreorder Wconversion warning-as-error Werror fmax-errors restrict \
    device-as-default-execution-space default-device device-int128 device-float128 \
    optimization-info opt-info display-error-number err-no no-display-error-number no-err-no \
    diag-error diag-suppress diag-warn brief-diagnostics brief-diag split-compile minimal utf-8";

/// Whether these options leave the result to the source and headers alone and, if not, why.
pub(super) fn options_are_pure(options: &[String]) -> Result<(), String> {
    let is_pure = |option: &&String| {
        let name = option.trim_start_matches('-').split(['=', ' ']).next().unwrap_or(option);
        let is_known = PURE_OPTIONS.split(' ').any(|pure| pure == name);
        (is_known || option.starts_with("-D") || option.starts_with("-U"))
            && !(reads_the_clock(option) || option.to_ascii_lowercase().contains("has_include"))
    };
    let other = options.iter().find(|option| !is_pure(option));
    other.map_or(Ok(()), |option| {
        Err(format!("the option {option} may depend on a file or the time"))
    })
}
