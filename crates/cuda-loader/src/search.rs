//! The order in which places are tried.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::folders::{self, Platform};
use crate::search_path::SearchPath;
use crate::{Attempt, Reason, Spec, installations, prediction};

/// Everything outside the file system that a search depends on.
pub(crate) struct Environment<'a> {
    pub(crate) platform: Platform,
    pub(crate) explicit: &'a SearchPath,
    pub(crate) variable: &'a dyn Fn(&str) -> Option<OsString>,
    /// The installation that this major's first compiler library was loaded from.
    pub(crate) compiler_root: Option<&'a Path>,
}

impl<'a> Environment<'a> {
    /// The environment of this process.
    pub(crate) fn host(compiler_root: Option<&'a Path>) -> Self {
        Self {
            platform: Platform::HOST,
            explicit: SearchPath::current(),
            variable: &|name| std::env::var_os(name),
            compiler_root,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A library of this name that the process already has open.
    Loaded(&'static str),
    /// This name, wherever the system's loader finds it.
    System(&'static str),
    File(PathBuf),
    /// A place that can be rejected without opening anything.
    Rejected(PathBuf, Reason),
}

/// One place to try for a library.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Candidate {
    /// Why the place is searched, as error messages show it: `CUDA_HOME`, for example.
    pub(crate) origin: &'static str,
    pub(crate) source: Source,
}

impl Candidate {
    pub(crate) fn reject(&self, place: PathBuf, reason: Reason) -> Attempt {
        Attempt { place, origin: self.origin, reason }
    }
}

/// The places to try for a library, in order.
pub(crate) fn candidates(spec: &Spec, env: &Environment<'_>) -> Vec<Candidate> {
    let mut search = Search::new(spec, env);
    if search.reject_bad_explicit_folders() {
        return search.found;
    }
    if let Some(root) = env.compiler_root {
        search.add_installation("beside the compiler already in use", root);
        // pip's cuFFT and cuSPARSE bring an nvJitLink and no NVRTC, and it may be opened first.
        if !spec.reads_only_source {
            return search.found;
        }
    }
    for root in &env.explicit.folders {
        search.add_installation(env.explicit.origin, root);
    }
    let has_file = search.found.iter().any(|c| matches!(c.source, Source::File(_)));
    match spec.major {
        None if !has_file => search.add_driver_places(),
        Some(major) if env.explicit.folders.is_empty() => search.add_toolkit_places(major),
        _ => {}
    }
    if !spec.same_name_in_every_major {
        return search.found;
    }
    // Files of another major's toolkit go last. The sort is stable, so the order is otherwise kept.
    search.found.sort_by_cached_key(|candidate| {
        let Source::File(file) = &candidate.source else { return false };
        folders::major_of(file).is_some_and(|major| Some(major) != spec.major)
    });
    search.found
}

/// The places to try for a sibling of a library in the installation `root`, in order.
///
/// The system's loader gives that library the copy that the process has, whatever else is opened.
pub(crate) fn for_sibling(spec: &Spec, root: &Path, env: &Environment<'_>) -> Vec<Candidate> {
    let mut search = Search::new(spec, env);
    search.add_already_loaded();
    search.add_installation("beside the library that needs it", root);
    for Candidate { origin, source } in candidates(spec, env) {
        search.push(origin, source);
    }
    search.found
}

struct Search<'a> {
    files: &'static [&'static str],
    /// Whether each file on the system's path is a candidate of its own, in place of the bare name.
    lists_system_files: bool,
    env: &'a Environment<'a>,
    found: Vec<Candidate>,
}

impl<'a> Search<'a> {
    fn new(spec: &Spec, env: &'a Environment<'a>) -> Self {
        let files = spec.file_names(env.platform);
        Self { files, lists_system_files: spec.needs_preparing(), env, found: Vec::new() }
    }

    fn push(&mut self, origin: &'static str, source: Source) {
        if !self.found.iter().any(|earlier| earlier.source == source) {
            self.found.push(Candidate { origin, source });
        }
    }

    /// Adds a rejection for each explicit folder that is missing or has no libraries, and returns
    /// whether there was any.
    fn reject_bad_explicit_folders(&mut self) -> bool {
        let SearchPath { origin, folders } = self.env.explicit;
        for root in folders {
            if !root.is_dir() {
                self.push(origin, Source::Rejected(root.clone(), Reason::NoSuchFolder));
            } else if !folders::holds_libraries(self.env.platform, root) {
                self.push(origin, Source::Rejected(root.clone(), Reason::NoLibraries));
            }
        }
        !self.found.is_empty()
    }

    /// Adds the places of the driver, and of libraries that are installed with it.
    ///
    /// The driver must match the kernel module, so toolkits and Python environments are left out.
    fn add_driver_places(&mut self) {
        self.add_already_loaded();
        self.add_system_path();
        for folder in self.env.platform.driver_folders() {
            self.add_installation("a usual place", Path::new(folder));
        }
    }

    fn add_toolkit_places(&mut self, major: u32) {
        self.add_already_loaded();
        for variable in installations::VARIABLES {
            match self.env.path(variable) {
                Some(root) if root.is_absolute() => self.add_installation(variable, &root),
                Some(root) => {
                    let reason = Reason::Unusable("is not an absolute path".to_owned());
                    self.push(variable, Source::Rejected(root, reason));
                }
                None => {}
            }
        }
        self.add_system_path();
        if self.env.platform == Platform::Windows {
            for folder in self.env.paths("PATH") {
                self.add_file_in("PATH", &folder);
            }
        }
        for root in self.env.usual_toolkits(major) {
            self.add_installation("a usual place", &root);
        }
        for (origin, root) in self.env.unnamed_installations() {
            self.add_installation(origin, &root);
        }
    }

    fn add_already_loaded(&mut self) {
        if let Some(file) = self.files.first() {
            self.push("already in this process", Source::Loaded(file));
        }
    }

    fn add_system_path(&mut self) {
        const ORIGIN: &str = "the system's library path";
        // `LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/x` can leave an empty entry, which `dlopen` reads as
        // the working directory.
        let searches_working_directory = self.env.path("LD_LIBRARY_PATH").is_some_and(|path| {
            std::env::split_paths(&path).any(|entry| Path::new(".").join(entry) == Path::new("."))
        });
        for file in self.files {
            let in_working_directory = Path::new(".").join(file);
            let listed = self.lists_system_files.then(|| prediction::system_files(file)).flatten();
            let listed = listed.filter(|files| !files.is_empty());
            if let Some(files) = listed {
                files.into_iter().for_each(|file| self.push(ORIGIN, Source::File(file)));
            } else if searches_working_directory && in_working_directory.exists() {
                self.push(ORIGIN, Source::Rejected(in_working_directory, Reason::WorkingDirectory));
            } else {
                self.push(ORIGIN, Source::System(file));
            }
        }
    }

    fn add_installation(&mut self, origin: &'static str, root: &Path) {
        let mut has_file = false;
        for folder in folders::library_folders(self.env.platform, root) {
            has_file |= self.add_file_in(origin, &folder);
        }
        if !has_file {
            let reason = if root.is_dir() { Reason::Absent } else { Reason::NoSuchFolder };
            self.push(origin, Source::Rejected(root.to_owned(), reason));
        }
    }

    /// Adds the folder's best file of the library, and returns whether it has one.
    fn add_file_in(&mut self, origin: &'static str, folder: &Path) -> bool {
        let file = self.files.iter().map(|name| folder.join(name)).find(|file| file.is_file());
        let Some(file) = file else { return false };
        self.push(origin, Source::File(file));
        true
    }
}
