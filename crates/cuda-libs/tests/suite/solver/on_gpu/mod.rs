//! Results are checked by their defining equations, in complex `f64` on the CPU.

mod failures;
mod results;
mod server;

use cuda_core::{Buffer, Stream};
use cuda_libs::solver::Element;
use cuda_libs::{Matrix, MatrixMut, VectorMut};
use fastrand::Rng;

/// A real and an imaginary part.
type Wide = [f64; 2];

/// What lies around and between a matrix's elements.
const GUARD: Wide = [-96.0, 0.0];

trait Number: Element<Real = <Self as Number>::Part> {
    type Part: Number;
    const EPSILON: f64;
    fn of(value: Wide) -> Self;
    fn wide(self) -> Wide;
}

macro_rules! numbers {
    ($($real:ident),*) => {$(
        impl Number for $real {
            type Part = $real;
            const EPSILON: f64 = $real::EPSILON as f64;

            fn of(value: Wide) -> Self {
                value[0] as $real
            }

            fn wide(self) -> Wide {
                [self.into(), 0.0]
            }
        }

        #[cfg(feature = "num-complex")]
        impl Number for num_complex::Complex<$real> {
            type Part = $real;
            const EPSILON: f64 = $real::EPSILON as f64;

            fn of(value: Wide) -> Self {
                Self::new(value[0] as $real, value[1] as $real)
            }

            fn wide(self) -> Wide {
                [self.re.into(), self.im.into()]
            }
        }
    )*};
}

numbers!(f32, f64);

/// A row-major matrix on the CPU.
#[derive(Clone, Debug, PartialEq)]
struct Host {
    shape: [usize; 2],
    values: Vec<Wide>,
}

impl Host {
    fn from_fn(shape: [usize; 2], mut value: impl FnMut(usize, usize) -> Wide) -> Self {
        Self {
            shape,
            values: (0..shape[0] * shape[1])
                .map(|at| value(at / shape[1], at % shape[1]))
                .collect(),
        }
    }

    fn real<const N: usize>(rows: &[[f64; N]]) -> Self {
        Self::from_fn([rows.len(), N], |row, column| [rows[row][column], 0.0])
    }

    fn random<T: Number>(rng: &mut Rng, shape: [usize; 2]) -> Self {
        Self::from_fn(shape, |_, _| T::of([rng.f64() - 0.5, rng.f64() - 0.5]).wide())
    }

    /// Hermitian, and positive definite if `shift` is at least its order.
    fn hermitian<T: Number>(rng: &mut Rng, order: usize, shift: f64) -> Self {
        let lower = Self::random::<T>(rng, [order; 2]);
        Self::from_fn([order; 2], |row, column| match row.cmp(&column) {
            std::cmp::Ordering::Less => [lower.at(column, row)[0], -lower.at(column, row)[1]],
            std::cmp::Ordering::Equal => T::of([lower.at(row, row)[0] + shift, 0.0]).wide(),
            std::cmp::Ordering::Greater => lower.at(row, column),
        })
    }

    /// A matrix of this shape with a column's values on its diagonal.
    fn diagonal(shape: [usize; 2], column: &Self) -> Self {
        Self::from_fn(shape, |row, at| if row == at { column.values[row] } else { [0.0; 2] })
    }

    fn identity(order: usize) -> Self {
        Self::from_fn([order; 2], |row, column| [f64::from(row == column), 0.0])
    }

    fn at(&self, row: usize, column: usize) -> Wide {
        self.values[row * self.shape[1] + column]
    }

    fn scaled(&self, factor: f64) -> Self {
        Self::from_fn(self.shape, |row, column| self.at(row, column).map(|part| part * factor))
    }

    fn adjoint(&self) -> Self {
        Self::from_fn([self.shape[1], self.shape[0]], |row, column| {
            [self.at(column, row)[0], -self.at(column, row)[1]]
        })
    }

    fn times(&self, other: &Self) -> Self {
        assert_eq!(self.shape[1], other.shape[0]);
        Self::from_fn([self.shape[0], other.shape[1]], |row, column| {
            (0..self.shape[1]).fold([0.0; 2], |[real, imaginary], at| {
                let ([a, b], [c, d]) = (self.at(row, at), other.at(at, column));
                [real + a * c - b * d, imaginary + a * d + b * c]
            })
        })
    }

    fn largest(&self) -> f64 {
        self.values.iter().flatten().fold(0.0, |most, part| part.abs().max(most))
    }

