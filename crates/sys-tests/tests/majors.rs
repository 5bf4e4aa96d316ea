//! A library is loaded only from its own CUDA major, with the siblings of that major.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cuda_loader::Library;
use fake_driver::{LOADER_PATH, isolate};
use libloading::os::unix::{Library as Open, RTLD_GLOBAL, RTLD_NOW};

/// The libraries of a major whose file names do not show that major, and the pip package of each.
fn libraries(major: u32) -> [(&'static Library, String); 7] {
    macro_rules! of {
        ($sys:ident) => {{
            use $sys::*;
            [
                &cusolver::LIBRARY,
                &cufft::LIBRARY,
                &cusparse::LIBRARY,
                &curand::LIBRARY,
                &cufile::LIBRARY,
                &cudnn::LIBRARY,
                &nccl::LIBRARY,
            ]
        }};
    }
    let (libraries, suffix) =
        if major == 12 { (of!(cuda_sys_12), "-cu12") } else { (of!(cuda_sys_13), "") };
    libraries.map(|library| {
        let name = library.to_string().split(' ').next().unwrap().to_lowercase();
        let suffix = match &*name {
            "cudnn" | "nccl" => &format!("-cu{major}"),
            _ => suffix,
        };
        (library, format!("pip install \"nvidia-{name}{suffix}=="))
    })
}

fn other(major: u32) -> u32 {
    if major == 12 { 13 } else { 12 }
}

/// The files under `folder` that this process has mapped.
fn mapped_from(folder: &Path) -> Vec<PathBuf> {
    let (maps, folder) = (fs::read_to_string("/proc/self/maps"), folder.canonicalize().unwrap());
    let maps = maps.unwrap();
    let files = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let mut files: Vec<_> = files.filter(|file| file.starts_with(&folder)).collect();
    files.dedup();
    files
}

/// Opens a library as PyTorch does, for good.
fn open_globally(file: &Path) {
    // SAFETY: it is one of NVIDIA's libraries, or a stand-in with no initializers.
    std::mem::forget(unsafe { Open::open(Some(file), RTLD_NOW | RTLD_GLOBAL) }.unwrap());
}

#[track_caller]
fn assert_fails_with(library: &'static Library, parts: &[&str]) {
    let error = library.load().unwrap_err().to_string();
    parts.iter().for_each(|part| assert!(error.contains(part), "{part:?} is not in: {error}"));
}

/// Leaves a process nothing to find but what the test names.
fn bare(command: &mut Command) -> &mut Command {
    for name in [LOADER_PATH, "LD_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME", "VIRTUAL_ENV"] {
        command.env_remove(name);
    }
    command.env_remove("CONDA_PREFIX").env_remove("PYTHONPATH").env("PATH", "/nowhere")
}

/// With stand-ins that have the names, dependencies and telling text of NVIDIA's files.
mod stand_ins {
    use super::*;

    fn build(folder: &Path, name: &str, source: &str, needs: &[&str]) {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("source.c"), source).unwrap();
        let mut cc = Command::new(env::var_os("TEST_CC").unwrap_or("cc".into()));
        cc.current_dir(folder).args(["-shared", "-fPIC", "source.c", "-o", name]);
        cc.args([&format!("-Wl,-soname,{name}"), "-Wl,--no-as-needed,-z,lazy"]).args(needs);
        assert!(cc.status().unwrap().success());
    }

    /// Installs cuSOLVER and cuDNN with their siblings, each answering with its major.
    fn install(folder: &Path, major: u32) {
        let newer = if major == 13 { "cuMemDiscardAndPrefetchBatchAsync" } else { "" };
        let runtime =
            format!("const char runtime[] = \"cuGraphicsMapResources cuStreamGetId {newer}\";");
        let answer = |function| format!("{runtime} int {function}(void) {{ return {major}; }}");
        let siblings = ["nvJitLink", "cublasLt", "cublas"].map(|it| format!("lib{it}.so.{major}"));
        siblings
            .iter()
            .for_each(|name| build(folder, name, "int sibling(void) { return 0; }", &[]));
        build(folder, "libcusparse.so.12", &answer("sparse"), &[]);
        build(folder, "libcudnn_graph.so.9", &answer("graph"), &[]);
        let solver = "int sparse(void), sibling(void);
            int cusolverGetVersion(int *version) { *version = sparse(); return sibling(); }";
        let name = format!("libcusolver.so.{}", major - 1);
        build(folder, &name, solver, &["libcusparse.so.12", &siblings[0]]);
        let dnn = "int graph(void); long cudnnGetCudartVersion(void) { return graph() * 1000; }";
        build(folder, "libcudnn.so.9", dnn, &["libcudnn_graph.so.9"]);
    }

    /// Runs `body` for each major, with it and the other installed in folders of those numbers.
    fn with_both(prepare: impl Fn(&Path, u32, &mut Command), body: impl FnOnce(&Path, u32)) {
        let mut root = None;
        let set_up = |major: &u32, command: &mut Command| {
            let root = root.get_or_insert_with(|| {
                let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
                [12, 13].into_iter().for_each(|major| install(&folder(root.path(), major), major));
                root
            });
            prepare(root.path(), *major, bare(command).env("TEST_ROOT", root.path()));
        };
        let root = || PathBuf::from(env::var_os("TEST_ROOT").unwrap());
        isolate(&[12, 13], set_up, |major| body(&root(), *major));
    }

    fn folder(root: &Path, major: u32) -> PathBuf {
        root.join(major.to_string())
    }

    #[test]
    fn the_other_major_is_passed_over_on_the_system_s_path_and_never_opened() {
        let prepare = |root: &Path, major, command: &mut Command| {
            let path = env::join_paths([folder(root, other(major)), folder(root, major)]);
            command.env("LD_LIBRARY_PATH", path.unwrap());
        };
        with_both(prepare, |root, major| {
            let mut of_sibling = 0;
            // SAFETY: it writes one number.
            unsafe {
                match major {
                    12 => _ = cuda_sys_12::cusolver::cusolverGetVersion(&mut of_sibling),
                    _ => _ = cuda_sys_13::cusolver::cusolverGetVersion(&mut of_sibling),
                }
            }
            assert_eq!(of_sibling.cast_unsigned(), major);
            let [.., (cudnn, _), _] = libraries(major);
            assert_eq!(cudnn.load().unwrap().version().unwrap().major(), major);
            assert_eq!(mapped_from(&folder(root, other(major))), [] as [PathBuf; 0]);
        });
    }

    #[test]
    fn with_only_the_other_major_the_error_names_it_and_the_package() {
        let prepare = |root: &Path, major, command: &mut Command| {
            command.env(LOADER_PATH, folder(root, other(major)));
        };
        with_both(prepare, |_, major| {
            let found = format!("(CUDA_LOADER_PATH): is built for CUDA {}\n", other(major));
            let [_, _, cusparse, _, _, cudnn, _] = libraries(major);
            for (library, command) in [cusparse, cudnn] {
                assert_fails_with(library, &[&found, &command]);
            }
        });
    }

    #[test]
    fn a_build_that_the_process_has_open_rules_out_the_other_major_and_what_needs_it() {
        let prepare = |root: &Path, major, command: &mut Command| {
            command
                .env("CUDA_HOME", folder(root, major))
                .env("CONDA_PREFIX", folder(root, other(major)));
        };
        with_both(prepare, |root, major| {
            let open = folder(root, other(major)).join("libcusparse.so.12");
            open_globally(&open);
            let beside =
                format!("cannot be used beside {}, which this process has open", open.display());
            let [(cusolver, _), _, (cusparse, _), ..] = libraries(major);
            assert_fails_with(cusparse, &[&beside]);
            assert_fails_with(
                cusolver,
                &[&format!("needs cuSPARSE for CUDA {major}, which is unusable")],
            );
            let [(cusolver, _), _, (cusparse, _), ..] = libraries(other(major));
            assert_eq!(cusparse.load().unwrap().path(), open);
            assert_eq!(cusolver.load().unwrap().path().parent(), open.parent());
        });
    }

    #[test]
    fn a_sibling_that_is_missing_or_too_old_is_an_error_at_once() {
        let prepare = |root: &Path, major, command: &mut Command| {
            let folder = folder(root, major);
            match major {
                12 => fs::remove_file(folder.join("libcublas.so.12")).unwrap(),
                _ => build(&folder, "libnvJitLink.so.13", "", &[]),
            }
            command.env(LOADER_PATH, folder);
        };
        with_both(prepare, |_, major| {
            let [(cusolver, command), ..] = libraries(major);
            match major {
                12 => assert_fails_with(
                    cusolver,
                    &["cuBLAS for CUDA 12, which was not found", &command],
                ),
                _ => assert_fails_with(cusolver, &["undefined symbol: sibling"]),
            }
        });
    }
}

