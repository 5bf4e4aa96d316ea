//! The search for headers, on made-up installations.

use super::*;

/// Makes the files, and gives the include folders for NVRTC 12 at `library`.
///
/// `link -> target` is a link. A folder's `cuda_fp16.h` comes with a header that states its major,
/// which is 13 if the path says so.
fn folders(library: &str, installations: &[&str], files: &[&str]) -> Vec<String> {
    let temporary = tempfile::tempdir().unwrap();
    let root = temporary.path().canonicalize().unwrap();
    for entry in files {
        let (name, target) = entry.split_once(" -> ").map_or((*entry, None), |(a, b)| (a, Some(b)));
        let file = root.join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        match target {
            #[cfg(unix)]
            Some(target) => std::os::unix::fs::symlink(root.join(target), &file).unwrap(),
            _ => std::fs::write(&file, "").unwrap(),
        }
        if file.ends_with(RUNTIME_MARKER) {
            let text = format!(
                "#define CUDART_VERSION  {}090\n",
                if name.contains("13") { 13 } else { 12 }
            );
            std::fs::write(file.with_file_name("cuda_runtime_api.h"), text).unwrap();
        }
    }
    let installations = installations.iter().map(|folder| root.join(folder)).collect();
    let found = Toolkit::new(&root.join(library), 12, installations).include_folders();
    let show =
        |folder: &PathBuf| folder.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/");
    found.iter().map(show).collect()
}

#[test]
fn headers_are_found_beside_the_compiler() {
    let toolkit = ["t/include/cuda_fp16.h", "t/include/cccl/nv/target"];
    assert_eq!(folders("t/lib64/it", &[], &toolkit), ["t/include", "t/include/cccl"]);
    assert_eq!(folders("t/bin/x64/it", &[], &toolkit), ["t/include", "t/include/cccl"]);
    let wheels = [
        "cuda_nvrtc/include/nvrtc.h",
        "cuda_runtime/include/cuda_fp16.h",
        "cuda_cccl/include/nv/target",
        "cuda_nvcc/include/crt/mma.h",
        "cu13/include/curand_kernel.h",
    ];
    assert_eq!(
        folders("cuda_nvrtc/lib/it", &[], &wheels),
        ["cuda_runtime/include", "cuda_cccl/include", "cuda_nvcc/include"]
    );
    assert_eq!(folders("usr/lib/it", &[], &["usr/include/stdio.h"]), [""; 0]);
}

#[test]
#[cfg(unix)]
fn headers_are_found_through_the_links_of_conda_debian_and_nix() {
    let conda = [
        "env/include/nv/target",
        "env/targets/t/include/cuda_fp16.h",
        "env/targets/t/lib/it.9",
        "env/lib/it -> env/targets/t/lib/it.9",
    ];
    assert_eq!(folders("env/lib/it", &[], &conda), ["env/include", "env/targets/t/include"]);
    let debian = ["usr/include/cuda_fp16.h", "usr/lib/x86_64-linux-gnu/it", "lib -> usr/lib"];
    assert_eq!(folders("lib/x86_64-linux-gnu/it", &[], &debian), ["usr/include"]);
    let nix = [
        "store/a-nvrtc/lib/it",
        "store/b-cudart/include/cuda_fp16.h",
        "store/c-cccl/include/nv/target",
    ];
    assert_eq!(
        folders("store/a-nvrtc/lib/it", &["store/b-cudart", "store/c-cccl"], &nix),
        ["store/b-cudart/include", "store/c-cccl/include"]
    );
}

#[test]
fn another_majors_headers_are_the_last_resort() {
    let files = ["v13/include/cuda_fp16.h", "v13/include/crt/mma.h", "v12/include/cuda_fp16.h"];
    assert_eq!(folders("a/b/lib/it", &["v13", "v12"], &files), ["v12/include"]);
    assert_eq!(folders("a/b/lib/it", &["v13"], &files), ["v13/include"]);
}
