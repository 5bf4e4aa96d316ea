//! Solving with a triangle of a sparse matrix.

use std::fmt;
use std::marker::PhantomData;

use cuda_core::{Error, ErrorKind, Result, Stream};

use super::analysis::Analysis;
use super::dense::{Dense, DenseMut, Lines, MOST_COLUMNS, column_chunks, with_lines};
use super::products::{check_factors, check_vectors};
use super::storage::{Format, Storage, refuse_capture};
use super::view::{Factor, Operation};
use super::{Element, SparseView, kernels};
use crate::common::invalid;
use crate::matrix::{Order, Triangle, copy_bytes};
use crate::{Matrix, MatrixMut, Vector, VectorMut};

/// How many layouts of matrices a [`Triangular`] keeps an analysis for, besides that for vectors.
const MOST_MATRIX_ANALYSES: usize = 4;
/// For a matrix of one row, `cusparseSpSM` gives wrong solutions if there are more columns than this.
const MOST_COLUMNS_OF_ONE_ROW: usize = 64;

/// How a [`Triangular`] reads its matrix.
#[derive(Clone, Copy, Debug, Default)]
pub struct TriangularOptions {
    has_unit_diagonal: bool,
}

impl TriangularOptions {
    /// Whether the diagonal counts as ones, whatever is stored there. The default is `false`.
    #[must_use]
    pub fn unit_diagonal(mut self, is_unit: bool) -> Self {
        self.has_unit_diagonal = is_unit;
        self
    }
}

/// A triangle of a sparse matrix, analysed once for any number of solves.
///
/// It has its own copy of the values, which nothing can change, so its analysis always suits them.
/// To solve with new values, make a new one.
///
/// ```no_run
/// use cuda_libs::sparse::{Csr, Triangle, Triangular};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let a = Csr::<f64>::new(&stream, [2, 2], &[0, 1, 3], &[0, 0, 1], &[2.0, 1.0, 4.0])?;
/// let mut lower = Triangular::new(&stream, &a, Triangle::Lower)?;
/// let (b, mut x) = (stream.upload(&[2.0, 9.0])?, stream.alloc(2)?);
/// lower.solve_vector(&stream, &b, &mut x)?;
/// assert_eq!(stream.download(&x)?, [1.0, 2.0]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "spsolve_triangular")]
pub struct Triangular<T> {
    solver: Solver,
    element: PhantomData<T>,
}

struct Solver {
    /// In CSR.
    storage: Storage,
    operation: Operation,
    /// The stored matrix's triangle, before any transposition, and whether its diagonal is ones.
    part: (Triangle, bool),
    /// That for vectors is the first. A matrix with no entries has none.
    analyses: Vec<Analysis>,
}

impl<T: Element> Triangular<T> {
    /// Copies and analyses a triangle of `a`, and ignores the entries outside it. It waits for the
    /// stream. If `a` is transposed, `triangle` is that of the transpose.
    ///
    /// # Errors
    ///
    /// `Numerical`, naming the row, if a diagonal element is zero or not stored. `InvalidInput` if `a`
    /// is not square, or in a capture.
    #[doc(alias = "cusparseSpSV_analysis")]
    pub fn new<'a>(
        stream: &Stream,
        a: impl Into<SparseView<'a, T>>,
        triangle: Triangle,
    ) -> Result<Self> {
        Self::with_options(stream, a, triangle, &TriangularOptions::default())
    }

    /// As [`new`](Self::new), with options.
    pub fn with_options<'a>(
        stream: &Stream,
        a: impl Into<SparseView<'a, T>>,
        triangle: Triangle,
        options: &TriangularOptions,
    ) -> Result<Self> {
        let solver = Solver::new(stream, a.into().factor, triangle, options.has_unit_diagonal)?;
        Ok(Self { solver, element: PhantomData })
    }

    /// Solves `a * x = b` for one vector. It waits for nothing.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if a length is not the matrix's size.
    #[doc(alias = "cusparseSpSV_solve")]
    pub fn solve_vector<'b, 'x>(
        &mut self,
        stream: &Stream,
        b: impl Into<Vector<'b, T>>,
        x: impl Into<VectorMut<'x, T>>,
    ) -> Result<()> {
        let (b, x) = (b.into(), x.into());
        check_vectors(self.solver.storage.header.shape, [("x", x.len()), ("b", b.len())])?;
        self.solver.solve(
            stream,
            Dense::new("b", b.into_column())?,
            DenseMut::new("x", x.into_column())?,
        )
    }

    /// Solves `a * x = b` for each column of `b`.
    ///
    /// The first call with a number of columns and a layout analyses the matrix for them, and waits for
    /// the stream. The latest four such analyses are kept.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the shapes do not suit the matrix, or for such a first call in a capture.
    #[doc(alias = "cusparseSpSM")]
    pub fn solve<'b, 'x>(
        &mut self,
        stream: &Stream,
        b: impl Into<Matrix<'b, T>>,
        x: impl Into<MatrixMut<'x, T>>,
    ) -> Result<()> {
        let (b, mut x, shape) = (b.into(), x.into(), self.solver.storage.header.shape);
        if check_factors(shape, b.shape())? != x.shape() {
            return Err(invalid(format!(
                "x has the shape {:?}, but b has {:?}",
                x.shape(),
                b.shape()
            )));
        }
        let most = if shape[0] == 1 { MOST_COLUMNS_OF_ONE_ROW } else { MOST_COLUMNS };
        for columns in column_chunks(b.shape()[1], most) {
            let b = Dense::new("b", b.slice(.., columns.clone())?)?;
            self.solver.solve(stream, b, DenseMut::new("x", x.view_mut().slice(.., columns)?)?)?;
        }
        Ok(())
    }
}

