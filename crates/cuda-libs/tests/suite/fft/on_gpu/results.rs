//! Results against the definition, over random shapes, axes, layouts and alignments.

use cuda_core::Stream;
use cuda_libs::fft::{self, Complex, Normalization, Real, Transform};
use fastrand::Rng;
use num_complex::Complex64;

use super::reference::{inverse_of_half, map_lines, root, transform};
use crate::support::strided::{Float, Guarded, Placement, assert_close};
use crate::support::{on_threads, stream};

const SIZES: [usize; 16] = [1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 30, 64, 131];
const MOST_ELEMENTS: usize = 2000;

#[derive(Debug)]
struct Case {
    shape: Vec<usize>,
    axes: Vec<usize>,
    normalization: Normalization,
    is_real: bool,
    is_inverse: bool,
    is_in_place: bool,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let mut shape: Vec<_> =
            (0..rng.usize(1..=5)).map(|_| SIZES[rng.usize(..SIZES.len())]).collect();
        while shape.iter().product::<usize>() > MOST_ELEMENTS {
            let axis = rng.usize(..shape.len());
            shape[axis] = rng.usize(1..4);
        }
        if rng.u8(..40) == 0 {
            shape[0] = 0;
        }
        let mut axes: Vec<_> = (0..shape.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut axes);
        }
        let axes = axes.split_off(shape.len().saturating_sub(rng.usize(1..=3)));
        let all = [
            Normalization::Backward,
            Normalization::Orthonormal,
            Normalization::Forward,
            Normalization::None,
        ];
        let (is_real, is_inverse, is_in_place) = (rng.u8(..3) > 0, rng.bool(), rng.u8(..3) == 0);
        Self { shape, axes, normalization: all[rng.usize(..4)], is_real, is_inverse, is_in_place }
    }

    fn expected(&self, mut values: Vec<Complex64>, mut shape: Vec<usize>) -> Vec<Complex64> {
        let sign = if self.is_inverse { 1.0 } else { -1.0 };
        for axis in self.axes.iter().copied().filter(|_| !self.shape.contains(&0)) {
            let (array, len) = ((&mut values, &mut shape[..]), self.shape[axis]);
            match (self.is_real && Some(&axis) == self.axes.last(), self.is_inverse) {
                (true, true) => map_lines(array, axis, len, inverse_of_half(len)),
                (true, false) => map_lines(array, axis, len / 2 + 1, transform(sign, len)),
                (false, _) => map_lines(array, axis, len, transform(sign, len)),
            }
        }
        let len = self.axes.iter().map(|axis| self.shape[*axis]).product::<usize>() as f64;
        let divisor = match (self.normalization, self.is_inverse) {
            (Normalization::Orthonormal, _) => len.sqrt(),
            (Normalization::Backward, true) | (Normalization::Forward, false) => len,
            _ => 1.0,
        };
        values.into_iter().map(|value| value / divisor).collect()
    }

    /// The transform, and the places of its signal and spectrum.
    fn lay_out(&self, rng: &mut Rng) -> (Transform, [Placement; 2]) {
        let mut transform =
            Transform::along(&self.shape, &self.axes).unwrap().normalization(self.normalization);
        let half = if self.is_real { transform.half_spectrum_shape() } else { self.shape.clone() };
        let parts = if self.is_real { 1 } else { 2 };
        let (mut signal, mut spectrum) =
            (Placement::row_major(&self.shape, parts), Placement::row_major(&half, 2));
        if self.is_real && self.is_in_place {
            let mut padded = half.clone();
            padded[*self.axes.last().unwrap()] *= 2;
            signal.strides = Placement::row_major(&padded, 1).strides;
        }
        if rng.bool() {
            signal =
                Placement::random(rng, &self.shape, parts, self.is_inverse || self.is_in_place);
            transform = transform.signal_strides(&signal.strides).unwrap();
            if !self.is_real && rng.bool() {
                // The same gaps on both sides, which cuFFT can take in place.
                signal = Placement::random(rng, &self.shape, parts, true);
                transform = transform.signal_strides(&signal.strides).unwrap();
                return (
                    transform.spectrum_strides(&signal.strides).unwrap(),
                    [signal.clone(), signal],
                );
            }
        }
        if rng.u8(..3) == 0 {
            spectrum = Placement::random(rng, &half, 2, !self.is_inverse || self.is_in_place);
            transform = transform.spectrum_strides(&spectrum.strides).unwrap();
        }
        (transform, [signal, spectrum])
    }

    fn check<F: Float + Real>(&self, stream: &Stream, rng: &mut Rng) {
        let (transform, mut placements) = self.lay_out(rng);
        let case = format!("{self:?} {transform:?} of {}", std::any::type_name::<F>());
        placements.rotate_left(self.is_inverse.into());
        let [from, to] = &placements;
        let t = &transform;
        let (actual, initial) = if self.is_in_place {
            let mut data = Guarded::<F>::new(stream, rng, from.span().max(to.span()));
            match (self.is_real, self.is_inverse) {
                (false, false) => fft::forward_in_place::<F>(stream, t, data.view_mut()),
                (false, true) => fft::inverse_in_place::<F>(stream, t, data.view_mut()),
                (true, false) => fft::forward_real_in_place::<F>(stream, t, data.view_mut()),
                (true, true) => fft::inverse_real_in_place::<F>(stream, t, data.view_mut()),
            }
            .expect(&case);
            (data.outcome(stream, &[to, from], &case), data.initial(from))
        } else {
            let input = Guarded::<F>::new(stream, rng, from.span());
            let mut output = Guarded::<F>::new(stream, rng, to.span());
            match (self.is_real, self.is_inverse) {
                (false, false) => fft::forward::<F>(stream, t, input.view(), output.view_mut()),
                (false, true) => fft::inverse::<F>(stream, t, input.view(), output.view_mut()),
                (true, false) => fft::forward_real::<F>(stream, t, input.view(), output.view_mut()),
                (true, true) => fft::inverse_real::<F>(stream, t, input.view(), output.view_mut()),
            }
            .expect(&case);
            input.outcome(stream, &[], &case);
            (output.outcome(stream, &[to], &case), input.initial(from))
        };
        assert_close::<F>(&actual, &self.expected(initial, from.shape.clone()), &case);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn random_transforms_match_the_definition_and_touch_nothing_else() {
    let cases = std::env::var("FFT_CASES").map_or(60, |count| count.parse().unwrap());
    on_threads(8, |seed, stream| {
        let rng = &mut Rng::with_seed(seed);
        for _ in 0..cases {
            let case = Case::random(rng);
            if rng.bool() { case.check::<f32>(stream, rng) } else { case.check::<f64>(stream, rng) }
        }
    });
}

/// Given such a layout as it is, cuFFT writes into the padding and past the view.
#[test]
#[ignore = "needs a GPU"]
fn a_real_inverse_leaves_the_padding_of_odd_lines_alone() {
    let (stream, rng) = (&stream(), &mut Rng::with_seed(2));
    let signal = Placement { shape: vec![9, 7], strides: vec![8, 1], parts: 1 };
    let transform = Transform::new(&signal.shape).unwrap().signal_strides(&signal.strides).unwrap();
    for _ in 0..4 {
        let spectrum = Guarded::<f64>::new(stream, rng, 2 * transform.half_spectrum_len());
        let mut output = Guarded::<f64>::new(stream, rng, signal.span());
        fft::inverse_real::<f64>(stream, &transform, spectrum.view(), output.view_mut()).unwrap();
        output.outcome(stream, &[&signal], "padded lines");
    }
}

/// Long lines take cuFFT several kernels, which use the input or the output as scratch.
#[test]
#[ignore = "needs a GPU"]
fn long_strided_real_lines_keep_their_inputs_and_gaps() {
    let lens = [4099, 20_000, 65_536, 100_003];
    on_threads(4, |index, stream| {
        let (rng, len) = (&mut Rng::with_seed(index), lens[index as usize]);
        for [signal_step, spectrum_step] in [[1, 1], [1, 2], [2, 1]] {
            let line =
                |len, step, parts| Placement { shape: vec![len], strides: vec![step], parts };
            let (real, half) = (line(len, signal_step, 1), line(len / 2 + 1, spectrum_step, 2));
            let transform = Transform::new(&[len]).unwrap().signal_strides(&real.strides).unwrap();
            let transform = transform.spectrum_strides(&half.strides).unwrap();
            let case = format!("{transform:?}");
            let [signal, mut spectrum, mut back] =
                [&real, &half, &real].map(|it| Guarded::<f64>::new(stream, rng, it.span()));
            fft::forward_real::<f64>(stream, &transform, signal.view(), spectrum.view_mut())
                .unwrap();
            fft::inverse_real::<f64>(stream, &transform, spectrum.view(), back.view_mut()).unwrap();
            signal.outcome(stream, &[], &case);
            let (values, bins) = (signal.initial(&real), spectrum.outcome(stream, &[&half], &case));
            for k in [0, rng.usize(..len / 2), len / 2] {
                let sum: Complex64 = (0..len).map(|j| values[j] * root(-1.0, j * k, len)).sum();
                assert!((bins[k] - sum).l1_norm() < 1e-9, "bin {k} of {case}");
            }
            assert_close::<f64>(&back.outcome(stream, &[&real], &case), &values, &case);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn an_imaginary_part_that_no_real_signal_has_is_ignored() {
    let stream = &stream();
    for len in [8, 1000, 1024, 4099, 16_384] {
        let transform = Transform::new(&[len]).unwrap();
        let mut half = vec![Complex::<f32>::default(); len / 2 + 1];
        half[0] = Complex::new(len as f32, 5000.0);
        half[len / 2].im = if len % 2 == 0 { 7000.0 } else { 0.0 };
        let mut signal = stream.zeros::<f32>(len).unwrap();
        fft::inverse_real(stream, &transform, &stream.upload(&half).unwrap(), &mut signal).unwrap();
        let signal = stream.download(&signal).unwrap();
        assert!(signal.iter().all(|value| (value - 1.0).abs() < 1e-5), "{len}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn long_complex_lines_with_gaps_come_back_and_keep_the_gaps() {
    let cases = [(4099, 2), (10_000, 1), (16_384, 3), (65_536, 2)];
    on_threads(4, |index, stream| {
        let (rng, (len, step)) = (&mut Rng::with_seed(index), cases[index as usize]);
        let lines =
            Placement { shape: vec![2, len], strides: vec![step * len + 1, step], parts: 2 };
        let transform = Transform::along(&lines.shape, &[1]).unwrap();
        let transform = transform.signal_strides(&lines.strides).unwrap();
        let transform = transform.spectrum_strides(&lines.strides).unwrap();
        let case = format!("{transform:?}");
        let [signal, mut data] = [(); 2].map(|()| Guarded::<f32>::new(stream, rng, lines.span()));
        fft::forward::<f32>(stream, &transform, signal.view(), data.view_mut()).unwrap();
        fft::inverse_in_place::<f32>(stream, &transform, data.view_mut()).unwrap();
        signal.outcome(stream, &[], &case);
        assert_close::<f32>(
            &data.outcome(stream, &[&lines], &case),
            &signal.initial(&lines),
            &case,
        );
    });
}

/// Arrays this large are copied and made symmetric by two kernels, and small ones by one.
#[test]
#[ignore = "needs a GPU"]
fn a_real_inverse_of_many_batches_matches_that_of_one() {
    let (stream, rng, batches) = (&stream(), &mut Rng::with_seed(5), 1 << 17);
    let one = Transform::new(&[3, 6]).unwrap();
    let half: Vec<_> = (0..12).map(|_| Complex::new(rng.f64(), rng.f64())).collect();
    let mut expected = stream.zeros::<f64>(18).unwrap();
    fft::inverse_real(stream, &one, &stream.upload(&half).unwrap(), &mut expected).unwrap();
    let expected = stream.download(&expected).unwrap();

    let many = Transform::along(&[batches, 3, 6], &[1, 2]).unwrap();
    let mut spectra = stream.upload(&half.repeat(batches)).unwrap();
    let mut signals = stream.zeros::<f64>(18 * batches).unwrap();
    fft::inverse_real(stream, &many, &spectra, &mut signals).unwrap();
    fft::inverse_real_in_place::<f64>(stream, &many, spectra.view_mut().cast().unwrap()).unwrap();
    for (numbers, line) in [(signals.view(), 6), (spectra.view().cast().unwrap(), 8)] {
        let last = stream.download(numbers.slice(3 * line * (batches - 1)..).unwrap()).unwrap();
        let found = last.chunks(line).flat_map(|line| &line[..6]);
        assert!(found.zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-14));
    }
}

#[test]
#[ignore = "needs a GPU with 40 GB"]
fn large_batches_of_over_2_to_the_32_numbers_are_transformed_and_scaled() {
    let (stream, len, batches) = (&stream(), 64, (1 << 25) + 3);
    let mut data = stream.alloc::<Complex<f32>>(len * batches).unwrap();
    stream.fill(&mut data, Complex::new(1.0, 2.0)).unwrap();
    fft::inverse_in_place(stream, &Transform::along(&[batches, len], &[1]).unwrap(), &mut data)
        .unwrap();
    let mut impulse = vec![Complex::default(); len];
    impulse[0] = Complex::new(1.0, 2.0);
    assert_eq!(stream.download(data.slice(data.len() - len..).unwrap()).unwrap(), impulse);
}
