//! Dot products, norms and scaled sums of random lengths and strides.

use cuda_core::Stream;
use cuda_libs::blas::{self, Float};
use fastrand::Rng;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::operands::{Number, Operand, size, small_number};
use crate::support::stream;

pub fn check_random_vectors<T: Number + Float<Scalar: Number, Real: Number>>(
    stream: &Stream,
    seed: u64,
) {
    let random = &mut Rng::with_seed(seed);
    let len = if seed.is_multiple_of(10) { 1009 } else { size(random) };
    let x = Operand::<T>::input(stream, random, [1, len, 1]);
    let mut y = Operand::<T>::output(stream, random, [1, len, 1]);
    let case = format!("seed {seed}\n{:?}\n{:?}", x.matrix(), y.matrix());
    let (x_vector, y_vector) = (x.matrix().column(0).unwrap(), y.matrix().column(0).unwrap());

    // The results start half an element into their buffer, where the type allows that.
    let mut bytes = stream.upload(&[0xff_u8; 64]).unwrap();
    let mut sums = bytes
        .slice_mut(align_of::<T>()..align_of::<T>() + 2 * size_of::<T>())
        .unwrap()
        .cast::<T>()
        .unwrap();
    let mut norm = stream.upload(&[T::Real::narrow(f64::NAN.into())]).unwrap();
    blas::dot(stream, x_vector, y_vector, sums.view_mut().slice(..1).unwrap()).unwrap();
    blas::dot_conjugated(stream, x_vector, y_vector, sums.view_mut().slice(1..).unwrap()).unwrap();
    blas::norm(stream, x_vector, &mut norm).unwrap();
    let sum = |term: fn(Complex64, Complex64) -> Complex64| -> Complex64 {
        (0..len).map(|at| term(x.at([0, at, 0]), y.at([0, at, 0]))).sum()
    };
    let expected = [sum(|x, y| x * y), sum(|x, y| x.conj() * y)].map(|sum| T::narrow(sum).widen());
    let found: Vec<_> = stream.download(&sums).unwrap().into_iter().map(T::widen).collect();
    assert_eq!(found, expected, "{case}");
    let (found, expected) =
        (stream.download(&norm).unwrap()[0].widen().re, sum(|x, _| x.conj() * x).re.sqrt());
    assert!(
        (found - expected).abs() <= expected * (T::ROUNDING + 1e-6),
        "{found} and not {expected} in {case}"
    );

    let alpha = T::Scalar::narrow(small_number(random));
    blas::axpy(stream, alpha, x_vector, y.matrix_mut().column(0).unwrap()).unwrap();
    y.assert_holds(stream, &case, |index| (y.at(index) + alpha.widen() * x.at(index), 0.0));
    x.assert_unchanged(stream, &case);
}

#[test]
#[ignore = "needs a GPU"]
fn every_type_matches_the_cpu() {
    let stream = stream();
    for seed in 0..40 {
        check_random_vectors::<f16>(&stream, seed);
        check_random_vectors::<bf16>(&stream, seed);
        check_random_vectors::<f32>(&stream, seed);
        check_random_vectors::<f64>(&stream, seed);
        check_random_vectors::<Complex32>(&stream, seed);
        check_random_vectors::<Complex64>(&stream, seed);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_norm_survives_squares_that_are_out_of_range() {
    let stream = stream();
    for scale in [2.0_f32.powi(100), 2.0_f32.powi(-100)] {
        let (x, mut norm) =
            (stream.upload(&[3.0 * scale, 4.0 * scale]).unwrap(), stream.zeros(1).unwrap());
        blas::norm(&stream, &x, &mut norm).unwrap();
        let norm: f32 = stream.download(&norm).unwrap()[0];
        assert!((norm / scale - 5.0).abs() < 1e-5, "{norm}");
    }
}
