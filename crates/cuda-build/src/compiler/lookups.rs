//! Working out where nvcc looked for headers, from the files that it says it read.
//!
//! nvcc reads the host's headers too, which `Program::included_files` does not follow. A new file in
//! one of the user's include folders can hide any of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The header that nvcc has the preprocessor read first, which looks in the working directory too.
const IMPLICIT_HEADER: &str = "cuda_runtime.h";

/// The paths with no file at which the headers may have been looked for: in the user's include
/// `folders`, and beside the user's files. `in_memory` are the texts that nvcc got in scratch files.
pub(super) fn absent_headers<'a>(
    read: &[&Path],
    in_memory: impl Iterator<Item = &'a String>,
    folders: &[PathBuf],
) -> BTreeSet<String> {
    let is_own = |file: &Path| file.is_relative() || folders.iter().any(|it| file.starts_with(it));
    let mut names = BTreeSet::from([PathBuf::from(IMPLICIT_HEADER)]);
    names.extend(in_memory.flat_map(|text| header_names(text)).map(|(name, _)| name.into()));
    let mut tried = BTreeSet::from([PathBuf::from(IMPLICIT_HEADER)]);
    let (mut found_beside, mut own_folders) = (BTreeSet::new(), BTreeSet::new());
    for file in read {
        let folder = file.parent().unwrap_or(file);
        own_folders.extend(is_own(file).then_some(folder));
        let bytes = fs::read(file).unwrap_or_default();
        for (name, starts_beside) in header_names(&String::from_utf8_lossy(&bytes)) {
            let beside = folder.join(name);
            if starts_beside && beside.is_file() {
                found_beside.insert(beside);
                continue;
            }
            tried.extend((starts_beside && is_own(file)).then_some(beside));
            names.insert(name.into());
        }
    }
    // The host's headers name those of other systems by absolute paths, which nothing can hide.
    names.retain(|name| name.is_relative());
    let searched = read.iter().copied().filter(|file| !found_beside.contains(*file));
    for (file, name) in names_from_macros(&searched.collect::<Vec<_>>(), &names, folders) {
        let own_folders = own_folders.iter().filter(|_| is_own(file));
        tried.extend(own_folders.map(|folder| folder.join(name)));
        names.insert(name.to_owned());
    }
    tried.extend(folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))));
    let absent = tried.into_iter().filter(|path| !path.is_file());
    absent.filter_map(|path| path.into_os_string().into_string().ok()).collect()
}

/// Each of `files` that no literal name accounts for, with its path from each folder that is known to
/// be searched: those of the user, and those in which a literal name was found.
fn names_from_macros<'a>(
    files: &[&'a Path],
    literal: &BTreeSet<PathBuf>,
    folders: &[PathBuf],
) -> Vec<(&'a Path, &'a Path)> {
    let mut searched: BTreeSet<_> =
        folders.iter().flat_map(|it| [it.clone(), Path::new(".").join(it)]).collect();
    let mut unnamed = Vec::new();
    for &file in files {
        let has_name =
            |folder: &&Path| file.strip_prefix(folder).is_ok_and(|it| literal.contains(it));
        match file.ancestors().filter(has_name).last() {
            Some(folder) => drop(searched.insert(folder.to_owned())),
            None => unnamed.push(file),
        }
    }
    let with_names = |file: &'a Path| {
        let names = searched.iter().filter_map(move |folder| file.strip_prefix(folder).ok());
        names.map(move |name| (file, name))
    };
    unnamed.into_iter().flat_map(with_names).collect()
}

/// The literal names in a text's `#include`s and `__has_include`s, whatever `#if` surrounds them, and
/// whether the search for each starts beside the text.
fn header_names(text: &str) -> Vec<(&str, bool)> {
    let directives = text
        .lines()
        .filter(|line| line.trim_start_matches([' ', '\t', '\u{feff}']).starts_with('#'));
    let operands = directives
        .flat_map(|line| line.match_indices("include").map(|(at, word)| &line[at + word.len()..]));
    let names = operands.filter_map(|operand| {
        let next = operand.strip_prefix("_next");
        let operand = next.unwrap_or(operand).trim_start_matches([' ', '\t', '(']);
        let (name, is_quoted) = match operand.split_at_checked(1)? {
            ("\"", rest) => (rest.split_once('"')?.0, true),
            ("<", rest) => (rest.split_once('>')?.0, false),
            _ => return None,
        };
        Some((name, is_quoted && next.is_none()))
    });
    names.filter(|(name, _)| !name.is_empty()).collect()
}