mod large_libraries {
    use super::*;

    /// The installation of a major. The process of a case has `TEST_FOLDERS` for it.
    fn folder(major: u32) -> PathBuf {
        let all = env::var_os("TEST_FOLDERS").or_else(|| env::var_os(LOADER_PATH)).unwrap();
        let name = format!("libraries-{major}.");
        let is_it = |it: &PathBuf| it.file_name().unwrap().to_str().unwrap().starts_with(&name);
        env::split_paths(&all).find(is_it).unwrap()
    }

    /// The folders that hold an installation's libraries, in pip's layout or conda's.
    fn library_folders(major: u32) -> Vec<PathBuf> {
        let wheels = fs::read_dir(folder(major).join("nvidia")).into_iter().flatten();
        let roots = wheels.map(|wheel| wheel.unwrap().path()).chain([folder(major)]);
        roots.map(|root| root.join("lib")).filter(|folder| folder.is_dir()).collect()
    }

    fn for_each_major(prepare: impl Fn(u32, &mut Command), body: impl FnOnce(u32)) {
        let set_up = |major: &u32, command: &mut Command| {
            prepare(*major, bare(command).env("TEST_FOLDERS", env::var_os(LOADER_PATH).unwrap()));
        };
        isolate(&[12, 13], set_up, |major| body(*major));
    }

