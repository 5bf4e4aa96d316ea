//! Costs that must not grow with the number of graphs or nodes. Only cuda-core's graphs know their
//! buffers, so it runs against itself at two sizes, and a ratio near 1 is right.

use std::slice;

use cuda_core::{Graph, LaunchConfig};
use peer_bench::api::{Api, CudaCore};
use peer_bench::{Contender, play, timed};

use crate::launches::{BYTES, Weights, time_launches};

pub fn play_all(ours: &CudaCore) {
    play("launch on a buffer that idle graphs hold", 25, || {
        [("no graph", 0), ("1,000 graphs", 1000), ("10,000 graphs", 10_000)]
            .map(|(name, graphs)| launch_on_held_buffer(ours, name, graphs))
            .into()
    });
    for (is_shared, buffers) in [(true, "one new buffer for all"), (false, "a new buffer each")] {
        play(&format!("set_kernel on every node, {buffers}"), 5, || {
            [("300 nodes", 300), ("3,000 nodes", 3000)]
                .map(|(name, nodes)| set_every_kernel(ours, name, nodes, is_shared))
                .into()
        });
    }
}

fn launch_on_held_buffer<'a>(
    ours: &'a CudaCore,
    name: &'static str,
    count: usize,
) -> Contender<'a> {
    let (stream, weights) = (ours.stream(), Weights::load(ours));
    let mut held = ours.alloc(&stream, BYTES);
    let replayed_graph = |_| {
        let mut graph = Graph::new(&ours.device).unwrap();
        let args = (&weights.buffers[0], &weights.buffers[1], &mut held, 1024_u32);
        // SAFETY: the kernel touches no memory.
        unsafe { graph.add_kernel(&[], &ours.nothing, LaunchConfig::new(1, 32), args) }.unwrap();
        let mut graph = graph.instantiate().unwrap();
        ours.replay(&stream, &mut graph);
        graph
    };
    let graphs: Vec<_> = (0..count).map(replayed_graph).collect();
    ours.synchronize(&stream);
    let run = move || {
        let _idle = &graphs;
        time_launches(ours, &stream, &weights.buffers, slice::from_mut(&mut held))
    };
    (name, Box::new(run))
}

/// The time for each node, when every node of a chain is given a new output.
fn set_every_kernel<'a>(
    ours: &'a CudaCore,
    name: &'static str,
    count: usize,
    is_shared: bool,
) -> Contender<'a> {
    let (stream, weights) = (ours.stream(), Weights::load(ours));
    let mut nodes = Vec::new();
    let mut first_output = ours.alloc(&stream, BYTES);
    let mut graph = ours.capture(&stream, |stream| {
        for _ in 0..count {
            ours.launch(stream, weights.buffers.each_ref(), &mut first_output);
            nodes.push(stream.captured_launch().unwrap());
        }
    });
    let run = move || {
        let new_buffers = if is_shared { 1 } else { count };
        let mut outputs: Vec<_> = (0..new_buffers).map(|_| ours.alloc(&stream, BYTES)).collect();
        let time = timed(1, || {
            for (index, node) in nodes.iter().enumerate() {
                let [x, y] = &weights.buffers;
                let args = (x, y, &mut outputs[index % new_buffers], 1024_u32);
                let config = LaunchConfig::new(1, 32);
                // SAFETY: the kernel touches no memory.
                unsafe { graph.set_kernel(*node, &ours.nothing, config, args) }.unwrap();
            }
        });
        ours.replay(&stream, &mut graph);
        ours.synchronize(&stream);
        time / count as f64
    };
    (name, Box::new(run))
}
