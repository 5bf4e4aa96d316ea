//! QR factorization, and least squares.

use std::marker::PhantomData;

use cuda_core::{Result, Stream};

use super::Element;
use super::householder::check_size;
use super::kernels::{self, Factors, Part};
use super::library::Solver;
use super::operand::{Dense, Input, Output, check_system};
use super::routines::Operation;
use super::status::{Status, numerical, refuse_capture};
use crate::common::invalid;
use crate::{Matrix, MatrixMut};

/// The factors `a = Q R` of a matrix of any shape and rank, which it owns.
///
/// Any streams and threads can use it at once. None of its methods waits, and all work in a capture.
///
/// ```no_run
/// use cuda_libs::{Matrix, MatrixMut, solver};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let a = stream.upload(&[1.0_f32, 0.0, 1.0, 1.0, 1.0, 2.0])?;
/// let mut basis = stream.alloc(6)?;
/// solver::qr(&stream, Matrix::new(&a, [3, 2])?)?.q(&stream, MatrixMut::new(&mut basis, [3, 2])?)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Qr<T> {
    untyped: UntypedQr,
    element: PhantomData<T>,
}

#[derive(Debug)]
struct UntypedQr {
    /// R, and below the diagonal the reflections whose product is Q.
    factors: Dense,
    scales: Dense,
    /// The square part of R with zeros below it, unless `a` is wide. These are also the LU factors of R,
    /// which is how it is solved with: cuSOLVER has no triangular solve.
    triangle: Option<Dense>,
    /// The first column that is a combination of those before it.
    dependent_column: Option<usize>,
}

/// Factors a matrix by Householder reflections, without pivoting. It waits for its stream.
///
/// # Errors
///
/// `Numerical` if `a` has an element that is not finite.
#[doc(alias = "geqrf", alias = "cusolverDnXgeqrf")]
pub fn qr<'a, T: Element>(stream: &Stream, a: impl Into<Matrix<'a, T>>) -> Result<Qr<T>> {
    let untyped = UntypedQr::new(stream, "qr", Input::of("a", a.into())?, Part::All)?;
    Ok(Qr { untyped, element: PhantomData })
}

/// Finds for each column of `b` the `x` that minimizes the length of `a x - b`, or if `a` is wide, the
/// shortest `x` with `a x = b`. It waits for its stream to factor `a`.
///
/// # Errors
///
/// `Numerical` if `a` is rank-deficient to working precision, or has an element that is not finite.
/// `x` is then as it was.
#[doc(alias = "lstsq", alias = "gels")]
pub fn least_squares<'a, 'b, 'x, T: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    b: impl Into<Matrix<'b, T>>,
    x: impl Into<MatrixMut<'x, T>>,
) -> Result<()> {
    fit(stream, Input::of("a", a.into())?, Input::of("b", b.into())?, Output::of("x", x.into())?)
}

fn fit(stream: &Stream, a: Input<'_>, b: Input<'_>, x: Output<'_>) -> Result<()> {
    let [rows, columns] = a.shape();
    check_system(a.shape(), &b, &x)?;
    let (a, part, operation) = match rows >= columns {
        true => (a, Part::All, Operation::Plain),
        false => (a.transposed(), Part::Conjugate, Operation::Adjoint),
    };
    UntypedQr::new(stream, "least_squares", a, part)?.solve(stream, operation, b, x)
}

impl<T: Element> Qr<T> {
    /// The rows and columns of `a`.
    pub fn shape(&self) -> [usize; 2] {
        self.untyped.factors.shape()
    }

    /// Finds for each column of `b` the `x` that minimizes the length of `a x - b`.
    ///
    /// # Errors
    ///
    /// `Numerical` if `a` is rank-deficient to working precision, and `InvalidInput` if it is wide.
    #[doc(alias = "ormqr", alias = "unmqr")]
    pub fn solve<'b, 'x>(
        &self,
        stream: &Stream,
        b: impl Into<Matrix<'b, T>>,
        x: impl Into<MatrixMut<'x, T>>,
    ) -> Result<()> {
        let (b, x) = (Input::of("b", b.into())?, Output::of("x", x.into())?);
        check_system(self.shape(), &b, &x)?;
        self.untyped.solve(stream, Operation::Plain, b, x)
    }

    /// Writes `Q`. For an `a` of `[m, n]`, `q` is `[m, min(m, n)]` for the thin factor, or `[m, m]`.
    #[doc(alias = "orgqr", alias = "ungqr")]
    pub fn q<'q>(&self, stream: &Stream, q: impl Into<MatrixMut<'q, T>>) -> Result<()> {
        self.untyped.q(stream, Output::of("q", q.into())?)
    }

    /// Writes `R`. For an `a` of `[m, n]`, `r` is `[min(m, n), n]` for the thin factor, or `[m, n]`.
    pub fn r<'r>(&self, stream: &Stream, r: impl Into<MatrixMut<'r, T>>) -> Result<()> {
        let (r, [m, n]) = (Output::of("r", r.into())?, self.shape());
        r.expect("r", &[[m.min(n), n], [m, n]], [m, n])?;
        kernels::copy_part(
            stream,
            self.untyped.factors.input().corner(r.shape()),
            Part::Upper,
            r,
            None,
        )
    }
}

