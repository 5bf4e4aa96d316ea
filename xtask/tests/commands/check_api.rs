use crate::scratch::{CORE, CORE_SOURCE, Scratch, assert_has};

const LISTING: &str = "crates/cuda-core/public-api.txt";
const LOADER_SOURCE: &str = "crates/cuda-loader/src/lib.rs";
const SOURCE: &str = "mod kinds { pub trait Sealed {} }\n\
                      pub trait Element: kinds::Sealed {}\n\
                      pub fn version() -> cuda_loader::Version { cuda_loader::Version }\n\
                      pub fn set_limit() {}\n";

/// Every crate is written and listed, and none is released.
fn listed() -> Scratch {
    let scratch = Scratch::with_stand_ins();
    scratch.stand_in_loader("mod numbers { pub struct Version; }\npub use numbers::Version;\n");
    let loader = "[dependencies]\ncuda-loader = { path = '../cuda-loader' }\n";
    scratch.replace(CORE, "[dependencies]\n", loader);
    scratch.write(CORE_SOURCE, SOURCE);
    scratch.passes(&["check-api", "--update"]);
    scratch
}

fn release_and_clone(scratch: &Scratch) -> Scratch {
    scratch.release(&["cuda-loader", "cuda-sys-12", "cuda-sys-13", "cuda-core"]);
    scratch.clone_with(&["--no-tags"])
}

#[test]
fn moving_a_type_between_private_modules_changes_nothing() {
    let clone = release_and_clone(&listed());
    assert_eq!(
        clone.read(LISTING),
        "pub fn cuda_core::set_limit()\npub fn cuda_core::version() -> cuda_loader::Version\n\
         pub mod cuda_core\npub trait cuda_core::Element: cuda_core::_::Sealed\n"
    );
    clone.replace(CORE_SOURCE, "kinds", "base");
    clone.replace(LOADER_SOURCE, "numbers", "version");
    let stdout = clone.passes(&["check-api"]).stdout;
    assert_has(&stdout, "cuda-core against 0.1.0: 0 added, 0 lost or changed.\n");
}

#[test]
fn an_addition_needs_only_a_new_listing() {
    let clone = release_and_clone(&listed());
    clone.write(CORE_SOURCE, &format!("{SOURCE}pub fn new() {{}}"));
    assert_has(
        &clone.fails(&["check-api"]),
        &format!("the API differs from {LISTING}:\n  added    pub fn cuda_core::new()\n"),
    );
    clone.passes(&["check-api", "--update"]);
    assert_has(&clone.passes(&["check-api"]).stdout, "0.1.0: 1 added, 0 lost or changed.\n");
}

#[test]
fn a_released_item_that_is_lost_needs_a_release_note_that_names_it() {
    let clone = release_and_clone(&listed());
    clone.replace(CORE_SOURCE, "pub fn set_limit() {}\n", "");
    clone.replace(LISTING, "pub fn cuda_core::set_limit()\n", "");
    let error = "cuda-core has lost or changed these items since 0.1.0:\n  \
                 removed  pub fn cuda_core::set_limit()\nRestore them";
    assert_has(&clone.fails(&["check-api"]), error);
    let notes = "## Unreleased\n### Breaking Changes\n- `other` is gone.\n## 0.1.0";
    clone.replace("CHANGELOG.md", "## 0.1.0", notes);
    assert_has(&clone.fails(&["check-api", "--update"]), error);
    clone.replace("CHANGELOG.md", "other", "set_limit");
    assert_has(&clone.passes(&["check-api"]).stdout, "0.1.0: 0 added, 1 lost or changed.\n");
}

#[test]
fn a_release_that_another_toolchain_listed_in_other_words_has_lost_nothing() {
    let scratch = listed();
    scratch.replace(LISTING, "set_limit()", "set_limit() -> ()");
    let clone = release_and_clone(&scratch);
    let stdout = clone.passes(&["check-api", "--update"]).stdout;
    assert_has(&stdout, "cuda-core against 0.1.0: 0 added, 0 lost or changed.\n");
}

#[test]
fn a_sys_crate_may_lose_nothing() {
    let scratch = listed();
    let calls = "crates/cuda-sys-13/src/driver/calls.rs";
    scratch.write(calls, "pub unsafe fn cuOld() {}");
    let clone = release_and_clone(&scratch);
    clone.write(calls, "");
    assert_has(&clone.fails(&["check-api"]), "  removed  driver::cuOld\n");
}

#[test]
fn a_change_that_is_declared_compatible_may_reword_an_item_and_not_remove_it() {
    let scratch = listed();
    scratch.write(CORE_SOURCE, "pub struct Tensor(u8);\nimpl Tensor { pub fn len(&self) {} }");
    scratch.passes(&["check-api", "--update"]);
    let clone = release_and_clone(&scratch);
    clone.replace(CORE_SOURCE, "Tensor(u8);\nimpl Tensor", "Tensor<M = u8>(M);\nimpl<M> Tensor<M>");
    let declarations = "crates/cuda-core/compatible-changes.toml";
    clone
        .write(declarations, "[[change]]\nitem = 'Tensor'\nsince = '0.0.1'\nreason = 'A default.'");
    assert_has(&clone.fails(&["check-api", "--update"]), "  removed  pub struct cuda_core::Tensor");
    clone.replace(declarations, "0.0.1", "0.1.0");
    assert_has(&clone.passes(&["check-api", "--update"]).stdout, " 0 lost or changed.\ncrates/");
    clone.replace(CORE_SOURCE, "fn len", "fn size");
    assert_has(
        &clone.fails(&["check-api", "--update"]),
        "since 0.1.0:\n  removed  pub fn cuda_core::Tensor::len(&self)\nRestore",
    );
}
