//! Cholesky factorization.

use std::marker::PhantomData;

use cuda_core::{Result, Stream};

use super::Element;
use super::kernels::{self, Factors, Part};
use super::library::Solver;
use super::operand::{Dense, Input, Output, check_system, solve_in_columns};
use super::status::{Status, numerical, refuse_capture};
use crate::{Matrix, MatrixMut};

/// The factor `L` of a positive definite matrix `a = L Lᴴ`, which it owns.
///
/// Any streams and threads can solve with it at once.
///
/// ```no_run
/// use cuda_libs::{Matrix, MatrixMut, solver};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let a = stream.upload(&[4.0_f64, 2.0, 2.0, 10.0])?;
/// let mut l = stream.alloc(4)?;
/// let cholesky = solver::cholesky(&stream, Matrix::new(&a, [2, 2])?)?;
/// cholesky.lower(&stream, MatrixMut::new(&mut l, [2, 2])?)?;
/// assert_eq!(stream.download(&l)?, [2.0, 0.0, 1.0, 3.0]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Cholesky<T> {
    factor: Dense,
    element: PhantomData<T>,
}

/// Factors a symmetric or Hermitian matrix that is positive definite. It waits for its stream.
///
/// It reads only the lower triangle of `a`, and only the real part of the diagonal.
///
/// # Errors
///
/// `Numerical` if `a` is not positive definite to working precision, or has an element that is not
/// finite.
#[doc(alias = "cho_factor", alias = "potrf", alias = "cusolverDnXpotrf")]
pub fn cholesky<'a, T: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
) -> Result<Cholesky<T>> {
    Ok(Cholesky { factor: factor(stream, Input::of("a", a.into())?)?, element: PhantomData })
}

impl<T: Element> Cholesky<T> {
    /// The number of rows, and of columns.
    pub fn order(&self) -> usize {
        self.factor.rows
    }

    /// Solves `a x = b` for each column of `b`. It waits for nothing, and works in a capture.
    #[doc(alias = "cho_solve", alias = "potrs", alias = "cusolverDnXpotrs")]
    pub fn solve<'b, 'x>(
        &self,
        stream: &Stream,
        b: impl Into<Matrix<'b, T>>,
        x: impl Into<MatrixMut<'x, T>>,
    ) -> Result<()> {
        solve(stream, &self.factor, Input::of("b", b.into())?, Output::of("x", x.into())?)
    }

    /// Writes `L`, with zeros above the diagonal.
    pub fn lower<'l>(&self, stream: &Stream, l: impl Into<MatrixMut<'l, T>>) -> Result<()> {
        let (l, shape) = (Output::of("l", l.into())?, self.factor.shape());
        l.expect("l", &[shape], shape)?;
        // cuSOLVER may use the other triangle as scratch memory.
        kernels::copy_part(stream, self.factor.input(), Part::Hermitian, l, None)
    }
}

fn factor(stream: &Stream, a: Input<'_>) -> Result<Dense> {
    let order = a.order()?;
    refuse_capture(stream, "cholesky")?;
    if order == 0 {
        return Dense::new(stream, a.element, [0, 0]);
    }
    let (factor, status) = Solver::run(stream, |solver| {
        let mut status = Status::new(stream, a.element)?;
        let mut factor = status.load(a, Part::Hermitian)?;
        solver.potrf(&mut factor, status.info())?;
        status.check_pivots(&factor, Factors::Cholesky)?;
        Ok((factor, status))
    })?;
    let findings = status.wait()?;
    // Past the pivot at which cuSOLVER stops, the factor is arbitrary.
    match [findings.lost_pivot, findings.info.checked_sub(1)].into_iter().flatten().min() {
        None => Ok(factor),
        Some(pivot) => Err(numerical(format!(
            "a is not positive definite to working precision: its leading minor of order {} is not positive",
            pivot + 1
        ))
        .with_advice("only its lower triangle is read; `lu` takes any matrix that is not singular")),
    }
}

fn solve(stream: &Stream, factor: &Dense, b: Input<'_>, mut x: Output<'_>) -> Result<()> {
    check_system(factor.shape(), &b, &x)?;
    if x.layout.is_empty() {
        return Ok(());
    }
    Solver::run(stream, |solver| {
        // SAFETY: the columns are dense, and have a's rows.
        solve_in_columns(stream, b, x.reborrow(), |columns| unsafe {
            solver.potrs(factor, columns)
        })
    })
}
