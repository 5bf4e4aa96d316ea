//! A header that appears where the compiler looked for one and found none.

use std::path::Path;
use std::{env, fs};

use cuda_build::Build;

use crate::script::{Crate, FILL, LOADER_PATH, crate_with, folders, quick};

const SOURCE: &str = "#include \"lib/value.h\"
#if __has_include(\"extra.h\")
#define EXTRA 500
#else
#define EXTRA 100
#endif
__global__ void k(int* x) { *x = VALUE + EXTRA; }
";

/// The source is in the crate's root, beside `target`, and the first include folder does not exist.
pub fn script(variant: &str) -> Build {
    let build = quick().file("k.cu").include_folder("first").include_folder("second");
    if variant == "committed" { build.committed("generated") } else { build }
}

fn write_sources(krate: &Crate) {
    krate.write("k.cu", SOURCE).write("second/lib/value.h", "#define VALUE 1");
}

pub fn assert_cargo_notices_each_new_header(krate: &Crate) {
    write_sources(krate);
    krate.write("old.h", "#define VALUE 3").assert_cargo_rebuilds_to("", 101);
    krate.write("unread.h", "").write("second/unread.h", "").write("src/lib.rs", "// Edited.");
    assert!(!krate.cargo_runs_script(""));
    krate.write("first/lib/value.h", "#define VALUE 2").assert_cargo_rebuilds_to("", 102);
    krate.write("lib/unread.h", "").assert_cargo_rebuilds_to("", 102);
    // A file that is moved keeps a time from before the last build.
    fs::rename(krate.root.join("old.h"), krate.root.join("lib/value.h")).unwrap();
    krate.assert_cargo_rebuilds_to("", 103);
    krate.write("second/extra.h", "").assert_cargo_rebuilds_to("", 503);
    fs::remove_file(krate.root.join("second/extra.h")).unwrap();
    krate.assert_cargo_rebuilds_to("", 103);
}

pub fn assert_check_names_each_new_header(krate: &mut Crate, paths: &[&str]) {
    write_sources(krate);
    krate.set("CUDA_BUILD_UPDATE", "my-crate").build("committed");
    krate.set("CUDA_BUILD_UPDATE", "").set("CUDA_BUILD_CHECK", "1").hide_compilers();
    krate.write("first/lib/unread.h", "").build("committed");
    for path in paths {
        assert_eq!(
            krate.write(path, "").run("committed").error,
            format!(
                "the generated files in generated are stale, since there is a new header, {path}. \
                 Write them again with `CUDA_BUILD_UPDATE=my-crate cargo check`"
            )
        );
        fs::remove_file(krate.root.join(path)).unwrap();
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn cargo_runs_the_script_again_for_a_header_that_hides_another_or_was_tested_for() {
    assert_cargo_notices_each_new_header(&crate_with(script));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_check_fails_for_a_header_that_hides_another_or_was_tested_for() {
    let paths = ["lib/value.h", "first/lib/value.h", "extra.h", "second/extra.h"];
    assert_check_names_each_new_header(&mut crate_with(script), &paths);
}

#[test]
#[ignore = "needs NVRTC"]
fn cargo_notices_a_new_header_while_committed_files_are_used_and_after_the_crate_has_moved() {
    let mut krate = crate_with(script);
    write_sources(&krate);
    krate.set("CUDA_BUILD_UPDATE", "my-crate").assert_cargo_rebuilds_to("committed", 101);
    krate.set("CUDA_BUILD_UPDATE", "").assert_cargo_rebuilds_to("committed", 101);
    let moved = krate.root.with_file_name("moved");
    fs::rename(&krate.root, &moved).unwrap();
    krate.root = moved;
    krate.assert_cargo_rebuilds_to("committed", 101);
    krate.write("extra.h", "").assert_cargo_rebuilds_to("committed", 501);
}

#[test]
#[ignore = "needs NVRTC"]
fn cargo_notices_a_part_of_the_toolkit_that_is_installed_later() {
    let mut krate = crate_with(|_| quick().file("k.cu"));
    let (wheel, toolkit) = (&folders("TEST_NVRTCS")[0], krate.root.join("wheels"));
    let libraries = toolkit.join("nvidia/cuda_nvrtc/lib");
    fs::create_dir_all(&libraries).unwrap();
    for file in fs::read_dir(wheel.join("nvidia/cuda_nvrtc/lib")).unwrap().map(Result::unwrap) {
        std::os::unix::fs::symlink(file.path(), libraries.join(file.file_name())).unwrap();
    }
    let source = SOURCE.replace("\"extra.h\"", "<curand_kernel.h>");
    krate.set(LOADER_PATH, toolkit).write("k.cu", source).write("lib/value.h", "#define VALUE 1");
    krate.assert_cargo_rebuilds_to("", 101);
    krate.write("wheels/nvidia/curand/include/curand_kernel.h", "");
    krate.assert_cargo_rebuilds_to("", 501);
}

#[test]
#[ignore = "needs NVRTC"]
fn the_manifest_lists_the_paths_with_no_header_alike_in_any_folder() {
    let mut krate =
        crate_with(|_| quick().file("src/k.cu").include_folder("include").committed("generated"));
    krate.write("src/k.cu", format!("#include <lib/a.h>\n{FILL}")).write("include/lib/b.h", "");
    krate.write("include/lib/a.h", "#include \"b.h\"\n#if __has_include(\"c.h\")\n#endif");
    krate.set("CUDA_BUILD_UPDATE", "my-crate").build("");
    let manifest = String::from_utf8(krate.read("generated/kernels.manifest")).unwrap();
    let absent: Vec<_> = manifest.lines().filter_map(|it| it.strip_prefix("absent - ")).collect();
    assert_eq!(absent, ["include/c.h", "include/lib/c.h", "src/c.h", "src/lib/a.h"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn without_symbolic_links_cargo_watches_the_folders_but_never_one_that_holds_the_crate() {
    let krate = crate_with(|file| {
        // A file in the place of the folder of links makes them fail.
        let out_dir = env::var_os("OUT_DIR").unwrap();
        fs::write(Path::new(&out_dir).join("kernels.absent-headers"), "").unwrap();
        quick().file(file).include_folder("include")
    });
    let source = format!("#include <stdint.h>\n{FILL}");
    krate.write("kernels/k.cu", &source).write("k.cu", &source).write("include/unread.h", "");
    let below = krate.build("kernels/k.cu");
    assert_eq!(below.watched(), ["kernels/k.cu", "include", "kernels"]);
    assert_eq!(below.told("warning"), [""; 0]);
    let in_root = krate.build("k.cu");
    assert_eq!(in_root.watched(), ["k.cu", "include"]);
    assert_eq!(
        in_root.told("warning"),
        ["a new header in `.` would go unnoticed, since no symbolic link can be made in OUT_DIR. \
          Keep the kernels and their include folders below the crate's root, or on Windows turn \
          on Developer Mode"]
    );
}
