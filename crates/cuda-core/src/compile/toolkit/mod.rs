//! Finding the toolkit's files that are not shared libraries: headers, libdevice and libcudadevrt.
//!
//! pip and conda install a toolkit in parts, which may be in different places. Each part is taken
//! from the first *root* that has it. The roots are the folders above the compiler in use, and then
//! the installations that `cuda-loader` knows of.

#[cfg(test)]
mod tests;

use std::env::consts::ARCH;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::ffi::major::Major;

/// A part of the toolkit that has headers for kernels.
struct Part {
    /// Files that tell its folder from the other `include` folders that may be near.
    markers: &'static [&'static str],
    /// How the names of its headers start.
    prefixes: &'static [&'static str],
    /// Its extra of pip's `cuda-toolkit`, for CUDA 12 and for later majors.
    pip: [&'static str; 2],
    conda: &'static str,
}

/// The more particular prefixes come first.
const PARTS: [Part; 4] = [
    Part { markers: &["crt/mma.h"], prefixes: &["crt/"], pip: ["nvcc", "crt"], conda: "cuda-crt" },
    Part {
        markers: &["nv/target", "cuda/std/cstdint"],
        prefixes: &["nv/", "cuda/", "cub/", "thrust/"],
        pip: ["cccl"; 2],
        conda: "cuda-cccl",
    },
    Part {
        markers: &["curand_kernel.h"],
        prefixes: &["curand"],
        pip: ["curand"; 2],
        conda: "libcurand-dev",
    },
    Part {
        markers: &[RUNTIME_MARKER],
        prefixes: &[
            "cuda_",
            "cuda.h",
            "cuComplex.h",
            "cooperative_groups",
            "mma.h",
            "math_constants.h",
            "vector_",
            "device_",
        ],
        pip: ["cudart"; 2],
        conda: "cuda-cudart-dev",
    },
];

const RUNTIME_MARKER: &str = "cuda_fp16.h";

/// A library is in a root's `lib`, or one deeper, as in `bin/x64` and `cuda_nvrtc/lib`.
const ROOTS_ABOVE_LIBRARY: usize = 2;

/// CUDA 12's wheels have a folder each under `nvidia`. Those of later majors share one.
const WHEELS_OF_12: [&str; 4] = ["cuda_runtime", "cuda_cccl", "cuda_nvcc", "curand"];

/// Where a tree keeps its headers. Conda on Windows keeps libcu++ under `targets`.
const HEADER_LAYOUTS: [&str; 4] =
    ["include", "include/cccl", "include/targets/x64", "include/targets/x64/cccl"];

/// The places where the files that suit one compiler may be.
pub(super) struct Toolkit {
    major: u32,
    /// The roots, best first.
    roots: Vec<PathBuf>,
}

impl Toolkit {
    /// For the compiler or linker whose file is `library`.
    pub(super) fn around(library: &Path, major: Major) -> Self {
        Self::new(library, major.number(), cuda_loader::installations(major.number()))
    }

    fn new(library: &Path, major: u32, installations: Vec<PathBuf>) -> Self {
        // Conda and Nix link to the library from outside the tree that it was installed in.
        let real = library.canonicalize().unwrap_or_default();
        let near = [library, &real]
            .into_iter()
            .flat_map(|file| file.ancestors().skip(2).take(ROOTS_ABOVE_LIBRARY));
        let mut roots = Vec::new();
        for root in near.map(Path::to_owned).chain(installations) {
            if !roots.contains(&root) {
                roots.push(root);
            }
        }
        Self { major, roots }
    }

    /// The folders of headers, in the order to search them.
    pub(super) fn include_folders(&self) -> Vec<PathBuf> {
        let folders = self.supply(|root| self.suits(root));
        // Headers of another major mostly compile, and are better than none.
        match folders.iter().any(|folder| folder.join(RUNTIME_MARKER).is_file()) {
            true => folders,
            false => self.supply(|_| true),
        }
    }

    /// Each folder of an accepted root that has a marker which no earlier folder has.
    fn supply(&self, accepts: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let mut missing: Vec<_> = PARTS.iter().flat_map(|part| part.markers).collect();
        let mut folders = Vec::new();
        for root in &self.roots {
            let mut is_accepted = None;
            for folder in self.header_folders(root) {
                let has = |marker: &&&str| folder.join(marker).is_file();
                if missing.iter().any(has) && *is_accepted.get_or_insert_with(|| accepts(root)) {
                    missing.retain(|marker| !has(marker));
                    folders.push(folder);
                }
            }
        }
        folders
    }

