use super::toolkit::generated;
use crate::scratch::{CORE, CORE_SOURCE, Scratch, assert_has};

const TAGS: [&str; 2] = ["cuda-sys-20-v20.0.0", "cuda-core-v0.1.0"];

/// Commits everything. Cargo.lock is brought up to date first, as any build would do.
fn commit(scratch: &Scratch) {
    scratch.run(env!("CARGO"), &["update", "--workspace", "--offline"], true);
    scratch.release(&[]);
}

fn refusal(scratch: &Scratch) -> String {
    commit(scratch);
    scratch.fails(&["check-release"])
}

#[test]
#[ignore = "needs libclang"]
fn a_first_release_passes_only_if_its_packages_are_whole() {
    let scratch = generated();
    scratch.write(CORE_SOURCE, "pub const TEXT: &str = include_str!(\"../../../NOTICE\");");
    assert_has(&scratch.fails(&["check-release"]), "a tag would not hold these changes");
    assert_has(&refusal(&scratch), "a dependant does not build from the packages");

    scratch.write(CORE_SOURCE, "");
    commit(&scratch);
    let stdout = scratch.passes(&["check-release"]).stdout;
    assert_has(&stdout, "Nothing was published. To release:\n  git tag cuda-loader-v");
    assert!(
        stdout.ends_with(&format!("  git tag {}\n  git tag {}\n", TAGS[0], TAGS[1])),
        "{stdout}"
    );
    assert_eq!(scratch.git(&["tag"]) + &scratch.git(&["status", "--porcelain"]), "");
}

#[test]
#[ignore = "needs libclang"]
fn a_lost_item_needs_an_incompatible_version_and_a_release_note() {
    let scratch = generated();
    scratch.write(CORE_SOURCE, "pub struct Stream(#[allow(dead_code)] usize);");
    scratch.release(&TAGS);
    scratch.replace(CORE_SOURCE, "usize", "*mut u8");
    assert_has(&refusal(&scratch), "cuda-core has changed since 0.1.0 was released");
    scratch.replace(CORE, "\"0.1.0", "\"0.1.1");
    assert_has(&refusal(&scratch), "head it `## 0.1.1`");
    scratch.replace("CHANGELOG.md", "## 0.1.0", "## 0.1.1\n\n## 0.1.0");
    assert_has(&refusal(&scratch), "lost or changed items, yet Cargo would update 0.1.0 to 0.1.1");
    scratch.replace(CORE, "\"0.1.1", "\"0.2.0");
    scratch.replace("CHANGELOG.md", "0.1.1", "0.2.0");
    assert_has(&refusal(&scratch), "list them under \"Breaking Changes\" in CHANGELOG.md");

    scratch.replace(
        "CHANGELOG.md",
        "0.2.0",
        "0.2.0\n### Breaking Changes\n- A stream is not Send.",
    );
    commit(&scratch);
    let stdout = scratch.passes(&["check-release"]).stdout;
    assert_has(&stdout, "  removed  impl core::marker::Send for cuda_core::Stream\n");
    assert!(stdout.ends_with("  git tag cuda-core-v0.2.0\n"), "{stdout}");
}

#[test]
#[ignore = "needs libclang"]
fn the_gate_the_floors_the_bindings_and_the_libraries_each_stop_a_release() {
    let scratch = generated();
    scratch.replace("docs/support.md", "20.0.0", "20.0.1");
    assert_has(&refusal(&scratch), "the support table differs");
    scratch.passes(&["regen-docs"]);
    scratch.write(CORE_SOURCE, "broken");
    assert_has(&refusal(&scratch), "cuda-core fails with the sys crates in the tree");
    scratch.write(CORE_SOURCE, "");
    let large = "crates/cuda-sys-20/src/curand/enums.rs";
    scratch.replace(large, "Self(1)", "Self(2)");
    assert_has(&refusal(&scratch), "the bindings are stale");
    scratch.replace(large, "Self(2)", "Self(1)");
    let manifest = "[package]\nname = \"sys-tests\"\nedition = \"2024\"\n";
    scratch.write("crates/sys-tests/Cargo.toml", manifest);
    let test = "mod large_libraries { #[test] #[ignore] fn fails() { panic!() } }";
    scratch.write("crates/sys-tests/tests/libraries.rs", test);
    assert_has(&refusal(&scratch), "a pinned library disagrees with its bindings");
}

#[test]
#[ignore = "needs libclang"]
fn a_sys_crate_is_compared_with_its_release_and_not_only_with_the_tree() {
    let scratch = generated();
    let calls = "crates/cuda-sys-20/src/driver/calls.rs";
    scratch.replace(calls, "fn cuOld", "fn cuOlder");
    scratch.release(&TAGS);
    scratch.write(calls, "");
    scratch.passes(&["regen-bindings"]);
    commit(&scratch);
    let stderr = scratch.fails(&["check-release", "--package", "cuda-sys-20"]);
    assert_has(&stderr, "  removed  driver::cuOlder\n");
}
