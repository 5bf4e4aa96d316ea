//! Having Cargo run the script again when a file appears at a path that has none.
//!
//! Cargo cannot be given such a path, since it runs a script on every build while a path is missing.
//! But in a folder that it is given, it follows symbolic links and passes over those that dangle. So
//! it is given a folder in `OUT_DIR` that holds nothing but a dangling link to each path. A link is
//! newer than the start of the script, so it counts as a change as soon as it leads anywhere, even to
//! a file that was moved there and kept an old time.
//!
//! Where links cannot be made, as on Windows outside Developer Mode, Cargo is given the folders that
//! the files would appear in.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs, io};

use crate::builder::Plan;
use crate::inputs::{Inputs, absent_spellings};
use crate::module::Resolved;
use crate::{Error, Result, cargo};

/// The time that the folder of links is given. It is in 2001, since FAT has none before 1980.
const LONG_AGO: Duration = Duration::from_secs(1_000_000_000);

/// The paths at which a header was looked for, and there was no file.
#[derive(Default)]
pub(crate) struct AbsentHeaders {
    /// Those outside the toolkit, spelt as another checkout has them too.
    pub(crate) own: BTreeSet<String>,
    toolkit: Vec<PathBuf>,
    /// The lists that were added. They are long, and most units of a build have the same ones.
    added: Vec<Vec<PathBuf>>,
}

impl AbsentHeaders {
    /// Moves a module's absent headers here.
    pub(crate) fn take_from(&mut self, module: &Resolved, inputs: &mut Inputs) -> Result<()> {
        for paths in inputs.absent.drain(..) {
            if !self.added.contains(&paths) {
                self.own.extend(absent_spellings(module, &paths)?);
                self.added.push(paths);
            }
        }
        for paths in inputs.absent_from_toolkit.drain(..) {
            if !self.added.contains(&paths) {
                self.toolkit.extend_from_slice(&paths);
                self.added.push(paths);
            }
        }
        Ok(())
    }

    /// Tells Cargo to run the script again when any of them appears.
    pub(crate) fn watch(&self, plan: &Plan, out_dir: &Path) -> Result<()> {
        let root = env::current_dir().map_err(Error::of_file("find", "."))?;
        let mut own = first_missing_parts(self.own.iter().map(|path| root.join(path)));
        let toolkit = first_missing_parts(self.toolkit.iter().map(|path| root.join(path)));
        // Only the script writes in `OUT_DIR`, and what it writes must not run it again.
        own.retain(|path| !path.starts_with(out_dir));
        if own.is_empty() && toolkit.is_empty() {
            return Ok(());
        }
        let links = out_dir.join(format!("{}.absent-headers", plan.name));
        if make_links(&links, own.iter().chain(&toolkit)).is_err() {
            return watch_parents(&own, &root, out_dir);
        }
        cargo::watch_path(links)?;
        // The links are absolute. Cargo notices that the crate has moved only from an absolute path.
        if let Some(source) = plan.modules.first().and_then(|it| cargo::absolute(it.file())) {
            cargo::watch_as_spelt(&source);
        }
        Ok(())
    }
}

/// Each path up to its first part that does not exist, so that one link to `include/cub` stands for
/// all of CUB's headers. A path that is a folder is left out, since Cargo would find it new each time.
fn first_missing_parts(paths: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let mut missing_parts = HashMap::new();
    let parts = paths.filter_map(|path| {
        let folder = path.parent()?;
        let missing = missing_parts.entry(folder.as_os_str().to_owned()).or_insert_with(|| {
            folder.ancestors().take_while(|it| !it.exists()).last().map(Path::to_owned)
        });
        missing.clone().or_else(|| (!path.is_dir()).then_some(path))
    });
    parts.collect()
}

fn make_links<'a>(folder: &Path, targets: impl Iterator<Item = &'a PathBuf>) -> io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir(folder)?;
    for (index, target) in targets.enumerate() {
        let link = folder.join(index.to_string());
        // Wine reports success and makes no link.
        symlink(target, &link).and_then(|()| link.symlink_metadata())?;
    }
    // Cargo counts the folder's own time too.
    open_folder(folder)?.set_modified(UNIX_EPOCH + LONG_AGO)
}

#[cfg(unix)]
use std::{fs::File, os::unix::fs::symlink};

#[cfg(unix)]
fn open_folder(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

#[cfg(windows)]
use std::os::windows::fs::{OpenOptionsExt, symlink_file as symlink};

#[cfg(windows)]
fn open_folder(folder: &Path) -> io::Result<fs::File> {
    const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    let mut options = fs::OpenOptions::new();
    options.access_mode(FILE_WRITE_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder)
}

/// Cargo scans a folder to any depth, so one that holds the crate or `OUT_DIR` changes in every build.
fn watch_parents(missing: &BTreeSet<PathBuf>, root: &Path, out_dir: &Path) -> Result<()> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let (real_root, real_out_dir) = (real(root), real(out_dir));
    let parents: BTreeSet<_> = missing.iter().filter_map(|path| path.parent()).collect();
    for folder in parents {
        let real_folder = real(folder);
        if !real_root.starts_with(&real_folder) && !real_out_dir.starts_with(&real_folder) {
            cargo::watch_path(folder)?;
        } else {
            cargo::warn(&format!(
                "a new header in `{}` would go unnoticed, since no symbolic link can be made in OUT_DIR. \
                 Keep the kernels and their include folders below the crate's root, or on Windows turn \
                 on Developer Mode",
                cargo::portable(folder)?
            ));
        }
    }
    Ok(())
}
