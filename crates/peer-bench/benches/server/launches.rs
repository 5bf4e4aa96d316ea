//! The host's time for a launch with three buffers and a scalar.

use std::hint::black_box;
use std::thread::{self, Scope};

use peer_bench::api::{Api, Peers};
use peer_bench::{Contender, Contest, THREADS, is_wanted, on_threads, play, timed};

/// The size of each buffer.
pub const BYTES: usize = 4096;
/// Few enough that the driver's queue never fills, which would time the device instead.
const BATCH: u32 = 200;
/// How many buffers take turns as the output, where a program has several.
const OUTPUTS: usize = 4;
/// How many graphs hold the weights: one for each batch size, say.
const GRAPHS: usize = 8;

/// Two inputs that were uploaded on a stream of their own, which stays alive.
pub struct Weights<A: Api> {
    pub buffers: [A::Buffer; 2],
    _loader: A::Stream,
}

impl<A: Api> Weights<A> {
    pub fn load(api: &A) -> Self {
        let loader = api.stream();
        let buffers = [(); 2].map(|()| api.upload(&loader, &[1; BYTES]));
        api.synchronize(&loader);
        Self { buffers, _loader: loader }
    }
}

/// Seconds for each launch of a batch, in which the outputs take turns.
pub fn time_launches<A: Api>(
    api: &A,
    stream: &A::Stream,
    inputs: &[A::Buffer; 2],
    outputs: &mut [A::Buffer],
) -> f64 {
    let mut turns = (0..outputs.len()).cycle();
    let time = timed(BATCH, || {
        let output = &mut outputs[turns.next().unwrap()];
        // Hidden from the optimizer, so that no check is lifted out of the loop.
        let (api, stream, inputs, output) = black_box((api, stream, inputs.each_ref(), output));
        api.launch(stream, inputs, output);
    });
    api.synchronize(stream);
    time
}

pub fn with_one_stream(peers: &Peers) {
    fn contender<A: Api>(api: &A) -> Contender<'_> {
        let stream = api.stream();
        let inputs = [(); 2].map(|()| api.upload(&stream, &[1; BYTES]));
        let mut outputs = [(); OUTPUTS].map(|()| api.alloc(&stream, BYTES));
        (api.name(), Box::new(move || time_launches(api, &stream, &inputs, &mut outputs)))
    }
    play("launch with one stream", 201, || {
        // How far two equal contenders differ is the noise of the method.
        let again = ("raw again", contender(&peers.raw).1);
        vec![contender(&peers.raw), again, contender(&peers.ours), contender(&peers.cudarc)]
    });
}

/// Launches on a new stream, which reads the weights and writes buffers of its own.
fn reader<'a, A: Api>(api: &'a A, weights: &'a Weights<A>) -> Contender<'a> {
    let stream = api.stream();
    let mut outputs = [(); OUTPUTS].map(|()| api.alloc(&stream, BYTES));
    (api.name(), Box::new(move || time_launches(api, &stream, &weights.buffers, &mut outputs)))
}

pub fn with_several_streams(Peers { raw, ours, cudarc }: &Peers) {
    let name = "launch with several streams";
    if !is_wanted(name) {
        return;
    }
    let recording = raw.with_an_event_after_each_launch();
    let weights = (Weights::load(raw), Weights::load(ours), Weights::load(cudarc));
    let contenders = vec![
        reader(raw, &weights.0),
        reader(&recording, &weights.0),
        reader(ours, &weights.1),
        reader(cudarc, &weights.2),
    ];
    Contest::new(name, contenders).play(201);
}

pub fn on_shared_weights(Peers { raw, ours, cudarc }: &Peers) {
    fn readers<'scope, A: Api>(
        scope: &'scope Scope<'scope, '_>,
        api: &'scope A,
        weights: &'scope Weights<A>,
    ) -> Contender<'scope> {
        on_threads(scope, api.name(), move || reader(api, weights))
    }
    for (graphs, suffix) in [(0, ""), (GRAPHS, " that graphs hold")] {
        let name = format!("launch from {THREADS} threads on shared weights{suffix}");
        if !is_wanted(&name) {
            continue;
        }
        let recording = raw.with_an_event_after_each_launch();
        let weights = (Weights::load(raw), Weights::load(ours), Weights::load(cudarc));
        // Only cuda-core's graphs know their buffers, so the others need none.
        let stream = ours.stream();
        let replayed_graph = |_| {
            let (inputs, mut output) = (weights.1.buffers.each_ref(), ours.alloc(&stream, BYTES));
            let mut graph =
                ours.capture(&stream, |stream| ours.launch(stream, inputs, &mut output));
            ours.replay(&stream, &mut graph);
            graph
        };
        let _graphs: Vec<_> = (0..graphs).map(replayed_graph).collect();
        ours.synchronize(&stream);
        thread::scope(|scope| {
            let contenders = vec![
                readers(scope, raw, &weights.0),
                readers(scope, &recording, &weights.0),
                readers(scope, ours, &weights.1),
                readers(scope, cudarc, &weights.2),
            ];
            Contest::new(name, contenders).play(21);
        });
    }
}
