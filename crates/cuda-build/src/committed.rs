//! Generated files that are kept with the sources, and telling when they are stale.
//!
//! Beside them is `<name>.manifest`, which is text. Its first line is `cuda-build 1`, and its last
//! is `end`. Each other line is a word, a 128-bit XXH3 hash in hexadecimal, and a name, with spaces between:
//!
//! - `settings`: what the build script asked for;
//! - `revision`: the generator's [`REVISION`], in decimal in place of a hash, or 0 if it is absent;
//! - `source`: a file that the kernels were compiled from, by its path from the crate's root;
//! - `absent`: a path at which a header was looked for and there was no file, with `-` for a hash;
//! - `output`: a generated file, by its name.
//!
//! The compiler is not among them, since the machine that checks may have another or none.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{env, fs};

use xxhash_rust::xxh3::xxh3_128;

use crate::absent::AbsentHeaders;
use crate::builder::Plan;
use crate::generate::{MARK, REVISION};
use crate::pipeline::{Files, Generated, Output};
use crate::{Error, Result, cargo};

const FORMAT: &str = "cuda-build 1";
const UPDATE: &str = "CUDA_BUILD_UPDATE";
const CHECK: &str = "CUDA_BUILD_CHECK";

/// The folder of one build's committed files.
pub(crate) struct Committed {
    folder: PathBuf,
    manifest: PathBuf,
    settings: String,
}

/// Committed files that agree with their sources and settings.
struct Recorded {
    generated: Generated,
    /// The paths that they depend on.
    watched: Vec<PathBuf>,
    revision: u32,
}

/// The committed files if they are up to date, and otherwise what `compile` gives.
pub(crate) fn use_or_compile(
    committed: &Committed,
    compile: impl FnOnce() -> Result<Output>,
) -> Result<Generated> {
    let [update, check] = [UPDATE, CHECK].map(|variable| {
        cargo::watch_variable(variable);
        env::var(variable).unwrap_or_default()
    });
    // Naming the package keeps its dependencies' folders, which are Cargo's, from being written.
    let package = cargo::package_name().replace('_', "-");
    if update.split([',', ' ']).any(|name| !name.is_empty() && name.replace('_', "-") == package) {
        let output = compile()?;
        committed.write(&output)?;
        return Ok(output.generated);
    }
    // Nobody can update a crate that Cargo has packaged, so there an earlier revision is no fault, and
    // no header can be new.
    let is_published = Path::new("Cargo.toml.orig").exists();
    let (reason, usable) = match committed.read(is_published) {
        Ok(Recorded { generated, watched, revision }) => {
            watched.iter().try_for_each(cargo::watch_path)?;
            if revision >= REVISION || is_published {
                return Ok(generated);
            }
            ("an earlier cuda-build wrote them".to_owned(), Some(generated))
        }
        Err(reason) => (reason, None),
    };
    let stale = format!(
        "the generated files in {} are stale, since {reason}. Write them again with `{UPDATE}={} cargo check`",
        committed.folder.display(),
        cargo::package_name(),
    );
    if !matches!(check.trim().to_lowercase().as_str(), "" | "0" | "false" | "no" | "off") {
        return Err(Error::new(stale));
    }
    cargo::warn(&stale);
    if let Some(generated) = usable {
        return Ok(generated);
    }
    if committed.manifest.exists() {
        cargo::watch_path(&committed.manifest)?;
    }
    Ok(compile()?.generated)
}

/// On Windows, `is_file` also takes a `VERSION` for the header `version`, which the compiler that
/// wrote the files did not.
fn is_file_spelt_so(path: &Path) -> bool {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let is_it = |entry: fs::DirEntry| Some(&*entry.file_name()) == path.file_name();
    path.is_file() && fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(is_it))
}

impl Committed {
    pub(crate) fn new(folder: String, plan: &Plan) -> Self {
        let mut settings = plan.shared_settings();
        plan.modules.iter().for_each(|module| module.describe(&mut settings));
        let manifest = Path::new(&folder).join(format!("{}.manifest", plan.name));
        Self { folder: folder.into(), manifest, settings: hash(settings.0.as_bytes()) }
    }

    /// The generated files, or else why they are stale.
    fn read(&self, is_published: bool) -> Result<Recorded, String> {
        let read = |path: &Path| {
            fs::read(path).map_err(|error| format!("{} cannot be read ({error})", path.display()))
        };
        let manifest = String::from_utf8_lossy(&as_committed(&read(&self.manifest)?)).into_owned();
        let damaged = || format!("{} is damaged, or of a later format", self.manifest.display());
        let entries = entries(&manifest).ok_or_else(damaged)?;
        let (mut files, mut watched) = (Files::new(), vec![self.manifest.clone()]);
        let (mut revision, mut absent) = (0, AbsentHeaders::default());
        for [word, recorded, name] in entries {
            let path = match word {
                "revision" => {
                    revision = recorded.parse().map_err(|_| damaged())?;
                    continue;
                }
                "settings" if recorded == self.settings => continue,
                "settings" => return Err("the build script's settings have changed".to_owned()),
                "absent" if is_published => continue,
                "absent" if is_file_spelt_so(Path::new(name)) => {
                    return Err(format!("there is a new header, {name}"));
                }
                "absent" => {
                    absent.own.insert(name.to_owned());
                    continue;
                }
                "source" => PathBuf::from(name),
                _ => self.folder.join(name),
            };
            let bytes = read(&path)?;
            if hash(&bytes) != recorded {
                return Err(format!("{} has changed", path.display()));
            }
            if word == "output" {
                files.insert(name.to_owned(), as_committed(&bytes).into_owned());
            }
            watched.push(path);
        }
        Ok(Recorded { generated: Generated { files, absent }, watched, revision })
    }