impl UntypedQr {
    fn new(stream: &Stream, call: &str, a: Input<'_>, part: Part) -> Result<Self> {
        let (element, [m, n]) = (a.element, a.shape());
        check_size("a", a.shape())?;
        refuse_capture(stream, call)?;
        let mut triangle = (m >= n).then(|| Dense::new(stream, element, [n, n])).transpose()?;
        if a.layout.is_empty() {
            let (factors, scales) =
                (Dense::new(stream, element, [m, n])?, Dense::new(stream, element, [0, 1])?);
            return Ok(Self { factors, scales, triangle, dependent_column: None });
        }
        let (factors, scales, status) = Solver::run(stream, |solver| {
            let mut status = Status::new(stream, element)?;
            let mut factors = status.load(a, part)?;
            let scales = solver.geqrf(&mut factors, status.info())?;
            status.check_pivots(&factors, Factors::Qr)?;
            Ok((factors, scales, status))
        })?;
        if let Some(triangle) = &mut triangle {
            kernels::copy_part(
                stream,
                factors.input().corner([n, n]),
                Part::Upper,
                triangle.output(),
                None,
            )?;
        }
        let findings = status.wait()?;
        if findings.has_overflowed {
            return Err(numerical("the QR factors of a overflow").with_advice("scale a"));
        }
        Ok(Self { factors, scales, triangle, dependent_column: findings.lost_pivot })
    }

    /// Least squares with the matrix that was factored, or the shortest solution with its adjoint. The
    /// shapes have been checked.
    fn solve(
        &self,
        stream: &Stream,
        operation: Operation,
        b: Input<'_>,
        mut x: Output<'_>,
    ) -> Result<()> {
        let (Self { factors, scales, .. }, count) = (self, b.layout.columns);
        let Some(triangle) = &self.triangle else {
            return Err(invalid(format!(
                "a has the shape {:?}, with more unknowns than equations",
                factors.shape()
            ))
            .with_advice("`least_squares` gives the shortest solution"));
        };
        if let Some(index) = self.dependent_column {
            let line = if operation == Operation::Plain { "column" } else { "row" };
            return Err(numerical(format!(
                "a is rank-deficient to working precision: its {line} {index} is zero or depends on those before it"
            ))
            .with_advice("leave that out or regularize a; `svd` takes a matrix of any rank"));
        }
        let shape = [factors.rows, count];
        check_size("b or x", shape)?;
        if x.layout.is_empty() {
            return Ok(());
        }
        if b.layout.is_empty() {
            return Dense::zeros(stream, b.element, shape)?.input().copy_to(stream, x);
        }
        Solver::run(stream, |solver| {
            let allocate = if b.shape() == shape { Dense::new } else { Dense::zeros };
            let mut work = allocate(stream, b.element, shape)?;
            b.copy_to(stream, work.output().corner(b.shape()))?;
            // SAFETY: the factors are geqrf's, and `work` has their rows, which are at least the triangle's.
            unsafe {
                if operation == Operation::Plain {
                    solver.ormqr(factors, scales, Operation::Adjoint, &mut work)?;
                }
                solver.getrs(triangle, None, operation, work.output())?;
                if operation == Operation::Adjoint {
                    solver.ormqr(factors, scales, Operation::Plain, &mut work)?;
                }
            }
            work.input().corner(x.shape()).copy_to(stream, x.reborrow())
        })
    }

    fn q(&self, stream: &Stream, mut q: Output<'_>) -> Result<()> {
        let (element, [m, n], reflections) = (q.element, self.factors.shape(), self.scales.rows);
        q.expect("q", &[[m, reflections], [m, m]], [m, n])?;
        check_size("q", q.shape())?;
        if q.layout.is_empty() {
            return Ok(());
        }
        if reflections == 0 {
            return Dense::identity(stream, element, m)?.input().copy_to(stream, q);
        }
        Solver::run(stream, |solver| {
            let allocate = if q.layout.columns == reflections { Dense::new } else { Dense::zeros };
            let (mut work, corner) = (allocate(stream, element, q.shape())?, [m, reflections]);
            self.factors.input().corner(corner).copy_to(stream, work.output().corner(corner))?;
            // SAFETY: `work` has from `reflections` to m columns.
            unsafe { solver.orgqr(&mut work, &self.scales) }?;
            work.input().copy_to(stream, q.reborrow())
        })
    }
}
