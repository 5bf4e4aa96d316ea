//! Where installations keep their libraries.

use std::path::{Path, PathBuf};

/// The operating system whose file names and folder layouts a search uses.
///
/// This is a value rather than a `cfg`, so that tests on one platform cover the other's search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    Unix,
    Windows,
}

impl Platform {
    pub(crate) const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Unix };

    /// The library folders of a toolkit or a conda prefix. NVVM has a folder of its own.
    fn toolkit_layouts(self) -> &'static [&'static str] {
        match self {
            Self::Unix => &["", "lib64", "lib", "nvvm/lib64"],
            Self::Windows => &[
                "",
                "bin/x64",
                "bin",
                "nvvm/bin/x64",
                "nvvm/bin",
                "Library/bin/x64",
                "Library/bin",
                "Library/nvvm/bin/x64",
                "Library/nvvm/bin",
            ],
        }
    }

    /// The folders that wheels are unpacked into.
    fn site_layouts(self) -> &'static [&'static str] {
        match self {
            Self::Unix => &[
                "",
                "lib/python*/site-packages",
                "lib/python*/dist-packages",
                "lib64/python*/site-packages",
            ],
            Self::Windows => &["", "Lib/site-packages"],
        }
    }

    /// The library folders of wheels. CUDA 13's wheels share `nvidia/cu13`; CUDA 12's have a folder
    /// each.
    fn wheel_layouts(self) -> &'static [&'static str] {
        match self {
            Self::Unix => &["nvidia/*/lib", "nvidia/cuda_nvcc/nvvm/lib64"],
            Self::Windows => &["nvidia/*/bin/x86_64", "nvidia/*/bin", "nvidia/cuda_nvcc/nvvm/bin"],
        }
    }

    /// Where WSL, Jetson, container runtimes, NixOS and distributions put the driver.
    pub(crate) fn driver_folders(self) -> &'static [&'static str] {
        match self {
            Self::Unix => &[
                "/usr/lib/wsl/lib",
                "/usr/lib/aarch64-linux-gnu/nvidia",
                "/usr/lib/aarch64-linux-gnu/tegra",
                "/usr/local/nvidia/lib64",
                "/run/opengl-driver/lib",
            ],
            Self::Windows => &[],
        }
    }

    fn is_library(self, file_name: &str) -> bool {
        match self {
            Self::Unix => file_name.ends_with(".so") || file_name.contains(".so."),
            Self::Windows => file_name.to_ascii_lowercase().ends_with(".dll"),
        }
    }
}

/// The folders under an installation's root that may hold libraries, best first.
pub(crate) fn library_folders(platform: Platform, root: &Path) -> Vec<PathBuf> {
    let mut folders = expand_all(root, platform.toolkit_layouts());
    for site in expand_all(root, platform.site_layouts()) {
        folders.extend(expand_all(&site, platform.wheel_layouts()));
    }
    folders
}

/// The `nvidia` folders of the wheels under an installation's root.
pub(crate) fn wheel_roots(platform: Platform, root: &Path) -> Vec<PathBuf> {
    let sites = expand_all(root, platform.site_layouts());
    sites.iter().flat_map(|site| expand(site, "nvidia")).collect()
}

pub(crate) fn holds_libraries(platform: Platform, root: &Path) -> bool {
    library_folders(platform, root)
        .iter()
        .flat_map(|folder| names_in(folder))
        .any(|name| platform.is_library(&name))
}

/// The root from which [`library_folders`] reaches the libraries installed along with `file`.
pub(crate) fn installation_of(file: &Path) -> PathBuf {
    let folder = file.parent().unwrap_or(file);
    let wheels = folder.ancestors().skip(2).take(2).find(|above| above.ends_with("nvidia"));
    wheels.and_then(Path::parent).unwrap_or(folder).to_owned()
}

/// The major of the toolkit that a file is in, if its folders tell: `cuda-13.0`, `v13.0` or a
/// wheel's.
pub(crate) fn major_of(file: &Path) -> Option<u32> {
    let resolved = file.canonicalize().ok()?;
    // `targets/x86_64-linux/lib` is the deepest that a toolkit keeps a library.
    resolved.ancestors().skip(1).take(4).find_map(|folder| {
        let name = folder.file_name()?.to_str()?;
        let number = |prefix| name.strip_prefix(prefix)?.split('.').next()?.parse().ok();
        match folder.parent()?.file_name()?.to_str()? {
            "nvidia" if folder.join("include").is_dir() => number("cu").or(Some(12)),
            "nvidia" => number("cu"),
            "CUDA" => number("v"),
            _ => number("cuda-"),
        }
    })
}

fn expand_all(root: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    patterns.iter().flat_map(|pattern| expand(root, pattern)).collect()
}

/// The folders under `root` that match `pattern`, newest version first. A part may end in `*`.
pub(crate) fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        found = found.iter().flat_map(|folder| matching_children(folder, part)).collect();
    }
    found.retain(|folder| folder.is_dir());
    found
}

fn matching_children(folder: &Path, part: &str) -> Vec<PathBuf> {
    let Some(prefix) = part.strip_suffix('*') else {
        return vec![folder.join(part)];
    };
    let mut names: Vec<_> = names_in(folder).filter(|name| name.starts_with(prefix)).collect();
    // Newest first. Of two versions, the longer name is the newer: 13.10 is newer than 13.9.
    names.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
    names.iter().map(|name| folder.join(name)).collect()
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