    /// Refuses to replace a file that was not generated. `old` is the manifest, which a merge may
    /// have damaged.
    fn check_replaceable(&self, files: &Files, old: &str) -> Result<()> {
        let is_listed = |name: &str| {
            let mut outputs =
                old.lines().filter_map(|it| it.strip_prefix("output ")?.split_once(' '));
            outputs.any(|(_, listed)| listed == name)
        };
        let outputs = files.iter().map(|(name, new)| {
            let path = self.folder.join(name);
            let is_generated = fs::read(&path).is_ok_and(|now| match name.ends_with(".rs") {
                true => as_committed(&now).starts_with(MARK.as_bytes()),
                false => is_listed(name) || now == *new,
            });
            (path, is_generated)
        });
        let mut all = outputs.chain([(self.manifest.clone(), old.starts_with("cuda-build "))]);
        match all.find(|(path, is_generated)| !is_generated && path.exists()) {
            Some((path, _)) => Err(Error::new(format!(
                "{} would be replaced, but cuda-build did not write it: move it, or give \
                 `Build::committed` a folder of its own",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    fn write(&self, output: &Output) -> Result<()> {
        let sources = output.sources.as_ref().map_err(|file| {
            Error::new(format!(
                "the output of {file} cannot be committed, as nothing could tell when it is stale: \
                 it uses the date or time, or names a header through one of the compiler's macros"
            ))
        })?;
        let Generated { files, absent } = &output.generated;
        fs::create_dir_all(&self.folder).map_err(Error::of_file("make", &self.folder))?;
        let old = fs::read(&self.manifest).unwrap_or_default();
        let old = String::from_utf8_lossy(&as_committed(&old)).into_owned();
        self.check_replaceable(files, &old)?;
        for [word, _, name] in entries(&old).unwrap_or_default() {
            let path = self.folder.join(name);
            if word == "output" && !files.contains_key(name) && path.exists() {
                fs::remove_file(&path).map_err(Error::of_file("remove", &path))?;
            }
        }
        let mut manifest = format!("{FORMAT}\nsettings {} build.rs\n", self.settings);
        manifest += &format!("revision {REVISION} cuda-build\n");
        sources.iter().for_each(|(path, hash)| manifest += &format!("source {hash} {path}\n"));
        absent.own.iter().for_each(|path| manifest += &format!("absent - {path}\n"));
        for (name, bytes) in files {
            manifest += &format!("output {} {name}\n", hash(bytes));
            write_if_changed(&self.folder.join(name), bytes)?;
        }
        manifest += "end\n";
        write_if_changed(&self.manifest, manifest.as_bytes())
    }
}

/// Cargo may be watching a folder above the file, and would run the script again after each write.
fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|now| now == bytes) {
        return Ok(());
    }
    fs::write(path, bytes).map_err(Error::of_file("write", path))
}

/// The word, hash and name on each line of a whole manifest.
fn entries(manifest: &str) -> Option<Vec<[&str; 3]>> {
    let lines: Vec<_> = manifest.trim_end().lines().collect();
    let [FORMAT, body @ .., "end"] = &lines[..] else { return None };
    let entries = body.iter().map(|line| {
        let entry: [&str; 3] = line.splitn(3, ' ').collect::<Vec<_>>().try_into().ok()?;
        match entry {
            ["settings" | "revision" | "source" | "absent", ..] => Some(entry),
            // An output is written and removed by this name, so it must be in the folder.
            ["output", _, name] if Path::new(name).file_name()? == name => Some(entry),
            _ => None,
        }
    });
    entries.collect::<Option<Vec<_>>>().filter(|all| matches!(all[..], [["settings", ..], ..]))
}

/// A hash of a file that neither its line ends nor a byte-order mark changes.
pub(crate) fn hash(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(&as_committed(bytes)))
}

/// Text without what a checkout or an editor on Windows adds. As for Git, a file with a NUL is binary.
fn as_committed(bytes: &[u8]) -> Cow<'_, [u8]> {
    if bytes.contains(&0) {
        return Cow::Borrowed(bytes);
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if !bytes.contains(&b'\r') {
        return Cow::Borrowed(bytes);
    }
    let kept = (0..bytes.len()).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
    kept.map(|at| bytes[at]).collect()
}
