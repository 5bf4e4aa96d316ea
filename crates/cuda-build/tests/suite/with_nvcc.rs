//! Builds by a real nvcc.

use std::env;

use cuda_build::{Build, Module};

use crate::real_libraries::compilers::{CALLEE, CALLER, USES_OPTIONS, with_options};
use crate::real_libraries::signatures::{DECLARATIONS, TYPES, types_module};
use crate::real_libraries::{new_headers, same_bytes};
use crate::script::{Crate, FILL, crate_with, quick};

fn use_nvcc(krate: &mut Crate) {
    krate.set("NVCC", env::var_os("TEST_NVCC").expect("run this with `cargo xtask test`"));
}

fn crate_by_nvcc(script: impl FnOnce(&str) -> Build) -> Crate {
    let mut krate = crate_with(|variant| script(variant).nvcc().cuda_major(13));
    use_nvcc(&mut krate);
    krate
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_gives_the_same_rust_as_nvrtc_and_needs_no_nvrtc() {
    let mut krate = crate_by_nvcc(|_| Build::new().archs(["sm_90a"]).module(types_module()));
    let run = krate.hide_compilers().write("types.cu", TYPES).build("");
    assert!(run.declarations() == DECLARATIONS, "{}", run.declarations());
}

#[test]
#[ignore = "needs nvcc"]
fn it_takes_the_options_and_only_the_headers_that_it_read_are_watched() {
    let krate = crate_by_nvcc(|_| with_options(quick()));
    let source = format!(
        "{USES_OPTIONS}\n#include <errno.h>\n#if 0\n#include \"skipped.h\"\n#endif\nint host() {{ return errno; }}"
    );
    krate
        .write("k.cu", source)
        .write("skipped.h", "")
        .write("my headers é/in_folder.h", "#define IN_FOLDER 4");
    let (cold, warm) = (krate.build(""), krate.build(""));
    assert!(cold.text("kernels.k.sm_80.ptx").contains("sin.approx"));
    assert_eq!(cold.watched(), ["k.cu", "my headers é/in_folder.h"]);
    for end in ["/errno.h", "/nvcc", "/cicc"] {
        assert!(warm.told("rerun-if-changed").iter().any(|path| path.ends_with(end)), "{end}");
    }
    assert!(cold.ran_a_compiler() && !warm.ran_a_compiler() && cold.files == warm.files);

    let error =
        krate.write("my headers é/in_folder.h", "#define IN_FOLDER 4\n\nwrong x;").run("").error;
    assert!(
        error.contains("my headers é/in_folder.h(3): error: identifier \"wrong\" is undefined"),
        "{error}"
    );
}

#[test]
#[ignore = "needs nvcc"]
fn its_output_is_the_same_in_any_folder() {
    crate_by_nvcc(|variant| same_bytes::script(quick(), variant));
    for variant in ["", "sm_100 line_info", "sm_100 debug"] {
        same_bytes::assert_same_in_any_folder(variant, "", use_nvcc);
    }
}

#[test]
#[ignore = "needs nvcc and nvJitLink"]
fn its_files_are_linked() {
    let krate = crate_by_nvcc(|_| quick().module(Module::new("k.cu").link("callee.cu")));
    assert_eq!(
        krate.write("k.cu", CALLER).write("callee.cu", CALLEE).build("").declarations(),
        "mod k {\nstruct Module {\nfirst: Kernel<fn(x: *mut i32)>,\nsecond: Kernel<fn(x: *mut f32)>,\n"
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_path_that_it_would_misread_is_refused() {
    let krate = crate_by_nvcc(|_| quick().file("$HOME.cu"));
    assert_eq!(
        krate.write("$HOME.cu", FILL).run("").error,
        "cannot compile $HOME.cu for sm_80: nvcc would misread the `$` in $HOME.cu: rename it, or compile with NVRTC"
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_header_that_an_option_or_a_variable_leads_to_is_the_users() {
    let mut krate = crate_by_nvcc(|_| {
        let folder = env::current_dir().unwrap().join("by option");
        quick().file("src/k.cu").option(format!("-I{}", folder.display())).committed("generated")
    });
    krate.write("src/k.cu", format!("#include <a.h>\n#include <b.h>\n{FILL}"));
    krate.write("by option/a.h", "int a();").write("by variable/b.h", "int b();");
    let folder = krate.root.join("by variable");
    krate.set("CPATH", folder).set("CUDA_BUILD_UPDATE", "my-crate").build("");
    let manifest = String::from_utf8(krate.read("generated/kernels.manifest")).unwrap();
    let sources = manifest.lines().filter_map(|line| line.strip_prefix("source ")?.split_once(' '));
    let sources: Vec<_> = sources.map(|(_, path)| path).collect();
    assert_eq!(sources, ["by option/a.h", "by variable/b.h", "src/k.cu"]);
}

#[test]
#[ignore = "needs nvcc"]
fn cargo_runs_the_script_again_for_a_header_that_hides_another_or_was_tested_for() {
    new_headers::assert_cargo_notices_each_new_header(&crate_by_nvcc(new_headers::script));
}

#[test]
#[ignore = "needs nvcc"]
fn the_check_fails_for_a_header_that_hides_one_of_the_users_the_toolkits_or_the_hosts() {
    let paths = ["lib/value.h", "second/extra.h", "first/cuda_runtime.h", "first/features.h"];
    new_headers::assert_check_names_each_new_header(
        &mut crate_by_nvcc(new_headers::script),
        &paths,
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_new_header_is_compiled_in_if_it_hides_one_that_a_macro_or_the_hosts_headers_name() {
    let krate = crate_by_nvcc(|_| quick().file("k.cu").option("-Ifirst").include_folder("second"));
    let source = "#define NAME \"value.h\"\n#include NAME\n#ifndef EXTRA\n#define EXTRA 100\n#endif\n\
                  __global__ void k(int* x) { *x = VALUE + EXTRA; }";
    krate.write("k.cu", source).write("second/value.h", "#define VALUE 1");
    krate.assert_cargo_rebuilds_to("", 101);
    krate.write("value.h", "#define VALUE 2").assert_cargo_rebuilds_to("", 102);
    krate.write("first/features.h", "#include_next <features.h>\n#define EXTRA 500");
    krate.assert_cargo_rebuilds_to("", 502);
}
