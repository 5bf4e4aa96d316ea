//! Matrices, and batches of them, over a view.

use std::fmt;
use std::ops::{Range, RangeBounds};

use bytemuck::Pod;
use cuda_core::{Result, View, ViewMut};

use super::layout::range_within;
use super::{Layout, Order, Vector, VectorMut};
use crate::common::invalid;

/// A matrix in device memory that may be read, or a batch of such matrices of one shape.
///
/// It borrows a view, and has checked that all its elements lie inside. Shapes and strides give the
/// outermost axis first, and strides count elements. Making one does nothing on the device.
///
/// ```no_run
/// use cuda_libs::Matrix;
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let numbers = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// let matrix = Matrix::new(&numbers, [2, 3])?;
/// let right = matrix.slice(.., 1..)?.transposed(); // [[2, 5], [3, 6]]
/// assert_eq!((right.shape(), right.strides()), ([2, 2], [1, 3]));
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[must_use]
pub struct Matrix<'a, T> {
    /// Exactly the layout's span.
    pub(crate) view: View<'a, T>,
    pub(crate) layout: Layout,
}

/// A matrix in device memory that may be written, or a batch of such matrices of one shape.
///
/// It is made as a [`Matrix`] is, but no two of its elements may be in one place. Calls take it by
/// value or by `&mut`, and leave alone what lies between its elements.
#[must_use]
pub struct MatrixMut<'a, T> {
    /// Exactly the layout's span.
    pub(crate) view: ViewMut<'a, T>,
    pub(crate) layout: Layout,
}

macro_rules! matrix {
    ($matrix:ident, $vector:ident, $view:ident, is_mutable: $is_mutable:literal) => {
        impl<'a, T: Pod> $matrix<'a, T> {
            /// A row-major matrix of `[rows, columns]` that fills the view.
            ///
            /// # Errors
            ///
            /// `InvalidInput` if the view has another number of elements.
            #[inline(always)]
            pub fn new(view: impl Into<$view<'a, T>>, shape: [usize; 2]) -> Result<Self> {
                Self::batched(view, [1, shape[0], shape[1]])
            }

            /// A matrix whose element `[i, j]` is at `i * strides[0] + j * strides[1]` in the view.
            ///
            /// # Errors
            ///
            /// `InvalidInput` if it reaches past the view, or is mutable and overlaps itself.
            #[inline]
            pub fn with_strides(
                view: impl Into<$view<'a, T>>,
                shape: [usize; 2],
                strides: [usize; 2],
            ) -> Result<Self> {
                Self::batched_with_strides(
                    view,
                    [1, shape[0], shape[1]],
                    [0, strides[0], strides[1]],
                )
            }

            /// A row-major batch of `[batches, rows, columns]` that fills the view.
            #[inline(always)]
            pub fn batched(view: impl Into<$view<'a, T>>, shape: [usize; 3]) -> Result<Self> {
                Self::packed(view, shape, Order::RowMajor)
            }

            /// A batch of `[batches, rows, columns]` with a stride for each axis. Its matrices may
            /// interleave, as attention's heads do.
            #[inline]
            pub fn batched_with_strides(
                view: impl Into<$view<'a, T>>,
                shape: [usize; 3],
                strides: [usize; 3],
            ) -> Result<Self> {
                let (view, layout) = (view.into(), Layout::new(shape, strides));
                let span = layout.span_within(view.len())?;
                if $is_mutable {
                    layout.check_no_aliasing()?;
                }
                Ok(Self { view: view.slice(..span)?, layout })
            }

            /// A batch of `[batches, rows, columns]` in either order that fills the view.
            #[inline(always)]
            pub(crate) fn packed(
                view: impl Into<$view<'a, T>>,
                shape: [usize; 3],
                order: Order,
            ) -> Result<Self> {
                let (view, layout) = (view.into(), Layout::packed(shape, order));
                layout.check_fills(view.len())?;
                Ok(Self { view, layout })
            }

            /// The rows and columns of each matrix.
            pub fn shape(&self) -> [usize; 2] {
                [self.layout.rows, self.layout.columns]
            }

            /// The elements from one row to the next, and from one column to the next.
            pub fn strides(&self) -> [usize; 2] {
                [self.layout.row_stride, self.layout.column_stride]
            }

            /// How many matrices it has: 1 unless it was made as a batch.
            pub fn batch_count(&self) -> usize {
                self.layout.batches
            }

            /// The elements from one matrix of the batch to the next.
            pub fn batch_stride(&self) -> usize {
                self.layout.batch_stride
            }

            /// Whether it has no elements. All its strides are then 0.
            pub fn is_empty(&self) -> bool {
                self.layout.is_empty()
            }

            /// The same memory with each matrix's rows and columns exchanged.
            #[inline]
            pub fn transposed(self) -> Self {
                Self { layout: self.layout.transposed(), ..self }
            }

            /// Narrows each matrix to these rows and columns.
            #[doc(alias = "submatrix")]
            pub fn slice(
                self,
                rows: impl RangeBounds<usize>,
                columns: impl RangeBounds<usize>,
            ) -> Result<Self> {
                let rows = range_within("rows", rows, self.layout.rows)?;
                let columns = range_within("columns", columns, self.layout.columns)?;
                let batches = 0..self.layout.batches;
                self.part([batches, rows, columns])
            }

            /// One matrix of the batch.
            pub fn batch(self, index: usize) -> Result<Self> {
                let Layout { batches, rows, columns, .. } = self.layout;
                self.part([range_within("batches", index..=index, batches)?, 0..rows, 0..columns])
            }

            /// One row of a lone matrix.
            pub fn row(self, index: usize) -> Result<$vector<'a, T>> {
                let row = self.lone()?.slice(index..=index, ..)?;
                $vector::with_stride(row.view, row.layout.columns, row.layout.column_stride)
            }

            /// One column of a lone matrix.
            pub fn column(self, index: usize) -> Result<$vector<'a, T>> {
                let column = self.lone()?.slice(.., index..=index)?;
                $vector::with_stride(column.view, column.layout.rows, column.layout.row_stride)
            }

            /// The main diagonal of a lone matrix.
            pub fn diagonal(self) -> Result<$vector<'a, T>> {
                let Self { view, layout } = self.lone()?;
                let stride = layout.row_stride.saturating_add(layout.column_stride);
                $vector::with_stride(view, layout.rows.min(layout.columns), stride)
            }

            fn part(self, ranges: [Range<usize>; 3]) -> Result<Self> {
                let (layout, elements) = self.layout.part(ranges)?;
                Ok(Self { view: self.view.slice(elements)?, layout })
            }

            fn lone(self) -> Result<Self> {
                match self.layout.batches {
                    1 => Ok(self),
                    count => {
                        Err(invalid(format!("a vector cannot be taken from a batch of {count}"))
                            .with_advice("choose a matrix with `batch` first"))
                    }
                }
            }
        }

        impl<T> fmt::Debug for $matrix<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($matrix))
                    .field("shape", &self.layout.shape())
                    .field("strides", &self.layout.strides())
                    .field("view", &self.view)
                    .finish()
            }
        }

        impl<'a, T> From<&'a $matrix<'_, T>> for Matrix<'a, T> {
            #[inline]
            fn from(matrix: &'a $matrix<'_, T>) -> Self {
                Self { view: (&matrix.view).into(), layout: matrix.layout }
            }
        }
    };
}

