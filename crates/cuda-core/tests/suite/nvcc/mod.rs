//! Binaries as real nvcc writes them. `TEST_NVCC` names it, or else it is on the `PATH`.

mod fatbins;
// The nvcc is of CUDA 13, whose PTX only that major's nvJitLink reads.
#[cfg(feature = "cuda-13")]
mod linking;
mod required_block;

use std::process::Command;

/// Each build writes the architecture that it is for.
const SOURCE: &str = r#"namespace probe {
    __global__ void which(int* x) {
    #ifdef __CUDA_ARCH__
        *x = __CUDA_ARCH__;
    #endif
    }
}"#;

/// What nvcc makes of [`SOURCE`] with these options.
fn nvcc(options: &str) -> Vec<u8> {
    nvcc_of("input.cu", SOURCE, options)
}

/// What nvcc makes of a file of this name and text.
fn nvcc_of(name: &str, text: &str, options: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    let mut nvcc = Command::new(std::env::var_os("TEST_NVCC").unwrap_or("nvcc".into()));
    nvcc.current_dir(&folder).args(options.split_whitespace()).args([name, "-o", "output"]);
    let output = nvcc.output().expect("nvcc is not on the PATH, and TEST_NVCC does not name it");
    assert!(output.status.success(), "{options}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join("output")).unwrap()
}

/// Runs the kernel of [`SOURCE`], found by its C++ name and typed by its symbol.
fn architecture_of(module: &cuda_core::Module) -> i32 {
    let stream = module.device().stream().unwrap();
    let which = module.kernel("probe::which").unwrap().typed::<fn(*mut i32)>().unwrap();
    let mut answer = stream.zeros(1).unwrap();
    // SAFETY: the one thread writes one element.
    unsafe { stream.launch(&which, crate::support::one_thread(), (&mut answer,)) }.unwrap();
    stream.download(&answer).unwrap()[0]
}

/// The 90 of a device's `sm_90`.
fn number_of(device: &cuda_core::Device) -> i32 {
    device.arch().to_string()["sm_".len()..].parse().unwrap()
}
