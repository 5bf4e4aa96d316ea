//! Runs random programs on 16 threads for two minutes, or `SOAK_SECONDS`, and fails if what the
//! process holds grows after the first quarter. Nothing else should use the GPU then or at the end.

mod meter;

use std::process::ExitCode;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use cuda_core::Device;
use proof::{Machine, programs};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const THREADS: u64 = 16;
const SAMPLES: u32 = 12;
/// What is measured, and how much it may grow. Pools and pages come in steps of some mebibytes.
const COLUMNS: [(&str, usize); 6] = [
    ("heap", 64 << 10),
    ("resident", 16 << 20),
    ("device", 16 << 20),
    ("in pools", 0),
    ("threads", 0),
    ("files", 0),
];

static PROGRAMS: AtomicUsize = AtomicUsize::new(0);
static IS_OVER: AtomicBool = AtomicBool::new(false);
/// A sample is taken between programs.
static GATE: RwLock<()> = RwLock::new(());

fn work(machine: &Machine, seed: u64) {
    let mut runner =
        TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let programs = programs();
    while !IS_OVER.load(Relaxed) {
        let _open = GATE.read();
        let program = programs.new_tree(&mut runner).unwrap().current();
        if let Err(fault) = program.check(machine) {
            eprintln!("{fault}, in {program:?}");
            std::process::exit(1);
        }
        PROGRAMS.fetch_add(1, Relaxed);
    }
}

fn watch_for_a_hang() {
    let mut before = usize::MAX;
    while before != PROGRAMS.load(Relaxed) {
        before = PROGRAMS.load(Relaxed);
        thread::sleep(Duration::from_secs(10));
    }
    eprintln!("It hangs, after {before} programs.");
    std::process::abort();
}

fn sample(machine: &Machine, device: &Device) -> [usize; 6] {
    let _closed = GATE.write();
    let in_pools = machine.trim().unwrap();
    let [heap, resident, on_device] = meter::memory(device);
    let count = |folder| fs::read_dir(folder).unwrap().count();
    [heap, resident, on_device, in_pools, count("/proc/self/task"), count("/proc/self/fd")]
}

fn main() -> ExitCode {
    let seconds = env::var("SOAK_SECONDS").map_or(120, |text| text.parse().expect("SOAK_SECONDS"));
    let (machine, device) = (&Machine::new(None).unwrap(), Device::new(0).unwrap());
    // Staging grows to its limit over a long time, and keeps what it has.
    cuda_core::set_staging_limit(16 << 20);
    let (start, mut samples) = (Instant::now(), Vec::with_capacity(SAMPLES as usize));
    thread::spawn(watch_for_a_hang);
    println!("seconds  programs{}", COLUMNS.map(|(name, _)| format!("{name:>12}")).concat());
    thread::scope(|scope| {
        (0..THREADS).for_each(|seed| _ = scope.spawn(move || work(machine, seed)));
        for index in 1..=SAMPLES {
            let due = Duration::from_secs(seconds) * index / SAMPLES;
            thread::sleep(due.saturating_sub(start.elapsed()));
            let values = sample(machine, &device);
            let row = values.map(|value| format!("{value:12}")).concat();
            println!("{:7}{:10}{row}", start.elapsed().as_secs(), PROGRAMS.load(Relaxed));
            samples.push(values);
        }
        IS_OVER.store(true, Relaxed);
    });
    let (early, last) = (samples[samples.len() / 4 - 1], samples[samples.len() - 1]);
    let grown = (0..COLUMNS.len()).filter(|at| last[*at] > early[*at] + COLUMNS[*at].1);
    let grown: Vec<_> = grown.map(|at| COLUMNS[at].0).collect();
    println!("Grown: {grown:?}");
    ExitCode::from(u8::from(!grown.is_empty()))
}
