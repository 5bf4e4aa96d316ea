//! Finding libraries through the real dynamic loader.

#![cfg(any(target_os = "linux", windows))]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cuda_loader::{DRIVER, Error};
use fake_driver::{LOADER_PATH, Shim, isolate};

/// Where a test's files are, in the test's own process.
fn scratch() -> PathBuf {
    env::var_os("TEST_SCRATCH").unwrap().into()
}

/// Runs `body` in a process that has none of the variables that the search reads.
fn on_a_bare_machine<T: std::fmt::Debug>(
    cases: &[T],
    prepare: impl Fn(&T, &Path, &mut Command),
    body: impl FnOnce(&T),
) {
    let mut folders = Vec::new();
    let set_up = |case: &T, command: &mut Command| {
        // Under Wine, that folder has no drive until it is made absolute.
        let parent = std::path::absolute(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let folder = tempfile::tempdir_in(parent).unwrap();
        for name in [
            LOADER_PATH,
            "LD_LIBRARY_PATH",
            "CUDA_PATH",
            "CUDA_HOME",
            "VIRTUAL_ENV",
            "CONDA_PREFIX",
        ] {
            command.env_remove(name);
        }
        prepare(case, folder.path(), command.env("TEST_SCRATCH", folder.path()));
        folders.push(folder);
    };
    isolate(cases, set_up, body);
}

#[test]
#[cfg(unix)]
fn a_driver_with_only_its_versioned_name_is_found_on_the_systems_path() {
    let prepare = |(): &(), folder: &Path, command: &mut Command| {
        Shim::Idle.write_to(folder);
        command.env("LD_LIBRARY_PATH", folder);
    };
    on_a_bare_machine(&[()], prepare, |()| {
        assert_eq!(DRIVER.load().unwrap().path(), scratch().join("libcuda.so.1"))
    });
}

#[test]
fn a_driver_that_the_process_already_has_is_shared() {
    on_a_bare_machine(
        &[()],
        |(), _, _| (),
        |()| {
            let file = Shim::Idle.write_to(&scratch().join("nowhere usual"));
            // SAFETY: the shim has no initializers.
            let _open = unsafe { libloading::Library::new(&file) }.unwrap();
            assert_eq!(DRIVER.load().unwrap().path(), file);
        },
    );
}

#[test]
fn the_call_wins_over_the_variable_and_comes_only_once() {
    on_a_bare_machine(
        &[()],
        |(), _, command| _ = command.env(LOADER_PATH, "/no/such/folder"),
        |()| {
            let file = Shim::Idle.write_to(&scratch());
            cuda_loader::set_search_path([scratch()]).unwrap();
            assert_eq!(DRIVER.load().unwrap().path(), file);
            assert!(matches!(
                cuda_loader::set_search_path(["/"]),
                Err(Error::SearchPathFixed { .. })
            ));
        },
    );
}

#[test]
#[cfg(unix)]
fn the_working_directory_is_not_searched_even_through_an_empty_entry() {
    let prepare = |path: &&str, folder: &Path, command: &mut Command| {
        Shim::Idle.write_to(folder);
        command.current_dir(folder).env("LD_LIBRARY_PATH", path);
    };
    on_a_bare_machine(&[":/opt/x", "/opt/x:", "./"], prepare, |_| match DRIVER.load() {
        Err(Error::NotFound { attempts, .. }) => {
            assert_eq!(attempts[1].reason(), &cuda_loader::Reason::WorkingDirectory)
        }
        other => assert!(other.unwrap().path().is_absolute()),
    });
}

mod no_driver {
    use super::*;

    /// Windows itself would look in both.
    #[test]
    #[cfg(windows)]
    #[ignore = "needs a machine with no driver"]
    fn a_driver_in_the_working_directory_or_on_the_path_is_not_taken() {
        let prepare = |(): &(), folder: &Path, command: &mut Command| {
            Shim::Idle.write_to(folder);
            command.current_dir(folder).env("PATH", folder);
        };
        on_a_bare_machine(&[()], prepare, |()| {
            let Err(Error::NotFound { attempts, .. }) = DRIVER.load() else { panic!("it loaded") };
            assert_eq!(attempts.len(), 2);
            // SAFETY: the shim has no initializers.
            unsafe { libloading::Library::new("nvcuda.dll") }.unwrap();
        });
    }

    #[test]
    #[cfg(unix)]
    #[ignore = "needs a machine with no driver"]
    fn the_stub_is_called_the_stub_and_given_by_its_path() {
        let prepare = |(): &(), folder: &Path, command: &mut Command| {
            fs::rename(Shim::Stub.write_to(folder), folder.join("libcuda.so")).unwrap();
            command.env("LD_LIBRARY_PATH", folder);
        };
        on_a_bare_machine(&[()], prepare, |()| {
            let line = format!(
                "\n  {}/libcuda.so (the system's library path): this is the toolkit's stub, which is only for linking; \
                 take its folder off the library path\n",
                scratch().display()
            );
            let error = DRIVER.load().unwrap_err().to_string();
            assert!(error.contains(&line), "{error}");
        });
    }
}

mod real_libraries {
    use cuda_sys_13::nvrtc::*;

    use super::*;

    /// Compiles a kernel, and gives the status and the log.
    fn compile() -> (nvrtcResult, String) {
        let (mut program, mut log, null) = (std::ptr::null_mut(), [0_u8; 4096], std::ptr::null());
        // SAFETY: the texts are C strings, and the log is far shorter than its buffer.
        unsafe {
            nvrtcCreateProgram(
                &mut program,
                c"__global__ void k() {}".as_ptr(),
                c"k.cu".as_ptr(),
                0,
                null,
                null,
            );
            let status = nvrtcCompileProgram(program, 0, null);
            nvrtcGetProgramLog(program, log.as_mut_ptr().cast());
            (status, String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned())
        }
    }

    /// NVRTC 13.0 and its builtins, its folder in its wheel, and NVRTC 12's name.
    const NAMES: ([&str; 2], &str, &str) = if cfg!(windows) {
        (
            ["nvrtc64_130_0.dll", "nvrtc-builtins64_130.dll"],
            "nvidia/cu13/bin/x86_64",
            "nvrtc64_120_0.dll",
        )
    } else {
        (["libnvrtc.so.13", "libnvrtc-builtins.so.13.0"], "nvidia/cu13/lib", "libnvrtc.so.12")
    };

    /// Variables that lead to an installation, each with NVRTC's folder under it.
    const LAYOUTS: &[(&str, &str)] = if cfg!(windows) {
        &[
            ("VIRTUAL_ENV", "Lib/site-packages/nvidia/cu13/bin/x86_64"),
            ("CONDA_PREFIX", "Library/bin/x64"),
            ("CUDA_PATH", "bin/x64"),
            // Windows sets each new process's `ProgramFiles` from this.
            ("ProgramW6432", "NVIDIA GPU Computing Toolkit/CUDA/v13.0/bin/x64"),
            ("PATH", ""),
        ]
    } else {
        &[("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib"), ("CONDA_PREFIX", "lib")]
    };

    /// NVRTC 13.0 is the release that cannot find its builtins by itself.
    fn install(files: &[&str], folder: &Path) {
        let ([_, builtins], in_wheel, _) = NAMES;
        let wheels = env::var_os("TEST_NVRTCS").unwrap();
        let mut libraries = env::split_paths(&wheels).map(|wheel| wheel.join(in_wheel));
        let library = libraries.find(|library| library.join(builtins).exists()).unwrap();
        fs::create_dir_all(folder).unwrap();
        files.iter().for_each(|file| _ = fs::copy(library.join(file), folder.join(file)).unwrap());
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_in_each_kind_of_installation_compiles_or_names_its_missing_builtins() {
        let (both, ..) = &NAMES;
        let whole = LAYOUTS.iter().map(|layout| (*layout, &both[..]));
        let cases: Vec<_> = whole.chain([(LAYOUTS[0], &both[..1])]).collect();
        let prepare = |((variable, layout), files): &((&str, &str), &[&str]),
                       folder: &Path,
                       command: &mut Command| {
            install(files, &folder.join(layout));
            command.env(variable, folder);
        };
        on_a_bare_machine(&cases, prepare, |((_, layout), files)| {
            assert_eq!(LIBRARY.load().unwrap().path(), scratch().join(layout).join(both[0]));
            let (status, log) = compile();
            if files.len() == 2 {
                assert_eq!((status, &*log), (nvrtcResult::NVRTC_SUCCESS, ""));
            } else {
                assert!(log.contains(both[1]), "{status:?}: {log}");
            }
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_library_of_another_major_under_the_wanted_name_is_turned_down() {
        let ([name_of_13, _], _, name_of_12) = NAMES;
        let prepare = |(): &(), folder: &Path, command: &mut Command| {
            install(&[name_of_13], folder);
            fs::rename(folder.join(name_of_13), folder.join(name_of_12)).unwrap();
            command.env(LOADER_PATH, folder);
        };
        on_a_bare_machine(&[()], prepare, |()| {
            let error = cuda_sys_12::nvrtc::LIBRARY.load().unwrap_err().to_string();
            let line = format!("{name_of_12} (CUDA_LOADER_PATH): is from CUDA 13.0\n");
            assert!(error.contains(&line), "{error}");
        });
    }
}
