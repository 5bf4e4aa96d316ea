//! Matrices that have no answer, and hard ones that have.

use cuda_core::{ErrorKind, Result, Stream};
use cuda_libs::solver;
use fastrand::Rng;

use super::{Host, Number, Placed, for_each_type};
use crate::support::error_of;

for_each_type!(
    a_singular_matrix_is_an_error_that_names_the_column,
    an_indefinite_matrix_is_an_error_that_names_the_minor,
    a_rank_deficient_fit_is_an_error,
    elements_that_are_not_finite_are_an_error,
    extreme_scales_give_right_answers,
    factors_that_overflow_are_an_error,
);

#[track_caller]
fn assert_numerical<R: std::fmt::Debug>(outcome: Result<R>, expected: &str) {
    let text = error_of(outcome, ErrorKind::Numerical).to_string();
    assert!(text.contains(expected), "{text}");
}

/// A random matrix in which one column repeats an earlier one.
fn repeating<T: Number>(rng: &mut Rng, shape: [usize; 2], repeat: usize) -> Host {
    let random = Host::random::<T>(rng, shape);
    Host::from_fn(shape, |row, column| random.at(row, if column == repeat { 1 } else { column }))
}

fn a_singular_matrix_is_an_error_that_names_the_column<T: Number>(stream: &Stream, rng: &mut Rng) {
    let cases = [
        (Host::real(&[[0.0]]), 0),
        (Host::real(&[[1.0, 2.0], [2.0, 4.0]]), 1),
        // Rounding leaves these a last pivot that is not quite zero.
        (Host::real(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]), 2),
        (Host::real(&[[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]]), 2),
        (repeating::<T>(rng, [150, 150], 101), 101),
        (Host::real(&[[1.0, 0.0, 3.0], [4.0, 0.0, 6.0], [7.0, 0.0, 1.0]]), 1),
        (
            Host::from_fn([600, 600], |i, j| {
                [if j == 77 { 0.0 } else { rng.f64() + f64::from(i == j) }, 0.0]
            }),
            77,
        ),
    ];
    for (a, column) in cases {
        let (placed, b) =
            (Placed::<T>::new(stream, rng, &a), Placed::blank(stream, rng, [a.shape[0], 1]));
        let mut x = Placed::blank(stream, rng, b.shape);
        let outcome = solver::solve(stream, placed.matrix(), b.matrix(), x.matrix_mut());
        assert_numerical(
            outcome,
            &format!("a is singular to working precision: its column {column} "),
        );
        assert_eq!(x.read(stream), b.read(stream));
    }
}

fn an_indefinite_matrix_is_an_error_that_names_the_minor<T: Number>(
    stream: &Stream,
    rng: &mut Rng,
) {
    let mut large = Host::hermitian::<T>(rng, 150, 150.0);
    large.values[100 * 150 + 100] = [-1.0, 0.0];
    let cases = [
        (Host::real(&[[-1.0]]), 1),
        (Host::real(&[[1.0, 2.0], [2.0, 1.0]]), 2),
        (Host::real(&[[1.0, 1.0], [1.0, 1.0 + T::EPSILON]]), 2),
        (large, 101),
    ];
    for (a, minor) in cases {
        let outcome = solver::cholesky(stream, Placed::<T>::new(stream, rng, &a).matrix());
        assert_numerical(
            outcome.map(drop),
            &format!("its leading minor of order {minor} is not positive"),
        );
    }
}

fn a_rank_deficient_fit_is_an_error<T: Number>(stream: &Stream, rng: &mut Rng) {
    for (shape, repeat) in [([5, 3], 2), ([300, 70], 41), ([20_000, 4], 3)] {
        let tall = repeating::<T>(rng, shape, repeat);
        for (a, line) in [(tall.adjoint(), "row"), (tall, "column")] {
            let placed = Placed::<T>::new(stream, rng, &a);
            let [b, mut x] = a.shape.map(|rows| Placed::blank(stream, rng, [rows, 1]));
            let outcome =
                solver::least_squares(stream, placed.matrix(), b.matrix(), x.matrix_mut());
            assert_numerical(
                outcome,
                &format!("a is rank-deficient to working precision: its {line} {repeat} "),
            );
            assert_eq!(solver::qr(stream, placed.matrix()).unwrap().shape(), a.shape);
        }
    }
}

