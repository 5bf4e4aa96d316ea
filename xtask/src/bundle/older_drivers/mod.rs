//! What the bundle needs to run its tests as CUDA 12 drivers, over a newer real one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{cache, process, tiers, toolkit};

/// Each driver's CUDA version, and the newest PTX that it takes.
const DRIVERS: [((u32, u32), (u32, u32)); 3] =
    [((12, 0), (8, 0)), ((12, 4), (8, 4)), ((12, 8), (8, 7))];

/// NVRTC and the headers that kernels include. Later releases of NVRTC are much larger.
const COMPILER_WHEELS: [&str; 3] = [
    "nvidia-cuda-nvrtc-cu12==12.4.127",
    "nvidia-cuda-runtime-cu12==12.4.127",
    tiers::EARLY_LIBCUDACXX,
];

/// Compiles `shim.rs` to `folder/VERSION/libcuda.so.1`, for each driver.
pub fn build_shims(folder: &Path) -> Result<()> {
    for ((major, minor), (ptx_major, ptx_minor)) in DRIVERS {
        let folder = folder.join(format!("{major}.{minor}"));
        fs::create_dir_all(&folder)?;
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.env("CUDA_VERSION", (major * 1000 + minor * 10).to_string());
        rustc.env("PTX_MAJOR", ptx_major.to_string()).env("PTX_MINOR", ptx_minor.to_string());
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols", "-Dwarnings"]);
        rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/bundle/older_drivers/shim.rs"));
        process::run(rustc.arg("-o").arg(folder.join("libcuda.so.1")))?;
    }
    Ok(())
}

/// A `.tar.xz` of a CUDA 12 compiler, in the layout that `pip install --target` leaves.
pub fn compiler_archive() -> Result<PathBuf> {
    const FILE: &str = "compiler.tar.xz";
    let folder = cache::folder(&COMPILER_WHEELS.join("-").replace("==", "-"), |folder| {
        fs::create_dir(folder)?;
        let mut tar = Command::new("tar");
        tar.arg("-cJf").arg(folder.join(FILE));
        for wheel in COMPILER_WHEELS {
            tar.arg("-C").arg(toolkit::fetch_unlocked(wheel)?).arg("nvidia");
        }
        process::run(&mut tar)
    })?;
    Ok(folder.join(FILE))
}
