//! Programs whose streams can overlap, timed from start to finish. A needless wait shows as a
//! multiple of the time that hand-placed events take.

use std::time::{Duration, Instant};

use peer_bench::api::{Api, Peers};
use peer_bench::{Contender, play};

use crate::launches::BYTES;

/// The buffers of the pipeline, and the weights of the loader.
const STAGED_BUFFERS: usize = 16;
/// Copying all the weights takes about as long as the kernel that reads the first, over PCIe 5.
const WEIGHT_BYTES: usize = 32 << 20;
const WORKERS: usize = 4;
const JOBS: usize = 24;

#[derive(Clone, Copy)]
enum Workload {
    TwoBuffers,
    Pipeline,
    FirstWeight,
    Workers,
    TwoHalves,
}

pub fn play_all(Peers { raw, ours, cudarc }: &Peers) {
    for (name, workload, kernel_milliseconds) in [
        ("two buffers of one stream, used on two", Workload::TwoBuffers, 50),
        ("a pipeline over 16 new buffers", Workload::Pipeline, 3),
        ("a kernel on the first of 16 weights being loaded", Workload::FirstWeight, 10),
        ("four workers whose inputs are dropped at once", Workload::Workers, 5),
        ("two halves of a buffer, written on two streams", Workload::TwoHalves, 25),
    ] {
        let time = Duration::from_millis(kernel_milliseconds);
        play(&format!("overlap of {name}"), 5, || {
            vec![
                contender(raw, workload, time),
                contender(ours, workload, time),
                contender(cudarc, workload, time),
            ]
        });
    }
}

/// A device has eight hardware queues, and streams that share one can hold each other up. So a
/// contender has streams only during its turn, and warms them with a run whose kernels take no time.
fn contender<A: Api>(api: &A, workload: Workload, kernel_time: Duration) -> Contender<'_> {
    let checkpoint = api.alloc_pinned(&api.stream(), WEIGHT_BYTES);
    let run = move || {
        let others = if matches!(workload, Workload::Workers) { WORKERS } else { 1 };
        let streams: Vec<_> = (0..=others).map(|_| api.stream()).collect();
        let (first, second) = (&streams[0], &streams[1]);
        let run_with = |time| match workload {
            Workload::TwoBuffers => two_buffers(api, [first, second], time),
            Workload::Pipeline => pipeline(api, [first, second], time),
            Workload::FirstWeight => first_weight(api, [first, second], &checkpoint, time),
            Workload::Workers => workers(api, first, &streams[1..], time),
            Workload::TwoHalves => two_halves(api, [first, second], time),
        };
        run_with(Duration::ZERO);
        run_with(kernel_time).as_secs_f64()
    };
    (api.name(), Box::new(run))
}

/// Waits for the streams, and gives the time since `start`.
fn finish<'a, A: Api<Stream: 'a>>(
    api: &A,
    streams: impl IntoIterator<Item = &'a A::Stream>,
    start: Instant,
) -> Duration {
    streams.into_iter().for_each(|stream| api.synchronize(stream));
    start.elapsed()
}

fn two_buffers<A: Api>(api: &A, [first, second]: [&A::Stream; 2], time: Duration) -> Duration {
    let start = Instant::now();
    let [mut x, mut y] = [(); 2].map(|()| api.upload(first, &[1; BYTES]));
    api.synchronize(first);
    api.write_for(first, &mut x, 0..BYTES, time);
    api.write_for(second, &mut y, 0..BYTES, time);
    finish(api, [first, second], start)
}

fn pipeline<A: Api>(api: &A, [first, second]: [&A::Stream; 2], time: Duration) -> Duration {
    let start = Instant::now();
    let mut buffers = Vec::new();
    for index in 0..STAGED_BUFFERS {
        let mut buffer = api.alloc(first, BYTES);
        api.write_for(first, &mut buffer, 0..BYTES, time);
        api.record(first, index);
        buffers.push(buffer);
    }
    for (index, buffer) in buffers.iter_mut().enumerate() {
        api.wait(second, index);
        api.write_for(second, buffer, 0..BYTES, time);
    }
    finish(api, [first, second], start)
}

fn first_weight<A: Api>(
    api: &A,
    [loader, compute]: [&A::Stream; 2],
    checkpoint: &A::Pinned,
    time: Duration,
) -> Duration {
    let mut weights = [(); STAGED_BUFFERS].map(|()| api.alloc(loader, WEIGHT_BYTES));
    api.synchronize(loader);
    let start = Instant::now();
    for (index, weight) in weights.iter_mut().enumerate() {
        api.upload_pinned(loader, checkpoint, weight);
        api.record(loader, index);
    }
    api.wait(compute, 0);
    api.read_for(compute, &weights[0], time);
    finish(api, [loader, compute], start)
}

fn workers<A: Api>(
    api: &A,
    uploader: &A::Stream,
    workers: &[A::Stream],
    time: Duration,
) -> Duration {
    let start = Instant::now();
    for (job, worker) in workers.iter().cycle().take(JOBS).enumerate() {
        let input = api.upload(uploader, &[1; BYTES]);
        api.record(uploader, job);
        api.wait(worker, job);
        api.read_for(worker, &input, time);
        api.drop_after(worker, input);
    }
    finish(api, workers.iter().chain([uploader]), start)
}

fn two_halves<A: Api>(api: &A, [first, second]: [&A::Stream; 2], time: Duration) -> Duration {
    let start = Instant::now();
    let mut buffer = api.alloc(first, BYTES);
    api.record(first, 0);
    api.write_for(first, &mut buffer, 0..BYTES / 2, time);
    api.wait(second, 0);
    api.write_for(second, &mut buffer, BYTES / 2..BYTES, time);
    finish(api, [first, second], start)
}
