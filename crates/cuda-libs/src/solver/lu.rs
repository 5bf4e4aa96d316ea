//! LU factorization with partial pivoting, and square systems.

use std::marker::PhantomData;

use cuda_core::{Buffer, Result, Stream};

use super::Element;
use super::kernels::{Factors, Part};
use super::library::Solver;
use super::operand::{Dense, Input, Output, check_system, solve_in_columns};
use super::routines::Operation;
use super::status::{Status, numerical, refuse_capture};
use crate::{Matrix, MatrixMut};

/// The factors `P a = L U` of a square matrix that is not singular. It owns them and the pivots.
///
/// Any streams and threads can solve with it at once.
///
/// ```no_run
/// use cuda_libs::{Matrix, MatrixMut, solver};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let a = stream.upload(&[2.0_f32, 1.0, 4.0, 4.0])?;
/// let lu = solver::lu(&stream, Matrix::new(&a, [2, 2])?)?;
/// let identity = stream.upload(&[1.0, 0.0, 0.0, 1.0])?;
/// let mut inverse = stream.alloc(4)?;
/// lu.solve(&stream, Matrix::new(&identity, [2, 2])?, MatrixMut::new(&mut inverse, [2, 2])?)?;
/// assert_eq!(stream.download(&inverse)?, [1.0, -0.25, -1.0, 0.5]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Lu<T> {
    untyped: UntypedLu,
    element: PhantomData<T>,
}

#[derive(Debug)]
struct UntypedLu {
    factors: Dense,
    /// The row that each row was exchanged with, counted from 1. Only cuSOLVER has written them.
    pivots: Buffer<i64>,
}

/// Factors a square matrix. It waits for its stream.
///
/// # Errors
///
/// `Numerical` if `a` is singular to working precision, or has an element that is not finite.
#[doc(alias = "lu_factor", alias = "getrf", alias = "cusolverDnXgetrf")]
pub fn lu<'a, T: Element>(stream: &Stream, a: impl Into<Matrix<'a, T>>) -> Result<Lu<T>> {
    let untyped = UntypedLu::new(stream, "lu", Input::of("a", a.into())?)?;
    Ok(Lu { untyped, element: PhantomData })
}

/// Solves `a x = b` for a square `a`, and each column of `b`. It waits for its stream to factor `a`.
///
/// # Errors
///
/// Those of [`lu`], after which `x` is as it was.
#[doc(alias = "gesv")]
pub fn solve<'a, 'b, 'x, T: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    b: impl Into<Matrix<'b, T>>,
    x: impl Into<MatrixMut<'x, T>>,
) -> Result<()> {
    let (a, b, x) =
        (Input::of("a", a.into())?, Input::of("b", b.into())?, Output::of("x", x.into())?);
    check_system([a.order()?; 2], &b, &x)?;
    UntypedLu::new(stream, "solve", a)?.solve(stream, b, x)
}

impl<T: Element> Lu<T> {
    /// The number of rows, and of columns.
    pub fn order(&self) -> usize {
        self.untyped.factors.rows
    }

    /// Solves `a x = b` for each column of `b`. It waits for nothing, and works in a capture.
    #[doc(alias = "lu_solve", alias = "getrs", alias = "cusolverDnXgetrs")]
    pub fn solve<'b, 'x>(
        &self,
        stream: &Stream,
        b: impl Into<Matrix<'b, T>>,
        x: impl Into<MatrixMut<'x, T>>,
    ) -> Result<()> {
        self.untyped.solve(stream, Input::of("b", b.into())?, Output::of("x", x.into())?)
    }

    /// Writes `U` on and above the diagonal, and `L` below it. The diagonal of `L` is all ones.
    pub fn factors<'f>(&self, stream: &Stream, factors: impl Into<MatrixMut<'f, T>>) -> Result<()> {
        let (own, factors) = (&self.untyped.factors, Output::of("the output", factors.into())?);
        factors.expect("the output", &[own.shape()], own.shape())?;
        own.input().copy_to(stream, factors)
    }

    /// For each row of `L U`, the row of `a` that it is. It waits for its stream.
    pub fn permutation(&self, stream: &Stream) -> Result<Vec<usize>> {
        let mut rows: Vec<_> = (0..self.order()).collect();
        for (row, pivot) in stream.download(&self.untyped.pivots)?.into_iter().enumerate() {
            rows.swap(row, pivot as usize - 1);
        }
        Ok(rows)
    }
}

impl UntypedLu {
    fn new(stream: &Stream, call: &str, a: Input<'_>) -> Result<Self> {
        let order = a.order()?;
        refuse_capture(stream, call)?;
        if order == 0 {
            return Ok(Self {
                factors: Dense::new(stream, a.element, [0, 0])?,
                pivots: stream.alloc(0)?,
            });
        }
        let (lu, status) = Solver::run(stream, |solver| {
            let mut status = Status::new(stream, a.element)?;
            let mut factors = status.load(a, Part::All)?;
            let pivots = solver.getrf(&mut factors, status.info())?;
            status.check_pivots(&factors, Factors::Lu)?;
            Ok((Self { factors, pivots }, status))
        })?;
        let findings = status.wait()?;
        if findings.has_overflowed {
            return Err(
                numerical("the LU factors of a overflow").with_advice("scale a, or use `qr`")
            );
        }
        match findings.lost_pivot.or(findings.info.checked_sub(1)) {
            None => Ok(lu),
            Some(column) => Err(numerical(format!(
                "a is singular to working precision: its column {column} is zero or depends on those before it"
            ))
            .with_advice("`svd` takes a matrix of any rank")),
        }
    }

    fn solve(&self, stream: &Stream, b: Input<'_>, mut x: Output<'_>) -> Result<()> {
        check_system(self.factors.shape(), &b, &x)?;
        if x.layout.is_empty() {
            return Ok(());
        }
        Solver::run(stream, |solver| {
            // SAFETY: the columns are dense and have a's rows, and the pivots are getrf's.
            solve_in_columns(stream, b, x.reborrow(), |columns| unsafe {
                solver.getrs(&self.factors, Some(&self.pivots), Operation::Plain, columns)
            })
        })
    }
}
