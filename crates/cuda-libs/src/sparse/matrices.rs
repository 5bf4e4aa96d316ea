//! The public matrix types, which give a `Storage` its element and index types.

use std::fmt;
use std::marker::PhantomData;

use cuda_core::{Result, Stream, View, ViewMut};

use super::dense::{Dense, DenseMut};
use super::storage::{Format, Storage};
use super::view::Operation;
use super::{Element, Index, SparseView, kernels, validate};
use crate::{Matrix, MatrixMut};

/// A sparse matrix in compressed sparse row format.
///
/// Row `i` has the entries from `row_offsets[i]` up to `row_offsets[i + 1]`, in order of column. The
/// indices are checked once and never change, while the values can be written at any time.
///
/// ```no_run
/// use cuda_libs::sparse::{self, Csr};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// // [1 0 2]
/// // [0 3 0]
/// let a = Csr::<f32>::new(&stream, [2, 3], &[0, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0])?;
/// let (x, mut y) = (stream.upload(&[1.0, 10.0, 100.0])?, stream.alloc(2)?);
/// sparse::matvec(&stream, &a, &x, &mut y)?;
/// assert_eq!(stream.download(&y)?, [201.0, 30.0]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "cusparseCreateCsr", alias = "csr_array")]
pub struct Csr<T, I = i32> {
    pub(super) storage: Storage,
    types: PhantomData<(T, I)>,
}

/// A sparse matrix in coordinate format: a row, a column and a value for each entry.
///
/// The entries are in order of row and then column. The indices are checked once and never change,
/// while the values can be written at any time.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let a = cuda_libs::sparse::Coo::<f32>::new(&stream, [2, 2], &[1, 0, 1], &[1, 0, 1], &[1.0, 2.0, 4.0])?;
/// assert_eq!(stream.download(a.values())?, [2.0, 5.0]);
/// let a = a.to_csr(&stream)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "cusparseCreateCoo", alias = "coo_array")]
pub struct Coo<T, I = i32> {
    storage: Storage,
    types: PhantomData<(T, I)>,
}

/// An array of a storage as its own type, for which it has the length and the alignment.
fn typed<V>(cast: Result<V>) -> V {
    cast.unwrap_or_else(|error| unreachable!("{error}"))
}