impl Solver {
    fn new(
        stream: &Stream,
        a: Factor<'_>,
        triangle: Triangle,
        has_unit_diagonal: bool,
    ) -> Result<Self> {
        let (shape @ [size, columns], operation) = (a.shape(), a.operation);
        if size != columns {
            return Err(invalid(format!(
                "a has the shape {shape:?}, but a solve needs a square matrix"
            )));
        }
        refuse_capture(stream, "a triangular matrix cannot be analysed")?;
        let storage = a.storage.duplicate(stream)?.into_format(stream, Format::Csr)?;
        if !has_unit_diagonal {
            check_diagonal(stream, &storage)?;
        }
        let is_lower = (triangle == Triangle::Lower) == (operation == Operation::Plain);
        let part = (if is_lower { Triangle::Lower } else { Triangle::Upper }, has_unit_diagonal);
        let mut analyses = Vec::new();
        if storage.header.entries > 0 {
            let bytes = size * storage.header.value_type.bytes();
            let (b, mut x) = (stream.zeros(bytes)?, stream.zeros(bytes)?);
            let lines =
                Lines { shape: [size, 1], order: Order::ColumnMajor, leading_dimension: size };
            let (a, b, x) = (Factor { storage: &storage, operation }, b.view(), x.view_mut());
            // SAFETY: all was checked above, and the vectors are new and of the matrix's size.
            analyses.push(unsafe { Analysis::new(stream, a, part, (b, lines), (x, lines)) }?);
        }
        Ok(Self { storage, operation, part, analyses })
    }

    /// `b` and `x` have the same shape, with a row for each of the matrix's.
    fn solve(&mut self, stream: &Stream, b: Dense<'_>, x: DenseMut<'_>) -> Result<()> {
        let Self { storage, operation, part, analyses } = self;
        // A matrix with no entries is the identity here, or its diagonal would have been refused.
        if storage.header.entries == 0 || x.layout.is_empty() {
            let bytes = b.value_type.bytes();
            return copy_bytes(stream, bytes, (b.view, b.layout), (x.view, x.layout), false);
        }
        let a = Factor { storage, operation: *operation };
        with_lines(stream, b, x, false, |b, (mut x, x_lines)| {
            let suits = |analysis: &&mut Analysis| {
                x_lines.shape[1] == 1 || analysis.lines == [b.1, x_lines]
            };
            if let Some(analysis) = analyses.iter_mut().find(suits) {
                // SAFETY: it is this matrix's, for these lines. All single columns are contiguous.
                return unsafe { analysis.solve(stream, a, b.0, x) };
            }
            refuse_capture(
                stream,
                "the first solve with matrices of this shape and layout cannot be made",
            )?;
            // SAFETY: the shapes were checked, and `with_lines` gives aligned views.
            let mut analysis =
                unsafe { Analysis::new(stream, a, *part, b, (x.view_mut(), x_lines)) }?;
            // SAFETY: it was just made for these.
            unsafe { analysis.solve(stream, a, b.0, x) }?;
            if analyses.len() > MOST_MATRIX_ANALYSES {
                analyses.remove(1);
            }
            analyses.push(analysis);
            Ok(())
        })
    }
}

/// cuSPARSE would divide by such a zero, and report nothing.
fn check_diagonal(stream: &Stream, a: &Storage) -> Result<()> {
    let Some((row, is_stored)) = kernels::first_zero_on_diagonal(stream, a)? else { return Ok(()) };
    let fault = if is_stored { "is zero" } else { "is not stored" };
    let message =
        format!("the triangular matrix is singular, as its diagonal element in row {row} {fault}");
    Err(Error::new(ErrorKind::Numerical, message).with_advice(
        "correct it, or use `TriangularOptions::unit_diagonal` if the diagonal is all ones",
    ))
}

impl<T> fmt::Debug for Triangular<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Triangular")
            .field("shape", &self.solver.storage.header.shape)
            .finish_non_exhaustive()
    }
}
