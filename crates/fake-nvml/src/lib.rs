//! A test double of NVML, for a machine that `shim/nvml.rs` describes.

use std::path::Path;

/// Writes the fake NVML library into a folder, under the real library's file name.
pub fn write_to(folder: &Path) {
    let name = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };
    std::fs::write(folder.join(name), include_bytes!(concat!(env!("OUT_DIR"), "/nvml"))).unwrap();
}
