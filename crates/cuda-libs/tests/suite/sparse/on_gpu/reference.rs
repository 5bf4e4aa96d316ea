//! Sparse matrices on the host, in `Complex64`, and running a check for every type.

use std::collections::BTreeMap;

use cuda_core::Stream;
use cuda_libs::sparse::{Coo, Csr, Element, Index};
use fastrand::Rng;
use num_complex::{Complex, Complex64};

use crate::support::strided::{Float, Guarded, Placement};

pub trait Value: Element<Scalar = Self> {
    type Part: Float;
    const PARTS: usize = size_of::<Self>() / size_of::<Self::Part>();

    fn narrowed(value: Complex64) -> Self {
        bytemuck::cast_slice(&[value.re, value.im].map(Self::Part::rounded))[0]
    }

    fn widened(self) -> Complex64 {
        let parts: Vec<Self::Part> = bytemuck::cast_slice(&[self]).to_vec();
        Complex64::new(parts[0].into(), parts.get(1).map_or(0.0, |part| (*part).into()))
    }

    /// Eighths, which every type holds and adds exactly.
    fn random(rng: &mut Rng) -> Complex64 {
        let mut part = || f64::from(rng.i8(-8..=8)) / 8.0;
        Self::narrowed(Complex64::new(part(), part())).widened()
    }
}

impl Value for f32 {
    type Part = f32;
}

impl Value for f64 {
    type Part = f64;
}

impl Value for Complex<f32> {
    type Part = f32;
}

impl Value for Complex<f64> {
    type Part = f64;
}

pub trait Integer: Index + From<i32> {}

impl Integer for i32 {}
impl Integer for i64 {}

/// Runs `check::<T, I>(stream, rng)` some number of times for each pair of types, a thread for each.
macro_rules! for_all_types {
    ($rounds:literal, $check:ident) => {{
        use num_complex::{Complex32, Complex64};
        let rounds = std::env::var("SPARSE_CASES").map_or($rounds, |count| count.parse().unwrap());
        #[rustfmt::skip]
        let checks = [
            $check::<f32, i32>, $check::<f64, i32>, $check::<Complex32, i32>, $check::<Complex64, i32>,
            $check::<f32, i64>, $check::<f64, i64>, $check::<Complex32, i64>, $check::<Complex64, i64>,
        ];
        crate::support::on_threads(8, |seed, stream| {
            let rng = &mut fastrand::Rng::with_seed(seed);
            (0..rounds).for_each(|_| checks[seed as usize](stream, rng));
        });
    }};
}
pub(crate) use for_all_types;

pub fn random_size(rng: &mut Rng) -> usize {
    [0, 1, 1, 2, 3, 5, 7, 16, 31, 33, 64, 97][rng.usize(..12)]
}

/// A random dense operand and the memory around it.
pub fn operand<T: Value>(
    stream: &Stream,
    rng: &mut Rng,
    shape: [usize; 2],
    is_written: bool,
) -> (Guarded<T::Part>, Placement, [usize; 2]) {
    let placement = Placement::random(rng, &shape, T::PARTS, is_written);
    let strides = [placement.strides[0], placement.strides[1]];
    (Guarded::new(stream, rng, placement.span()), placement, strides)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub shape: [usize; 2],
    pub entries: BTreeMap<[usize; 2], Complex64>,
}

impl Reference {
    pub fn summed(
        shape: [usize; 2],
        terms: impl IntoIterator<Item = ([usize; 2], Complex64)>,
    ) -> Self {
        let mut entries = BTreeMap::new();
        for (place, term) in terms {
            *entries.entry(place).or_default() += term;
        }
        Self { shape, entries }
    }

    /// Entries in any order, some at one position.
    pub fn random_terms<T: Value>(
        rng: &mut Rng,
        shape: [usize; 2],
    ) -> Vec<([usize; 2], Complex64)> {
        let count = (shape[0] * shape[1]).min([0, 1, 10, 100, 100, 600, 600][rng.usize(..7)]);
        (0..count).map(|_| (shape.map(|size| rng.usize(..size)), T::random(rng))).collect()
    }

    pub fn random<T: Value>(rng: &mut Rng, shape: [usize; 2]) -> Self {
        Self::summed(shape, Self::random_terms::<T>(rng, shape))
    }

    pub fn upload<T: Value, I: Integer>(&self, stream: &Stream) -> Csr<T, I> {
        let (rows, columns, values) =
            triplets(&self.entries.clone().into_iter().collect::<Vec<_>>());
        Csr::from_triplets(stream, self.shape, &rows, &columns, &values).unwrap()
    }

    /// It checks that the entries are in order.
    pub fn download<T: Value, I: Integer>(stream: &Stream, a: &Coo<T, I>) -> Self {
        let [rows, columns] =
            [a.row_indices(), a.column_indices()].map(|it| stream.download(it).unwrap());
        let places: Vec<_> =
            (0..a.nnz()).map(|at| [rows[at], columns[at]].map(|it| it.into() as usize)).collect();
        assert!(places.is_sorted_by(|left, right| left < right), "{places:?}");
        let values = stream.download(a.values()).unwrap().into_iter().map(T::widened);
        Self { shape: a.shape(), entries: places.into_iter().zip(values).collect() }
    }

    pub fn transposed(&self, conjugates: bool) -> Self {
        let turn = |(&[row, column], value): (&[usize; 2], &Complex64)| {
            ([column, row], if conjugates { value.conj() } else { *value })
        };
        Self::summed([self.shape[1], self.shape[0]], self.entries.iter().map(turn))
    }

    /// The product with a row-major matrix.
    pub fn times(&self, dense: &[Complex64], width: usize) -> Vec<Complex64> {
        let mut product = vec![Complex64::default(); self.shape[0] * width];
        for ([row, column], value) in &self.entries {
            (0..width)
                .for_each(|at| product[row * width + at] += value * dense[column * width + at]);
        }
        product
    }
}

pub fn triplets<T: Value, I: Integer>(
    terms: &[([usize; 2], Complex64)],
) -> (Vec<I>, Vec<I>, Vec<T>) {
    let indices =
        |axis: usize| terms.iter().map(|(place, _)| I::from(place[axis] as i32)).collect();
    (indices(0), indices(1), terms.iter().map(|(_, value)| T::narrowed(*value)).collect())
}
