//! The order in which places are tried.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::folders::{self, Platform};
use crate::search_path::SearchPath;
use crate::{Attempt, Reason, Spec};

/// Everything outside the file system that a search depends on.
pub(crate) struct Environment<'a> {
    pub(crate) platform: Platform,
    pub(crate) explicit: &'a SearchPath,
    pub(crate) variable: &'a dyn Fn(&str) -> Option<OsString>,
    /// The installation that this major's first compiler came from.
    pub(crate) compilers: Option<&'a Path>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A library of this name that the process already has open.
    Loaded(&'static str),
    /// This name, wherever the system's loader finds it.
    System(&'static str),
    File(PathBuf),
    /// A place that can be turned down without opening anything.
    Refused(PathBuf, Reason),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Candidate {
    pub(crate) origin: &'static str,
    pub(crate) source: Source,
}

impl Candidate {
    pub(crate) fn refuse(&self, place: PathBuf, reason: Reason) -> Attempt {
        Attempt { place, origin: self.origin, reason }
    }
}

/// The places to try for a library, in order.
pub(crate) fn candidates(spec: &Spec, env: &Environment<'_>) -> Vec<Candidate> {
    let mut search = Search { files: spec.file_names(env.platform), env, found: Vec::new() };
    if search.explicit_is_wrong() {
        return search.found;
    }
    if let Some(root) = env.compilers {
        search.installation("beside the compiler already in use", root);
        return search.found;
    }
    for root in &env.explicit.folders {
        search.installation(env.explicit.origin, root);
    }
    let has_file = search.found.iter().any(|c| matches!(c.source, Source::File(_)));
    match spec.major {
        None if !has_file => search.driver(),
        Some(major) if env.explicit.folders.is_empty() => search.toolkit(major),
        _ => {}
    }
    if !spec.same_name_in_every_major {
        return search.found;
    }
    let (mut own, mut others): (Vec<_>, Vec<_>) = search.found.into_iter().partition(|candidate| {
        let Source::File(file) = &candidate.source else { return true };
        folders::major_of(file).is_none_or(|major| Some(major) == spec.major)
    });
    own.append(&mut others);
    own
}

struct Search<'a> {
    files: &'static [&'static str],
    env: &'a Environment<'a>,
    found: Vec<Candidate>,
}

impl Search<'_> {
    fn push(&mut self, origin: &'static str, source: Source) {
        if !self.found.iter().any(|earlier| earlier.source == source) {
            self.found.push(Candidate { origin, source });
        }
    }

    fn explicit_is_wrong(&mut self) -> bool {
        let SearchPath { origin, folders } = self.env.explicit;
        for root in folders {
            if !root.is_dir() {
                self.push(origin, Source::Refused(root.clone(), Reason::NoSuchFolder));
            } else if !folders::holds_libraries(self.env.platform, root) {
                self.push(origin, Source::Refused(root.clone(), Reason::NoLibraries));
            }
        }
        !self.found.is_empty()
    }

    /// The driver must match the kernel module, so toolkits and environments are not asked for it.
    fn driver(&mut self) {
        self.loaded();
        self.system();
        for folder in self.env.platform.driver_folders() {
            self.installation("a usual place", Path::new(folder));
        }
    }

    fn toolkit(&mut self, major: u32) {
        self.loaded();
        for variable in ["CUDA_PATH", "CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"] {
            match self.path_in(variable) {
                Some(root) if root.is_absolute() => self.installation(variable, &root),
                Some(root) => {
                    let reason = Reason::Unusable("is not an absolute path".to_owned());
                    self.push(variable, Source::Refused(root, reason));
                }
                None => {}
            }
        }
        self.system();
        if self.env.platform == Platform::Windows {
            let path = (self.env.variable)("PATH").unwrap_or_default();
            for folder in std::env::split_paths(&path).filter(|folder| folder.is_absolute()) {
                self.files_in("PATH", &folder);
            }
        }
        for root in self.usual_toolkits(major) {
            self.installation("a usual place", &root);
        }
    }

    fn usual_toolkits(&self, major: u32) -> Vec<PathBuf> {
        match self.env.platform {
            Platform::Unix => {
                let versioned = format!("cuda-{major}*");
                let mut roots = vec![PathBuf::from("/usr/local/cuda")];
                roots.extend(folders::expand(Path::new("/usr/local"), &versioned));
                roots.push(PathBuf::from("/opt/cuda"));
                roots
            }
            Platform::Windows => {
                let pattern = format!("NVIDIA GPU Computing Toolkit/CUDA/v{major}.*");
                let programs = self.path_in("ProgramFiles");
                programs.map(|root| folders::expand(&root, &pattern)).unwrap_or_default()
            }
        }
    }

    fn path_in(&self, variable: &str) -> Option<PathBuf> {
        (self.env.variable)(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    fn loaded(&mut self) {
        if let Some(file) = self.files.first() {
            self.push("already in this process", Source::Loaded(file));
        }
    }

    fn system(&mut self) {
        const ORIGIN: &str = "the system's library path";
        // `LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/x` leaves an empty entry, which means "here".
        let searches_here = self.path_in("LD_LIBRARY_PATH").is_some_and(|path| {
            std::env::split_paths(&path).any(|entry| Path::new(".").join(entry) == Path::new("."))
        });
        for file in self.files {
            let here = Path::new(".").join(file);
            if searches_here && here.exists() {
                self.push(ORIGIN, Source::Refused(here, Reason::WorkingDirectory));
            } else {
                self.push(ORIGIN, Source::System(file));
            }
        }
    }

    fn installation(&mut self, origin: &'static str, root: &Path) {
        let mut any = false;
        for folder in folders::library_folders(self.env.platform, root) {
            any |= self.files_in(origin, &folder);
        }
        if !any {
            let reason = if root.is_dir() { Reason::Absent } else { Reason::NoSuchFolder };
            self.push(origin, Source::Refused(root.to_owned(), reason));
        }
    }

    fn files_in(&mut self, origin: &'static str, folder: &Path) -> bool {
        let file = self.files.iter().map(|name| folder.join(name)).find(|file| file.is_file());
        file.map(|file| self.push(origin, Source::File(file))).is_some()
    }
}
