//! Builds the shared libraries in `shim/`, which this crate embeds.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    let variable = |name| env::var(name).expect(name);
    for name in ["forward", "idle"] {
        let mut rustc = Command::new(variable("RUSTC"));
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Copt-level=2", "-Cstrip=symbols"]);
        rustc.args(["--target", &variable("TARGET"), &format!("shim/{name}.rs"), "-o"]);
        rustc.arg(Path::new(&variable("OUT_DIR")).join(name));
        rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        if variable("CARGO_CFG_TARGET_OS") == "linux" {
            rustc.arg("-Clink-arg=-Wl,-soname,libcuda.so.1");
        }
        assert!(rustc.status().expect("rustc starts").success(), "shim/{name}.rs did not build");
    }
}
