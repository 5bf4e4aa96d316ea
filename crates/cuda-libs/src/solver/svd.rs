//! The singular value decomposition.

use cuda_core::{Result, Stream};

use super::Element;
use super::kernels::Part;
use super::library::Solver;
use super::operand::{Dense, Input, Output};
use super::routines::SingularVectors;
use super::status::{Status, numerical, refuse_capture};
use crate::{Matrix, MatrixMut, VectorMut};

/// Computes `a = u diag(s) vh`, with `s` in descending order. It waits for its stream.
///
/// The outputs' shapes choose between the thin and the full decomposition. For an `a` of `[m, n]` and
/// `k = min(m, n)`, `u` is `[m, k]` or `[m, m]`, `s` has `k` elements, and `vh` is `[k, n]` or `[n, n]`.
///
/// # Errors
///
/// `Numerical` if the iteration does not converge, or `a` has an element that is not finite. The outputs
/// are then as they were.
#[doc(alias = "gesvd", alias = "cusolverDnXgesvd")]
pub fn svd<'a, 'u, 's, 'v, T: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    u: impl Into<MatrixMut<'u, T>>,
    s: impl Into<VectorMut<'s, T::Real>>,
    vh: impl Into<MatrixMut<'v, T>>,
) -> Result<()> {
    let vectors = (Output::of("u", u.into())?, Output::of("vh", vh.into())?);
    let s = Output::of("s", s.into().into_column())?;
    decompose(stream, "svd", Input::of("a", a.into())?, s, Some(vectors))
}

/// As [`svd`], without the singular vectors.
#[doc(alias = "svdvals")]
pub fn singular_values<'a, 's, T: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, T>>,
    s: impl Into<VectorMut<'s, T::Real>>,
) -> Result<()> {
    let s = Output::of("s", s.into().into_column())?;
    decompose(stream, "singular_values", Input::of("a", a.into())?, s, None)
}

fn decompose(
    stream: &Stream,
    call: &str,
    a: Input<'_>,
    s: Output<'_>,
    vectors: Option<(Output<'_>, Output<'_>)>,
) -> Result<()> {
    let [m, n] = a.shape();
    s.expect_values("s", [m, n])?;
    if let Some((u, vh)) = &vectors {
        u.expect("u", &[[m, m.min(n)], [m, m]], [m, n])?;
        vh.expect("vh", &[[m.min(n), n], [n, n]], [m, n])?;
    }
    refuse_capture(stream, call)?;
    if m >= n {
        return decompose_tall(stream, a, s, vectors);
    }
    // cuSOLVER takes no wide matrix. Transposing `a = u s vh` gives a decomposition of the transpose.
    decompose_tall(
        stream,
        a.transposed(),
        s,
        vectors.map(|(u, vh)| (vh.transposed(), u.transposed())),
    )
}

fn decompose_tall(
    stream: &Stream,
    a: Input<'_>,
    s: Output<'_>,
    vectors: Option<(Output<'_>, Output<'_>)>,
) -> Result<()> {
    let element = a.element;
    if a.layout.is_empty() {
        let Some((u, _)) = vectors else { return Ok(()) };
        let basis = Dense::identity(stream, element, u.layout.columns)?;
        return if u.layout.is_empty() { Ok(()) } else { basis.input().copy_to(stream, u) };
    }
    let (values, found, status) = Solver::run(stream, |solver| {
        let room = |output: &Output<'_>| Dense::new(stream, element, output.shape());
        let mut found = match &vectors {
            Some((u, vh)) => Some(SingularVectors { u: room(u)?, vh: room(vh)? }),
            None => None,
        };
        let mut status = Status::new(stream, element)?;
        let mut work = status.load(a, Part::All)?;
        // SAFETY: a is not wide, and the shapes of the vectors have been checked.
        let values = unsafe { solver.gesvd(&mut work, found.as_mut(), status.info()) }?;
        Ok((values, found, status))
    })?;
    if status.wait()?.info != 0 {
        return Err(numerical("the singular values of a did not converge")
            .with_advice("scale a, or compute in f64"));
    }
    values.input().copy_to(stream, s)?;
    let Some((found, (u, vh))) = found.zip(vectors) else { return Ok(()) };
    found.u.input().copy_to(stream, u)?;
    found.vh.input().copy_to(stream, vh)
}
