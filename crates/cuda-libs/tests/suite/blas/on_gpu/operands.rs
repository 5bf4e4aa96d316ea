//! Operands in random layouts, with a copy of their memory on the host.
//!
//! Their values are small whole numbers, so every order of summing gives the same result.

use cuda_core::{Buffer, Stream, TensorElement};
use cuda_libs::{Matrix, MatrixMut};
use fastrand::Rng;
use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// What lies around and between the elements. It would spoil any sum that read it.
const GUARD: Complex64 = Complex64::new(96.0, 96.0);

pub trait Number: TensorElement {
    /// The relative error of rounding a sum to this type, or 0 if the tests' sums are exact in it.
    const ROUNDING: f64;
    fn narrow(value: Complex64) -> Self;
    fn widen(self) -> Complex64;
}

macro_rules! numbers {
    ($($number:ty: $rounding:expr, $narrow:expr, |$x:ident| $widen:expr;)*) => {$(
        impl Number for $number {
            const ROUNDING: f64 = $rounding;

            fn narrow(value: Complex64) -> Self {
                ($narrow as fn(Complex64) -> Self)(value)
            }

            fn widen(self) -> Complex64 {
                let $x = self;
                $widen.into()
            }
        }
    )*};
}

numbers! {
    i8: 0.0, |z| z.re as i8, |x| f64::from(x);
    i32: 0.0, |z| z.re as i32, |x| f64::from(x);
    f32: 0.0, |z| z.re as f32, |x| f64::from(x);
    f64: 0.0, |z| z.re, |x| x;
    f16: 1.0 / 2048.0, |z| f16::from_f64(z.re), |x| x.to_f64();
    bf16: 1.0 / 256.0, |z| bf16::from_f64(z.re), |x| x.to_f64();
    F8E4M3: 1.0 / 16.0, |z| F8E4M3::from_f64(z.re), |x| x.to_f64();
    F8E5M2: 1.0 / 8.0, |z| F8E5M2::from_f64(z.re), |x| x.to_f64();
    Complex32: 0.0, |z| Complex32::new(z.re as f32, z.im as f32), |z| Complex64::new(z.re.into(), z.im.into());
    Complex64: 0.0, |z| z, |z| z;
}

/// A size that is often empty, 1, prime or a multiple of 16.
pub fn size(random: &mut Rng) -> usize {
    match random.u8(..20) {
        0 => 0,
        1..4 => 1,
        4..11 => 16 * random.usize(1..4),
        11 => 131,
        _ => random.usize(2..40),
    }
}

pub fn small_number(random: &mut Rng) -> Complex64 {
    Complex64::new(random.i8(-3..=3).into(), random.i8(-3..=3).into())
}

pub fn indices([batches, rows, columns]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..batches * rows * columns)
        .map(move |at| [at / columns / rows, at / columns % rows, at % columns])
}

pub struct Operand<T> {
    pub shape: [usize; 3],
    strides: [usize; 3],
    /// The bytes in the buffer before `memory`. A `Complex` can start half an element in.
    skipped: usize,
    /// The elements of `memory` before the first matrix.
    offset: usize,
    memory: Vec<T>,
    buffer: Buffer<u8>,
}

impl<T: Number> Operand<T> {
    /// One whose strides can be 0.
    pub fn input(stream: &Stream, random: &mut Rng, shape: [usize; 3]) -> Self {
        let mut strides = random_strides(random, shape);
        if random.u8(..8) == 0 {
            strides[random.usize(..3)] = 0;
        }
        Self::with_strides(stream, random, shape, strides, |random, _| small_number(random))
    }

    pub fn output(stream: &Stream, random: &mut Rng, shape: [usize; 3]) -> Self {
        Self::with_values(stream, random, shape, |random, _| small_number(random))
    }

    pub fn with_values(
        stream: &Stream,
        random: &mut Rng,
        shape: [usize; 3],
        value: impl FnMut(&mut Rng, [usize; 3]) -> Complex64,
    ) -> Self {
        let strides = random_strides(random, shape);
        Self::with_strides(stream, random, shape, strides, value)
    }

