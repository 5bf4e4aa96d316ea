//! Triangular solves, checked by multiplying the solution back.

use cuda_core::{ErrorKind, Stream};
use cuda_libs::sparse::{Csr, SparseView, Triangle, Triangular, TriangularOptions};
use cuda_libs::{Matrix, MatrixMut};
use fastrand::Rng;

use super::reference::{Integer, Reference, Value, for_all_types, operand, random_size};
use crate::support::strided::assert_close;
use crate::support::{error_of, refusal, stream};

fn check_solves<T: Value, I: Integer>(stream: &Stream, rng: &mut Rng) {
    let (size, is_unit, is_lower, form) =
        (random_size(rng), rng.bool(), rng.bool(), rng.usize(..4));
    let mut stored = Reference::random::<T>(rng, [size, size]);
    // The diagonal dominates, so the solution is no larger than the right-hand side.
    stored.entries.values_mut().for_each(|value| *value /= 32.0);
    if !is_unit {
        stored.entries.extend((0..size).map(|at| ([at, at], T::random(rng) + 3.0)));
    }
    let csr = stored.upload::<T, I>(stream);
    let (a, mut reference): (SparseView<'_, T>, _) = match form {
        0 => (csr.transposed(), stored.transposed(false)),
        1 => (csr.adjoint(), stored.transposed(true)),
        _ => ((&csr).into(), stored),
    };
    reference.entries.retain(|[row, column], _| row == column || (column < row) == is_lower);
    if is_unit {
        reference.entries.extend((0..size).map(|at| ([at, at], 1.0.into())));
    }
    let triangle = if is_lower { Triangle::Lower } else { Triangle::Upper };
    let options = TriangularOptions::default().unit_diagonal(is_unit);
    let mut solver = Triangular::with_options(stream, a, triangle, &options).unwrap();
    let wide = if size < 8 && rng.bool() { 700 } else { random_size(rng) };
    for width in [1, wide, 1, wide] {
        let (b, b_place, b_strides) = operand::<T>(stream, rng, [size, width], false);
        let (mut x, x_place, x_strides) = operand::<T>(stream, rng, [size, width], true);
        x.poison(stream, &x_place);
        let case =
            format!("{csr:?} in form {form}, {triangle:?}, {options:?}, {b_place:?}, {x_place:?}");
        let from = Matrix::with_strides(b.view::<T>(), [size, width], b_strides).unwrap();
        let to = MatrixMut::with_strides(x.view_mut::<T>(), [size, width], x_strides).unwrap();
        match width {
            1 => solver.solve_vector(stream, from.column(0).unwrap(), to.column(0).unwrap()),
            _ => solver.solve(stream, from, to),
        }
        .expect(&case);
        let product = reference.times(&x.outcome(stream, &[&x_place], &case), width);
        assert_close::<T::Part>(&product, &b.initial(&b_place), &case);
        b.outcome(stream, &[], &case);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn solutions_give_their_right_hand_sides_back() {
    for_all_types!(12, check_solves);
}

#[test]
#[ignore = "needs a GPU"]
fn a_zero_or_missing_diagonal_element_is_named() {
    let stream = &stream();
    let message = |columns: [i32; 3], values: [f64; 3]| {
        let a = Csr::new(stream, [3, 3], &[0, 1, 2, 3], &columns, &values).unwrap();
        error_of(Triangular::new(stream, &a, Triangle::Lower), ErrorKind::Numerical).to_string()
    };
    let start = "the triangular matrix is singular, as its diagonal element in row 1";
    assert!(message([0, 1, 2], [1.0, -0.0, 0.0]).starts_with(&format!("{start} is zero")));
    assert!(message([0, 0, 2], [1.0, 1.0, 0.0]).starts_with(&format!("{start} is not stored")));
}

#[test]
#[ignore = "needs a GPU"]
fn solves_in_a_graph_keep_their_own_values_and_outlive_the_solver() {
    let stream = &stream();
    let mut a = Csr::<f64>::new(stream, [2, 2], &[0, 1, 3], &[0, 0, 1], &[2.0, 1.0, 4.0]).unwrap();
    let mut lower = Triangular::new(stream, &a, Triangle::Lower).unwrap();
    stream.fill(a.values_mut(), 0.0).unwrap();
    let mut b = stream.zeros(4).unwrap();
    let (mut column, mut x) = (stream.zeros(2).unwrap(), stream.zeros(4).unwrap());
    let mut solve_all = |stream: &Stream, lower: &mut Triangular<f64>| {
        lower.solve_vector(stream, b.slice(..2)?, &mut column)?;
        lower.solve(stream, Matrix::new(&b, [2, 2])?, MatrixMut::new(&mut x, [2, 2])?)
    };
    let message = refusal(stream.capture(|stream| solve_all(stream, &mut lower)));
    assert!(message.starts_with("the first solve with matrices of this shape"), "{message}");
    solve_all(stream, &mut lower).unwrap();
    let mut graph =
        stream.capture(|stream| solve_all(stream, &mut lower)).unwrap().instantiate().unwrap();
    drop((a, lower));
    for scale in [1.0, 2.0] {
        stream.upload_into(&[2.0, 4.0, 9.0, 14.0].map(|value| value * scale), &mut b).unwrap();
        stream.replay(&mut graph).unwrap();
        assert_eq!(stream.download(&column).unwrap(), [1.0, 0.75].map(|value| value * scale));
        assert_eq!(stream.download(&x).unwrap(), [1.0, 2.0, 2.0, 3.0].map(|value| value * scale));
    }
}
