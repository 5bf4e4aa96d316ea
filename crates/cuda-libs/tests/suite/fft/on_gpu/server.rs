//! Transforms as a server makes them: on many streams, in graphs, and with many shapes.

use cuda_core::{Buffer, ErrorKind, Result, Stream};
use cuda_libs::fft::{self, Transform};

use crate::support::{alone_on_gpu, error_of, hold, on_threads, refusal, stream};

/// A prime, so that the plan has tables and a work area.
const LEN: usize = 10_007;

fn ramp(len: usize, start: u64) -> Vec<f64> {
    (0..len).map(|at| (at % 13) as f64 + start as f64).collect()
}

fn round_trip(stream: &Stream, signal: &Buffer<f64>, back: &mut Buffer<f64>) -> Result<()> {
    let transform = Transform::new(&[signal.len()])?;
    let mut spectrum = stream.alloc(transform.half_spectrum_len())?;
    fft::forward_real(stream, &transform, signal, &mut spectrum)?;
    fft::inverse_real(stream, &transform, &spectrum, back)
}

#[track_caller]
fn assert_is_ramp(stream: &Stream, buffer: &Buffer<f64>, start: u64) {
    let rounded = stream.download(buffer).unwrap().into_iter().map(|x| (x * 1e6).round() / 1e6);
    assert!(rounded.eq(ramp(buffer.len(), start)));
}

fn buffers(stream: &Stream, len: usize, start: u64) -> (Buffer<f64>, Buffer<f64>) {
    (stream.upload(&ramp(len, start)).unwrap(), stream.zeros(len).unwrap())
}

#[test]
#[ignore = "needs a GPU"]
fn short_lived_streams_on_many_threads_share_plans() {
    on_threads(8, |index, _| {
        for round in 0..10 {
            let (stream, start) = (&stream(), index * 100 + round);
            let (mut signal, mut back) = buffers(stream, LEN, start);
            for _ in 0..5 {
                round_trip(stream, &signal, &mut back).unwrap();
                std::mem::swap(&mut signal, &mut back);
            }
            assert_is_ramp(stream, &signal, start);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_captured_at_first_use_outlives_its_cached_plans_and_buffers() {
    alone_on_gpu(|stream| {
        let len = 10_000;
        let (mut signal, mut back) = buffers(stream, len, 1);
        let graph = stream.capture(|stream| round_trip(stream, &signal, &mut back)).unwrap();
        let mut graph = graph.instantiate().unwrap();
        stream.upload_into(&ramp(len, 2), &mut signal).unwrap();
        drop(signal);
        // More plans than the cache holds.
        let mut data = stream.zeros::<fft::Complex<f32>>(4 * 300).unwrap();
        for batches in 1..=300 {
            let transform = Transform::along(&[batches, 4], &[1]).unwrap();
            fft::forward_in_place(stream, &transform, data.slice_mut(..4 * batches).unwrap())
                .unwrap();
        }
        stream.synchronize().unwrap();
        stream.device().pool().unwrap().trim().unwrap();
        stream.replay(&mut graph).unwrap();
        assert_is_ramp(stream, &back, 2);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_first_transform_of_a_large_prime_length_voids_no_graph() {
    alone_on_gpu(|capturing| {
        let (signal, mut back) = buffers(capturing, LEN, 1);
        let (other_signal, mut other_back) = buffers(capturing, LEN, 2);
        let other = stream();
        let graph = std::thread::scope(|scope| {
            capturing.capture(|capturing| {
                let message = refusal(round_trip(capturing, &signal, &mut back));
                assert!(message.contains("length 10007 has a prime factor above 127"), "{message}");
                scope.spawn(|| round_trip(&other, &other_signal, &mut other_back).unwrap());
                // Time for the other thread to make its plan, if it did not wait.
                std::thread::sleep(std::time::Duration::from_millis(300));
                capturing.fill(&mut back, 0.0)
            })
        });
        graph.unwrap();
        assert_is_ramp(capturing, &other_back, 2);
        let graph = capturing.capture(|stream| round_trip(stream, &signal, &mut back)).unwrap();
        capturing.replay(&mut graph.instantiate().unwrap()).unwrap();
        assert_is_ramp(capturing, &back, 1);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_warm_transform_does_not_wait_for_a_held_stream_that_shares_its_plan() {
    alone_on_gpu(|held| {
        let other = &stream();
        let ((first, mut first_back), (second, mut second_back)) =
            (buffers(held, LEN, 1), buffers(other, LEN, 2));
        round_trip(other, &second, &mut second_back).unwrap();
        other.fill(&mut second_back, 0.0).unwrap();
        other.synchronize().unwrap();
        let hold = hold(held);
        round_trip(held, &first, &mut first_back).unwrap();
        round_trip(other, &second, &mut second_back).unwrap();
        assert_is_ramp(other, &second_back, 2);
        hold.release();
        assert_is_ramp(held, &first_back, 1);
    });
}

mod full {
    use super::*;

    fn free_bytes(stream: &Stream) -> usize {
        stream.synchronize().unwrap();
        stream.device().pool().unwrap().trim().unwrap();
        stream.device().free_memory().unwrap()
    }

    #[test]
    #[ignore = "needs a GPU to itself"]
    fn thousands_of_shapes_leave_memory_bounded() {
        alone_on_gpu(|stream| {
            let mut data = stream.zeros::<fft::Complex<f32>>(LEN * 2000).unwrap();
            let mut free_after = |batches: std::ops::Range<usize>| {
                for batches in batches {
                    let transform = Transform::along(&[batches, LEN], &[1]).unwrap();
                    let data = data.slice_mut(..LEN * batches).unwrap();
                    fft::forward_in_place(stream, &transform, data).unwrap();
                }
                free_bytes(stream)
            };
            let (early, late) = (free_after(1..400), free_after(400..2000));
            assert!(early.saturating_sub(late) < 32 << 20, "{early} bytes were free, then {late}");
        });
    }

    #[test]
    #[ignore = "needs a GPU to itself"]
    fn a_transform_with_no_room_fails_and_works_once_there_is() {
        alone_on_gpu(|stream| {
            let (signal, mut back) = buffers(stream, 4_000_037, 3);
            let ballast = stream.alloc::<u8>(free_bytes(stream) - (128 << 20)).unwrap();
            error_of(round_trip(stream, &signal, &mut back), ErrorKind::OutOfMemory);
            drop(ballast);
            round_trip(stream, &signal, &mut back).unwrap();
            assert_is_ramp(stream, &back, 3);
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_first_transform_in_a_graph_of_the_legacy_stream_has_its_tables() {
    alone_on_gpu(|stream| {
        let (signal, mut back) = buffers(stream, 10_000, 1);
        let legacy = stream.device().legacy_stream().unwrap();
        let graph = legacy.capture(|stream| round_trip(stream, &signal, &mut back)).unwrap();
        stream.replay(&mut graph.instantiate().unwrap()).unwrap();
        assert_is_ramp(stream, &back, 1);
    });
}
