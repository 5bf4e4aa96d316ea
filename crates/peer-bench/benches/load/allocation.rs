//! The host's time to allocate a buffer and drop it, once the pool has the memory.

use std::hint::black_box;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use peer_bench::api::{Api, Peers};
use peer_bench::{Contender, Contest, THREADS, is_wanted, on_threads, play};

use crate::trim_all;

const SIZES: [(&str, usize); 7] = [
    ("4 B", 4),
    ("4 KiB", 4 << 10),
    ("1 MiB", 1 << 20),
    ("4 MiB", 4 << 20),
    ("32 MiB", 32 << 20),
    ("256 MiB", 256 << 20),
    ("1 GiB", 1 << 30),
];
/// A turn is a stretch of time, so that fast threads overlap for as long as slow ones.
const TURN: Duration = Duration::from_millis(1);
/// How many buffers are allocated between readings of the clock.
const BATCH: u32 = 32;

/// Seconds for each allocation and drop.
fn time_pairs<A: Api>(api: &A, stream: &A::Stream, bytes: usize) -> f64 {
    let (start, mut pairs) = (Instant::now(), 0);
    while pairs == 0 || start.elapsed() < TURN {
        (0..BATCH).for_each(|_| drop(black_box(api.alloc(black_box(stream), black_box(bytes)))));
        pairs += BATCH;
    }
    start.elapsed().as_secs_f64() / f64::from(pairs)
}

/// Plays every size. Each contender keeps one stream for all of them, and may have another beside it.
fn play_sizes(peers: &Peers, state: &str, has_other_stream: bool) {
    fn streams<A: Api>(api: &A, has_other_stream: bool) -> Vec<A::Stream> {
        (0..=usize::from(has_other_stream)).map(|_| stream_with_past_work(api)).collect()
    }
    fn contender<'a, A: Api>(api: &'a A, stream: &'a A::Stream, bytes: usize) -> Contender<'a> {
        (api.name(), Box::new(move || time_pairs(api, stream, bytes)))
    }
    let raw_streams = streams(&peers.raw, has_other_stream);
    let our_streams = streams(&peers.ours, has_other_stream);
    let cudarc_streams = streams(&peers.cudarc, has_other_stream);
    for (size, bytes) in SIZES {
        play(&format!("allocate and drop {size} with {state}"), 31, || {
            vec![
                contender(&peers.raw, &raw_streams[0], bytes),
                contender(&peers.ours, &our_streams[0], bytes),
                contender(&peers.cudarc, &cudarc_streams[0], bytes),
            ]
        });
    }
}

fn stream_with_past_work<A: Api>(api: &A) -> A::Stream {
    let stream = api.stream();
    api.read_for(&stream, &api.upload(&stream, &[1]), Duration::ZERO);
    api.synchronize(&stream);
    stream
}

pub fn with_one_stream(peers: &Peers) {
    play_sizes(peers, "one stream", false);
}

pub fn with_several_streams(peers: &Peers) {
    play_sizes(peers, "several streams", true);
}

pub fn from_threads(peers: &Peers) {
    fn contender<'scope, A: Api>(
        scope: &'scope Scope<'scope, '_>,
        api: &'scope A,
        bytes: usize,
    ) -> Contender<'scope> {
        on_threads(scope, api.name(), move || {
            let stream = stream_with_past_work(api);
            (api.name(), Box::new(move || time_pairs(api, &stream, bytes)))
        })
    }
    for (size, bytes) in SIZES {
        let name = format!("allocate and drop {size} from {THREADS} threads");
        if !is_wanted(&name) {
            continue;
        }
        // Each of three pools may keep a buffer for every thread, and a quarter is left spare.
        if 4 * THREADS * bytes > peers.ours.device.total_memory().unwrap() {
            println!("SKIPPED {name}: the device is too small");
            continue;
        }
        trim_all(peers);
        thread::scope(|scope| {
            let contenders = vec![
                contender(scope, &peers.raw, bytes),
                contender(scope, &peers.ours, bytes),
                contender(scope, &peers.cudarc, bytes),
            ];
            Contest::new(name, contenders).play(9);
        });
    }
}
