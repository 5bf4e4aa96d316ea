//! How late a waiter learns that a kernel is done, and 10,000 waiters at once.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use cuda_core::{Completion, Device, Kernel, LaunchConfig, Program, Stream};
use peer_bench::raw::sys::{self, CUevent_flags};
use peer_bench::{Contender, Contest, raw, timed};
use tokio::runtime::Runtime;

const SOURCE: &str = r#"extern "C" __global__ void hold(volatile unsigned* open, size_t nanoseconds) {
    size_t start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanoseconds && !(open && *open));
}"#;
const WAITERS: usize = 10_000;

fn main() {
    raw::stream();
    let device = Device::new(0).unwrap();
    let kernel = Program::new(SOURCE).load(&device).unwrap().kernel("hold").unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for microseconds in [0, 100, 1000] {
        latency(&kernel, &runtime, microseconds);
    }
    let streams = |count| (0..count).map(|_| device.stream().unwrap()).collect::<Vec<_>>();
    crowd("one event", &kernel, &runtime, &streams(1), |streams| {
        let event = streams[0].record().unwrap();
        (0..WAITERS).map(|_| event.synchronize_async()).collect()
    });
    for count in [1, 100, 1000] {
        crowd(&format!("{count} streams"), &kernel, &runtime, &streams(count), |streams| {
            streams.iter().cycle().take(WAITERS).map(Stream::synchronize_async).collect()
        });
    }
}

/// Keeps a stream busy for a time, or until the word at `gate` is set, if that is not 0.
fn hold(stream: &Stream, kernel: &Kernel, gate: u64, time: Duration) {
    // SAFETY: the gate is null, or pinned memory that is never freed.
    unsafe { stream.launch(kernel, LaunchConfig::new(1, 1), (gate, time.as_nanos() as u64)) }
        .unwrap();
}

/// The time from a launch until the waiter goes on.
fn latency(kernel: &Kernel, runtime: &Runtime, microseconds: u64) {
    let stream = &kernel.device().stream().unwrap();
    let flags = CUevent_flags::CU_EVENT_BLOCKING_SYNC.0 | CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
    // SAFETY: the result is all that it writes.
    let event: sys::CUevent = unsafe { raw!(get cuEventCreate(flags)) };
    // SAFETY: the event and the stream are alive.
    let sleep = || unsafe {
        raw!(cuEventRecord(event, stream.as_raw().cast()));
        raw!(cuEventSynchronize(event));
    };
    let waits: [(_, &dyn Fn()); 4] = [
        ("Stream::synchronize", &|| stream.synchronize().unwrap()),
        ("raw sleeping event", &sleep),
        ("await the stream", &|| runtime.block_on(stream.synchronize_async()).unwrap()),
        ("await an event", &|| {
            runtime.block_on(stream.record().unwrap().synchronize_async()).unwrap()
        }),
    ];
    let contenders = waits.map(|(name, wait)| -> Contender<'_> {
        let work = move || {
            hold(stream, kernel, 0, Duration::from_micros(microseconds));
            wait();
        };
        (name, Box::new(move || timed(1, work)))
    });
    Contest::new(format!("a kernel of {microseconds} us and its wait"), contenders.into())
        .play(201);
}

/// Each future is a task of its own. The kernel ends once all of them have been polled.
fn crowd(
    name: &str,
    kernel: &Kernel,
    runtime: &Runtime,
    streams: &[Stream],
    futures: impl Fn(&[Stream]) -> Vec<Completion>,
) {
    // SAFETY: pinned memory is aligned, and this is never freed.
    let gate = unsafe {
        let word: *mut std::ffi::c_void = raw!(get cuMemHostAlloc(4, 0));
        AtomicU32::from_ptr(word.cast())
    };
    let round = || {
        gate.store(0, Ordering::SeqCst);
        hold(&streams[0], kernel, gate.as_ptr() as u64, Duration::from_secs(2));
        let held = streams[0].record().unwrap();
        streams[1..].iter().for_each(|stream| stream.wait(&held).unwrap());
        runtime.block_on(async {
            let start = Instant::now();
            let tasks: Vec<_> = futures(streams).into_iter().map(tokio::spawn).collect();
            tokio::spawn(async {}).await.unwrap();
            let (begun, start) = (start.elapsed(), Instant::now());
            assert!(!held.is_complete().unwrap(), "starting to wait blocked");
            gate.store(1, Ordering::SeqCst);
            for task in tasks {
                task.await.unwrap().unwrap();
            }
            [begun, start.elapsed()]
        })
    };
    let rounds: Vec<_> = (0..5).map(|_| round()).collect();
    let [begin, wake] = [0, 1].map(|phase| {
        let mut times: Vec<_> = rounds.iter().map(|round| round[phase]).collect();
        times.sort();
        times[times.len() / 2]
    });
    println!("RESULT {WAITERS} waiters on {name}: {begin:.1?} to start, {wake:.1?} to wake all");
}