    fn with_strides(
        stream: &Stream,
        random: &mut Rng,
        shape: [usize; 3],
        strides: [usize; 3],
        mut value: impl FnMut(&mut Rng, [usize; 3]) -> Complex64,
    ) -> Self {
        let skipped = if random.u8(..4) == 0 { align_of::<T>() * random.usize(1..5) } else { 0 };
        let offset = 16;
        let last = place(strides, shape.map(|size| size.saturating_sub(1)));
        let mut memory = vec![T::narrow(GUARD); offset + last + 40];
        for index in indices(shape) {
            memory[offset + place(strides, index)] = T::narrow(value(random, index));
        }
        let buffer =
            stream.upload(&[&vec![0; skipped], bytemuck::cast_slice(&memory)].concat()).unwrap();
        Self { shape, strides, skipped, offset, memory, buffer }
    }

    pub fn matrix(&self) -> Matrix<'_, T> {
        let view = self.buffer.slice(self.skipped + self.offset * size_of::<T>()..).unwrap();
        Matrix::batched_with_strides(view.cast().unwrap(), self.shape, self.strides).unwrap()
    }

    pub fn matrix_mut(&mut self) -> MatrixMut<'_, T> {
        let view = self.buffer.slice_mut(self.skipped + self.offset * size_of::<T>()..).unwrap();
        MatrixMut::batched_with_strides(view.cast().unwrap(), self.shape, self.strides).unwrap()
    }

    /// What an element was at first. A lone matrix stands for any of a batch.
    pub fn at(&self, [batch, row, column]: [usize; 3]) -> Complex64 {
        self.memory[self.offset + place(self.strides, [batch % self.shape[0], row, column])].widen()
    }

    /// Checks each element against a value and its tolerance, and that nothing else has changed.
    #[track_caller]
    pub fn assert_holds(
        &self,
        stream: &Stream,
        case: &str,
        expected: impl Fn([usize; 3]) -> (Complex64, f64),
    ) {
        let mut actual = self.download(stream);
        for index in indices(self.shape) {
            let at = self.offset + place(self.strides, index);
            let (found, (value, tolerance)) = (actual[at].widen(), expected(index));
            assert!(
                (found - value).l1_norm() <= tolerance,
                "{found} and not {value} at {index:?} of {case}"
            );
            actual[at] = self.memory[at];
        }
        assert!(bytes(&actual) == bytes(&self.memory), "a guard was overwritten in {case}");
    }

    #[track_caller]
    pub fn assert_unchanged(&self, stream: &Stream, case: &str) {
        assert!(bytes(&self.download(stream)) == bytes(&self.memory), "an input changed in {case}");
    }

    fn download(&self, stream: &Stream) -> Vec<T> {
        stream.download(self.buffer.slice(self.skipped..).unwrap().cast::<T>().unwrap()).unwrap()
    }
}

fn bytes<T: Number>(numbers: &[T]) -> &[u8] {
    bytemuck::cast_slice(numbers)
}

fn place(strides: [usize; 3], index: [usize; 3]) -> usize {
    index[0] * strides[0] + index[1] * strides[1] + index[2] * strides[2]
}

/// Strides that do not overlap: the axes in some order, packed, padded or with gaps everywhere.
fn random_strides(random: &mut Rng, shape: [usize; 3]) -> [usize; 3] {
    let mut finest_first = if random.bool() { [2, 1, 0] } else { [1, 2, 0] };
    if random.u8(..5) == 0 {
        random.shuffle(&mut finest_first);
    }
    let (mut strides, mut step) = ([0; 3], if random.u8(..8) == 0 { 2 } else { 1 });
    for axis in finest_first {
        strides[axis] = step;
        step *= shape[axis].max(1);
        step = match random.u8(..5) {
            0 => step + random.usize(1..4),
            1 => step.next_multiple_of(16),
            _ => step,
        };
    }
    strides
}
