//! The floor, API and release commands on a crate that is built on cuda-core.

use crate::scratch::{CORE_SOURCE, LIBS, LIBS_SOURCE, Scratch, assert_has};

#[test]
fn it_has_no_floor_of_its_own_and_a_feature_for_each_major() {
    let scratch = Scratch::released();
    scratch.stand_in_libs(&[12, 13], "");
    scratch.passes(&["check-floors"]);
    scratch.stand_in_libs(&[13], "");
    scratch.write(LIBS, &(scratch.read(LIBS) + "cuda-sys-13 = { path = '../cuda-sys-13' }\n"));
    let stderr = scratch.fails(&["check-floors"]);
    assert_has(&stderr, "it has a floor of its own\n  found:    a dependency on cuda-sys-13\n");
    assert_has(&stderr, "majors\n  found:    {13}\n  expected: {12, 13}\n");
}

#[test]
fn a_new_major_becomes_one_of_its_default_features() {
    let scratch = Scratch::released();
    scratch.stand_in_libs(&[12], "");
    scratch.replace(LIBS, "[features]\n", "[features]\ndefault = [\"cuda-12\"]\n");
    scratch.passes(&["move-floor", "13.5.0", "--reason", "pin"]);
    assert_has(
        &scratch.read(LIBS),
        "default = [\"cuda-12\", \"cuda-13\"]\ncuda-12 = [\"cuda-core/cuda-12\"]\n\
         cuda-13 = [\"cuda-core/cuda-13\"]\n",
    );
}

#[test]
fn an_api_that_only_it_uses_moves_the_floor() {
    let scratch = Scratch::released();
    scratch.sys("13.5.1", "pub fn newer() {}");
    scratch.write(CORE_SOURCE, "#[cfg(feature = \"cuda-13\")]\npub use cuda_sys_13 as sys_13;");
    scratch.stand_in_libs(&[12, 13], "pub use cuda_core::sys_13::newer;");
    assert_has(
        &scratch.fails(&["test-floors"]),
        "cuda-sys-13 13.5.0, lacks; move the floor: cargo xtask move-floor 13.5.1 --reason api",
    );
}

#[test]
fn an_item_that_it_loses_needs_a_release_note() {
    let scratch = Scratch::with_stand_ins();
    scratch.stand_in_libs(&[12, 13], "pub fn matmul() {}");
    scratch.passes(&["check-api", "--update"]);
    scratch.release(&["cuda-sys-12", "cuda-sys-13", "cuda-core", "cuda-libs"]);
    scratch.write(LIBS_SOURCE, "");
    assert_has(
        &scratch.fails(&["check-api", "--update"]),
        "cuda-libs has lost or changed these items since 0.1.0:\n  removed  pub fn cuda_libs::matmul()",
    );
}
