//! Arrays with random strides and alignment among guard numbers, for the tests of `fft` and `sparse`.

use bytemuck::Pod;
use cuda_core::{Buffer, Stream, View, ViewMut};
use fastrand::Rng;
use num_complex::Complex64;

/// `f32` or `f64`.
pub trait Float: Pod + Into<f64> {
    const EPSILON: f64;
    fn rounded(value: f64) -> Self;
}

impl Float for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;
    fn rounded(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const EPSILON: f64 = f64::EPSILON;
    fn rounded(value: f64) -> Self {
        value
    }
}

/// Where an array of real or complex elements lies, from the start of its view.
#[derive(Clone, Debug)]
pub struct Placement {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    /// The real numbers in an element.
    pub parts: usize,
}

impl Placement {
    pub fn row_major(shape: &[usize], parts: usize) -> Self {
        let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
        Self { shape: shape.to_vec(), strides, parts }
    }

    /// It may have its axes in any order and gaps along any. One that is only read may overlap itself.
    pub fn random(rng: &mut Rng, shape: &[usize], parts: usize, is_written: bool) -> Self {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let (mut strides, mut next) = (vec![0; shape.len()], [1, 1, 1, 2, 3][rng.usize(..5)]);
        for axis in order {
            strides[axis] =
                if !is_written && rng.u8(..10) == 0 { rng.usize(..=next) } else { next };
            next = next * (shape[axis].max(1) + usize::from(rng.u8(..4) == 0))
                + usize::from(rng.u8(..8) == 0);
        }
        Self { shape: shape.to_vec(), strides, parts }
    }

    /// The place of each element's first number, in row-major order.
    pub fn places(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.strides).fold(vec![0], |places, (&size, &stride)| {
            let line = |start: usize| (0..size).map(move |at| start + at * stride * self.parts);
            places.into_iter().flat_map(line).collect()
        })
    }

    /// The numbers from the first to the last.
    pub fn span(&self) -> usize {
        self.places().into_iter().max().map_or(0, |last| last + self.parts)
    }
}

/// Random numbers on the device, of which a view takes the middle.
pub struct Guarded<F> {
    buffer: Buffer<F>,
    /// What was uploaded.
    before: Vec<F>,
    start: usize,
    len: usize,
}

impl<F: Float> Guarded<F> {
    /// The view has `len` numbers, and one time in three is not aligned beyond one of them.
    pub fn new(stream: &Stream, rng: &mut Rng, len: usize) -> Self {
        let start = [4, 4, 4, 4, 1, 2][rng.usize(..6)];
        let before: Vec<_> =
            (0..start + len + 4).map(|_| F::rounded(rng.f64() * 2.0 - 1.0)).collect();
        Self { buffer: stream.upload(&before).unwrap(), before, start, len }
    }

    /// Makes an output's elements NaN, which shows if they are read.
    pub fn poison(&mut self, stream: &Stream, placement: &Placement) {
        for place in placement.places() {
            self.before[self.start + place..][..placement.parts].fill(F::rounded(f64::NAN));
        }
        stream.upload_into(&self.before, &mut self.buffer).unwrap();
    }

    pub fn view<T: Pod>(&self) -> View<'_, T> {
        self.buffer.slice(self.start..self.start + self.len).unwrap().cast().unwrap()
    }

    pub fn view_mut<T: Pod>(&mut self) -> ViewMut<'_, T> {
        self.buffer.slice_mut(self.start..self.start + self.len).unwrap().cast().unwrap()
    }

    /// The elements as they were uploaded.
    pub fn initial(&self, placement: &Placement) -> Vec<Complex64> {
        elements(&self.before[self.start..], placement)
    }

    /// The elements of the first placement, after checking that nothing outside all of them changed.
    #[track_caller]
    pub fn outcome(&self, stream: &Stream, written: &[&Placement], case: &str) -> Vec<Complex64> {
        let after = stream.download(&self.buffer).unwrap();
        let mut allowed = self.before.clone();
        for placement in written {
            for place in placement.places() {
                let numbers = self.start + place..self.start + place + placement.parts;
                allowed[numbers.clone()].copy_from_slice(&after[numbers]);
            }
        }
        let bytes = bytemuck::cast_slice::<F, u8>;
        assert!(bytes(&after) == bytes(&allowed), "an input or a guard changed in {case}");
        written.first().map_or(Vec::new(), |placement| elements(&after[self.start..], placement))
    }
}

fn elements<F: Float>(numbers: &[F], placement: &Placement) -> Vec<Complex64> {
    let imaginary =
        |place: usize| if placement.parts == 2 { numbers[place + 1].into() } else { 0.0 };
    placement
        .places()
        .into_iter()
        .map(|at| Complex64::new(numbers[at].into(), imaginary(at)))
        .collect()
}

/// Checks each element to within 200 roundings of the largest, or of 1.
#[track_caller]
pub fn assert_close<F: Float>(actual: &[Complex64], expected: &[Complex64], case: &str) {
    assert_eq!(actual.len(), expected.len(), "{case}");
    let largest = expected.iter().map(|value| value.l1_norm()).fold(1.0, f64::max);
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let is_close = (actual - expected).l1_norm() <= 200.0 * F::EPSILON * largest;
        assert!(is_close, "element {at} is {actual}, not {expected}, in {case}");
    }
}
