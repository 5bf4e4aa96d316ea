//! The device runtime, `libcudadevrt.a`, which a kernel needs in order to launch kernels.

use std::path::PathBuf;

use cuda_loader::Version;

use super::toolkit::Toolkit;
use crate::base::error::{Error, ErrorKind, Result};
use crate::ffi::major::{Major, library_of};

pub(super) const FILE_NAME: &str = if cfg!(windows) { "cudadevrt.lib" } else { "libcudadevrt.a" };

/// Whether PTX, a cubin or a linker's log names one of the device runtime's functions.
pub(super) fn is_named_in(bytes: &[u8]) -> bool {
    const PREFIX: &[u8] = b"__cudaCDP2";
    bytes.windows(PREFIX.len()).any(|window| window == PREFIX)
}

/// Whether a kernel is one of those that the device runtime brings along for its own use.
pub(super) fn is_internal(symbol: &str) -> bool {
    symbol.starts_with("__nv_static_") && symbol.contains("_cuda_device_runtime_")
}

/// The bytes of a copy that a linker of this CUDA release may read.
pub(super) fn read(release: Version) -> Result<Vec<u8>> {
    let mut majors = Major::all().filter(|major| major.number() <= release.major());
    let bytes = majors.find_map(|major| std::fs::read(find(major)?).ok());
    bytes.ok_or_else(|| {
        let message =
            format!("a kernel that launches kernels needs {FILE_NAME}, which was not found");
        Error::new(ErrorKind::Unavailable, message).with_advice(format!(
            "it comes with `pip install \"cuda-toolkit[cudart]=={0}.*\"`, with conda's \
             `cuda-cudart-static`, or with a CUDA {0} toolkit that CUDA_PATH names",
            release.major()
        ))
    })
}

fn find(major: Major) -> Option<PathBuf> {
    let debian = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let paths = ["lib", "lib64", "lib/x64", &debian].map(|folder| format!("{folder}/{FILE_NAME}"));
    let compiler =
        library_of!(major, nvjitlink).identity().or_else(|| library_of!(major, nvrtc).identity());
    let compiler = compiler.map(|identity| identity.path().to_owned()).unwrap_or_default();
    Toolkit::around(&compiler, major).find(&paths.each_ref().map(String::as_str))
}
