//! Where the headers that came with a compiler are.

use std::path::{Path, PathBuf};

/// A toolkit and CUDA 13's wheels have one folder; CUDA 12's wheels have one each.
const LAYOUTS: [&str; 5] =
    ["include", "include/cccl", "cuda_runtime/include", "cuda_cccl/include", "cuda_nvcc/include"];

/// These tell the toolkit's headers from the other `include` folders that may be near.
const MARKERS: [&str; 3] = ["cuda_fp16.h", "nv/target", "crt/host_defines.h"];

/// The folders of headers that were installed along with a library.
pub(super) fn include_folders(library: &Path) -> Vec<PathBuf> {
    // Conda links to the library from outside the toolkit's tree.
    let real = library.canonicalize().unwrap_or_default();
    // It is in `lib`, or one deeper, as in `bin/x64` and `cuda_nvrtc/lib`.
    let roots = [library, &real].into_iter().flat_map(|file| file.ancestors().skip(2).take(2));
    let mut found = roots.map(|root| {
        let folders = LAYOUTS.iter().map(|layout| root.join(layout));
        folders.filter(|folder| MARKERS.iter().any(|name| folder.join(name).is_file())).collect()
    });
    found.find(|folders: &Vec<_>| !folders.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_found_in_each_kind_of_installation() {
        let cases: [(_, &[_], &[_]); 4] = [
            (
                "lib64/it",
                &["include/cuda_fp16.h", "include/cccl/nv/target"],
                &["include", "include/cccl"],
            ),
            ("bin/x64/it", &["include/cuda_fp16.h"], &["include"]),
            (
                "cuda_nvrtc/lib/it",
                &[
                    "cuda_nvrtc/include/nvrtc.h",
                    "cuda_runtime/include/cuda_fp16.h",
                    "cuda_cccl/include/nv/target",
                ],
                &["cuda_runtime/include", "cuda_cccl/include"],
            ),
            ("usr/lib/it", &["usr/include/stdio.h"], &[]),
        ];
        for (library, files, folders) in cases {
            let root = tempfile::tempdir().unwrap();
            for file in files.iter().map(|file| root.path().join(file)) {
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, "").unwrap();
            }
            let folders: Vec<_> = folders.iter().map(|folder| root.path().join(folder)).collect();
            assert_eq!(include_folders(&root.path().join(library)), folders);
        }
    }
}
