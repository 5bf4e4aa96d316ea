//! The time of a build script for 12 files and 3 architectures: cold, after `cargo clean`, and by nvcc.
//!
//! Cargo does not optimize build scripts, so run it with `cargo bench --profile dev -p cuda-build`.
//! It runs itself as the script, in a new process each time. nvcc is the one that `NVCC` names.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const FILES: usize = 12;
const ARCHS: [u32; 3] = [75, 80, 90];
const COLD_ROUNDS: usize = 3;
const WARM_ROUNDS: usize = 5;

const SMALL: &str = r#"
extern "C" __global__ void scale(float a, const float* x, float* y, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) y[i] += (a + NUMBER) * x[i];
}
"#;

const TENSOR: &str = r#"
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct Shape { int rows, columns, depth; };

__device__ inline float warp_sum(float x) {
    for (int step = 16; step > 0; step /= 2) x += __shfl_xor_sync(~0u, x, step);
    return x;
}

template<class T> __global__ void softmax(const T* x, T* y, Shape shape) {
    size_t row = blockIdx.x * (size_t)shape.columns;
    float sum = 0;
    for (int i = threadIdx.x; i < shape.columns; i += 32) sum += expf(float(x[row + i]) - NUMBER);
    sum = warp_sum(sum);
    for (int i = threadIdx.x; i < shape.columns; i += 32) y[row + i] = T(expf(float(x[row + i]) - NUMBER) / sum);
}

template<class T> __global__ void product(const T* a, const T* b, T* c, Shape shape) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = NUMBER;
    for (int k = 0; k < shape.depth; k += 16) {
        tile_a[threadIdx.y][threadIdx.x] = float(a[row * shape.depth + k + threadIdx.x]);
        tile_b[threadIdx.y][threadIdx.x] = float(b[(k + threadIdx.y) * shape.columns + column]);
        __syncthreads();
        for (int i = 0; i < 16; i++) sum += tile_a[threadIdx.y][i] * tile_b[i][threadIdx.x];
        __syncthreads();
    }
    c[row * shape.columns + column] = T(sum);
}

#define INSTANTIATE(T) \
    template __global__ void softmax(const T*, T*, Shape); \
    template __global__ void product(const T*, const T*, T*, Shape);
INSTANTIATE(float) INSTANTIATE(__half) INSTANTIATE(__nv_bfloat16)
"#;

fn files() -> Vec<String> {
    (0..FILES).map(|number| format!("k{number}.cu")).collect()
}

fn main() -> cuda_build::Result<()> {
    if env::args().any(|argument| argument == "--as-build-script") {
        let archs = ARCHS.map(|arch| format!("sm_{arch}"));
        return cuda_build::Build::new().archs(archs).files(files()).compile();
    }
    let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok());
    let jobs = jobs.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
    let sets = [("Six kernels, with half and bfloat16", TENSOR), ("One small kernel", SMALL)].map(
        |(name, source)| {
            let folder = tempfile::tempdir().unwrap();
            for (number, file) in files().iter().enumerate() {
                fs::write(folder.path().join(file), source.replace("NUMBER", &number.to_string()))
                    .unwrap();
            }
            (name, folder)
        },
    );
    println!(
        "{jobs} jobs\n\n| Each file has | Cold | After `cargo clean` | Ratio | nvcc |\n|---|---|---|---|---|"
    );
    for (name, folder) in &sets {
        let (mut cold, mut warm, mut by_nvcc) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..COLD_ROUNDS {
            let cache = tempfile::tempdir().unwrap();
            let script = || time_script(folder.path(), cache.path(), jobs);
            cold.push(script());
            warm.extend((0..WARM_ROUNDS).map(|_| script()));
            by_nvcc.extend(
                env::var_os("NVCC")
                    .map(|nvcc| timed(|| run_nvcc(nvcc.as_ref(), folder.path(), jobs))),
            );
        }
        let [cold, warm, by_nvcc] = [cold, warm, by_nvcc].map(median_milliseconds);
        println!("| {name} | {cold:.0} ms | {warm:.1} ms | {:.0} | {by_nvcc:.0} ms |", cold / warm);
    }
    Ok(())
}

fn time_script(folder: &Path, cache: &Path, jobs: usize) -> Duration {
    let out_dir = tempfile::tempdir().unwrap();
    let mut script = Command::new(env::current_exe().unwrap());
    script.arg("--as-build-script").current_dir(folder).stdout(Stdio::null());
    script
        .env("OUT_DIR", out_dir.path())
        .env("CUDA_CORE_CACHE", cache)
        .env("NUM_JOBS", jobs.to_string());
    timed(|| assert!(script.status().unwrap().success()))
}

/// The same cubins and PTX, by one nvcc for each file, as many at once as there are jobs.
fn run_nvcc(nvcc: &Path, folder: &Path, jobs: usize) {
    let (files, next) = (files(), AtomicUsize::new(0));
    let cubins = ARCHS.map(|arch| format!("-gencode=arch=compute_{arch},code=sm_{arch}"));
    let ptx = format!("-gencode=arch=compute_{0},code=compute_{0}", ARCHS[ARCHS.len() - 1]);
    let compile_files = || {
        while let Some(file) = files.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut command = Command::new(nvcc);
            command.current_dir(folder).arg("-fatbin").args(&cubins).args([&ptx, file]);
            assert!(command.status().unwrap().success());
        }
    };
    thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(compile_files))));
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn median_milliseconds(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times.get(times.len() / 2).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
}