fn largest<T: Number>() -> f64 {
    if T::EPSILON == f64::EPSILON { 1e290 } else { 1e30 }
}

fn elements_that_are_not_finite_are_an_error<T: Number>(stream: &Stream, rng: &mut Rng) {
    for (n, bad) in
        [(3, f64::NAN), (70, f64::NAN), (70, f64::NEG_INFINITY), (70, 10.0 * largest::<T>())]
    {
        let mut a = Host::hermitian::<T>(rng, n, n as f64);
        a.values[n * n - 2][Placed::<T>::PARTS - 1] = bad;
        let (a, mut values) =
            (Placed::<T>::new(stream, rng, &a), Placed::blank(stream, rng, [n, 1]));
        let outcomes = [
            solver::lu(stream, a.matrix()).map(drop),
            solver::cholesky(stream, a.matrix()).map(drop),
            solver::qr(stream, a.matrix()).map(drop),
            solver::eigvalsh(stream, a.matrix(), values.column_mut()),
            solver::singular_values(stream, a.matrix(), values.column_mut()),
        ];
        outcomes.into_iter().for_each(|outcome| {
            assert_numerical(outcome, "an element that is NaN, infinite or larger")
        });
        assert_eq!(values.read(stream).values, vec![[7.0, 0.0]; n]);
    }
}

fn extreme_scales_give_right_answers<T: Number>(stream: &Stream, rng: &mut Rng) {
    for n in [5, 150] {
        let a = Host::hermitian::<T>(rng, n, n as f64).scaled(0.5 / n as f64);
        let b = Host::random::<T>(rng, [n, 1]);
        let mut answers = |scale: f64| {
            let [a, b] = [&a, &b].map(|host| Placed::<T>::new(stream, rng, &host.scaled(scale)));
            let mut xs = [(); 3].map(|()| Placed::blank(stream, rng, [n, 1]));
            let mut values = [(); 2].map(|()| Placed::blank(stream, rng, [n, 1]));
            solver::solve(stream, a.matrix(), b.matrix(), xs[0].matrix_mut()).unwrap();
            solver::least_squares(stream, a.matrix(), b.matrix(), xs[1].matrix_mut()).unwrap();
            solver::cholesky(stream, a.matrix())
                .unwrap()
                .solve(stream, b.matrix(), xs[2].matrix_mut())
                .unwrap();
            solver::eigvalsh(stream, a.matrix(), values[0].column_mut()).unwrap();
            solver::singular_values(stream, a.matrix(), values[1].column_mut()).unwrap();
            let values = values.map(|values| values.read(stream).scaled(scale.recip()));
            xs.iter().map(|x| x.read(stream)).chain(values).collect::<Vec<_>>()
        };
        let expected = answers(1.0);
        for scale in [largest::<T>(), largest::<T>().recip()] {
            for (at, (found, expected)) in answers(scale).iter().zip(&expected).enumerate() {
                println!("answer {at} for order {n} at the scale {scale:e}");
                found.assert_near::<T>(expected, 1.0);
            }
        }
    }
    // Rows of very different sizes do not make a matrix singular.
    let (a, b) = (Host::real(&[[1e-15, 0.0], [0.0, 1e15]]), Host::real(&[[1e-15], [1e15]]));
    let ([a, b], mut x) = (
        [a, b].map(|host| Placed::<T>::new(stream, rng, &host)),
        Placed::blank(stream, rng, [2, 1]),
    );
    solver::solve(stream, a.matrix(), b.matrix(), x.matrix_mut()).unwrap();
    x.read(stream).assert_near::<T>(&Host::real(&[[1.0], [1.0]]), 1.0);
}

/// Wilkinson's matrix, whose last column doubles at each step of the elimination.
fn factors_that_overflow_are_an_error<T: Number>(stream: &Stream, rng: &mut Rng) {
    let n = 100;
    let a = Host::from_fn([n, n], |i, j| {
        [if i == j || j == n - 1 { 1.0 } else { -f64::from(i > j) }, 0.0]
    });
    let a = Placed::<T>::new(stream, rng, &a.scaled(largest::<T>() / 2.0));
    assert_numerical(solver::lu(stream, a.matrix()).map(drop), "the LU factors of a overflow");
}
