//! Triangular solves of random shapes, layouts and options.

use cuda_core::Stream;
use cuda_libs::blas::{self, Side, Solvable, Triangle, TriangularOptions};
use fastrand::Rng;
use num_complex::{Complex32, Complex64};

use super::operands::{Number, Operand, indices, size, small_number};
use super::products::Route;
use crate::support::stream;

/// Chooses `x`, gives the device `b = a x / alpha`, and checks that it finds `x`.
pub fn check_random_solve<T: Number + Solvable<Scalar: Number>>(
    stream: &Stream,
    seed: u64,
    [batches, order, sides]: [usize; 3],
    route: Route,
) {
    let random = &mut Rng::with_seed(seed);
    let [is_lower, is_left, is_unit, conjugates, is_shared] = [(); 5].map(|()| random.bool());
    let alpha = if random.bool() { 1.0 } else { -2.0 };
    let is_stored = |i, j| (i != j || !is_unit) && (i == j || (i > j) == is_lower);
    // The diagonal outweighs the rest, so the system is well conditioned.
    let damping = 8.0 * order.next_power_of_two() as f64;
    let a_shape = [if is_shared { 1 } else { batches }, order, order];
    let a =
        Operand::<T>::with_values(stream, random, a_shape, |random, [_, i, j]| {
            match is_stored(i, j) {
                false => f64::NAN.into(),
                true if i == j => Complex64::new(2.0, 1.0),
                true => small_number(random) / damping,
            }
        });
    let a_at = |index @ [_, i, j]: [usize; 3]| match is_stored(i, j) {
        false => f64::from(i == j).into(),
        true if conjugates => a.at(index).conj(),
        true => a.at(index),
    };
    let shape = if is_left { [batches, order, sides] } else { [batches, sides, order] };
    let x: Vec<_> = indices(shape).map(|_| T::narrow(small_number(random)).widen()).collect();
    let x_at = |[batch, i, j]: [usize; 3]| x[(batch * shape[1] + i) * shape[2] + j];
    let mut b = Operand::<T>::with_values(stream, random, shape, |_, [batch, i, j]| {
        let term = |at| match is_left {
            true => a_at([batch, i, at]) * x_at([batch, at, j]),
            false => x_at([batch, i, at]) * a_at([batch, at, j]),
        };
        (0..order).map(term).sum::<Complex64>() / alpha
    });

    let triangle = if is_lower { Triangle::Lower } else { Triangle::Upper };
    let options = TriangularOptions::<T>::default()
        .side(if is_left { Side::Left } else { Side::Right })
        .alpha(Number::narrow(alpha.into()))
        .unit_diagonal(is_unit)
        .conjugate(conjugates);
    let case = format!(
        "seed {seed}, {triangle:?}, {is_left} {is_unit} {conjugates}\n{:?}\n{:?}",
        a.matrix(),
        b.matrix()
    );
    let mut solve = |stream: &Stream| {
        blas::solve_triangular_in_place_with(stream, a.matrix(), triangle, b.matrix_mut(), &options)
    };
    let outcome = match route {
        Route::Stream => solve(stream),
        Route::Graph => {
            stream.capture(solve).and_then(|graph| stream.replay(&mut graph.instantiate()?))
        }
    };
    outcome.unwrap_or_else(|error| panic!("{error} in {case}"));
    let tolerance = if align_of::<T>() == 8 { 1e-12 } else { 3e-5 };
    b.assert_holds(stream, &case, |index| (x_at(index), tolerance));
    a.assert_unchanged(stream, &case);
}

#[test]
#[ignore = "needs a GPU"]
fn every_type_finds_the_solution() {
    let (stream, random) = (stream(), &mut Rng::with_seed(1));
    let checks = [
        check_random_solve::<f32>,
        check_random_solve::<f64>,
        check_random_solve::<Complex32>,
        check_random_solve::<Complex64>,
    ];
    for (seed, check) in (0..120).zip(checks.iter().cycle()) {
        let shape = [[1, 1, 2, 3][random.usize(..4)], size(random), size(random)];
        check(&stream, seed, shape, Route::Stream);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn systems_that_take_several_calls_are_solved() {
    let stream = stream();
    for (seed, shape) in (0..).zip([[2, 521, 2], [66_000, 2, 1], [1, 2, 66_000], [2, 1, 66_000]]) {
        check_random_solve::<f32>(&stream, seed, shape, Route::Stream);
    }
}
