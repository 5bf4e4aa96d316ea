//! K-means on the GPU, checked exactly against the CPU.
//!
//! One Lloyd iteration is captured as a graph, and replayed until no centre moves. Meanwhile a
//! second stream uploads the next data set from pinned memory. Coordinates and sums are integers,
//! so the order of the atomic additions cannot change the result. Run it with `--release`.

use std::error::Error;
use std::process::ExitCode;

use cuda_core::{Device, Kernel, LaunchConfig, Program};

const SETS: usize = 3;
const N: usize = 200_000; // points in a set
const D: usize = 4; // dimensions
const K: usize = 8; // clusters
const MAX_ROUNDS: usize = 1000;

const SOURCE: &str = r#"
// Adds each point to its nearest centre's row of sums: D coordinates, then a count.
extern "C" __global__ void assign(const int* points, const int* centres, int* sums) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= N) return;
    int best = 0, least = 0;
    for (int k = 0; k < K; k++) {
        int distance = 0;
        for (int d = 0; d < D; d++) {
            int step = points[i * D + d] - centres[k * D + d];
            distance += step * step;
        }
        if (k == 0 || distance < least) best = k, least = distance;
    }
    for (int d = 0; d < D; d++) atomicAdd(&sums[best * (D + 1) + d], points[i * D + d]);
    atomicAdd(&sums[best * (D + 1) + D], 1);
}

// Moves each centre that has points to their rounded mean, and counts the coordinates changed.
extern "C" __global__ void update(const int* sums, int* centres, int* moved) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= K * D) return;
    const int* row = sums + i / D * (D + 1);
    if (row[D] == 0) return;
    int mean = (row[i % D] + row[D] / 2) / row[D];
    if (mean != centres[i]) atomicAdd(moved, 1);
    centres[i] = mean;
}"#;

type Assign = Kernel<fn(*const i32, *const i32, *mut i32)>;
type Update = Kernel<fn(*const i32, *mut i32, *mut i32)>;

/// N points in K blobs. Coordinates are in 0..1024, so sums and squared distances fit an `i32`.
fn generate(mut seed: u64) -> Vec<i32> {
    let mut below = |limit: i32| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as i32 % limit
    };
    let corners: Vec<i32> = (0..K * D).map(|_| below(640)).collect();
    (0..N * D).map(|i| corners[i % (K * D)] + below(192) + below(192)).collect()
}

/// The final centres and the rounds taken, starting from the first K points; `None` if unsettled.
fn on_cpu(points: &[i32]) -> Option<(Vec<i32>, usize)> {
    let mut centres = points[..K * D].to_vec();
    for round in 1..=MAX_ROUNDS {
        let mut sums = [[0; D + 1]; K];
        for point in points.chunks(D) {
            let square = |k: usize, d: usize| (point[d] - centres[k * D + d]).pow(2);
            let row =
                &mut sums[(0..K).min_by_key(|&k| (0..D).map(|d| square(k, d)).sum::<i32>())?];
            row.iter_mut().zip(point).for_each(|(sum, x)| *sum += x);
            row[D] += 1;
        }
        let before = centres.clone();
        for (centre, row) in centres.chunks_mut(D).zip(sums).filter(|(_, row)| row[D] > 0) {
            centre.iter_mut().zip(row).for_each(|(x, sum)| *x = (sum + row[D] / 2) / row[D]);
        }
        if centres == before {
            return Some((centres, round));
        }
    }
    None
}

fn run() -> Result<(), Box<dyn Error>> {
    let device = Device::new(0)?;
    let (copies, compute) = (device.stream()?, device.stream()?);
    let module = Program::new(SOURCE).define("N", N).define("D", D).define("K", K).load(&device)?;
    let assign: Assign = module.kernel("assign")?.typed()?;
    let update: Update = module.kernel("update")?.typed()?;

    let mut sets = Vec::new();
    for seed in 0..SETS as u64 {
        let mut set = copies.alloc_pinned(N * D)?;
        set.write()?.copy_from_slice(&generate(seed));
        sets.push(set);
    }

    // The graph always reads `points`, so the next set waits in `incoming`.
    let (mut incoming, mut points) = (copies.alloc(N * D)?, compute.alloc(N * D)?);
    let (mut centres, mut moved) = (compute.alloc(K * D)?, compute.alloc(1)?);
    let graph = compute.capture(|stream| {
        let mut sums = stream.alloc(K * (D + 1))?;
        stream.fill(&mut sums, 0)?;
        stream.fill(&mut moved, 0)?;
        // SAFETY: assign reads N * D points and K * D centres, and adds to K * (D + 1) sums. At
        // every replay the coordinates are in 0..1024, so nothing overflows.
        unsafe {
            stream.launch(&assign, LaunchConfig::for_len(N), (&points, &centres, &mut sums))?
        };
        let config = LaunchConfig::for_len(K * D);
        // SAFETY: update reads K * (D + 1) sums, and writes K * D centres and one counter.
        unsafe { stream.launch(&update, config, (&sums, &mut centres, &mut moved)) }
    })?;
    let mut lloyd = graph.instantiate()?;

    let mut results = Vec::new();
    copies.copy(&sets[0], &mut incoming)?;
    for index in 0..SETS {
        compute.copy(&incoming, &mut points)?; // follows the upload
        if let Some(next) = sets.get(index + 1) {
            copies.copy(next, &mut incoming)?; // follows that copy, and overlaps the replays
        }
        compute.copy(points.slice(..K * D)?, &mut centres)?;
        for round in 1..=MAX_ROUNDS {
            compute.replay(&mut lloyd)?;
            if compute.download(&moved)? == [0] {
                results.push((compute.download(&centres)?, round));
                break;
            } else if round == MAX_ROUNDS {
                return Err(format!("set {index} still moves after {round} rounds").into());
            }
        }
    }

    for (index, (set, gpu)) in sets.iter().zip(&results).enumerate() {
        let cpu = on_cpu(&set.read()?);
        if cpu.as_ref() != Some(gpu) {
            return Err(format!("set {index}: the GPU found {gpu:?}, but the CPU {cpu:?}").into());
        }
    }
    let rounds: Vec<_> = results.iter().map(|(_, rounds)| rounds).collect();
    println!("{SETS} sets of {N} points, {K} clusters: {rounds:?} rounds, exactly as on the CPU");
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
