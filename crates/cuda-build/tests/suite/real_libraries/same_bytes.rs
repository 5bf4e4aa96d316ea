//! The output depends on nothing but the sources, the settings and the compiler.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs};

use cuda_build::{Build, Module};

use super::compilers::{CALLEE, CALLER, USES_OPTIONS, with_options};
use crate::script::{
    Crate, KEEP_THREADS, LOADER_PATH, crate_with, folders, pinned_libraries, quick,
};

/// Compilers put paths into `assert`, and hashes of paths or their process's id into unnamed namespaces.
const SOURCE: &str = "#include \"h.h\"
namespace { struct Local { int x; }; __device__ int count; }
template<class T> __global__ void k(T* x) { assert(x); check(x->x = count++); }
";
const HEADER: &str = "#include <assert.h>\n#include \"deep.h\"\ninline __device__ void check(int x) { assert(x); deep(x); }\n";
const DEEP: &str = "inline __device__ void deep(int x) { assert(x > 1); }\n";

/// The paths are absolute, as a script that starts from `CARGO_MANIFEST_DIR` gives them.
pub fn script(build: Build, variant: &str) -> Build {
    let module = Module::new(env::current_dir().unwrap().join("src/k.cu")).export("k<Local>");
    let module = module.line_info(variant.contains("line_info")).debug(variant.contains("debug"));
    let build = if variant.contains("sm_100") { build.archs(["sm_80", "sm_100"]) } else { build };
    build.module(module.relocatable(variant.contains("linked")))
}

