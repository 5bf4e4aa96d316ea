//! Kernels that fix their block by `.reqntid`, as Triton's do.

use cuda_core::{Image, Kernel, LaunchConfig, Stream};

use super::*;
use crate::support::*;

const PTX: &str =
    ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k()\n.reqntid 128\n{ ret; }";

fn launch(stream: &Stream, kernel: &Kernel, threads: u32) -> cuda_core::Result<()> {
    // SAFETY: the kernel does nothing.
    unsafe { stream.launch(kernel, LaunchConfig::new(1, threads), ()) }
}

fn assert_names_128(launched: cuda_core::Result<()>, threads: u32) {
    assert_eq!(
        refusal(launched),
        format!(
            "cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE (1): for kernel `k`, the block is \
             {threads} x 1 x 1 threads, but its code requires exactly 128 x 1 x 1"
        )
    );
}

#[test]
fn a_refused_launch_names_the_required_block() {
    run(Config::cuda(13, 0), |fake| {
        let Rig { device, a, .. } = &Rig::new();
        let kernel = Image::from_ptx(PTX).unwrap().load(device).unwrap().kernel("k").unwrap();
        fake.fail_next("cuLaunchKernel", 1);
        assert_names_128(launch(a, &kernel, 256), 256);
    });
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_cubin_and_its_ptx_name_and_suggest_their_required_block_on_gpu() {
    let Rig { device, a, .. } = &Rig::new();
    let cubin = nvcc_of("input.ptx", PTX, &format!("-cubin -arch={}", device.arch()));
    // SAFETY: nvcc wrote it.
    for image in [unsafe { Image::from_cubin(&cubin) }, Image::from_ptx(PTX)] {
        let kernel = image.unwrap().load(device).unwrap().kernel("k").unwrap();
        assert_eq!(kernel.required_block(), Some(128.into()));
        assert_eq!(kernel.suggested_block_size(0).unwrap(), 128);
        launch(a, &kernel, 128).unwrap();
        for threads in [64, 256] {
            assert_names_128(launch(a, &kernel, threads), threads);
        }
    }
}