    /// Allows each element an error of some roundings of `scale`.
    #[track_caller]
    fn assert_near<T: Number>(&self, expected: &Self, scale: f64) {
        assert_eq!(self.shape, expected.shape);
        let allowed = 200.0 * T::EPSILON * scale;
        for (at, (found, expected)) in
            self.values.iter().flatten().zip(expected.values.iter().flatten()).enumerate()
        {
            assert!(
                (found - expected).abs() <= allowed,
                "part {at} of {:?} is {found}, not {expected}",
                self.shape
            );
        }
    }
}

/// A matrix on the device among guards: row-major or column-major, with gaps or not. Complex ones are
/// at times aligned only as their parts are.
struct Placed<T: Number> {
    buffer: Buffer<T::Real>,
    /// In real numbers.
    start: usize,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<T: Number> Placed<T> {
    const PARTS: usize = size_of::<T>() / size_of::<T::Real>();

    fn new(stream: &Stream, rng: &mut Rng, host: &Host) -> Self {
        let ([rows, columns], gap) = (host.shape, usize::from(rng.u8(..3) == 0));
        let strides =
            if rng.bool() { [(columns + gap) * (1 + gap), 1 + gap] } else { [1, rows + gap] };
        let (start, len) =
            (rng.usize(..4), Self::PARTS * (rows * strides[0] + columns * strides[1] + 2));
        let mut parts = vec![T::Real::of(GUARD); start + len];
        for (at, part) in Self::places(start, host.shape, strides)
            .zip(host.values.iter().flat_map(|value| &value[..Self::PARTS]))
        {
            parts[at] = T::Real::of([*part, 0.0]);
        }
        Self { buffer: stream.upload(&parts).unwrap(), start, shape: host.shape, strides }
    }

    /// For an output, which starts as all 7.
    fn blank(stream: &Stream, rng: &mut Rng, shape: [usize; 2]) -> Self {
        Self::new(stream, rng, &Host::from_fn(shape, |_, _| [7.0, 0.0]))
    }

    /// Where each part of each element is, in row-major order.
    fn places(
        start: usize,
        [rows, columns]: [usize; 2],
        strides: [usize; 2],
    ) -> impl Iterator<Item = usize> {
        let elements = (0..rows * columns)
            .map(move |at| at / columns * strides[0] + at % columns * strides[1]);
        elements
            .flat_map(move |at| (0..Self::PARTS).map(move |part| start + at * Self::PARTS + part))
    }

    fn matrix(&self) -> Matrix<'_, T> {
        let view = self.buffer.slice(self.start..).unwrap().cast().unwrap();
        Matrix::with_strides(view, self.shape, self.strides).unwrap()
    }

    fn matrix_mut(&mut self) -> MatrixMut<'_, T> {
        let view = self.buffer.slice_mut(self.start..).unwrap().cast().unwrap();
        MatrixMut::with_strides(view, self.shape, self.strides).unwrap()
    }

    fn column_mut(&mut self) -> VectorMut<'_, T> {
        self.matrix_mut().column(0).unwrap()
    }

    /// Its values now. The guards must be untouched.
    fn read(&self, stream: &Stream) -> Host {
        let mut all: Vec<_> =
            stream.download(&self.buffer).unwrap().into_iter().map(|part| part.wide()[0]).collect();
        let take = |at: usize| std::mem::replace(&mut all[at], GUARD[0]);
        let parts: Vec<_> = Self::places(self.start, self.shape, self.strides).map(take).collect();
        assert!(all.iter().all(|part| *part == GUARD[0]), "a guard was overwritten");
        let values =
            parts.chunks(Self::PARTS).map(|parts| [parts[0], parts.get(1).copied().unwrap_or(0.0)]);
        Host { shape: self.shape, values: values.collect() }
    }
}

/// Makes a test of each generic function for each element type.
macro_rules! for_each_type {
    ($($test:ident),* $(,)?) => {
        for_each_type!(@one in_f32, f32, $($test),*);
        for_each_type!(@one in_f64, f64, $($test),*);
        #[cfg(feature = "num-complex")]
        for_each_type!(@one in_complex_f32, num_complex::Complex<f32>, $($test),*);
        #[cfg(feature = "num-complex")]
        for_each_type!(@one in_complex_f64, num_complex::Complex<f64>, $($test),*);
    };
    (@one $module:ident, $type:ty, $($test:ident),*) => {
        mod $module {$(
            #[test]
            #[ignore = "needs a GPU"]
            fn $test() {
                super::$test::<$type>(&crate::support::stream(), &mut fastrand::Rng::with_seed(size_of::<$type>() as u64));
            }
        )*}
    };
}
use for_each_type;
