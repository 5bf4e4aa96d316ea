use std::collections::HashSet;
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
    let (even, block) = (offset.next_multiple_of(2), offset.next_multiple_of(4));
    let single = |offset| move |at| f64::from(philox::uniform_f32(philox::word(seed, offset + at)));
    let double = |offset| move |at| philox::uniform_f64(seed, offset + 2 * at);
    let normal_f32 = |at| 1.0 + 0.5 * box_muller(at, single(even));
    let normal_f64 = |at| 1.0 + 0.5 * box_muller(at, double(block));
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
        3 => assert_close(fill!(f32, normal(1.0, 0.5)), 2e-6, normal_f32),
        4 => assert_close(fill!(f32, log_normal(1.0, 0.5)), 2e-6, |at| normal_f32(at).exp()),
        5 => assert_close(fill!(f64, uniform()), 0.0, double(even)),
        6 => assert_close(fill!(f64, normal(1.0, 0.5)), 1e-14, normal_f64),
        _ => assert_close(fill!(f64, log_normal(1.0, 0.5)), 1e-14, |at| normal_f64(at).exp()),
    }
    let (len, pairs) = (len as u64, len.div_ceil(2) as u64);
    let end = match kind {
        _ if len == 0 => offset,
        0 | 2 => offset + len,
        1 => offset + 2 * len,
        3 | 4 => even + 2 * pairs,
        5 => even + 2 * len,
        _ => block + 4 * pairs,
    };
    assert_eq!(generator.offset(), end);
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
fn poisson_counts_have_their_distribution_and_continue_across_fills() {
    const LEN: usize = 500_001;
    let stream = &stream();
    for lambda in [0.0, 0.01, 4.0, 9.99, 10.0, 100.0, 5000.0, Generator::MAX_LAMBDA] {
        let counts = |offset, place| {
            filled(stream, place, |x| Generator::with_offset(7, offset).poisson(stream, x, lambda))
        };
        let all = counts(0, (1, LEN));
        assert_eq!(counts(1001, (3, 7)), all[1001..1008]);
        let average = |f: &dyn Fn(f64) -> f64| {
            all.iter().map(|count| f(f64::from(*count))).sum::<f64>() / LEN as f64
        };
        // Each figure is within a few standard errors, given the variance of one sample of it.
        let is_near = |found: f64, expected: f64, variance: f64| {
            (found - expected).abs() <= 4.5 * (variance / LEN as f64).sqrt()
        };
        assert!(is_near(average(&|x| x), lambda, lambda), "the mean for {lambda}");
        let variance = average(&|x| (x - lambda).powi(2));
        assert!(
            is_near(variance, lambda, lambda + 2.0 * lambda * lambda),
            "{variance} for {lambda}"
        );

        let mut frequencies = [0.0; 200];
        all.iter().filter(|it| **it < 200).for_each(|it| frequencies[*it as usize] += 1.0);
        let mut chance = (-lambda).exp();
        for (count, frequency) in frequencies.into_iter().enumerate() {
            let is_rare = chance * (LEN as f64) < 20.0 && frequency < 45.0;
            let is_right = is_rare || is_near(frequency / LEN as f64, chance, chance);
            assert!(is_right, "{count} came {frequency} times for {lambda}");
            chance *= lambda / (count + 1) as f64;
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn each_replay_of_a_graph_gives_new_numbers_also_as_the_first_use() {
    alone_on_gpu(|first| {
        let (second, mut generator) = (stream(), Generator::new(3));
        let (mut bits, mut counts) =
            (first.zeros::<u32>(9).unwrap(), first.zeros::<u32>(8).unwrap());
        let graph = first.capture(|stream| {
            generator.bits(stream, &mut bits)?;
            generator.poisson(&stream.fork()?, &mut counts, 1e6)
        });
        assert_eq!(generator.offset(), 17);
        let graph = graph.unwrap();
        let mut instances = [(); 2].map(|()| graph.instantiate().unwrap());
        drop(graph);
        let mut seen = HashSet::new();
        for replay in 0..6 {
            [first, &second][replay % 2].replay(&mut instances[replay / 3]).unwrap();
            let expected =
                Vec::from_iter((0..9).map(|at| philox::word_of_replay(3, at, replay as u32)));
            assert_eq!(first.download(&bits).unwrap(), expected);
            assert!(seen.insert(first.download(&counts).unwrap()));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn after_the_first_no_fill_waits_for_a_held_stream() {
    alone_on_gpu(|first| {
        let second = &stream();
        let fills = |stream: &Stream, seed| {
            let mut generator = Generator::with_offset(seed, seed);
            let (mut x, mut y) = (stream.alloc::<u32>(7).unwrap(), stream.alloc::<f64>(7).unwrap());
            generator.poisson(stream, &mut x, 3.0 * seed as f64).unwrap();
            generator.normal(stream, &mut y, 0.0, 1.0).unwrap();
            let offset = generator.offset();
            generator.bits(stream, &mut x).unwrap();
            (x, philox::words(seed, offset, 7))
        };
        Generator::new(1).uniform(first, &mut first.alloc::<f32>(1).unwrap()).unwrap();
        let held = hold(first);
        let (on_first, on_second) = (fills(first, 2), fills(second, 5));
        assert_eq!(second.download(&on_second.0).unwrap(), on_second.1);
        held.release();
        assert_eq!(first.download(&on_first.0).unwrap(), on_first.1);
    });
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs a GPU"]
    fn a_fill_of_more_than_four_billion_elements_is_right_to_its_end() {
        const LEN: usize = (1 << 32) + 5;
        alone_on_gpu(|stream| {
            let mut x = stream.alloc::<u32>(LEN).unwrap();
            Generator::with_offset(9, 1).bits(stream, &mut x).unwrap();
            let end = stream.download(x.slice(LEN - 9..).unwrap()).unwrap();
            assert_eq!(end, philox::words(9, LEN as u64 - 8, 9));
        });
    }
}