macro_rules! sparse_matrix {
    ($matrix:ident, $rows:ident: $rows_doc:literal) => {
        impl<T: Element, I: Index> $matrix<T, I> {
            /// Checks and uploads a matrix of `[rows, columns]`.
            ///
            /// As in SciPy, entries may come in any order, and those at one position add up. They are
            /// then sorted and merged, so [`values`](Self::values) has another order than was given.
            ///
            /// # Errors
            ///
            /// `InvalidInput`, naming the first wrong index or length, or in a capture.
            pub fn new(
                stream: &Stream,
                shape: [usize; 2],
                $rows: &[I],
                column_indices: &[I],
                values: &[T],
            ) -> Result<Self> {
                validate::from_host(stream, Format::$matrix, shape, ($rows, column_indices, values))
                    .map(Self::wrap)
            }

            /// As [`new`](Self::new), from arrays on the device, which it copies.
            ///
            /// It waits for the stream. Entries that need sorting or merging go by way of the host.
            pub fn from_device<'r, 'c, 'v>(
                stream: &Stream,
                shape: [usize; 2],
                $rows: impl Into<View<'r, I>>,
                column_indices: impl Into<View<'c, I>>,
                values: impl Into<View<'v, T>>,
            ) -> Result<Self> {
                let views = ($rows.into(), column_indices.into(), values.into());
                validate::from_device(stream, Format::$matrix, shape, views).map(Self::wrap)
            }

            /// The elements of a dense matrix that are not zero. It waits for the stream.
            #[doc(alias = "cusparseDenseToSparse")]
            pub fn from_dense<'a>(
                stream: &Stream,
                dense: impl Into<Matrix<'a, T>>,
            ) -> Result<Self> {
                let dense = dense.into();
                let header = validate::header_of::<T, I>(Format::Coo, dense.shape(), 0);
                header.check(stream)?;
                let draft =
                    kernels::gather(stream, Dense::new("the dense matrix", dense)?, header)?;
                validate::adopt::<T, I>(stream, draft)?
                    .into_format(stream, Format::$matrix)
                    .map(Self::wrap)
            }

            /// Writes every element of a dense matrix of the same shape.
            #[doc(alias = "cusparseSparseToDense", alias = "toarray")]
            pub fn to_dense<'a>(
                &self,
                stream: &Stream,
                dense: impl Into<MatrixMut<'a, T>>,
            ) -> Result<()> {
                self.storage.write_dense(stream, DenseMut::new("the dense matrix", dense.into())?)
            }

            /// Makes the transpose, whose products are faster than those of
            /// [`transposed`](Self::transposed). Its arrays are this matrix's in column-major order.
            ///
            /// It waits for the stream. A matrix that is too large for `i32` indices is sorted on the host.
            #[doc(alias = "cusparseCsr2cscEx2", alias = "tocsc")]
            pub fn to_transposed(&self, stream: &Stream) -> Result<Self> {
                self.storage.transpose::<T, I>(stream).map(Self::wrap)
            }

            /// A copy with indices of another type.
            pub fn to_index_type<J: Index>(&self, stream: &Stream) -> Result<$matrix<T, J>> {
                self.storage.duplicate(stream)?.into_index_type(stream, J::TYPE).map($matrix::wrap)
            }

            /// A copy with values of its own. It shares the indices, which need no second check.
            pub fn duplicate(&self, stream: &Stream) -> Result<Self> {
                self.storage.duplicate(stream).map(Self::wrap)
            }

            /// Borrows it as its transpose, for a product or a solve.
            pub fn transposed(&self) -> SparseView<'_, T> {
                SparseView::new(&self.storage, Operation::Transpose)
            }

            /// Borrows it as its conjugate transpose, for a product or a solve.
            pub fn adjoint(&self) -> SparseView<'_, T> {
                SparseView::new(&self.storage, Operation::Adjoint)
            }

            /// Its rows and columns.
            pub fn shape(&self) -> [usize; 2] {
                self.storage.header.shape
            }

            /// The number of entries, counting those whose value is zero.
            pub fn nnz(&self) -> usize {
                self.storage.header.entries
            }

            #[doc = $rows_doc]
            pub fn $rows(&self) -> View<'_, I> {
                typed(self.storage.rows.view().cast())
            }

            /// Each entry's column.
            pub fn column_indices(&self) -> View<'_, I> {
                typed(self.storage.columns.view().cast())
            }

            /// Each entry's value.
            pub fn values(&self) -> View<'_, T> {
                typed(self.storage.values.view().cast())
            }

            /// Each entry's value, for writing.
            pub fn values_mut(&mut self) -> ViewMut<'_, T> {
                typed(self.storage.values.view_mut().cast())
            }

            /// `storage` has this format and these types.
            pub(super) fn wrap(storage: Storage) -> Self {
                Self { storage, types: PhantomData }
            }
        }

        impl<'a, T, I> From<&'a $matrix<T, I>> for SparseView<'a, T> {
            #[inline]
            fn from(matrix: &'a $matrix<T, I>) -> Self {
                Self::new(&matrix.storage, Operation::Plain)
            }
        }

        impl<T, I> fmt::Debug for $matrix<T, I> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($matrix))
                    .field("shape", &self.storage.header.shape)
                    .field("nnz", &self.storage.header.entries)
                    .finish_non_exhaustive()
            }
        }
    };
}

sparse_matrix!(Csr, row_offsets: "Where each row's entries start, and last the number of entries.");
sparse_matrix!(Coo, row_indices: "Each entry's row.");

impl<T: Element, I: Index> Csr<T, I> {
    /// Makes it from a row, a column and a value for each entry, which [`Coo::new`] describes.
    pub fn from_triplets(
        stream: &Stream,
        shape: [usize; 2],
        row_indices: &[I],
        column_indices: &[I],
        values: &[T],
    ) -> Result<Self> {
        let coo = Coo::new(stream, shape, row_indices, column_indices, values)?;
        coo.storage.into_format(stream, Format::Csr).map(Self::wrap)
    }

    /// A copy in coordinate format, with the entries in the same order.
    #[doc(alias = "cusparseXcsr2coo")]
    pub fn to_coo(&self, stream: &Stream) -> Result<Coo<T, I>> {
        self.storage.duplicate(stream)?.into_format(stream, Format::Coo).map(Coo::wrap)
    }
}

impl<T: Element, I: Index> Coo<T, I> {
    /// A copy in compressed sparse row format, with the entries in the same order.
    #[doc(alias = "cusparseXcoo2csr")]
    pub fn to_csr(&self, stream: &Stream) -> Result<Csr<T, I>> {
        self.storage.duplicate(stream)?.into_format(stream, Format::Csr).map(Csr::wrap)
    }
}
