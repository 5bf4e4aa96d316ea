//! Finding NVRTC, its headers and the device runtime, wherever they were installed.

/// Layouts made of links to the files of real wheels.
mod real_libraries {
    use std::env;
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use cuda_core::{Arch, Cache, ErrorKind, ImageKind, Linker, Program};

    use crate::support::sources::*;
    use crate::support::*;

    const SOURCE: &str = "#include <stdint.h>\n#include <cuda_fp16.h>\n#include <type_traits>\n\
        __device__ uint32_t answer = std::is_class<__half>::value * __CUDACC_VER_MAJOR__;";

    /// The newest major in the build.
    const MAJOR: u64 = if cfg!(feature = "cuda-13") { 13 } else { 12 };

    /// The pinned wheels of that major, as `pip install --target` leaves them.
    fn wheels() -> PathBuf {
        let has = |folder: &PathBuf| {
            folder.join(if MAJOR == 13 { "nvidia/cu13" } else { "nvidia/cuda_nvrtc" }).exists()
        };
        // A child has this variable too, and may have lost `CUDA_LOADER_PATH`.
        let folders = env::var_os("TEST_WHEELS").or(env::var_os("CUDA_LOADER_PATH")).unwrap();
        env::split_paths(&folders).find(has).unwrap()
    }

    /// Links into `to` each entry of the wheels' folders of one kind, such as `lib`, that `wanted` takes.
    fn link_all(kind: &str, to: &Path, wanted: impl Fn(&str) -> bool) {
        fs::create_dir_all(to).unwrap();
        for wheel in wheels().join("nvidia").read_dir().unwrap() {
            for entry in wheel.unwrap().path().join(kind).read_dir().into_iter().flatten() {
                let (from, name) = entry.map(|entry| (entry.path(), entry.file_name())).unwrap();
                let link = to.join(&name);
                if !wanted(name.to_str().unwrap()) || link.exists() {
                    continue;
                }
                // A soft link to a library would lead the search back to the wheels' headers, and a
                // hard one would change its stamp under the tests of the cache.
                match kind {
                    "lib" => fs::copy(from, link).map(drop),
                    _ => symlink(from, link),
                }
                .unwrap();
            }
        }
    }

    fn link_compilers(to: &Path) {
        link_all("lib", to, |name| {
            name.starts_with("libnvrtc") && !name.contains(".alt.")
                || name.starts_with("libnvJitLink")
        });
    }

    /// Leaves a process no way to find a toolkit but what the test then gives it.
    pub(super) fn forget_installations(command: &mut Command, home: &Path) {
        let variables = "CUDA_LOADER_PATH CUDA_PATH CUDA_HOME VIRTUAL_ENV CONDA_PREFIX PATH PYTHONPATH \
                         PYTHONUSERBASE LD_LIBRARY_PATH XDG_CACHE_HOME CUDA_CORE_CACHE";
        variables.split(' ').for_each(|variable| _ = command.env_remove(variable));
        command.env("HOME", home);
    }

    fn scratch() -> tempfile::TempDir {
        tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
    }

