use super::toolkit;
use crate::scratch::{CORE, CORE_SOURCE, LIBS, RECORD, Scratch, assert_has};

const CRATES: [&str; 3] = ["cuda-loader", "cuda-sys-20", "cuda-core"];

/// A generated sys crate over a loader with no dependencies. `check-release` builds in several fresh
/// folders, and the real loader would have it compile a procedural macro in each.
fn generated() -> Scratch {
    let scratch = toolkit::generated();
    scratch.stand_in_loader(include_str!("check_release/stand_in_loader.rs"));
    scratch.run(env!("CARGO"), &["update", "--workspace", "--offline"], true);
    scratch
}

/// Commits everything. Cargo.lock is brought up to date first, as any build would do.
fn commit(scratch: &Scratch) {
    scratch.run(env!("CARGO"), &["update", "--workspace", "--offline"], true);
    scratch.commit();
}

fn refusal(scratch: &Scratch) -> String {
    commit(scratch);
    scratch.fails(&["check-release", "--record"])
}

#[test]
#[ignore = "needs libclang"]
fn a_first_release_passes_only_if_its_packages_are_whole() {
    let scratch = generated();
    scratch.write(CORE_SOURCE, "pub const TEXT: &str = include_str!(\"../../../NOTICE\");");
    assert_has(&scratch.fails(&["check-release"]), "a release would not hold these changes");
    assert_has(&refusal(&scratch), "a dependant does not build from the packages");

    scratch.write(CORE_SOURCE, "");
    commit(&scratch);
    let stdout = scratch.passes(&["check-release"]).stdout;
    assert_has(&stdout, "Run this with `--record` to release:\n  cuda-loader ");
    assert!(stdout.ends_with("  cuda-sys-20 20.0.0\n  cuda-core 0.1.0\n"), "{stdout}");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");

    scratch.passes(&["check-release", "--record"]);
    let start = format!("format = 1\n\n[[release]]\ncommit = \"{}\"\ncrates.", scratch.head());
    assert!(scratch.read(RECORD).starts_with(&start), "{}", scratch.read(RECORD));
    scratch.write(CORE_SOURCE, "// Changed.");
    assert_has(&refusal(&scratch), "cuda-core has changed since 0.1.0 was released");
}

#[test]
#[ignore = "needs libclang"]
fn a_loader_that_changed_under_its_released_version_stops_only_a_release() {
    let scratch = generated();
    scratch.release(&CRATES);
    let source = "crates/cuda-loader/src/lib.rs";
    scratch.write(source, &(scratch.read(source) + "// Changed.\n"));
    scratch.passes(&["check-floors"]);
    scratch.passes(&["regen-bindings", "--check"]);
    assert_has(
        &refusal(&scratch),
        "was released; raise the version in crates/cuda-loader/Cargo.toml, \
         then run `cargo xtask regen-bindings`\n",
    );
}

#[test]
#[ignore = "needs libclang"]
fn a_lost_item_needs_an_incompatible_version_and_a_release_note() {
    let scratch = generated();
    scratch.write(CORE_SOURCE, "pub struct Stream(#[allow(dead_code)] usize);");
    scratch.release(&CRATES);
    scratch.replace(CORE_SOURCE, "usize", "*mut u8");
    assert_has(&refusal(&scratch), "cuda-core has changed since 0.1.0 was released");
    scratch.replace(CORE, "\"0.1.0", "\"0.1.1");
    assert_has(&refusal(&scratch), "head it `## 0.1.1`");
    scratch.replace("CHANGELOG.md", "## 0.1.0", "## 0.1.1\n\n## 0.1.0");
    assert_has(&refusal(&scratch), "lost or changed items, yet Cargo would update 0.1.0 to 0.1.1");
    scratch.replace(CORE, "\"0.1.1", "\"0.2.0");
    scratch.replace("CHANGELOG.md", "0.1.1", "0.2.0");
    assert_has(
        &refusal(&scratch),
        "(a member by its type) under \"Breaking Changes\" in CHANGELOG.md",
    );

    scratch.replace(
        "CHANGELOG.md",
        "0.2.0",
        "0.2.0\n### Breaking Changes\n- `Stream` is no longer `Send` or `Sync`.",
    );
    commit(&scratch);
    let expected = format!(
        "{}\n[[release]]\ncommit = \"{}\"\ncrates.cuda-core = \"0.2.0\"\n",
        scratch.read(RECORD),
        scratch.head()
    );
    let stdout = scratch.passes(&["check-release", "--record"]).stdout;
    assert_eq!(scratch.read(RECORD), expected);
    assert_has(&stdout, "  removed  impl core::marker::Send for cuda_core::Stream\n");
    assert!(stdout.ends_with("released:\n  cuda-core 0.2.0\n"), "{stdout}");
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
fn a_crate_above_the_core_is_released_too_and_requires_the_core_that_it_was_tested_with() {
    let scratch = generated();
    scratch.stand_in_libs(&[20], "");
    scratch.replace(CORE, "\"0.1.0", "\"0.1.1");
    scratch.replace("CHANGELOG.md", "0.1.0", "0.1.1");
    assert_has(&refusal(&scratch), "cuda-libs is tested only with cuda-core 0.1.1; require that");
    scratch.replace(LIBS, "{ version = \"0.1.0", "{ version = \"0.1.1");
    commit(&scratch);
    let stdout = scratch.passes(&["check-release"]).stdout;
    assert!(stdout.ends_with("  cuda-core 0.1.1\n  cuda-libs 0.1.0\n"), "{stdout}");
}

#[test]
#[ignore = "needs libclang"]
fn a_sys_crate_is_compared_with_its_release_and_not_only_with_the_tree() {
    let scratch = generated();
    let calls = "crates/cuda-sys-20/src/driver/calls.rs";
    scratch.replace(calls, "fn cuOld", "fn cuOlder");
    scratch.release(&CRATES);
    scratch.write(calls, "");
    scratch.passes(&["regen-bindings"]);
    commit(&scratch);
    let stderr = scratch.fails(&["check-release", "--package", "cuda-sys-20"]);
    assert_has(&stderr, "  removed  driver::cuOlder\n");
}
