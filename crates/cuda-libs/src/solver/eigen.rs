//! Eigenvalues and eigenvectors of symmetric and Hermitian matrices.

use cuda_core::{Result, Stream};

use super::Element;
use super::kernels::Part;
use super::library::Solver;
use super::operand::{Input, Output};
use super::status::{Status, numerical, refuse_capture};
use crate::{Matrix, MatrixMut, VectorMut};

/// Computes the eigenvalues of a symmetric or Hermitian matrix in ascending order, and an orthonormal
/// eigenvector for each in the columns of `vectors`. It waits for its stream.
///
/// It reads only the lower triangle of `a`, and only the real part of the diagonal.
///
/// # Errors
///
/// `Numerical` if the iteration does not converge, or `a` has an element that is not finite. The outputs
/// are then as they were.
#[doc(alias = "syevd", alias = "heevd", alias = "cusolverDnXsyevd")]
pub fn eigh<'a, 'w, 'v, T: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    values: impl Into<VectorMut<'w, T::Real>>,
    vectors: impl Into<MatrixMut<'v, T>>,
) -> Result<()> {
    let (values, vectors) = (
        Output::of("values", values.into().into_column())?,
        Output::of("vectors", vectors.into())?,
    );
    decompose(stream, "eigh", Input::of("a", a.into())?, values, Some(vectors))
}

/// As [`eigh`], without the eigenvectors. It too reads only the lower triangle of `a`.
#[doc(alias = "eigenvalues")]
pub fn eigvalsh<'a, 'w, T: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    values: impl Into<VectorMut<'w, T::Real>>,
) -> Result<()> {
    let values = Output::of("values", values.into().into_column())?;
    decompose(stream, "eigvalsh", Input::of("a", a.into())?, values, None)
}

fn decompose(
    stream: &Stream,
    call: &str,
    a: Input<'_>,
    values: Output<'_>,
    vectors: Option<Output<'_>>,
) -> Result<()> {
    let shape = [a.order()?; 2];
    values.expect_values("values", shape)?;
    vectors.iter().try_for_each(|vectors| vectors.expect("vectors", &[shape], shape))?;
    refuse_capture(stream, call)?;
    if a.layout.is_empty() {
        return Ok(());
    }
    let (found_values, found_vectors, status) = Solver::run(stream, |solver| {
        let mut status = Status::new(stream, a.element)?;
        let mut work = status.load(a, Part::Hermitian)?;
        Ok((solver.syevd(&mut work, vectors.is_some(), status.info())?, work, status))
    })?;
    if status.wait()?.info != 0 {
        return Err(numerical("the eigenvalues of a did not converge")
            .with_advice("scale a, or compute in f64"));
    }
    found_values.input().copy_to(stream, values)?;
    vectors.map_or(Ok(()), |vectors| found_vectors.input().copy_to(stream, vectors))
}
