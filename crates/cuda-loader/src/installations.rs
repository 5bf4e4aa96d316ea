//! The installations that the environment leads to: toolkits, conda prefixes and Python environments.

use std::env::split_paths;
use std::path::{Path, PathBuf};

use crate::folders::{self, Platform};
use crate::search::Environment;

/// The variables that name a toolkit.
const TOOLKIT_VARIABLES: [&str; 2] = ["CUDA_PATH", "CUDA_HOME"];

/// The variables that name an installation, in the order that they are searched.
pub(crate) const VARIABLES: [&str; 4] =
    [TOOLKIT_VARIABLES[0], TOOLKIT_VARIABLES[1], "VIRTUAL_ENV", "CONDA_PREFIX"];

/// The folders that may hold parts of a CUDA toolkit, best first, for finding its other files.
///
/// Each is the root of a toolkit or a prefix, or the `nvidia` folder of pip's wheels, and may be of
/// another major. They are those that libraries are looked for in. Once a search path is set, they
/// are only its folders, `CUDA_PATH` and `CUDA_HOME`.
pub fn installations(major: u32) -> Vec<PathBuf> {
    Environment::host(None).installations(major)
}

impl Environment<'_> {
    pub(crate) fn installations(&self, major: u32) -> Vec<PathBuf> {
        let mut roots = self.explicit.folders.clone();
        if roots.is_empty() {
            roots.extend(VARIABLES.iter().filter_map(|variable| self.path(variable)));
            roots.extend(self.usual_toolkits(major));
            roots.extend(self.unnamed_installations().into_iter().map(|(_, root)| root));
            roots.extend((self.platform == Platform::Unix).then(|| PathBuf::from("/usr")));
        } else {
            roots.extend(TOOLKIT_VARIABLES.iter().filter_map(|variable| self.path(variable)));
        }
        let mut found = Vec::new();
        for root in roots.into_iter().filter(|root| root.is_absolute() && root.is_dir()) {
            if !found.contains(&root) {
                let wheels = folders::wheel_roots(self.platform, &root);
                found.push(root);
                found.extend(wheels);
            }
        }
        found
    }

    /// Where NVIDIA's installers and the distributions put a toolkit.
    pub(crate) fn usual_toolkits(&self, major: u32) -> Vec<PathBuf> {
        match self.platform {
            Platform::Unix => {
                let versioned = format!("cuda-{major}*");
                let mut roots = vec![PathBuf::from("/usr/local/cuda")];
                roots.extend(folders::expand(Path::new("/usr/local"), &versioned));
                roots.push(PathBuf::from("/opt/cuda"));
                roots
            }
            Platform::Windows => {
                let pattern = format!("NVIDIA GPU Computing Toolkit/CUDA/v{major}.*");
                let programs = self.path("ProgramFiles");
                programs.map(|root| folders::expand(&root, &pattern)).unwrap_or_default()
            }
        }
    }

    /// The installations that none of [`VARIABLES`] names, each with what leads to it. They are
    /// where `pip install` and `nvcc` would work in this environment.
    pub(crate) fn unnamed_installations(&self) -> Vec<(&'static str, PathBuf)> {
        let on_path =
            self.paths("PATH").filter_map(|folder| self.installation_with_programs(&folder));
        let mut found: Vec<_> = on_path.map(|root| ("PATH", root)).collect();
        found.extend(self.paths("PYTHONPATH").map(|root| ("PYTHONPATH", root)));
        found.extend(self.user_installations().into_iter().map(|root| ("pip's user folder", root)));
        // Debian's pip installs here, though its Python is in `/usr/bin`.
        found.extend(
            (self.platform == Platform::Unix).then(|| ("a usual place", "/usr/local".into())),
        );
        found.retain(|(_, root)| root.is_absolute() && root.is_dir());
        found
    }

    /// The installation whose Python or nvcc is in this folder.
    fn installation_with_programs(&self, folder: &Path) -> Option<PathBuf> {
        let programs = match self.platform {
            Platform::Unix => ["python3", "nvcc"],
            Platform::Windows => ["python.exe", "nvcc.exe"],
        };
        programs.iter().find(|program| folder.join(program).is_file())?;
        let is_below_root = folder.ends_with("bin") || folder.ends_with("Scripts");
        Some(if is_below_root { folder.parent()? } else { folder }.to_owned())
    }

    /// Where `pip install --user` puts wheels.
    fn user_installations(&self) -> Vec<PathBuf> {
        let named = self.path("PYTHONUSERBASE");
        match self.platform {
            Platform::Unix => {
                named.or_else(|| Some(self.path("HOME")?.join(".local"))).into_iter().collect()
            }
            Platform::Windows => {
                let base = named.or_else(|| Some(self.path("APPDATA")?.join("Python")));
                base.map(|base| folders::expand(&base, "Python*/site-packages")).unwrap_or_default()
            }
        }
    }

    /// The path in a variable, unless that is unset or empty.
    pub(crate) fn path(&self, variable: &str) -> Option<PathBuf> {
        (self.variable)(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    /// The absolute paths in a variable that holds a list.
    pub(crate) fn paths(&self, variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let list = (self.variable)(variable).unwrap_or_default();
        split_paths(&list).filter(|folder| folder.is_absolute()).collect::<Vec<_>>().into_iter()
    }
}
