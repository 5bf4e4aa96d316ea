use std::f64::consts::TAU;

use bytemuck::Pod;
use cuda_core::{Result, Stream, ViewMut};
use cuda_libs::rand::Generator;

use super::philox::{self, WORDS_PER_STEP};
use crate::support::{alone_on_gpu, hold, on_threads, stream};

/// Fills a view that is `shift` elements into a buffer, and checks the elements around it.
fn filled<T: Pod>(
    stream: &Stream,
    (shift, len): (usize, usize),
    fill: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
) -> Vec<T> {
    let mut buffer = stream.alloc::<T>(shift + len + 8).unwrap();
    stream.fill(buffer.view_mut().cast::<u8>().unwrap(), 0xEE).unwrap();
    fill(buffer.view_mut().slice(shift..shift + len).unwrap()).unwrap();
    let mut all = stream.download(&buffer).unwrap();
    let inside = all.drain(shift..shift + len).collect();
    assert!(bytemuck::cast_slice::<T, u8>(&all).iter().all(|byte| *byte == 0xEE));
    inside
}

fn box_muller(index: u64, uniform: impl Fn(u64) -> f64) -> f64 {
    let (radius, angle) = ((-2.0 * uniform(index & !1).ln()).sqrt(), TAU * uniform(index | 1));
    radius * if index.is_multiple_of(2) { angle.sin() } else { angle.cos() }
}

#[track_caller]
fn assert_close<T: Into<f64>>(found: Vec<T>, tolerance: f64, expected: impl Fn(u64) -> f64) {
    for (index, found) in found.into_iter().map(T::into).enumerate() {
        let expected = expected(index as u64);
        let bound = tolerance * expected.abs().max(1.0);
        assert!((found - expected).abs() <= bound, "element {index}: {found}, not {expected}");
    }
}

/// Makes one fill of a kind, and compares it with the CPU's from the generator's seed and offset.
fn check_fill(stream: &Stream, generator: &mut Generator, kind: u8, place: (usize, usize)) {
    let (seed, offset, len) = (generator.seed(), generator.offset(), place.1);
    let even = offset.next_multiple_of(2);
    let single = |offset| move |at| f64::from(philox::uniform_f32(philox::word(seed, offset + at)));
    let double = |offset| move |at| philox::uniform_f64(seed, offset, at);
    let normal_f32 = |at| 1.0 + 0.5 * box_muller(at, single(even));
    let normal_f64 = |at| 1.0 + 0.5 * box_muller(at, double(even));
    macro_rules! fill {
        ($type:ty, $method:ident($($parameter:expr),*)) => {
            filled::<$type>(stream, place, |x| generator.$method(stream, x, $($parameter),*))
        };
    }
    match kind {
        0 => assert!(fill!(u32, bits()) == philox::words(seed, offset, len)),
        1 => {
            let found = fill!(u64, bits());
            assert!(bytemuck::cast_slice::<_, u32>(&found) == philox::words(seed, offset, 2 * len));
        }
        2 => assert_close(fill!(f32, uniform()), 0.0, single(offset)),
        3 => assert_close(fill!(f32, normal(1.0, 0.5)), 1e-4, normal_f32),
        4 => assert_close(fill!(f32, log_normal(1.0, 0.5)), 1e-4, |at| normal_f32(at).exp()),
        5 => assert_close(fill!(f64, uniform()), 0.0, double(offset)),
        6 => assert_close(fill!(f64, normal(1.0, 0.5)), 1e-12, normal_f64),
        _ => assert_close(fill!(f64, log_normal(1.0, 0.5)), 1e-12, |at| normal_f64(at).exp()),
    }
    // The next fill starts past every word that this one used.
    let last_words = (len.saturating_sub(4)..len).map(|at| match kind {
        0 | 2 => offset + at as u64,
        1 => offset + 2 * at as u64 + 1,
        3 | 4 => (even + at as u64) | 1,
        5 => philox::place_of_f64(offset, at as u64) + 1,
        _ => philox::place_of_f64(even, at as u64 | 1) + 1,
    });
    assert!(last_words.max() < Some(generator.offset()));
}

