//! The first compile of a process, with the cache off and with a hit. It needs NVRTC but no GPU.

use std::env;
use std::process::Command;
use std::time::Instant;

use cuda_core::{Arch, ImageKind, Program};
use peer_bench::{Contender, Contest};

const SOURCE: &str = "PEER_BENCH_SOURCE";
const KERNEL: &str = r#"extern "C" __global__ void k(float* x) { x[threadIdx.x] *= 2; }"#;

fn main() {
    if let Ok(source) = env::var(SOURCE) {
        // A program opens the driver whether or not it compiles.
        _ = cuda_core::driver_version();
        let start = Instant::now();
        Program::new(source).compile(ImageKind::Cubin, Arch::new(9, 0)).unwrap();
        return print!("{}", start.elapsed().as_secs_f64());
    }
    let folder = tempfile::tempdir().unwrap();
    for (title, header, rounds) in [
        ("one line", "", 21),
        ("with cuda_fp16.h", "#include <cuda_fp16.h>", 11),
        ("with cooperative_groups.h", "#include <cooperative_groups.h>", 3),
        ("with CUB", "#include <cub/block/block_reduce.cuh>", 3),
    ] {
        let in_new_process = |name, cache: &std::ffi::OsStr| -> Contender<'_> {
            let mut command = Command::new(env::current_exe().unwrap());
            command.env(SOURCE, format!("{header}\n{KERNEL}")).env("CUDA_CORE_CACHE", cache);
            let time = move || {
                let output = command.output().unwrap();
                assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                String::from_utf8_lossy(&output.stdout).parse().unwrap()
            };
            (name, Box::new(time))
        };
        // The round that warms up also fills the cache.
        let contenders = vec![
            in_new_process("hit", folder.path().as_ref()),
            in_new_process("compile", "off".as_ref()),
        ];
        Contest::new(format!("compile cache, {title}"), contenders).play(rounds);
    }
}
