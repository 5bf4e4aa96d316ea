//! The calls as a server makes them: from many threads and streams, in graphs, and for a long time.

use cuda_core::{Buffer, Device, ErrorKind, Result, Stream};
use cuda_libs::blas::{self, MatmulOptions, Triangle};
use cuda_libs::{Matrix, MatrixMut};
use float8::F8E4M3;
use half::bf16;
use num_complex::Complex32;

use super::products::{Route, check_random_product};
use super::triangular::check_random_solve;
use super::vectors::check_random_vectors;
use crate::support::{alone_on_gpu, hold, on_threads, stream};

/// A long and thin product, for which cuBLASLt splits the sums and needs a workspace.
const SIDE: usize = 32;
const TERMS: usize = 16_384;

/// One call of each kind, on operands that are all one value.
struct Job {
    factor: Buffer<f32>,
    bias: Buffer<f32>,
    product: Buffer<f32>,
    sum: Buffer<f32>,
}

impl Job {
    fn new(stream: &Stream) -> Self {
        let lens = [SIDE * TERMS, SIDE + 1, SIDE * SIDE, 1];
        let [factor, bias, product, sum] = lens.map(|len| stream.zeros(len).unwrap());
        Self { factor, bias, product, sum }
    }

    fn set(&mut self, stream: &Stream, value: f32) {
        stream.fill(&mut self.factor, value).unwrap();
        stream.fill(&mut self.bias, value).unwrap();
    }

    fn queue(&mut self, stream: &Stream) -> Result<()> {
        let a = Matrix::new(&self.factor, [SIDE, TERMS])?;
        // The bias is not aligned, so it is copied.
        let options = MatmulOptions::default().bias(self.bias.slice(1..)?);
        blas::matmul_with(
            stream,
            a,
            a.transposed(),
            MatrixMut::new(&mut self.product, [SIDE; 2])?,
            &options,
        )?;
        let divisor = a.slice(..1, ..1)?;
        let rows = MatrixMut::batched(&mut self.product, [SIDE, 1, SIDE])?;
        blas::solve_triangular_in_place(stream, divisor, Triangle::Lower, rows)?;
        blas::dot(stream, &self.factor, &self.factor, &mut self.sum)?;
        blas::axpy(stream, 2.0, self.bias.slice(..1)?, &mut self.sum)
    }

    /// `value` must be a power of two.
    #[track_caller]
    fn assert_done(&self, stream: &Stream, value: f32) {
        assert_eq!(
            stream.download(&self.product).unwrap(),
            [TERMS as f32 * value + 1.0; SIDE * SIDE]
        );
        assert_eq!(
            stream.download(&self.sum).unwrap(),
            [(SIDE * TERMS) as f32 * value * value + 2.0 * value]
        );
    }

