use std::fs;

use super::toolkit::{self, generated};
use crate::scratch::{Scratch, assert_has};

const SYS: &str = "crates/cuda-sys-20";

/// Makes a run download, and gives it something to write.
fn with_empty_cache(scratch: &mut Scratch) {
    scratch.variables.push(("XTASK_CACHE_DIR", scratch.path("target/cache").into()));
    fs::remove_file(scratch.path(&format!("{SYS}/src/support.rs"))).unwrap();
}

#[test]
#[ignore = "needs libclang"]
fn check_names_each_changed_missing_and_extra_file_and_regenerating_repairs_them() {
    let scratch = generated();
    let fresh = scratch.files();
    assert_eq!(
        scratch.passes(&["regen-bindings", "--check"]).stdout,
        "Not checked without `--all`: cuBLAS, cuBLASLt, cuRAND, cuFFT, cuSPARSE, cuSOLVER, cuDNN, NCCL.\n\
         The bindings are up to date.\n"
    );
    scratch.replace(&format!("{SYS}/src/driver/calls.rs"), "pub unsafe fn", "damaged {");
    fs::remove_file(scratch.path(&format!("{SYS}/src/nvrtc/enums.rs"))).unwrap();
    scratch.write(&format!("{SYS}/src/own/extra.rs"), "pub fn extra() {}");
    assert_eq!(
        scratch.fails(&["regen-bindings", "--check"]),
        format!(
            "error: the bindings are stale; run `cargo xtask regen-bindings`\n  \
             changed  {SYS}/src/driver/calls.rs\n  new      {SYS}/src/nvrtc/enums.rs\n  \
             removed  {SYS}/src/own/extra.rs\n"
        )
    );
    scratch.passes(&["regen-bindings"]);
    assert_eq!(scratch.files(), fresh);
}

#[test]
#[ignore = "needs libclang"]
fn a_function_declared_only_as_a_versioned_symbol_has_its_public_name() {
    let table = generated().read(&format!("{SYS}/src/nvjitlink/functions.rs"));
    assert!(table.ends_with("ALL: &[&Function] = &[\n    &nvJitLinkCreate,\n];\n"), "{table}");
}

#[test]
#[ignore = "needs libclang"]
fn missing_libclang_gives_the_remedy() {
    let mut scratch = generated();
    with_empty_cache(&mut scratch);
    scratch.variables.push(("LIBCLANG_PATH", scratch.path("docs").into()));
    assert_has(&scratch.fails(&["regen-bindings"]), "`apt-get install libclang-dev`");
}

#[test]
#[ignore = "needs libclang"]
fn a_failed_download_gives_the_remedy() {
    let mut scratch = generated();
    with_empty_cache(&mut scratch);
    scratch.variables.push(("PIP_FIND_LINKS", scratch.path("docs").into()));
    assert_has(
        &scratch.fails(&["regen-bindings"]),
        "could not download made-up-cuda==20.0.0; check that Python 3 with pip 22.2 or later is \
         installed and that pip can reach its package index",
    );
    assert_eq!(fs::read_dir(scratch.path("target/cache")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs libclang"]
fn a_wrong_hash_gives_the_remedy() {
    let mut scratch = generated();
    with_empty_cache(&mut scratch);
    let lock = format!("{SYS}/toolkit.lock");
    let text = scratch.read(&lock);
    scratch.replace(&lock, text.rsplit('"').nth(1).unwrap(), &"0".repeat(64));
    assert_has(
        &scratch.fails(&["regen-bindings"]),
        "made-up-cuda==20.0.0 does not have the hash in toolkit.lock. If that file was edited, restore it",
    );
    assert_eq!(fs::read_dir(scratch.path("target/cache")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs libclang"]
fn a_local_toolkit_gives_the_same_crate_unless_its_minor_is_another() {
    let mut scratch = generated();
    let fresh = scratch.files();
    with_empty_cache(&mut scratch);
    let arguments = ["regen-bindings", "--major", "20", "--toolkit", "target/local toolkit"];
    toolkit::install(1, &scratch.path(arguments[4]));
    assert_has(
        &scratch.fails(&arguments),
        "these headers are from CUDA 20.1, but versions.yml pins 20.0.0",
    );
    toolkit::install(0, &scratch.path(arguments[4]));
    let stderr = scratch.passes(&arguments).stderr;
    assert!(!stderr.contains("made-up-cuda"), "{stderr}");
    assert_eq!(scratch.files(), fresh);
}

#[test]
#[ignore = "needs libclang"]
fn a_crate_whose_version_differs_from_its_headers_does_not_compile() {
    let (scratch, manifest) = (generated(), format!("{SYS}/Cargo.toml"));
    let check = ["check", "--offline", "--all-features", "--package", "cuda-sys-20"];
    scratch.replace(&manifest, "20.0.0", "20.0.7");
    scratch.run(env!("CARGO"), &check, true);
    scratch.replace(&manifest, "20.0.7", "20.1.0");
    let stderr = scratch.run(env!("CARGO"), &check, false).stderr;
    assert_has(&stderr, "this crate's major.minor differs from its CUDA_VERSION");
}

#[test]
#[ignore = "needs libclang"]
fn a_released_crate_that_changes_gets_the_next_patch() {
    let scratch = generated();
    scratch.release(&["cuda-loader", "cuda-sys-20"]);
    scratch.passes(&["regen-bindings", "--check"]);
    for notice in ["One.\n", "Two.\n"] {
        scratch.write("NOTICE", notice);
        scratch.passes(&["regen-bindings"]);
        for file in [&format!("{SYS}/Cargo.toml"), "Cargo.lock"] {
            assert_has(&scratch.read(file), "name = \"cuda-sys-20\"\nversion = \"20.0.1\"");
        }
    }
}

#[test]
#[ignore = "needs libclang"]
fn only_a_check_of_all_downloads_and_compares_the_large_libraries() {
    let mut scratch = generated();
    scratch.variables.push(("XTASK_CACHE_DIR", scratch.path("target/cache").into()));
    scratch.replace(&format!("{SYS}/src/nccl/enums.rs"), "Self(1)", "Self(2)");
    let stderr = scratch.passes(&["regen-bindings", "--check"]).stderr;
    assert_eq!(stderr, "Downloading made-up-cuda==20.0.0\n");
    assert_eq!(
        scratch.fails(&["regen-bindings", "--check", "--all"]),
        format!(
            "Downloading nvidia-cudnn-cu20==9.29.0.40\nDownloading nvidia-nccl-cu20==2.1.0\n\
             error: the bindings are stale; run `cargo xtask regen-bindings`\n  \
             changed  {SYS}/src/nccl/enums.rs\n"
        )
    );
    scratch.replace("versions.yml", "2.1.0", "2.2.0");
    assert_has(&scratch.fails(&["regen-bindings", "--check"]), "toolkit.lock is stale");
}
