use crate::scratch::{CORE, CORE_SOURCE, Scratch, assert_has};

const NEWER: &str = "pub fn newer() {}";
const USES_NEWER: &str = "#[cfg(feature = \"cuda-13\")]\npub use cuda_sys_13::newer;";
const PASSED: &str = "cuda-core builds and passes its tests at its floors.\n";

fn release_sys(scratch: &Scratch, version: &str, source: &str) {
    scratch.sys(version, source);
    scratch.release(&["cuda-sys-13"]);
    scratch.run(env!("CARGO"), &["generate-lockfile", "--offline"], true);
}

#[test]
fn an_unreleased_floor_is_the_copy_in_the_tree() {
    let scratch = Scratch::with_stand_ins();
    let stdout = scratch.passes(&["test-floors"]).stdout;
    assert_has(&stdout, "Using cuda-sys-13 13.5.0, from the tree: 13.5.0 is unreleased\n");
    assert_has(&stdout, "Using cuda-sys-12 12.9.0, from the tree: 12.9.0 is unreleased\n");
    scratch.write(CORE_SOURCE, "#[test]\nfn fails() { panic!() }");
    assert_has(&scratch.fails(&["test-floors"]), "so no floor is to blame");
}

#[test]
fn only_floors_that_are_the_trees_own_can_be_taken_as_tested() {
    let scratch = Scratch::with_stand_ins();
    scratch.write(CORE_SOURCE, "broken");
    scratch.passes(&["test-floors", "--tree-is-tested"]);
    scratch.release(&["cuda-sys-13"]);
    assert_has(&scratch.fails(&["test-floors", "--tree-is-tested"]), "so no floor is to blame");
}

#[test]
fn a_newer_api_fails_and_names_the_lowest_release_that_has_it() {
    let scratch = Scratch::released();
    release_sys(&scratch, "13.5.1", "");
    release_sys(&scratch, "13.5.2", NEWER);
    release_sys(&scratch, "13.5.3", NEWER);
    scratch.write(CORE_SOURCE, USES_NEWER);
    assert_has(
        &scratch.fails(&["test-floors"]),
        "error: cuda-core uses an API that its floor, cuda-sys-13 13.5.0, lacks; move the floor: \
         cargo xtask move-floor 13.5.2 --reason api --note \"<the API>\"\n",
    );
    scratch.passes(&["move-floor", "13.5.2", "--reason", "api", "--note", "newer"]);
    let stdout = scratch.passes(&["test-floors"]).stdout;
    assert_has(&stdout, "Using cuda-sys-13 13.5.2, as it was released\n");
    assert!(stdout.ends_with(PASSED), "{stdout}");
}

#[test]
fn a_test_that_needs_a_newer_fix_fails_and_says_so() {
    let scratch = Scratch::with_stand_ins();
    scratch.sys("13.5.0", "pub const N: u32 = 1;");
    scratch.release(&["cuda-sys-13"]);
    scratch.sys("13.5.1", "pub const N: u32 = 2;");
    scratch.write(CORE_SOURCE, "#[test]\nfn fixed() { assert_eq!(cuda_sys_13::N, 2) }");
    assert_has(
        &scratch.fails(&["test-floors"]),
        "relies on a fix that its floor, cuda-sys-13 13.5.0, lacks; move the floor: \
         cargo xtask move-floor 13.5.1 --reason fix",
    );
}

#[test]
fn an_api_added_under_a_released_version_is_not_taken_for_the_floor() {
    let scratch = Scratch::released();
    scratch.sys("13.5.0", NEWER);
    scratch.write(CORE_SOURCE, USES_NEWER);
    assert_has(&scratch.fails(&["test-floors"]), "13.5.0, lacks, and so does every release");
}

#[test]
fn a_floor_that_is_too_high_fails_unless_a_fix_is_on_record() {
    let scratch = Scratch::released();
    release_sys(&scratch, "13.5.1", NEWER);
    scratch.passes(&["move-floor", "13.5.1", "--reason", "api", "--note", "newer"]);
    assert_has(
        &scratch.fails(&["test-floors"]),
        "the floor cuda-sys-13 13.5.1 is higher than it has to be, since 13.5.0 passes too; \
         lower it: cargo xtask move-floor 13.5.0 --reason pin\n",
    );
    scratch.passes(&["move-floor", "13.5.1", "--reason", "fix", "--note", "a race"]);
    assert_has(&scratch.passes(&["test-floors"]).stdout, PASSED);

    // A later move for an API cannot be undone to before the fix.
    release_sys(&scratch, "13.5.2", NEWER);
    scratch.passes(&["move-floor", "13.5.2", "--reason", "api", "--note", "nothing"]);
    assert_has(
        &scratch.fails(&["test-floors"]),
        "lower it: cargo xtask move-floor 13.5.1 --reason fix",
    );
}

#[test]
fn a_floor_that_never_existed_is_an_error_unless_the_window_is_open() {
    let scratch = Scratch::with_stand_ins();
    scratch.sys("13.5.1", "");
    assert_has(
        &scratch.fails(&["test-floors"]),
        "13.5.0 is neither the tree's version nor a release in releases.toml",
    );
    scratch.replace("versions.yml", "13.5.1", "13.6.1");
    scratch.sys("13.6.0", "");
    let stdout = scratch.passes(&["test-floors"]).stdout;
    assert_has(&stdout, "Using cuda-sys-13 13.6.0, from the tree: 13.5.0 is unreleased\n");
}

#[test]
fn released_sys_crates_are_built_with_the_loader_in_the_tree() {
    let scratch = Scratch::with_stand_ins();
    scratch.stand_in_loader("pub const N: u32 = 1;");
    let dependency =
        "[dependencies]\ncuda-loader = { version = '0.1.0', path = '../cuda-loader' }\n";
    let sys_manifest = "crates/cuda-sys-13/Cargo.toml";
    scratch.sys("13.5.0", "pub use cuda_loader::N;");
    scratch.write(sys_manifest, &(scratch.read(sys_manifest) + dependency));
    scratch.replace(CORE, "[dependencies]\n", dependency);
    scratch.release(&["cuda-loader", "cuda-sys-12", "cuda-sys-13", "cuda-core"]);

    let clone = scratch.clone_with(&["--no-tags"]);
    clone.stand_in_loader("pub const N: u32 = 2;");
    clone.write(CORE_SOURCE, "#[test]\nfn new_loader() { assert_eq!(cuda_sys_13::N, 2) }");
    let stdout = clone.passes(&["test-floors"]).stdout;
    assert_has(&stdout, "Using cuda-sys-13 13.5.0, as it was released\n");
    assert_has(&stdout, "test result: ok. 1 passed");
}