    /// Where the markers would appear, if the parts that `folders` lack were installed with the compiler.
    pub(super) fn absent_markers(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        let is_absent = |marker: &&&str| !folders.iter().any(|it| it.join(marker).is_file());
        let markers: Vec<_> = PARTS.iter().flat_map(|it| it.markers).filter(is_absent).collect();
        let near = self.roots.iter().take(ROOTS_ABOVE_LIBRARY);
        let trees = near.flat_map(|root| self.possible_trees(root));
        let folders = trees.flat_map(|tree| HEADER_LAYOUTS.map(|layout| tree.join(layout)));
        let paths = folders.flat_map(|folder| markers.iter().map(move |it| folder.join(it)));
        // One may be there, and have been passed over as another major's.
        paths.filter(|path| !path.is_file()).collect()
    }

    /// The folders under a root that have an `include` or a `lib` of the toolkit's.
    fn trees(&self, root: &Path) -> Vec<PathBuf> {
        self.possible_trees(root).into_iter().filter(|tree| tree.is_dir()).collect()
    }

    fn possible_trees(&self, root: &Path) -> Vec<PathBuf> {
        let wheels = match self.major {
            12 => WHEELS_OF_12.map(str::to_owned).to_vec(),
            major => vec![format!("cu{major}")],
        };
        let target = if ARCH == "aarch64" { "sbsa" } else { ARCH };
        let conda =
            if cfg!(windows) { "Library".to_owned() } else { format!("targets/{target}-linux") };
        let below = wheels.into_iter().chain([conda]).map(|tree| root.join(tree));
        [root.to_owned()].into_iter().chain(below).collect()
    }

    fn header_folders(&self, root: &Path) -> Vec<PathBuf> {
        let trees = self.trees(root).into_iter();
        let folders = trees.flat_map(|tree| HEADER_LAYOUTS.map(|layout| tree.join(layout)));
        folders.filter(|folder| folder.is_dir()).collect()
    }

    /// Whether a root is not known to be of another major.
    fn suits(&self, root: &Path) -> bool {
        let major = self.header_folders(root).iter().find_map(|folder| major_of_headers(folder));
        major.is_none_or(|major| major == self.major)
    }

    /// The first of these paths that is a file, in a root of this major.
    pub(super) fn find(&self, paths: &[&str]) -> Option<PathBuf> {
        self.roots.iter().find_map(|root| {
            let trees = self.trees(root).into_iter();
            let mut files = trees.flat_map(|tree| paths.iter().map(move |path| tree.join(path)));
            files.find(|file| file.is_file()).filter(|_| self.suits(root))
        })
    }

    /// How to get a header that was not found, if it is of a part that is not installed.
    pub(super) fn how_to_install(&self, header: &str) -> Option<String> {
        let part = PARTS
            .iter()
            .find(|part| part.prefixes.iter().any(|start| header.starts_with(start)))?;
        let folders = self.include_folders();
        let is_found = |marker: &&str| folders.iter().any(|folder| folder.join(marker).is_file());
        let (major, extra) = (self.major, part.pip[usize::from(self.major > 12)]);
        (!part.markers.iter().all(is_found)).then(|| {
            format!(
                "it comes with `pip install \"cuda-toolkit[{extra}]=={major}.*\"`, with conda's `{}`, \
                 or with a CUDA {major} toolkit that CUDA_PATH names",
                part.conda
            )
        })
    }
}

/// The major in `CUDART_VERSION`, which is defined near the top of a long file.
fn major_of_headers(folder: &Path) -> Option<u32> {
    const TOP_BYTES: u64 = 32 << 10;
    let mut top = Vec::new();
    File::open(folder.join("cuda_runtime_api.h"))
        .ok()?
        .take(TOP_BYTES)
        .read_to_end(&mut top)
        .ok()?;
    let top = String::from_utf8_lossy(&top);
    let (_, after) = top.split_once("#define CUDART_VERSION")?;
    Some(after.split_whitespace().next()?.parse::<u32>().ok()? / 1000)
}
