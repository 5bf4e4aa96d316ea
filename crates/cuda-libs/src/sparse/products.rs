//! Products of a sparse matrix with dense operands: the public functions and their checks.

use std::marker::PhantomData;

use cuda_core::{Result, Stream};

use super::dense::{Dense, DenseMut, MOST_COLUMNS, column_chunks, with_lines};
use super::element::parts_of;
use super::view::Factor;
use super::{Element, SparseView, kernels, spmm, spmv};
use crate::common::invalid;
use crate::{Matrix, MatrixMut, Vector, VectorMut};

/// The coefficients in `c = alpha * a * b + beta * c`.
#[derive(Clone, Copy, Debug)]
pub struct MatmulOptions<T> {
    /// Alpha's and beta's real and imaginary parts.
    coefficients: [[f64; 2]; 2],
    element: PhantomData<T>,
}

impl<T: Element> Default for MatmulOptions<T> {
    fn default() -> Self {
        Self { coefficients: [[1.0, 0.0], [0.0, 0.0]], element: PhantomData }
    }
}

impl<T: Element> MatmulOptions<T> {
    /// Multiplies the product. The default is 1.
    #[must_use]
    pub fn alpha(mut self, alpha: T::Scalar) -> Self {
        self.coefficients[0] = parts_of(alpha);
        self
    }

    /// Adds this multiple of what the output held. With 0, the default, it may hold anything, NaN too.
    #[must_use]
    pub fn beta(mut self, beta: T::Scalar) -> Self {
        self.coefficients[1] = parts_of(beta);
        self
    }
}

/// Multiplies a sparse matrix by a vector: `y = a * x`.
///
/// # Errors
///
/// `InvalidInput` if the lengths do not suit `a`, and `Unavailable` if cuSPARSE is not installed.
#[doc(alias = "cusparseSpMV", alias = "spmv")]
pub fn matvec<'a, 'x, 'y, T: Element>(
    stream: &Stream,
    a: impl Into<SparseView<'a, T>>,
    x: impl Into<Vector<'x, T>>,
    y: impl Into<VectorMut<'y, T>>,
) -> Result<()> {
    matvec_with(stream, a, x, y, &MatmulOptions::default())
}

/// As [`matvec`], with coefficients: `y = alpha * a * x + beta * y`.
pub fn matvec_with<'a, 'x, 'y, T: Element>(
    stream: &Stream,
    a: impl Into<SparseView<'a, T>>,
    x: impl Into<Vector<'x, T>>,
    y: impl Into<VectorMut<'y, T>>,
    options: &MatmulOptions<T>,
) -> Result<()> {
    let (a, x, y) = (a.into().factor, x.into(), y.into());
    check_vectors(a.shape(), [("x", x.len()), ("y", y.len())])?;
    let (x, y) = (Dense::new("x", x.into_column())?, DenseMut::new("y", y.into_column())?);
    // SAFETY: the lengths were checked.
    unsafe { multiply(stream, a, x, y, options.coefficients) }
}

/// Multiplies a sparse matrix by a dense one: `c = a * b`.
///
/// For a dense matrix times a sparse one, transpose all three operands.
///
/// # Errors
///
/// `InvalidInput` if the shapes do not suit each other or an operand is a batch, and `Unavailable` if
/// cuSPARSE is not installed.
#[doc(alias = "cusparseSpMM", alias = "spmm")]
pub fn matmul<'a, 'b, 'c, T: Element>(
    stream: &Stream,
    a: impl Into<SparseView<'a, T>>,
    b: impl Into<Matrix<'b, T>>,
    c: impl Into<MatrixMut<'c, T>>,
) -> Result<()> {
    matmul_with(stream, a, b, c, &MatmulOptions::default())
}

/// As [`matmul`], with coefficients: `c = alpha * a * b + beta * c`.
pub fn matmul_with<'a, 'b, 'c, T: Element>(
    stream: &Stream,
    a: impl Into<SparseView<'a, T>>,
    b: impl Into<Matrix<'b, T>>,
    c: impl Into<MatrixMut<'c, T>>,
    options: &MatmulOptions<T>,
) -> Result<()> {
    let (a, b, mut c) = (a.into().factor, b.into(), c.into());
    let width = check_factors(a.shape(), b.shape())?[1];
    check_result(a.shape(), b.shape(), c.shape())?;
    for columns in column_chunks(width, MOST_COLUMNS) {
        let b = Dense::new("b", b.slice(.., columns.clone())?)?;
        let c = DenseMut::new("c", c.view_mut().slice(.., columns)?)?;
        // SAFETY: the shapes were checked.
        unsafe { multiply(stream, a, b, c, options.coefficients) }?;
    }
    Ok(())
}

/// # Safety
///
/// The operands must have one type, and the shapes of a product.
unsafe fn multiply(
    stream: &Stream,
    a: Factor<'_>,
    b: Dense<'_>,
    c: DenseMut<'_>,
    coefficients: [[f64; 2]; 2],
) -> Result<()> {
    let beta = coefficients[1];
    // cuSPARSE is not reliable for operands with no elements.
    if a.storage.header.entries == 0 || c.layout.is_empty() {
        return kernels::scale(stream, c, beta);
    }
    let scalars = coefficients.map(|parts| c.value_type.scalar(parts));
    // SAFETY: the caller's contract, and `with_lines` gives aligned views that hold their lines.
    with_lines(stream, b, c, beta != [0.0; 2], |b, c| unsafe {
        match c.1.shape[1] {
            1 => spmv::multiply(stream, a, b.0, c.0, &scalars),
            _ => spmm::multiply(stream, a, b, c, &scalars),
        }
    })
}

/// `vectors` are the names and lengths of the one that `a` is applied to and of the result.
#[inline]
pub(super) fn check_vectors(a: [usize; 2], vectors: [(&str, usize); 2]) -> Result<()> {
    for ((name, len), (axis, size)) in vectors.into_iter().zip([("column", a[1]), ("row", a[0])]) {
        if len != size {
            return Err(invalid(format!("{name} has {len} elements, but a has the shape {a:?}"))
                .with_advice(format!("give {name} one for each {axis} of a")));
        }
    }
    Ok(())
}

/// The shape of the product.
pub(super) fn check_factors(a: [usize; 2], b: [usize; 2]) -> Result<[usize; 2]> {
    if a[1] == b[0] {
        return Ok([a[0], b[1]]);
    }
    Err(invalid(format!("a has the shape {a:?}, but b has the shape {b:?}"))
        .with_advice("give b a row for each column of a"))
}

fn check_result(a: [usize; 2], b: [usize; 2], c: [usize; 2]) -> Result<()> {
    let product = [a[0], b[1]];
    if c == product {
        return Ok(());
    }
    Err(invalid(format!("c has the shape {c:?}, but the product of a and b has {product:?}")))
}