    #[track_caller]
    fn run(&mut self, stream: &Stream, value: f32) {
        self.set(stream, value);
        self.queue(stream).unwrap();
        self.assert_done(stream, value);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn threads_with_their_own_streams_get_their_own_results() {
    on_threads(8, |index, stream| {
        let mut job = Job::new(stream);
        for seed in index * 10..index * 10 + 5 {
            job.run(stream, (1 << (seed % 7)) as f32);
            check_random_product::<bf16, bf16, bf16>(stream, seed, Route::Stream);
            check_random_vectors::<f32>(stream, seed);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn streams_that_overlap_share_no_workspace() {
    let streams = [(); 4].map(|()| stream());
    let mut jobs = streams.each_ref().map(Job::new);
    let values = [1.0, 2.0, 4.0, 8.0];
    for round in 0..10 {
        for (at, job) in jobs.iter_mut().enumerate() {
            // Each job moves on to another stream, which must wait for the last.
            job.set(&streams[(at + round + 1) % 4], values[at]);
            job.queue(&streams[(at + round) % 4]).unwrap();
        }
    }
    jobs.iter().zip(values).for_each(|(job, value)| job.assert_done(&streams[0], value));
}

#[test]
#[ignore = "needs a GPU"]
fn a_partitions_stream_runs_every_call() {
    let device = Device::new(0).unwrap();
    let (parts, _) = match device.split(&[8]) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            return println!("SKIPPED: {error}");
        }
        split => split.unwrap(),
    };
    let stream = parts[0].stream().unwrap();
    Job::new(&stream).run(&stream, 2.0);
    // Large enough for the kernels that use clusters.
    let size = 2048;
    let (mut ones, mut c) =
        (stream.alloc(size * size).unwrap(), stream.alloc::<bf16>(size * size).unwrap());
    stream.fill(&mut ones, bf16::ONE).unwrap();
    let a = Matrix::new(&ones, [size; 2]).unwrap();
    blas::matmul(&stream, a, a.transposed(), MatrixMut::new(&mut c, [size; 2]).unwrap()).unwrap();
    let expected = vec![bf16::from_f32(size as f32).to_bits(); size * size];
    assert!(stream.download(c.view().cast::<u16>().unwrap()).unwrap() == expected);
}

#[test]
#[ignore = "needs a GPU"]
fn random_cases_match_the_cpu_in_graphs() {
    let stream = stream();
    for seed in 0..12 {
        check_random_product::<bf16, bf16, bf16>(&stream, seed, Route::Graph);
        check_random_product::<F8E4M3, F8E4M3, bf16>(&stream, 100 + seed, Route::Graph);
        check_random_product::<Complex32, Complex32, Complex32>(&stream, 200 + seed, Route::Graph);
        check_random_solve::<f64>(&stream, seed, [1 + seed as usize % 3, 37, 5], Route::Graph);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_can_hold_the_first_calls_and_outlives_their_plans() {
    alone_on_gpu(|stream| {
        let mut job = Job::new(stream);
        // The thread's plans end with it.
        let capture = || stream.capture(|stream| job.queue(stream)).unwrap().instantiate().unwrap();
        let mut graph = std::thread::scope(|scope| scope.spawn(capture).join().unwrap());
        for value in [2.0, 4.0] {
            job.set(stream, value);
            stream.replay(&mut graph).unwrap();
            job.assert_done(stream, value);
        }
        job.set(stream, 8.0);
        let Job { factor, bias, product, sum } = job;
        drop((factor, bias));
        let mut other = Job::new(stream);
        other.run(stream, 1.0);
        stream.replay(&mut graph).unwrap();
        Job { product, sum, ..other }.assert_done(stream, 8.0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn warm_calls_wait_for_no_held_stream() {
    alone_on_gpu(|held| {
        let free = stream();
        let [mut queued, mut finished] = [held, &free].map(Job::new);
        queued.run(held, 1.0);
        finished.run(&free, 1.0);
        let hold = hold(held);
        queued.set(held, 2.0);
        queued.queue(held).unwrap();
        finished.run(&free, 4.0);
        // A new thread makes its own plan.
        std::thread::scope(|scope| _ = scope.spawn(|| finished.run(&free, 8.0)));
        hold.release();
        queued.assert_done(held, 2.0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn many_shapes_and_streams_leave_memory_bounded() {
    alone_on_gpu(|stream| {
        let (device, ones) = (stream.device(), stream.upload(&[1.0_f32; 4096]).unwrap());
        let mut sums = stream.zeros::<f32>(2).unwrap();
        let mut run = |lens: std::ops::Range<usize>| {
            for len in lens.clone() {
                let (x, stream) = (ones.slice(..len).unwrap(), device.stream().unwrap());
                let (first, second) = sums.view_mut().split_at(1).unwrap();
                blas::matvec(&stream, Matrix::new(x, [1, len]).unwrap(), x, first).unwrap();
                blas::dot(&stream, x, x, second).unwrap();
            }
            assert_eq!(stream.download(&sums).unwrap(), [(lens.end - 1) as f32; 2]);
            device.synchronize().unwrap();
            device.pool().unwrap().statistics().unwrap()
        };
        let (early, late) = (run(1..100), run(100..2100));
        assert_eq!(late.deferred_objects, early.deferred_objects);
        assert!(late.used <= early.used + (16 << 20), "{early:?} and then {late:?}");
    });
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs a GPU"]
    fn a_call_without_memory_fails_and_then_works_with_it() {
        alone_on_gpu(|stream| {
            let mut job = Job::new(stream);
            job.set(stream, 2.0);
            let mut ballast = Vec::new();
            for bytes in [1 << 32, 1 << 28, 1 << 24, 1 << 20] {
                ballast.extend(std::iter::from_fn(|| stream.alloc::<u8>(bytes).ok()));
            }
            let error = job.queue(stream).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
            drop(ballast);
            job.run(stream, 2.0);
        });
    }
}
