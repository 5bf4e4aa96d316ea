//! Walks cuda-sys-13 through NVIDIA's real minors, with nothing but the commands.

use crate::scratch::{CORE_SOURCE, Scratch, assert_has, checkout, read};

const FIRST: &str = "13.0.2";
const LATER: [&str; 5] = ["13.1.1", "13.2.1", "13.3.1", "13.4.2", "13.5.1"];

#[test]
#[ignore = "downloads six toolkits and takes many minutes; see RELEASE.md"]
fn a_dependant_written_against_13_0_survives_every_minor() {
    let scratch = Scratch::new(&[FIRST]);
    scratch.add_loader();
    let pins = read(&checkout().join("versions.yml"));
    scratch.replace(
        "versions.yml",
        "nccl:\n  version: 2.1.0\n",
        &pins[pins.find("nccl:").unwrap()..],
    );
    let all_libraries = r#"features = ["nvrtc", "nvjitlink", "nvml", "cublaslt", "nccl", "cufft", "cusparse", "cusolver", "cudnn"], optional"#;
    scratch.replace(crate::scratch::CORE, "optional", all_libraries);
    scratch.write(CORE_SOURCE, include_str!("rehearsal/written_against_13_0.rs"));
    scratch.passes(&["regen-bindings"]);
    scratch.passes(&["test-floors"]);
    scratch.release(&["cuda-loader", "cuda-sys-13", "cuda-core"]);

    for (before, toolkit) in LATER.into_iter().enumerate() {
        let sys = format!("13.{}.0", before + 1);
        println!("{}", scratch.passes(&["move-pin", toolkit]).stdout);
        scratch.commit();

        // The window is open: work goes on against both releases, and cuda-core must wait.
        assert_has(&scratch.fails(&["check-release"]), "the window is open");
        scratch.passes(&["check-floors", "--allow-open-window"]);
        scratch.run(env!("CARGO"), &["test", "--all-features", "--package", "cuda-core"], true);
        let used = format!("Using cuda-sys-13 13.{before}.0, as it was released");
        assert_has(&scratch.passes(&["test-floors"]).stdout, &used);

        let release = ["check-release", "--package", "cuda-sys-13", "--record"];
        assert_has(&scratch.passes(&release).stdout, &format!("released:\n  cuda-sys-13 {sys}\n"));
        scratch.commit();
        assert_has(&scratch.fails(&["check-floors"]), "the window is open");

        scratch.passes(&["move-floor", &sys, "--reason", "pin"]);
        let row = format!("13     {toolkit}    {sys}       {sys}\n");
        assert_has(&scratch.passes(&["check-floors"]).stdout, &row);
        let used = format!("Using cuda-sys-13 {sys}, as it was released");
        assert_has(&scratch.passes(&["test-floors"]).stdout, &used);
    }
    assert_has(
        &scratch.read("CHANGELOG.md"),
        "### Breaking Changes\n\n- The floor of `cuda-sys-13` is now 13.5.0 (was 13.0.0): \
         the toolkit pin moved to a new minor.\n\n## 0.1.0",
    );
}