matrix!(Matrix, Vector, View, is_mutable: false);
matrix!(MatrixMut, VectorMut, ViewMut, is_mutable: true);

impl<T: Pod> Matrix<'_, T> {
    /// A batch in which a lone matrix stands `batches` times. A batch of that size stays as it is.
    pub fn broadcast(self, batches: usize) -> Result<Self> {
        match self.layout.batches {
            count if count == batches => Ok(self),
            1 => {
                let layout = Layout { batches, batch_stride: 0, ..self.layout };
                Self::batched_with_strides(self.view, layout.shape(), layout.strides())
            }
            count => Err(invalid(format!("a batch of {count} cannot be broadcast to {batches}"))
                .with_advice("only a lone matrix can")),
        }
    }
}

impl<T: Pod> MatrixMut<'_, T> {
    /// Borrows this matrix for reading.
    pub fn view(&self) -> Matrix<'_, T> {
        self.into()
    }

    /// Reborrows this matrix, to be narrowed or transposed without giving it up.
    pub fn view_mut(&mut self) -> MatrixMut<'_, T> {
        self.into()
    }
}

impl<T> Clone for Matrix<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Matrix<'_, T> {}

impl<'a, T> From<MatrixMut<'a, T>> for Matrix<'a, T> {
    #[inline]
    fn from(matrix: MatrixMut<'a, T>) -> Self {
        Self { view: matrix.view.into(), layout: matrix.layout }
    }
}

impl<'a, T> From<&'a mut MatrixMut<'_, T>> for MatrixMut<'a, T> {
    #[inline]
    fn from(matrix: &'a mut MatrixMut<'_, T>) -> Self {
        Self { view: (&mut matrix.view).into(), layout: matrix.layout }
    }
}
