//! What Cargo is told to watch, and when the compile cache is used.

use crate::script::{FILL, LOADER_PATH, Run, crate_with, folders, pinned_libraries, quick};

const SOURCE: &str = "#include \"near.h\"\n__global__ void k(int* x) { *x = NEAR + FAR + OPTION; }";

#[test]
#[ignore = "needs NVRTC"]
fn cargo_watches_the_sources_their_headers_and_the_compiler_and_nothing_else() {
    let mut krate = crate_with(|_| {
        let build = quick().file("./src/k.cu").include_folder("include").define("OPTION", 0);
        // The second option is one that `Program` would not cache.
        build.option("--pre-include=first.h").option("--ptxas-options=-O2")
    });
    krate
        .write("src/k.cu", SOURCE)
        .write("src/near.h", "#include <far.h>\n#include \"../up.h\"\n#define NEAR 1");
    krate.write("include/far.h", "#include <cuda_fp16.h>\n#define FAR 2").write("up.h", "");
    krate.write("include/first.h", "").write("include/unread.h", "").write("src/unread.h", "");
    // As with `/usr/local/cuda`, the toolkit's headers have two paths.
    let toolkit = krate.root.with_file_name("linked toolkit");
    std::os::unix::fs::symlink(&pinned_libraries()[0], &toolkit).unwrap();
    let cold = krate.set(LOADER_PATH, toolkit).build("");
    assert_eq!(
        cold.watched(),
        ["include/far.h", "include/first.h", "src/k.cu", "src/near.h", "up.h"]
    );
    for end in ["/libnvrtc.so.12", "/cuda_fp16.h"] {
        assert!(cold.told("rerun-if-changed").iter().any(|path| path.ends_with(end)), "{end}");
    }
    let files = |run: &Run| -> Vec<_> {
        let paths = run.told("rerun-if-changed").into_iter().map(|path| krate.root.join(path));
        paths.filter(|path| *path != run.out_dir.path().join("kernels.absent-headers")).collect()
    };
    assert!(files(&cold).iter().all(|path| path.is_file()));
    assert!(cold.told("rerun-if-env-changed").contains(&LOADER_PATH));
    let warm = krate.build("");
    assert!(!warm.ran_a_compiler());
    assert_eq!(files(&warm), files(&cold));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_cache_is_used_until_a_source_a_header_an_option_or_the_compiler_changes() {
    let mut krate = crate_with(|option| {
        quick().file("k.cu").include_folder("include").define("OPTION", option)
    });
    krate.write("k.cu", SOURCE).write("include/near.h", "#define NEAR 1\n#define FAR 20");
    let expect = |krate: &crate::script::Crate, option, sum: i32| {
        let (cold, warm) = (krate.build(option), krate.build(option));
        assert!(cold.text("kernels.k.sm_80.ptx").contains(&format!(", {sum};")), "{sum}");
        assert_eq!((cold.ran_a_compiler(), warm.ran_a_compiler()), (true, false), "{sum}");
        assert_eq!(cold.files, warm.files);
    };
    expect(&krate, "300", 321);
    expect(&krate, "400", 421);
    expect(krate.write("include/near.h", "#define NEAR 2\n#define FAR 20"), "400", 422);
    expect(krate.write("near.h", "#define NEAR 3\n#define FAR 20"), "400", 423);
    expect(krate.write("k.cu", SOURCE.replace("+ FAR", "- FAR")), "400", 383);
    assert!(!krate.write("unread.h", "").build("400").ran_a_compiler());
    expect(krate.set(LOADER_PATH, &folders("TEST_NVRTCS")[0]), "400", 383);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_module_that_reads_the_clock_is_never_cached_and_its_folder_is_watched() {
    let krate = crate_with(|_| quick().file("src/k.cu"));
    krate.write("src/k.cu", format!("__device__ char built[] = __DATE__;\n{FILL}")).build("");
    let again = krate.build("");
    assert_eq!((again.ran_a_compiler(), again.watched()), (true, vec!["src", "src/k.cu"]));
}