    fn assert_all_are_their_own(major: u32) {
        for (library, _) in libraries(major) {
            let loaded = library.load().unwrap_or_else(|error| panic!("{error}"));
            assert!(loaded.path().starts_with(folder(major)), "{loaded}");
        }
        let is_nvidia_s = |file: &&PathBuf| {
            let name = file.file_name().unwrap().to_str().unwrap();
            ["libcu", "libnv", "libnccl"].iter().any(|start| name.starts_with(start))
        };
        let strays = mapped_from(&folder(other(major)));
        assert_eq!(strays.iter().find(is_nvidia_s), None);
    }

    #[test]
    #[ignore = "needs the large libraries"]
    fn each_is_its_own_with_the_other_major_first_in_the_search_path() {
        let prepare = |major, command: &mut Command| {
            let path = env::join_paths([folder(other(major)), folder(major)]);
            command.env(LOADER_PATH, path.unwrap());
        };
        for_each_major(prepare, assert_all_are_their_own);
    }

    #[test]
    #[ignore = "needs the large libraries"]
    fn each_is_its_own_with_the_other_major_on_the_system_s_path() {
        let prepare = |major, command: &mut Command| {
            let path = env::join_paths(library_folders(other(major)));
            command.env("LD_LIBRARY_PATH", path.unwrap()).env("PYTHONPATH", folder(major));
        };
        for_each_major(prepare, assert_all_are_their_own);
    }

    #[test]
    #[ignore = "needs the large libraries"]
    fn the_other_major_alone_is_an_error_with_the_command_that_installs_this_one() {
        let prepare =
            |major, command: &mut Command| _ = command.env(LOADER_PATH, folder(other(major)));
        for_each_major(prepare, |major| {
            let found = format!("is built for CUDA {}\n", other(major));
            for (library, command) in &libraries(major)[2..] {
                assert_fails_with(library, &[&found, command]);
            }
            assert_eq!(mapped_from(&folder(other(major))), [] as [PathBuf; 0]);
        });
    }

    #[test]
    #[ignore = "needs the large libraries"]
    fn builds_that_the_process_has_open_serve_only_their_own_major() {
        let prepare =
            |major, command: &mut Command| _ = command.env("VIRTUAL_ENV", folder(other(major)));
        for_each_major(prepare, |major| {
            let folders = library_folders(major);
            for name in ["cusparse.so.12", "curand.so.10", "cufile.so.0", "cudnn.so.9", "nccl.so.2"]
            {
                let mut files = folders.iter().map(|folder| folder.join(format!("lib{name}")));
                open_globally(&files.find(|file| file.exists()).unwrap());
            }
            let [(cusolver, _), _, same_names @ ..] = libraries(other(major));
            assert_fails_with(cusolver, &["needs cuSPARSE"]);
            for (library, _) in same_names {
                assert_fails_with(library, &["which this process has open"]);
            }
            for (library, _) in &libraries(major)[2..] {
                assert!(library.load().unwrap().path().starts_with(folder(major)), "{library}");
            }
        });
    }
}
