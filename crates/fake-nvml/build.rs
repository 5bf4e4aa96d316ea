//! Builds the shared library in `shim/`, which this crate embeds.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    let variable = |name| env::var(name).expect(name);
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols", "shim/nvml.rs"]);
    rustc
        .args(["--target", &variable("TARGET"), "-o"])
        .arg(Path::new(&variable("OUT_DIR")).join("nvml"));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(rustc.status().expect("rustc starts").success(), "shim/nvml.rs did not build");
}
