//! Keeps a library with the libraries of its own CUDA major.
//!
//! A *sibling* is another library that it asks for by name, as cuSOLVER does for cuSPARSE. A *part*
//! is a further file of the library itself, such as `libcudnn_graph.so.9`. For either, the system's
//! loader takes a file of that name that the process has open, and failing that prefers
//! `LD_LIBRARY_PATH` to the library's own folder. So the right files are opened first, by their paths.

use std::path::{Path, PathBuf};

use crate::folders::{self, Platform};
use crate::os::{self, Handle};
use crate::search::{self, Environment};
use crate::{Library, Reason, Spec, built_for, open};

/// Checks that the library at `path` can be used in this process, and opens its siblings and parts.
///
/// They close again with the handles, which the caller keeps if it takes the library.
pub(crate) fn prepare(spec: &Spec, path: &Path) -> Result<Vec<Handle>, Reason> {
    let parts = spec.parts(Platform::HOST).iter().map(|name| path.with_file_name(name));
    let parts: Vec<_> = parts.collect();
    if let Some(first) = parts.first().filter(|first| !first.is_file()) {
        return Err(Reason::Unusable(format!("lacks its part {}", first.display())));
    }
    check_build(spec, path, parts.first())?;

    let mut handles = Vec::new();
    for sibling in spec.needs {
        handles.extend(
            open_sibling(sibling, path)
                .map_err(|why| Reason::LacksSibling(format!("needs {sibling}, which {why}")))?,
        );
    }
    for sibling in spec.may_open {
        handles.extend(open_sibling(sibling, path).into_iter().flatten());
    }
    // Which parts there are depends on the release. The library reports one that it misses.
    handles.extend(parts.iter().filter_map(|part| open::open_file(part).ok()));
    Ok(handles)
}

/// Refuses a file of another major, and one that could not be used beside what the process has open.
fn check_build(spec: &Spec, path: &Path, first_part: Option<&PathBuf>) -> Result<(), Reason> {
    let (Some(evidence), Some(major)) = (spec.evidence, spec.major) else { return Ok(()) };
    if let Some(found) = built_for::other_major(first_part.map_or(path, |it| it), evidence, major) {
        return Err(Reason::WrongMajor(found));
    }
    let obstacle = match first_part {
        // All copies of the library would share the parts of whichever asked for them first.
        Some(part) => other_copy_open(path).or_else(|| other_copy_open(part)),
        // A second copy's calls of its own functions go to the first, if that is open globally as
        // PyTorch's are.
        None => other_copy_open(path)
            .filter(|open| built_for::other_major(open, evidence, major).is_some()),
    };
    obstacle.map_or(Ok(()), |open| Err(Reason::OtherBuildOpen(open)))
}

/// Another file of the same name that the process has open.
fn other_copy_open(file: &Path) -> Option<PathBuf> {
    let open = os::path_of(os::open_loaded(file.file_name()?.to_str()?).ok()?).1?;
    (open.canonicalize().ok() != file.canonicalize().ok()).then_some(open)
}

/// Opens a sibling of the library at `path`, or ends the sentence "it needs the sibling, which".
fn open_sibling(sibling: &Library, path: &Path) -> Result<Vec<Handle>, String> {
    let root = folders::installation_of(path);
    let mut why = None;
    for candidate in search::for_sibling(&sibling.spec, &root, &Environment::host(None)) {
        match open::open(&sibling.spec, &candidate) {
            Ok(loaded) => return Ok(loaded.into_handles()),
            Err(attempt) if attempt.reason.is_mismatch() => _ = why.get_or_insert(attempt),
            Err(_) => {}
        }
    }
    Err(why.map_or("was not found".to_owned(), |attempt| format!("is unusable: {attempt}")))
}
