//! Solving linear systems whose matrix is triangular.

mod trsm;

use std::marker::PhantomData;

use cuda_core::{Result, Stream};

use self::trsm::System;
use super::Solvable;
use super::element::{Coefficient, is_complex};
use super::operand::{Input, Output};
use crate::common::invalid;
pub use crate::matrix::Triangle;
use crate::{Matrix, MatrixMut};

/// The side of the unknown `x` on which the triangular matrix `a` stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// `a x = b`.
    #[default]
    Left,
    /// `x a = b`.
    Right,
}

/// The options of a triangular solve. The default solves `a x = b`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TriangularOptions<T> {
    alpha: Coefficient,
    side: Side,
    has_unit_diagonal: bool,
    conjugates: bool,
    element: PhantomData<T>,
}

impl<T: Solvable> Default for TriangularOptions<T> {
    fn default() -> Self {
        Self {
            alpha: Coefficient::ONE,
            side: Side::Left,
            has_unit_diagonal: false,
            conjugates: false,
            element: PhantomData,
        }
    }
}

impl<T: Solvable> TriangularOptions<T> {
    /// Multiplies `b` by this first. The default is 1.
    pub fn alpha(self, alpha: T::Scalar) -> Self {
        Self { alpha: Coefficient::new(alpha), ..self }
    }

    /// Puts `a` on this side of `x`.
    pub fn side(self, side: Side) -> Self {
        Self { side, ..self }
    }

    /// Whether to take `a`'s diagonal to be ones, whatever is in memory there, as for an LU factor.
    pub fn unit_diagonal(self, has_unit_diagonal: bool) -> Self {
        Self { has_unit_diagonal, ..self }
    }

    /// Whether to take the complex conjugates of `a`'s elements. Real types ignore it.
    pub fn conjugate(self, conjugates: bool) -> Self {
        Self { conjugates, ..self }
    }
}

/// Queues the solution of `a x = b` for each matrix of a batch, and overwrites `b` with `x`.
///
/// A lone `a` is used for every matrix of `b`. A zero on its diagonal gives infinities or NaNs and no
/// error, since nothing waits for the result.
///
/// ```no_run
/// use cuda_libs::blas::{self, Triangle};
/// use cuda_libs::{Matrix, VectorMut};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let (a, mut b) = (stream.upload(&[2.0_f64, 0.0, 1.0, 4.0])?, stream.upload(&[2.0, 9.0])?);
/// let column = VectorMut::new(&mut b).into_column();
/// blas::solve_triangular_in_place(&stream, Matrix::new(&a, [2, 2])?, Triangle::Lower, column)?;
/// assert_eq!(stream.download(&b)?, [1.0, 2.0]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
///
/// # Errors
///
/// `InvalidInput` if the shapes do not fit, and `Unavailable` if cuBLAS is not installed.
#[doc(alias = "trsm", alias = "trsv", alias = "cublasStrsm", alias = "cublasStrsmBatched")]
pub fn solve_triangular_in_place<'a, 'b, T: Solvable>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    triangle: Triangle,
    b: impl Into<MatrixMut<'b, T>>,
) -> Result<()> {
    solve_triangular_in_place_with(stream, a, triangle, b, &TriangularOptions::default())
}

/// Queues the solution of `a x = alpha b` or `x a = alpha b`, as [`solve_triangular_in_place`] does.
pub fn solve_triangular_in_place_with<'a, 'b, T: Solvable>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    triangle: Triangle,
    b: impl Into<MatrixMut<'b, T>>,
    options: &TriangularOptions<T>,
) -> Result<()> {
    let TriangularOptions { alpha, side, has_unit_diagonal, conjugates, .. } = *options;
    let is_conjugated = conjugates && is_complex(T::ELEMENT_TYPE);
    let a = Input { is_conjugated, ..Input::new(a.into())? };
    checked_solve(
        stream,
        System { a, triangle, side, has_unit_diagonal, alpha },
        Output::new(b.into())?,
    )
}

fn checked_solve(stream: &Stream, system: System<'_>, b: Output<'_>) -> Result<()> {
    let [[a_batches, size, a_columns], [batches, rows, columns]] =
        [system.a.layout.shape(), b.layout.shape()];
    if size != a_columns {
        return Err(invalid(format!("a is {size}×{a_columns}, but a triangular matrix is square")));
    }
    let (lines, count) = match system.side {
        Side::Left => ("rows", rows),
        Side::Right => ("columns", columns),
    };
    if count != size {
        return Err(invalid(format!(
            "b is {rows}×{columns}, but a is {size}×{size}, so b must have {size} {lines}"
        )));
    }
    if a_batches != 1 && a_batches != batches {
        return Err(invalid(format!("a is a batch of {a_batches}, but b is one of {batches}"))
            .with_advice("give a one matrix, or as many as b"));
    }
    if b.layout.is_empty() {
        return Ok(());
    }
    System { a: system.a.without_repeats(), ..system }.solve(stream, b)
}
