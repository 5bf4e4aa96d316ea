//! Edits to the checkout, made all together or not at all.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs, io};

use anyhow::{Context, Result};

use crate::process;
use crate::workspace::Workspace;

/// Text by path, with `/` between folders.
pub type Files = BTreeMap<String, String>;

/// A file's bytes, or `None` if it does not exist.
type Contents = Option<Vec<u8>>;

/// The files that differ from the tree: what each is, and what it is to be.
#[derive(Debug, Default)]
pub struct Changes(BTreeMap<String, (Contents, Contents)>);

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Changes a file that people edit too, and keeps its line ends and byte order mark.
    pub fn edit(&mut self, workspace: &Workspace, path: &str, text: &str) -> Result<()> {
        let old = fs::read_to_string(workspace.path(path)).unwrap_or_default();
        let mark = if old.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let line_end = if old.contains("\r\n") { "\r\n" } else { "\n" };
        self.set(workspace, path, Some((mark.to_owned() + &text.replace('\n', line_end)).into()))
    }

    /// Makes `files` all that a folder holds.
    pub fn replace_folder(
        &mut self,
        workspace: &Workspace,
        folder: &str,
        files: BTreeMap<String, impl Into<Vec<u8>>>,
    ) -> Result<()> {
        for path in list(&workspace.path(folder))?.iter().filter(|path| !files.contains_key(*path))
        {
            self.set(workspace, &format!("{folder}/{path}"), None)?;
        }
        files.into_iter().try_for_each(|(path, new)| {
            self.set(workspace, &format!("{folder}/{path}"), Some(new.into()))
        })
    }

    fn set(&mut self, workspace: &Workspace, path: &str, new: Contents) -> Result<()> {
        let old = match fs::read(workspace.path(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.with_context(|| format!("could not read {path}"))?),
        };
        if old == new {
            self.0.remove(path);
        } else {
            self.0.insert(path.to_owned(), (old, new));
        }
        Ok(())
    }

    pub fn apply(&self, workspace: &Workspace) -> Result<()> {
        let written = self.0.iter().try_for_each(|(path, (_, new))| {
            put(&workspace.path(path), new).with_context(|| format!("could not write {path}"))
        });
        written.inspect_err(|_| self.undo(workspace))
    }

    /// Applies them, and has Cargo.lock follow any manifest among them.
    pub fn apply_with_lock(&self, workspace: &Workspace) -> Result<()> {
        self.apply(workspace)?;
        let manifests = self.0.keys().any(|path| path.ends_with("Cargo.toml"));
        if manifests && workspace.path("Cargo.lock").exists() {
            process::output(workspace.cargo().args(["update", "--workspace", "--offline"]))
                .inspect_err(|_| self.undo(workspace))
                .context("Cargo does not accept the result, so nothing was changed")?;
        }
        Ok(())
    }

    fn undo(&self, workspace: &Workspace) {
        for (path, (old, _)) in &self.0 {
            let file = workspace.path(path);
            if fs::read(&file).ok() != *old
                && let Err(error) = put(&file, old)
            {
                eprintln!("could not restore {path}: {error}");
            }
        }
    }
}

/// The files under a folder, by their path in it.
pub fn list(folder: &Path) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    if folder.exists() {
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                paths.push(entry.path().strip_prefix(folder)?.to_string_lossy().replace('\\', "/"));
            }
        }
    }
    Ok(paths)
}

/// The bytes of the files under a folder, by their path in it.
pub fn contents(folder: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let read = |path: String| Ok((path.clone(), fs::read(folder.join(path))?));
    list(folder)?.into_iter().map(read).collect()
}

fn put(file: &Path, contents: &Contents) -> io::Result<()> {
    let Some(bytes) = contents else {
        fs::remove_file(file)?;
        // Stops at the first folder that still holds something.
        let _ = file.ancestors().skip(1).try_for_each(fs::remove_dir);
        return Ok(());
    };
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file, bytes)
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.0.iter().map(|(path, change)| match change {
            (None, _) => format!("  new      {path}"),
            (_, None) => format!("  removed  {path}"),
            _ => format!("  changed  {path}"),
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