    /// Compiles with standard and toolkit headers, and checks that the result was cached.
    pub(super) fn check_compiles(major: u64) {
        let cache = tempfile::tempdir().unwrap();
        assert_eq!(answer(&Program::new(SOURCE).cache(Cache::in_folder(cache.path()))), major);
        assert_eq!(cached_results(cache.path()), 1);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_and_its_headers_are_found_in_each_layout() {
        let root = scratch();
        let prepare = |layout: &&str, command: &mut Command| {
            let at = |path: &str| root.path().join(layout).join(path);
            forget_installations(command, &at("home"));
            command.env("TEST_WHEELS", wheels());
            let link_wheels = |prefix: &str| {
                let site = at(prefix).join("lib/python3.12/site-packages");
                fs::create_dir_all(&site).unwrap();
                symlink(wheels().join("nvidia"), site.join("nvidia")).unwrap();
            };
            match *layout {
                "pip --user" => link_wheels("home/.local"),
                "virtualenv on PATH" => {
                    link_wheels("venv");
                    write(&at("venv"), "bin/python3", "");
                    command.env("PATH", at("venv/bin"));
                }
                "pip --target" => _ = command.env("PYTHONPATH", wheels()),
                "Debian and Ubuntu" => {
                    link_compilers(&at("usr/lib/x86_64-linux-gnu"));
                    link_all("include", &at("usr/include"), |_| true);
                    write(&at("usr/include"), "stdint.h", "#error the host's header");
                    write(
                        &at("usr/include"),
                        "pthread.h",
                        "/* Keep the\n   #include's in order. */",
                    );
                    symlink("usr/lib", at("lib")).unwrap();
                    command.env("LD_LIBRARY_PATH", at("lib/x86_64-linux-gnu"));
                }
                "NixOS" => {
                    link_compilers(&at("store/a-cuda_nvrtc-lib/lib"));
                    link_all("include", &at("store/b-cuda-merged/include"), |_| true);
                    command.env("LD_LIBRARY_PATH", at("store/a-cuda_nvrtc-lib/lib"));
                    command.env("CUDA_PATH", at("store/b-cuda-merged"));
                }
                _ => unreachable!(),
            }
        };
        let layouts =
            ["pip --user", "virtualenv on PATH", "pip --target", "Debian and Ubuntu", "NixOS"];
        fake_driver::isolate(&layouts, prepare, |_| check_compiles(MAJOR));
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn a_part_that_is_not_installed_is_named() {
        let root = scratch();
        let prepare = |(): &(), command: &mut Command| {
            link_compilers(&root.path().join("a/b/lib"));
            link_all("include", &root.path().join("a/b/include"), |name| name != "crt");
            forget_installations(command, root.path());
            command.env("CUDA_LOADER_PATH", root.path().join("a/b"));
        };
        fake_driver::isolate(&[()], prepare, |()| {
            let error = error_of(ptx(&Program::new("#include <mma.h>")), ErrorKind::Compilation)
                .to_string();
            let extra = if MAJOR == 12 { "nvcc" } else { "crt" };
            let advice = format!(
                "it comes with `pip install \"cuda-toolkit[{extra}]=={MAJOR}.*\"`, with conda's `cuda-crt`"
            );
            assert!(
                error.contains("the header crt/mma.h is in none of") && error.contains(&advice),
                "{error}"
            );

            let source = "__global__ void child() {} __global__ void k() { child<<<1, 1>>>(); }";
            let cubin =
                Program::new(source).relocatable(true).compile(ImageKind::Cubin, Arch::new(9, 0));
            let linked = Linker::new().image(&cubin.unwrap()).link(Arch::new(9, 0));
            let error = error_of(linked, ErrorKind::Unavailable).to_string();
            assert!(
                error.starts_with("a kernel that launches kernels needs libcudadevrt.a, which"),
                "{error}"
            );
        });
    }
}

mod real_installations {
    use std::env;
    use std::path::PathBuf;
    use std::process::Command;

    use super::real_libraries::{check_compiles, forget_installations};

    /// `TEST_INSTALLATIONS` has a conda prefix and a virtualenv of each major, with that in its name.
    #[test]
    #[ignore = "needs conda-forge's and pip's installations"]
    fn what_conda_and_pip_install_is_found() {
        let home = tempfile::tempdir().unwrap();
        let major_of = |root: &PathBuf| {
            if root.file_name().unwrap().to_str().unwrap().contains("-12.") { 12 } else { 13 }
        };
        let mut roots: Vec<_> =
            env::split_paths(&env::var_os("TEST_INSTALLATIONS").unwrap()).collect();
        roots.retain(|root| {
            [(12, cfg!(feature = "cuda-12")), (13, cfg!(feature = "cuda-13"))]
                .contains(&(major_of(root), true))
        });
        assert_ne!(roots.len(), 0);
        let prepare = |root: &PathBuf, command: &mut Command| {
            forget_installations(command, home.path());
            match root.join("conda-meta").exists() {
                true => command.env("CONDA_PREFIX", root),
                false => command.env("PATH", root.join("bin")),
            };
        };
        fake_driver::isolate(&roots, prepare, |root| check_compiles(major_of(root)));
    }
}
