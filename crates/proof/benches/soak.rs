//! Runs random programs on 16 threads for two minutes, or `SOAK_SECONDS`, and fails if what the
//! process holds grows after the first quarter. A kernel runs all the while, as on a busy server.
//! Nothing else should use the GPU.

mod meter;

use std::collections::VecDeque;
use std::process::ExitCode;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use cuda_core::Device;
use proof::{Card, Machine, programs};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const THREADS: u64 = 16;
const SAMPLES: u32 = 12;
/// How long each kernel takes that keeps the device busy.
const SPIN: Duration = Duration::from_millis(3);
/// How many of them are queued, so that one runs while the host is late with the next.
const SPINS_QUEUED: usize = 3;
/// What is measured, and how much it may grow. Pools and pages come in steps of some mebibytes.
const COLUMNS: [(&str, usize); 8] = [
    ("heap", 64 << 10),
    ("malloc", 16 << 20),
    ("resident", 16 << 20),
    // With managed memory it swings by about 120 MB, up and down again.
    ("device", 128 << 20),
    ("pools hold", 64 << 20),
    ("pools lend", 0),
    ("threads", 0),
    ("files", 0),
];

static PROGRAMS: AtomicUsize = AtomicUsize::new(0);
static FAULTS: AtomicUsize = AtomicUsize::new(0);
static IS_OVER: AtomicBool = AtomicBool::new(false);
/// A sample is taken between programs.
static GATE: RwLock<()> = RwLock::new(());

/// Ends the threads when dropped, so that they do not outlast a panic of the one that samples.
struct EndOfSoak;

impl Drop for EndOfSoak {
    fn drop(&mut self) {
        IS_OVER.store(true, Relaxed);
    }
}

/// Chains kernels on a stream of their own, so that nothing can count on an idle device.
///
/// The chain breaks only where a driver call holds up every thread, as loading a module does.
fn keep_a_kernel_running(card: &Card) -> cuda_core::Result<()> {
    let stream = card.device.stream()?;
    let mut queued = VecDeque::with_capacity(SPINS_QUEUED);
    let (start, mut spins) = (Instant::now(), 0);
    while !IS_OVER.load(Relaxed) {
        card.stall(&stream, SPIN)?;
        queued.push_back(stream.record()?);
        spins += 1;
        if queued.len() == SPINS_QUEUED
            && let Some(oldest) = queued.pop_front()
        {
            oldest.synchronize()?;
        }
    }
    stream.synchronize()?;
    let share = (SPIN * spins).div_duration_f64(start.elapsed());
    println!("The chained kernels ran for {:.1}% of the time.", 100.0 * share);
    Ok(())
}

fn work(machine: &Machine, seed: u64) {
    let mut runner =
        TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let programs = programs();
    while !IS_OVER.load(Relaxed) {
        let _open = GATE.read();
        let program = programs.new_tree(&mut runner).unwrap().current();
        if let Err(fault) = program.check(machine)
            && FAULTS.fetch_add(1, Relaxed) < 100
        {
            eprintln!("{fault}, in {program:?}");
        }
        PROGRAMS.fetch_add(1, Relaxed);
    }
}

/// The pinned memory and the threads that the library keeps would take long to reach their limits.
fn fill_what_is_kept() -> cuda_core::Result<()> {
    let card = Card::new(0)?;
    let streams = (0..32).map(|_| card.device.stream()).collect::<Result<Vec<_>, _>>()?;
    cuda_core::set_staging_limit(16 << 20);
    let source = streams[0].upload(&vec![0_u8; 32 << 20])?;
    card.stall(&streams[0], Duration::from_millis(500))?;
    let mut futures = Vec::new();
    for stream in &streams {
        stream.join(&streams[0])?;
        futures.push(stream.download_async(source.slice(..2 << 20)?));
    }
    futures.into_iter().try_for_each(|future| pollster::block_on(future).map(drop))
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

/// The bytes in the C library's heap, which has the driver's own objects too.
fn in_malloc() -> usize {
    // SAFETY: `mallinfo2` takes no argument, and only reads the allocator's counters.
    let heap = unsafe { libc::mallinfo2() };
    heap.hblkhd + heap.uordblks
}

/// glibc otherwise learns to keep them at the top of each of its arenas, where no trim reaches, and
/// the resident set creeps up for as long as new threads meet new arenas.
fn map_large_blocks() {
    // SAFETY: `mallopt` takes no pointer, and the threshold applies only to later allocations.
    assert_eq!(unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10) }, 1);
}

fn sample(machine: &Machine, device: &Device) -> [usize; 8] {
    let _closed = GATE.write();
    let pools = machine.trim().unwrap();
    let (held, lent) =
        pools.iter().fold((0, 0), |sum, pool| (sum.0 + pool.reserved, sum.1 + pool.used));
    // Cancelled futures' threads are woken by that, and need a moment.
    thread::sleep(Duration::from_millis(50));
    let [heap, resident, on_device] = meter::memory(device);
    let count = |folder| fs::read_dir(folder).unwrap().count();
    [
        heap,
        in_malloc(),
        resident,
        on_device,
        held,
        lent,
        count("/proc/self/task"),
        count("/proc/self/fd"),
    ]
}

fn main() -> ExitCode {
    let seconds = env::var("SOAK_SECONDS").map_or(120, |text| text.parse().expect("SOAK_SECONDS"));
    map_large_blocks();
    let (machine, device) = (&Machine::new(None).unwrap(), Device::new(0).unwrap());
    fill_what_is_kept().unwrap();
    let busy_card = Card::new(0).unwrap();
    let (start, mut samples) = (Instant::now(), Vec::with_capacity(SAMPLES as usize));
    thread::spawn(watch_for_a_hang);
    println!("seconds  programs{}", COLUMNS.map(|(name, _)| format!("{name:>12}")).concat());
    thread::scope(|scope| {
        let _end = EndOfSoak;
        scope.spawn(|| keep_a_kernel_running(&busy_card).unwrap());
        (0..THREADS).for_each(|seed| _ = scope.spawn(move || work(machine, seed)));
        for index in 1..=SAMPLES {
            let due = Duration::from_secs(seconds) * index / SAMPLES;
            thread::sleep(due.saturating_sub(start.elapsed()));
            let values = sample(machine, &device);
            let row = values.map(|value| format!("{value:12}")).concat();
            println!("{:7}{:10}{row}", start.elapsed().as_secs(), PROGRAMS.load(Relaxed));
            samples.push(values);
        }
    });
    let (early, last) = (samples[samples.len() / 4 - 1], samples[samples.len() - 1]);
    let grown = (0..COLUMNS.len()).filter(|at| last[*at] > early[*at] + COLUMNS[*at].1);
    let grown: Vec<_> = grown.map(|at| COLUMNS[at].0).collect();
    let faults = FAULTS.load(Relaxed);
    println!("Programs that failed: {faults}. Grown: {grown:?}.");
    ExitCode::from(u8::from(faults > 0 || !grown.is_empty()))
}
