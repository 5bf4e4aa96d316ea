//! A real nvcc, with which tests make the binaries that users have. It needs no GPU.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cache, changes, process, toolkit};

/// The CUDA major of this nvcc, which a driver needs in order to load its output.
pub const MAJOR: u64 = 13;

/// The parts of CUDA 13.0, whose output every driver and nvJitLink of that major takes.
const WHEELS: [&str; 5] = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
];

/// The path of the program, after downloading it if need be.
pub fn fetch() -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "the tests run nvcc only on Linux");
    process::output(Command::new("g++").arg("--version")).context("nvcc needs g++")?;
    // nvcc finds the other parts by its own path, so they must be in one folder.
    let installed = cache::folder(&WHEELS.join("-").replace("==", "-"), |merged| {
        for requirement in WHEELS {
            let wheel = toolkit::fetch_unlocked(requirement)?;
            for path in changes::list(&wheel)? {
                let link = merged.join(&path);
                link.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                std::fs::hard_link(wheel.join(path), link)?;
            }
        }
        Ok(())
    })?;
    Ok(installed.join("nvidia/cu13/bin/nvcc"))
}
