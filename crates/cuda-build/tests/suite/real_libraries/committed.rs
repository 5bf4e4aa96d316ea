//! Generated files that are committed.

use std::fs;

use cuda_build::Build;

use crate::script::{Crate, crate_with, files_in};

const UPDATE: &str = "CUDA_BUILD_UPDATE";
const CHECK: &str = "CUDA_BUILD_CHECK";

const SOURCE: &str = "#include \"h.h\"\n__global__ void k(int* x) { *x = N; }\n";

/// A crate whose files have been written for `sm_80`. The script's argument is the architecture.
fn updated_crate() -> Crate {
    let mut krate =
        crate_with(|arch| Build::new().archs([arch]).file("src/k.cu").committed("my files"));
    krate.write("src/k.cu", SOURCE).write("src/h.h", "#define N 1\n");
    krate.set(UPDATE, "my-crate").build("sm_80");
    krate.set(UPDATE, "");
    krate
}

fn stale(reason: &str) -> String {
    format!(
        "the generated files in my files are stale, since {reason}. \
         Write them again with `CUDA_BUILD_UPDATE=my-crate cargo check`"
    )
}

#[test]
#[ignore = "needs NVRTC"]
fn another_checkout_builds_with_no_compiler_whatever_its_line_ends() {
    let krate = updated_crate();
    let mut committed = files_in(&krate.root.join("my files"));
    let mut checkout = Crate::new();
    let paths = committed.keys().map(|name| format!("my files/{name}"));
    for path in paths.chain(["src/k.cu", "src/h.h"].map(String::from)) {
        match String::from_utf8(krate.read(&path)) {
            Ok(text) if !text.contains('\0') => {
                checkout.write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n")))
            }
            _ => checkout.write(&path, krate.read(&path)),
        };
    }
    let run = checkout.hide_compilers().set(CHECK, "1").build("sm_80");
    committed.remove("kernels.manifest");
    assert!(run.files == committed && run.told("warning").is_empty());
    let generated =
        ["my files/kernels.k.sm_80.cubin", "my files/kernels.k.sm_80.ptx", "my files/kernels.rs"];
    assert_eq!(
        run.watched(),
        [&["my files/kernels.manifest", "src/h.h", "src/k.cu"][..], &generated].concat()
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn the_check_names_what_is_stale_and_needs_no_compiler() {
    let mut krate = updated_crate();
    krate.hide_compilers().set(CHECK, "1");
    assert_eq!(krate.run("sm_90").error, stale("the build script's settings have changed"));
    for path in ["src/k.cu", "src/h.h", "my files/kernels.rs", "my files/kernels.k.sm_80.cubin"] {
        let before = krate.read(path);
        let error = krate.write(path, [&before[..], b" "].concat()).run("sm_80").error;
        assert_eq!(error, stale(&format!("{path} has changed")));
        krate.write(path, before);
    }
    let manifest = String::from_utf8(krate.read("my files/kernels.manifest")).unwrap();
    for damaged in [
        manifest.replace("end\n", ""),
        manifest.replace("build 1", "build 2"),
        manifest.replace(" kernels.rs", " ../kernels.rs"),
    ] {
        let error = krate.write("my files/kernels.manifest", damaged).run("sm_80").error;
        assert_eq!(error, stale("my files/kernels.manifest is damaged, or of a later format"));
    }
    krate.write("my files/kernels.manifest", manifest).build("sm_80");
    fs::remove_file(krate.root.join("src/h.h")).unwrap();
    assert_eq!(
        krate.run("sm_80").error,
        stale("src/h.h cannot be read (No such file or directory (os error 2))")
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn stale_files_are_not_used_and_are_replaced_only_when_this_package_is_named() {
    let mut krate = updated_crate();
    krate.write("my files/notes.txt", "mine").write("src/h.h", "#define N 77\n");
    let folder = krate.root.join("my files");
    let before = files_in(&folder);
    let run = krate.set(UPDATE, "another-crate").build("sm_80");
    assert!(run.text("kernels.k.sm_80.ptx").contains(", 77;") && files_in(&folder) == before);
    assert_eq!(run.told("warning"), [stale("src/h.h has changed")]);

    krate.set(UPDATE, "my_crate").build("sm_90a");
    let names: Vec<_> = files_in(&folder).into_keys().collect();
    assert_eq!(names, ["kernels.k.sm_90a.cubin", "kernels.manifest", "kernels.rs", "notes.txt"]);

    let run = krate.set(UPDATE, "").hide_compilers().run("sm_80");
    assert!(run.error.contains("pip install") && run.told("warning").len() == 1, "{}", run.error);
}

#[test]
#[ignore = "needs NVRTC"]
fn files_of_an_earlier_generator_still_build_but_fail_the_check_until_published() {
    let mut krate = updated_crate();
    let manifest = String::from_utf8(krate.read("my files/kernels.manifest")).unwrap();
    let line = manifest.lines().find(|line| line.starts_with("revision ")).unwrap();
    let reason = stale("an earlier cuda-build wrote them");
    krate.write("my files/kernels.manifest", manifest.replace(line, "revision 0 cuda-build"));
    assert_eq!(krate.hide_compilers().build("sm_80").told("warning"), [&reason]);
    assert_eq!(krate.set(CHECK, "1").run("sm_80").error, reason);
    assert_eq!(krate.write("Cargo.toml.orig", "").build("sm_80").told("warning"), [""; 0]);
}

#[test]
#[ignore = "needs NVRTC"]
fn an_update_replaces_only_what_was_generated() {
    let mut krate = crate_with(|_| Build::new().archs(["sm_80"]).file("k.cu").committed("src"));
    krate.set(UPDATE, "my-crate").write("k.cu", SOURCE).write("h.h", "#define N 1\n");
    for name in ["kernels.rs", "kernels.k.sm_80.ptx", "kernels.manifest"] {
        let path = format!("src/{name}");
        assert_eq!(
            krate.write(&path, "mine").run("").error,
            format!(
                "{path} would be replaced, but cuda-build did not write it: move it, or give \
                 `Build::committed` a folder of its own"
            )
        );
        assert_eq!(files_in(&krate.root.join("src")), [(name.into(), b"mine".into())].into());
        fs::remove_file(krate.root.join(path)).unwrap();
    }
    krate.build("");
    let manifest = String::from_utf8(krate.read("src/kernels.manifest")).unwrap();
    krate.write("src/kernels.manifest", manifest.replace("source", "<<<<<<< HEAD\nsource"));
    let run = krate.write("h.h", "#define N 77\n").build("");
    assert_eq!(krate.read("src/kernels.k.sm_80.ptx"), run.files["kernels.k.sm_80.ptx"]);
}
