//! Keeping the results of compiles, in memory and on disk.

mod disk;
mod fields;

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use etcetera::BaseStrategy;

#[cfg(test)]
pub(super) use disk::{seal, unseal};
pub(super) use fields::Fields;

use self::disk::Disk;
use crate::base::error::{Error, Result};
use crate::base::log::report;
use crate::base::sync::lock;

const VARIABLE: &str = "CUDA_CORE_CACHE";
/// What starts the key of a [`Cache::put`], and no key of this crate's own.
const CALLERS_KEY: &[u8] = b"caller's ";
const MAX_MEMORY_BYTES: usize = 64 << 20;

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
    /// What the environment says, or else the user's cache folder.
    Default,
    Off,
    Memory,
    Folder(PathBuf),
}

impl Default for Cache {
    fn default() -> Self {
        Self { place: Place::Default, max_bytes: 512 << 20 }
    }
}

impl Cache {
    /// No cache: a program is compiled every time.
    pub fn off() -> Self {
        Self { place: Place::Off, ..Self::default() }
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

    /// The byte strings that [`put`](Self::put) kept under this key, if they are still there.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if `CUDA_CORE_CACHE` has a bad value.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
        let found = self.open()?.and_then(|store| store.get(&[CALLERS_KEY, key].concat()));
        Ok(found.map(|fields| fields.iter().map(<[u8]>::to_vec).collect()))
    }

    /// Keeps a result of your own, such as another compiler's. The key must hold all that the result
    /// depends on, and cannot clash with a program's.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if `CUDA_CORE_CACHE` has a bad value.
    pub fn put(&self, key: &[u8], values: &[impl AsRef<[u8]>]) -> Result<()> {
        if let Some(store) = self.open()? {
            let mut fields = Fields::default();
            values.iter().for_each(|value| fields.push(value));
            store.put([CALLERS_KEY, key].concat(), fields);
        }
        Ok(())
    }

    /// The same cache, with a relative folder taken from `base`.
    pub(super) fn anchored(mut self, base: &Path) -> Self {
        if let Place::Folder(folder) = &mut self.place {
            *folder = base.join(&folder);
        }
        self
    }

    /// The store that the settings lead to, or `None` if the cache is off.
    pub(super) fn open(&self) -> Result<Option<Store>> {
        let folder = match &self.place {
            Place::Off => return Ok(None),
            Place::Memory => None,
            Place::Folder(folder) => Some(folder.clone()),
            Place::Default => {
                let value = env::var_os(VARIABLE).unwrap_or_default();
                match value.to_string_lossy().trim() {
                    "" => users_folder(),
                    word if word.eq_ignore_ascii_case("off") => return Ok(None),
                    _ if PathBuf::from(&value).is_absolute() => Some(value.into()),
                    _ => {
                        return Err(Error::invalid(format!("{VARIABLE} is {value:?}"))
                            .with_advice("set it to `off` or to the absolute path of a folder"));
                    }
                }
            }
        };
        Ok(Some(Store(folder.map(|folder| Disk::new(&folder, self.max_bytes)))))
    }
}

fn users_folder() -> Option<PathBuf> {
    let folder = etcetera::choose_base_strategy().ok()?.cache_dir();
    folder.is_absolute().then(|| folder.join("cuda-core"))
}

/// An open [`Cache`]: the process's memory, and a folder if it has one.
pub(super) struct Store(Option<Disk>);

/// The folder is part of the key, so that each folder gets its own copy of a result.
type MemoryEntries = HashMap<(Option<PathBuf>, Vec<u8>), Arc<Fields>>;

/// The entries in memory, and an upper bound on their total size.
static MEMORY: LazyLock<Mutex<(MemoryEntries, usize)>> = LazyLock::new(Mutex::default);

impl Store {
    pub(super) fn get(&self, key: &[u8]) -> Option<Arc<Fields>> {
        if let Some(found) = lock(&MEMORY).0.get(&(self.folder(), key.to_vec())) {
            return Some(Arc::clone(found));
        }
        let found = Arc::new(self.0.as_ref()?.get(key)?);
        self.keep_in_memory(key.to_vec(), Arc::clone(&found));
        Some(found)
    }

    pub(super) fn put(&self, key: Vec<u8>, value: Fields) {
        if let Some(disk) = &self.0
            && let Err(error) = disk.put(&key, &value)
        {
            report(
                log::Level::Warn,
                format!(
                    "could not write to the compile cache in {}: {error}",
                    disk.folder.display()
                ),
            );
        }
        self.keep_in_memory(key, Arc::new(value));
    }

    fn folder(&self) -> Option<PathBuf> {
        self.0.as_ref().map(|disk| disk.folder.clone())
    }

    fn keep_in_memory(&self, key: Vec<u8>, value: Arc<Fields>) {
        let size = key.len() + value.as_bytes().len();
        let (results, total) = &mut *lock(&MEMORY);
        if *total + size > MAX_MEMORY_BYTES {
            (*results, *total) = Default::default();
        }
        if size <= MAX_MEMORY_BYTES {
            results.insert((self.folder(), key), value);
            *total += size;
        }
    }
}