#[test]
#[ignore = "needs a GPU"]
fn mixed_fills_of_any_length_and_offset_match_the_cpu_on_any_threads_and_streams() {
    on_threads(4, |index, first| {
        let mut random = fastrand::Rng::with_seed(index);
        let offset = [0, 1, WORDS_PER_STEP - 3, u64::MAX / 2][index as usize];
        let mut generator = Generator::with_offset(random.u64(..), offset);
        let streams = [first.clone(), stream()];
        for _ in 0..100 {
            let len = random.choice([0, 1, 2, 3, 5, 64, 1009]).unwrap();
            let place = (random.usize(..4), len);
            check_fill(&streams[random.usize(..2)], &mut generator, random.u8(..8), place);
        }
        let kind = [0, 3, 5, 6][index as usize];
        check_fill(first, &mut generator, kind, (1, WORDS_PER_STEP as usize + 77));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn poisson_counts_have_their_mean_and_variance_and_continue_across_fills() {
    const LEN: usize = 200_001;
    let stream = &stream();
    for lambda in [0.01, 4.0, 100.0, 5000.0, Generator::MAX_LAMBDA] {
        let counts = |offset, place| {
            filled(stream, place, |x| Generator::with_offset(7, offset).poisson(stream, x, lambda))
        };
        let all = counts(0, (1, LEN));
        assert_eq!(counts(1001, (3, 7)), all[1001..1008]);
        assert_eq!(counts(1008, (0, 5)), all[1008..1013]);
        let average = |f: &dyn Fn(f64) -> f64| {
            all.iter().map(|count| f(f64::from(*count))).sum::<f64>() / LEN as f64
        };
        let (mean, variance) = (average(&|x| x), average(&|x| (x - lambda).powi(2)));
        // Four standard errors of each.
        assert!((mean - lambda).abs() < 4.0 * (lambda / LEN as f64).sqrt(), "{mean} for {lambda}");
        let bound = 4.0 * ((lambda + 2.0 * lambda * lambda) / LEN as f64).sqrt();
        assert!((variance - lambda).abs() < bound, "{variance} for {lambda}");
        let zeros = average(&|x| f64::from(x == 0.0));
        assert!((zeros - (-lambda).exp()).abs() < 0.002, "{zeros} for {lambda}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_reads_the_fill_that_came_before_each_replay() {
    let (first, second, mut generator) = (stream(), stream(), Generator::new(3));
    let (mut noise, mut copy) = (first.zeros::<u32>(9).unwrap(), first.zeros::<u32>(9).unwrap());
    let graph = first.capture(|stream| stream.copy(&noise, &mut copy));
    let mut graph = graph.unwrap().instantiate().unwrap();
    for round in 0..3 {
        generator.bits(&second, &mut noise).unwrap();
        first.replay(&mut graph).unwrap();
        assert_eq!(first.download(&copy).unwrap(), philox::words(3, round * 9, 9));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn warm_fills_do_not_wait_for_a_held_stream() {
    alone_on_gpu(|first| {
        let second = &stream();
        let fills = |stream: &Stream, seed| {
            let mut generator = Generator::with_offset(seed, seed);
            let (mut x, mut y) = (stream.alloc::<u32>(7).unwrap(), stream.alloc::<f64>(7).unwrap());
            generator.poisson(stream, &mut x, 3.0).unwrap();
            generator.poisson(stream, &mut x, 9000.0).unwrap();
            generator.normal(stream, &mut y, 0.0, 1.0).unwrap();
            let offset = generator.offset();
            generator.bits(stream, &mut x).unwrap();
            (x, philox::words(seed, offset, 7))
        };
        // While the first stream is busy, the second gets generators of its own.
        first.download(&fills(first, 1).0).unwrap();
        let held = hold(first);
        let (on_first, on_second) = (fills(first, 2), fills(second, 3));
        assert_eq!(second.download(&on_second.0).unwrap(), on_second.1);
        held.release();
        assert_eq!(first.download(&on_first.0).unwrap(), on_first.1);
    });
}
