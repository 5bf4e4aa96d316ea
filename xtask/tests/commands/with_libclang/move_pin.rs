use super::toolkit::generated;
use crate::scratch::assert_has;

#[test]
#[ignore = "needs libclang"]
fn a_new_minor_opens_the_window_and_moving_the_floor_closes_it() {
    let scratch = generated();
    scratch.release(&["cuda-loader", "cuda-sys-20", "cuda-core"]);
    let pins = scratch.read("versions.yml").replace('\n', "\r\n");
    scratch.write("versions.yml", &pins);

    let stdout = scratch.passes(&["move-pin", "20.1.0"]).stdout;
    assert_has(
        &stdout,
        "The API of cuda-sys-20:\n  added    driver::cuNew\n  \
         changed  driver::CUDA_VERSION: `20000` is now `20010`\nCUDA 20 is pinned at 20.1.0.\n",
    );
    assert_has(
        &stdout,
        "Release cuda-sys-20 20.1.0, then run `cargo xtask move-floor 20.1.0 --reason pin`",
    );
    assert_eq!(scratch.read("versions.yml"), pins.replace("20.0.0", "20.1.0"));
    assert_has(&scratch.read("Cargo.lock"), "name = \"cuda-sys-20\"\nversion = \"20.1.0\"");
    assert_has(&scratch.fails(&["check-floors"]), "the window is open");
    scratch.passes(&["check-floors", "--allow-open-window"]);

    scratch.passes(&["move-floor", "20.1.0", "--reason", "pin"]);
    assert_has(&scratch.passes(&["check-floors"]).stdout, "20     20.1.0    20.1.0       20.1.0\n");
    assert_has(
        &scratch.fails(&["move-pin", "20.0.0"]),
        "the floor 20.1.0 would be above a pin of 20.0.0",
    );
}

#[test]
#[ignore = "needs libclang"]
fn a_toolkit_that_would_break_a_dependant_or_does_not_exist_is_refused() {
    let scratch = generated();
    assert_has(
        &scratch.fails(&["move-pin", "20.2.0"]),
        "these changes would break a dependant of cuda-sys-20; keep what was there with a row in \
         xtask/src/bindings/special_cases/table.rs\n  removed  driver::cuOld\n",
    );
    assert_has(&scratch.fails(&["move-pin", "20.3.0"]), "check that this release exists");
}

#[test]
#[ignore = "needs libclang"]
fn nccl_moves_apart_from_the_toolkit_and_makes_a_patch() {
    let scratch = generated();
    scratch.release(&["cuda-loader", "cuda-sys-20", "cuda-core"]);
    let pins = scratch.read("versions.yml");
    let stdout = scratch.passes(&["move-pin", "--nccl", "2.2.0"]).stdout;
    assert_has(&stdout, "  added    nccl::ncclNew\n");
    assert_eq!(scratch.read("versions.yml"), pins.replace("2.1.0", "2.2.0"));
    assert_has(
        &scratch.passes(&["check-floors"]).stdout,
        "20.0.0    20.0.1       20.0.0\nNCCL   2.2.0\n",
    );
    assert_has(&scratch.fails(&["move-pin", "--nccl", "2.3.0"]), "  removed  nccl::ncclNew\n");
}

#[test]
#[ignore = "needs libclang"]
fn cudnn_moves_apart_from_the_toolkit_and_gains_a_key_where_it_had_none() {
    let scratch = generated();
    let pins = scratch.read("versions.yml");
    let stdout = scratch.passes(&["move-pin", "--cudnn", "9.30.0"]).stdout;
    assert_has(&stdout, "  added    cudnn::cudnnNew\n");
    assert_eq!(scratch.read("versions.yml"), format!("{pins}cudnn:\n  version: \"9.30.0\"\n"));
    assert_has(&scratch.read("crates/cuda-sys-20/toolkit.lock"), "version = \"9.30.0.40\"");
}

#[test]
#[ignore = "needs libclang"]
fn a_new_patch_of_the_toolkit_gives_a_released_crate_a_new_version_in_a_clone_without_tags() {
    let scratch = generated();
    scratch.release(&["cuda-loader", "cuda-sys-20", "cuda-core"]);
    let shallow = scratch.clone_with(&["--depth=1"]);
    assert_has(&shallow.fails(&["move-pin", "20.0.1"]), "run `git fetch --unshallow`");

    let clone = scratch.clone_with(&["--no-tags"]);
    clone.passes(&["move-pin", "20.0.1"]);
    assert_has(&clone.passes(&["check-floors"]).stdout, "20     20.0.1    20.0.1       20.0.0\n");
}
