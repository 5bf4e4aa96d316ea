//! Giving NVRTC, from memory, the user's headers that it would misread or pass over.
//!
//! NVRTC refuses a file that starts with a byte-order mark, and prefers a standard header in memory
//! to the user's file of that name. A header in memory is matched by the name in the `#include`,
//! and one name can mean different files in different folders. So such an `#include` is rewritten
//! to the file's whole path. The file that holds it must then come from memory too, under its
//! own path, and so on up to the source. No line moves, and other files are left alone.
//!
//! The files of an early libcu++ include each other by names such as `"cmath"`, for which NVRTC would
//! take our standard headers. Beside such a libcu++, ours get other names, and the user's `#include`s
//! are rewritten to those.
//!
//! On Windows, NVRTC reads paths in the system's code page, and misses a text in memory whose name
//! is not ASCII. So there a file with such a path comes from memory too, and all names are escaped.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::standard::{self, Dialect};
use super::{Text, as_nvcc_reads, real_path};

/// No `#include` of the user's starts so. An absolute path would put the working directory into
/// `__FILE__`, and so into the code.
const FROM_HERE: &str = "././.";

/// What goes before the name of a standard header that an early libcu++ has a file of.
const RENAMED: &str = "__cuda_core/std/";

/// The source or one of the user's headers.
struct File {
    /// The name of a file on disk is its path, with [`FROM_HERE`] before one that is relative.
    text: Text,
    folder: PathBuf,
    is_in_memory: bool,
    includes: Vec<Include>,
    includers: Vec<usize>,
}

/// An `#include` of a file on disk.
struct Include {
    /// Where the name is in the includer's bytes, with its quotes or brackets.
    span: Range<usize>,
    file: usize,
    /// Whether a standard header in memory has that name.
    is_shadowed: bool,
}

/// The texts to give NVRTC, the source first. `given` is the source and the user's headers in
/// memory, and `folders` are the user's include folders, beside the `toolkit`'s.
pub(in crate::compile) fn texts(
    given: &[Text],
    folders: &[PathBuf],
    toolkit: &[PathBuf],
    dialect: Dialect,
) -> Vec<Text> {
    let own_names: HashSet<_> = given.iter().skip(1).map(|header| &*header.name).collect();
    let is_users = |name: &str| {
        own_names.contains(name.as_bytes())
            || folders.iter().any(|folder| folder.join(name).is_file())
    };
    let standard: Vec<_> = standard::all(dialect).filter(|(name, _)| !is_users(name)).collect();
    let standard_names: HashSet<_> = standard.iter().map(|(name, _)| *name).collect();
    let has_rival = toolkit.iter().any(|folder| has_early_libcudacxx(folder));
    let is_renamed = |name: &str| has_rival && !name.contains('.') && standard_names.contains(name);
    let rename =
        |name: &str| if is_renamed(name) { format!("{RENAMED}{name}") } else { name.into() };

    let mut files = read_all(given, folders, &own_names, &standard_names);
    for file in files.iter_mut().filter(|_| has_rival) {
        let includes = plain_includes(&file.text.bytes);
        file.is_in_memory |= includes.iter().any(|(_, name, _)| is_renamed(name));
    }
    let mut pending: Vec<_> = (0..files.len()).filter(|&index| files[index].is_in_memory).collect();
    while let Some(index) = pending.pop() {
        for includer in std::mem::take(&mut files[index].includers) {
            files[includer].is_in_memory = true;
            pending.push(includer);
        }
    }
    let users = files.iter().filter(|file| file.is_in_memory).map(|file| rewritten(file, &files));
    let users = users.map(|text| if has_rival { with_includes(text, rename) } else { text });
    let users = users.map(|text| if cfg!(windows) { with_ascii_names(text) } else { text });
    let standard = standard.iter().map(|(name, text)| Text::new(&rename(name), text.as_bytes()));
    users.chain(standard).collect()
}

/// Whether a folder has a libcu++ that includes its own files by relative names, as CUDA 12.4's does.
fn has_early_libcudacxx(folder: &Path) -> bool {
    let header = fs::read_to_string(folder.join("cuda/std/type_traits"));
    header.is_ok_and(|text| text.contains("#include \"detail/"))
}

