//! The host's time for a replay, as a graph's buffers grow in number, with several streams in use.

use std::hint::black_box;

use peer_bench::api::{Api, Cudarc, Peers};
use peer_bench::{Contender, play, timed};

use crate::launches::BYTES;

/// Few enough that the driver's queue never fills, which would time the device instead.
const BATCH: u32 = 8;
/// A graph with few buffers still has this many kernels.
const FEWEST_KERNELS: usize = 100;

pub fn play_all(Peers { raw, ours, .. }: &Peers) {
    // SAFETY: the contender waits for its uploads, and makes no other copy.
    let cudarc = unsafe { Cudarc::without_tracking() };
    for (writes_input, suffix) in [(false, ""), (true, ", after a launch that writes its input")] {
        for count in [10, 300, 3000] {
            play(&format!("replay over {count} buffers{suffix}"), 25, || {
                vec![
                    contender(raw, count, writes_input),
                    contender(ours, count, writes_input),
                    contender(&cudarc, count, writes_input),
                ]
            });
        }
    }
}

/// Replays a chain of kernels, three buffers each, over `count` buffers that another stream made.
fn contender<A: Api>(api: &A, count: usize, writes_input: bool) -> Contender<'_> {
    let (loader, stream) = (api.stream(), api.stream());
    let mut buffers: Vec<_> = (0..count).map(|_| api.upload(&loader, &[1; BYTES])).collect();
    let request = api.upload(&loader, &[1; BYTES]);
    api.synchronize(&loader);
    let mut graph = api.capture(&stream, |stream| {
        for kernel in 0..FEWEST_KERNELS.max(count / 3) {
            let used = [0, 1, 2].map(|place| (3 * kernel + place) % count);
            let [x, y, output] = buffers.get_disjoint_mut(used).unwrap();
            api.launch(stream, [x, y], output);
        }
    });
    let run = move || {
        let _still_in_use = &loader;
        let time = timed(BATCH, || {
            if writes_input {
                api.launch(&stream, [&request, &request], &mut buffers[0]);
            }
            api.replay(black_box(&stream), black_box(&mut graph));
        });
        api.synchronize(&stream);
        time
    };
    (api.name(), Box::new(run))
}
