//! Peak reserved over peak used, on one seeded trace, for cuda-core and for PyTorch's allocator.
//!
//! "Used" is the bytes asked for, so rounding counts against an allocator. They run one after
//! another, each with the device to itself but for this process's context.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use cuda_core::{Device, ErrorKind};
use peer_bench::api::Peers;
use peer_bench::is_wanted;

use crate::trim_all;

const NAME: &str = "peak reserved over peak used";
/// About eleven times as many as are alive at once on a device of 80 GiB.
const ALLOCATIONS: usize = 10_000;
/// Sizes are log-uniform between these powers of two: 512 B and 1 GiB.
const SIZE_EXPONENTS: (f64, f64) = (9.0, 30.0);

/// Drops some earlier allocations, named by their steps' numbers, and then allocates.
struct Step {
    dropped: Vec<usize>,
    bytes: usize,
}

struct Outcome {
    peak_reserved: usize,
    refusals: usize,
}

/// A trace that drops buffers at random to stay within `limit`, and the most that it uses.
fn trace(limit: usize) -> (Vec<Step>, usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut steps, mut alive) = (Vec::<Step>::new(), Vec::<usize>::new());
    let (mut used, mut peak_used) = (0, 0);
    for number in 0..ALLOCATIONS {
        let (smallest, largest) = SIZE_EXPONENTS;
        let bytes = (smallest + random.f64() * (largest - smallest)).exp2() as usize;
        let mut dropped = Vec::new();
        while used + bytes > limit && !alive.is_empty() {
            let victim = alive.swap_remove(random.usize(..alive.len()));
            used -= steps[victim].bytes;
            dropped.push(victim);
        }
        used += bytes;
        peak_used = used.max(peak_used);
        alive.push(number);
        steps.push(Step { dropped, bytes });
    }
    (steps, peak_used)
}

pub fn compare(peers: &Peers) {
    if !is_wanted(NAME) {
        return;
    }
    // Importing PyTorch takes seconds and none of the device, so both start now.
    let pythons = [("PyTorch", "False"), ("PyTorch, expandable segments", "True")]
        .map(|(name, is_expandable)| (name, start_python(is_expandable)));
    let device = &peers.ours.device;
    let (steps, peak_used) = trace(device.total_memory().unwrap() / 5 * 4);
    let report = |name: &str, Outcome { peak_reserved, refusals }| {
        let ratio = peak_reserved as f64 / peak_used as f64;
        let (reserved, used) = (peak_reserved >> 20, peak_used >> 20);
        println!(
            "RESULT {NAME}: {name}: {ratio:.3} ({reserved} over {used} MiB, {refusals} refused)"
        );
    };
    trim_all(peers);
    report("cuda-core", replay(device, &steps));
    trim_all(peers);
    println!("  {} MiB of the device are free for PyTorch", device.free_memory().unwrap() >> 20);
    for (name, python) in pythons {
        match python.ok().and_then(|python| replay_in_python(python, &steps)) {
            Some(outcome) => report(name, outcome),
            None => println!("SKIPPED {NAME}: {name}: python3 cannot import torch"),
        }
    }
}

/// The pool's peak is that of the whole process, but no other contest comes near this one's.
fn replay(device: &Device, steps: &[Step]) -> Outcome {
    let stream = device.stream().unwrap();
    let (mut alive, mut refusals) = (HashMap::new(), 0);
    for (number, step) in steps.iter().enumerate() {
        step.dropped.iter().for_each(|victim| drop(alive.remove(victim)));
        match stream.alloc::<u8>(step.bytes) {
            Ok(buffer) => drop(alive.insert(number, buffer)),
            Err(error) if error.kind() == ErrorKind::OutOfMemory => refusals += 1,
            Err(error) => panic!("{error}"),
        }
    }
    Outcome { peak_reserved: device.pool().unwrap().statistics().unwrap().peak_reserved, refusals }
}

fn start_python(is_expandable: &str) -> io::Result<Child> {
    Command::new("python3")
        .args(["-c", include_str!("replay_trace.py"), is_expandable])
        .env_remove("PYTORCH_ALLOC_CONF")
        .env("PYTORCH_CUDA_ALLOC_CONF", format!("expandable_segments:{is_expandable}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
}

/// Gives nothing if the script ended before it had imported PyTorch.
fn replay_in_python(mut python: Child, steps: &[Step]) -> Option<Outcome> {
    let mut lines = BufReader::new(python.stdout.take().unwrap()).lines().map(Result::unwrap);
    if !lines.any(|line| line == "ready") {
        python.wait().unwrap();
        return None;
    }
    let mut input = python.stdin.take().unwrap();
    for Step { dropped, bytes } in steps {
        let dropped: Vec<_> = dropped.iter().map(usize::to_string).collect();
        input.write_all(format!("{bytes} {}\n", dropped.join(" ")).as_bytes()).unwrap();
    }
    drop(input);
    let numbers: Vec<usize> = lines.map(|line| line.parse().unwrap()).collect();
    assert!(python.wait().unwrap().success(), "replay_trace.py failed");
    Some(Outcome { peak_reserved: numbers[0], refusals: numbers[1] })
}