/// The given texts, and then each file that they reach outside the toolkit.
fn read_all(
    given: &[Text],
    folders: &[PathBuf],
    own_names: &HashSet<&[u8]>,
    standard_names: &HashSet<&str>,
) -> Vec<File> {
    let in_memory = |text: &Text| File::new(text.clone(), text.folder(), true);
    let mut files: Vec<_> = given.iter().map(in_memory).collect();
    let mut by_real_path = HashMap::new();
    let mut includer = 0;
    while includer < files.len() {
        for (span, name, is_quoted) in plain_includes(&files[includer].text.bytes) {
            let beside = is_quoted.then_some(&files[includer].folder);
            let mut paths = beside.into_iter().chain(folders).map(|folder| folder.join(&name));
            let path = paths.find(|path| !own_names.contains(name.as_bytes()) && path.is_file());
            let Some((real, path)) = path.and_then(|path| Some((real_path(&path).ok()?, path)))
            else {
                continue;
            };
            let known = by_real_path.entry(real).or_insert_with(|| {
                files.push(File::read(&path)?);
                Some(files.len() - 1)
            });
            let Some(file) = *known else { continue };
            let is_shadowed = standard_names.contains(&*name);
            files[file].includers.push(includer);
            files[includer].is_in_memory |= is_shadowed;
            files[includer].includes.push(Include { span, file, is_shadowed });
        }
        includer += 1;
    }
    files
}

impl File {
    fn new(text: Text, folder: PathBuf, is_in_memory: bool) -> Self {
        Self { text, folder, is_in_memory, includes: Vec::new(), includers: Vec::new() }
    }

    /// `None` leaves it to NVRTC, which reports a file that it needs and cannot read.
    fn read(path: &Path) -> Option<Self> {
        let name = Path::new(FROM_HERE).join(path.strip_prefix(".").unwrap_or(path));
        let name = name.as_os_str().as_encoded_bytes().to_vec();
        if name.contains(&b'"') || name.contains(&b'\n') {
            return None;
        }
        let saved = fs::read(path).ok()?;
        let bytes = as_nvcc_reads(&saved).into_owned();
        let would_be_misread = bytes != saved || cfg!(windows) && !name.is_ascii();
        Some(Self::new(Text { name, bytes }, path.parent()?.to_owned(), would_be_misread))
    }
}

fn rewritten(file: &File, files: &[File]) -> Text {
    let (mut bytes, mut copied) = (Vec::new(), 0);
    for Include { span, file: included, is_shadowed } in &file.includes {
        if *is_shadowed || files[*included].is_in_memory {
            bytes.extend(&file.text.bytes[copied..span.start]);
            bytes.extend([b"\"", &*files[*included].text.name, b"\""].concat());
            copied = span.end;
        }
    }
    bytes.extend(&file.text.bytes[copied..]);
    Text { name: file.text.name.clone(), bytes }
}

/// The same text, with `%E9` for each `é` in its own name and in the names that it includes.
fn with_ascii_names(text: Text) -> Text {
    let spell = |c: char| if c.is_ascii() { c.into() } else { format!("%{:X}", c as u32) };
    let escape = |name: &str| name.chars().map(spell).collect::<String>();
    let name = escape(&text.name()).into();
    with_includes(Text { name, ..text }, escape)
}

/// The same text, with `rename` applied to each name that it includes.
fn with_includes(mut text: Text, rename: impl Fn(&str) -> String) -> Text {
    for (span, name, _) in plain_includes(&text.bytes).into_iter().rev() {
        text.bytes.splice(span.start + 1..span.end - 1, rename(&name).into_bytes());
    }
    text
}

/// For each line that is an `#include` of a literal name: the span of the name, the name, and
/// whether it is in quotes.
fn plain_includes(bytes: &[u8]) -> Vec<(Range<usize>, String, bool)> {
    let mut line_end = 0;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let includes = lines.filter_map(|line| {
        line_end += line.len();
        let directive = line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start();
        let operand = directive.strip_prefix(b"include")?.trim_ascii_start();
        let (close, rest) = match operand.split_first()? {
            (b'"', rest) => (b'"', rest),
            (b'<', rest) => (b'>', rest),
            _ => return None,
        };
        let name = str::from_utf8(&rest[..rest.iter().position(|byte| *byte == close)?]).ok()?;
        let start = line_end - operand.len();
        Some((start..start + name.len() + 2, name.to_owned(), close == b'"'))
    });
    includes.collect()
}