/// Builds the same files in two folders and with two times, for two Rust targets and with two limits on jobs.
pub fn assert_same_in_any_folder(variant: &str, header_start: &str, prepare: impl Fn(&mut Crate)) {
    let targets =
        [("x86_64-unknown-linux-gnu", "1", 1 << 30), ("aarch64-pc-windows-msvc", "4", 3 << 29)];
    let [first, second] = targets.map(|(target, jobs, seconds)| {
        let mut krate = Crate::new();
        prepare(krate.set("TARGET", target).set("NUM_JOBS", jobs));
        krate.write("src/k.cu", SOURCE).write("src/deep.h", DEEP);
        krate.write("src/h.h", header_start.to_owned() + HEADER);
        for path in ["src/k.cu", "src/h.h", "src/deep.h"] {
            let file = fs::File::open(krate.root.join(path)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        krate.build(variant)
    });
    assert_eq!(first.text("kernels.k.sm_80.ptx"), second.text("kernels.k.sm_80.ptx"));
    assert!(first.files == second.files, "{variant}");
    if variant.contains("line_info") || variant.contains("debug") {
        let lines = first.text("kernels.k.sm_80.ptx").lines().map(str::trim);
        let paths = lines.filter_map(|line| line.strip_prefix(".file")?.split('"').nth(1));
        let paths: BTreeSet<_> =
            paths.map(Path::new).filter(|it| it.iter().any(|part| part == "src")).collect();
        let sources = ["deep.h", "h.h", "k.cu"].map(|it| Path::new("/proc/self/cwd/src").join(it));
        assert_eq!(Vec::from_iter(paths), sources, "{variant}");
    }
}

#[test]
#[ignore = "needs NVRTC and nvJitLink"]
fn the_output_is_the_same_in_any_folder_and_for_any_target() {
    crate_with(|variant| script(quick(), variant));
    let [twelve, thirteen] = pinned_libraries();
    let oldest = folders("TEST_NVRTCS").remove(0);
    for (folder, variant, header_start) in
        [(&oldest, "", ""), (&twelve, "linked", ""), (&thirteen, "", "\u{feff}")]
    {
        assert_same_in_any_folder(variant, header_start, |krate| {
            _ = krate.set(LOADER_PATH, folder)
        });
    }
}

#[test]
#[ignore = "needs NVRTC and nvJitLink"]
fn line_and_debug_information_is_the_same_in_any_folder_and_leads_to_the_sources() {
    crate_with(|variant| script(quick(), variant));
    let [twelve, thirteen] = pinned_libraries();
    let oldest = folders("TEST_NVRTCS").remove(0);
    for (folder, variant, threads) in [
        (&oldest, "line_info", ""),
        (&oldest, "debug", "1"),
        (&twelve, "sm_100 line_info", ""),
        (&twelve, "sm_100 linked line_info", "1"),
        (&twelve, "sm_100 linked debug", ""),
        (&thirteen, "line_info", "1"),
        (&thirteen, "sm_100 debug", ""),
        (&thirteen, "linked debug", ""),
    ] {
        assert_same_in_any_folder(variant, "", |krate| {
            _ = krate.set(LOADER_PATH, folder).set(KEEP_THREADS, threads)
        });
    }
}

/// NVRTC copies a `__grid_constant__` in another way once its process has compiled for a debugger, as
/// it does for the signatures.
#[test]
#[ignore = "needs NVRTC"]
fn a_compile_is_not_changed_by_those_before_it_whether_or_not_the_script_has_threads() {
    const PTX: &str = "kernels.checks.sm_75.ptx";
    let mut krate = crate_with(|variant| {
        let build = Build::new().file("checks.cu").cache(cuda_build::Cache::off());
        if variant == "after another" {
            build.clone().archs(["sm_90"]).name("first").compile().unwrap();
        }
        build.archs(["sm_75"])
    });
    krate.write("checks.cu", include_str!("../../fixtures/dependant/kernels/checks.cu"));
    krate.write("records.h", include_str!("../../fixtures/dependant/kernels/records.h"));
    let oldest_and_newest = [folders("TEST_NVRTCS").remove(0), pinned_libraries()[1].clone()];
    for folder in oldest_and_newest {
        let alone = krate.set(LOADER_PATH, folder).set(KEEP_THREADS, "").build("alone");
        for threads in ["", "1"] {
            let second = krate.set(KEEP_THREADS, threads).build("after another");
            assert_eq!(alone.text(PTX), second.text(PTX), "{threads}");
        }
    }
}

#[test]
#[ignore = "needs NVRTC and nvJitLink"]
fn a_script_with_threads_of_its_own_gives_the_same_output_and_errors_and_runs_once() {
    let mut krate = crate_with(|_| {
        let runs = fs::read_to_string("runs").unwrap_or_default();
        fs::write("runs", runs + "ran ").unwrap();
        let linked = Module::new("caller.cu").link("callee.cu");
        with_options(quick()).module(linked).cache(cuda_build::Cache::off())
    });
    krate.write("k.cu", USES_OPTIONS).write("my headers é/in_folder.h", "#define IN_FOLDER 4");
    krate.set("NUM_JOBS", "3").write("caller.cu", CALLER).write("callee.cu", CALLEE);
    let [forked, relaunched] = ["", "1"].map(|it| krate.set(KEEP_THREADS, it).build(""));
    assert_eq!(forked.files.keys().len(), 6);
    assert!(forked.files == relaunched.files);
    assert_eq!(krate.read("runs"), b"ran ran ");
    krate.write("k.cu", "wrong x;");
    let [forked, relaunched] = ["", "1"].map(|it| krate.set(KEEP_THREADS, it).run("").error);
    assert!(forked.contains("k.cu(1): error") && forked == relaunched, "{relaunched}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_source_as_an_editor_saves_it_gives_the_same_output_as_a_clean_one() {
    let krate = crate_with(|_| quick().file("2 k é.cu"));
    let clean = "// x\nstruct P { int x; };\n__global__ void k(P* p) { p->x = 1; }\n";
    let build = |source: &[u8]| krate.write("2 k é.cu", source).build("").files;
    let expected = build(clean.as_bytes());
    assert!(expected.contains_key("kernels._2_k.sm_80.cubin"));
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        [b"// caf\xe9\n", clean.as_bytes(), b"// no line end \\"].concat(),
    ] {
        assert!(build(&saved) == expected, "{:?}", String::from_utf8_lossy(&saved));
    }
}
