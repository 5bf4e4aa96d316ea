//! Where the elements of a batch of matrices lie, and the rules that it must keep.

use std::ops::{Bound, Range, RangeBounds};

use cuda_core::{Error, Result};

use crate::common::invalid;

/// Which of a matrix's lines are contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    RowMajor,
    ColumnMajor,
}

/// The sizes and strides, in elements, of a batch of matrices. A lone matrix is a batch of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub(crate) batches: usize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) batch_stride: usize,
    pub(crate) row_stride: usize,
    pub(crate) column_stride: usize,
}

impl Layout {
    /// An empty layout gets strides of 0. No view bounds those that it was given, so they could
    /// overflow when they are turned into bytes.
    #[inline]
    pub(crate) fn new(shape: [usize; 3], strides: [usize; 3]) -> Self {
        let [batches, rows, columns] = shape;
        let is_empty = batches == 0 || rows == 0 || columns == 0;
        let [batch_stride, row_stride, column_stride] = if is_empty { [0; 3] } else { strides };
        Self { batches, rows, columns, batch_stride, row_stride, column_stride }
    }

    /// Matrices with no gaps. If their size overflows, so does [`span`](Self::span).
    #[inline]
    pub(crate) fn packed(shape: [usize; 3], order: Order) -> Self {
        let [_, rows, columns] = shape;
        let each = rows.saturating_mul(columns);
        match order {
            Order::RowMajor => Self::new(shape, [each, columns, 1]),
            Order::ColumnMajor => Self::new(shape, [each, 1, rows]),
        }
    }

    /// Batches, rows and columns.
    #[inline]
    pub(crate) fn shape(&self) -> [usize; 3] {
        [self.batches, self.rows, self.columns]
    }

    #[inline]
    pub(crate) fn strides(&self) -> [usize; 3] {
        [self.batch_stride, self.row_stride, self.column_stride]
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.batches == 0 || self.rows == 0 || self.columns == 0
    }

    #[inline]
    pub(crate) fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    /// The leading dimension with which BLAS can take each matrix in this order, if it can.
    ///
    /// It is at least 1 and at least a line's length, also for one line or none.
    #[inline]
    pub(crate) fn leading_dimension(&self, order: Order) -> Option<usize> {
        let Self { rows, columns, row_stride, column_stride, .. } = match order {
            Order::RowMajor => *self,
            Order::ColumnMajor => self.transposed(),
        };
        let lines_are_contiguous = columns <= 1 || column_stride == 1;
        if self.is_empty() || (rows == 1 && lines_are_contiguous) {
            return Some(columns.max(1));
        }
        (lines_are_contiguous && row_stride >= columns).then_some(row_stride)
    }

    /// An order in which BLAS can take each matrix, and the leading dimension. A single row or
    /// column can have both orders, and then this gives `ColumnMajor`, which is BLAS's own.
    #[inline]
    pub(crate) fn order(&self) -> Option<(Order, usize)> {
        let with = |order| Some((order, self.leading_dimension(order)?));
        with(Order::ColumnMajor).or_else(|| with(Order::RowMajor))
    }

    /// How many elements lie from the first to the last, both included.
    #[inline]
    pub(crate) fn span(&self) -> Result<usize> {
        if self.is_empty() {
            return Ok(0);
        }
        let reach = |size: usize, stride| (size - 1).checked_mul(stride);
        let span = || {
            (reach(self.batches, self.batch_stride)?)
                .checked_add(reach(self.rows, self.row_stride)?)?
                .checked_add(reach(self.columns, self.column_stride)?)?
                .checked_add(1)
        };
        span().ok_or_else(|| self.too_large())
    }

    #[cold]
    fn too_large(self) -> Error {
        invalid(format!("{} has more elements than can be addressed", self.describe()))
            .with_advice("check the shape and the strides")
    }

    /// Checks that a view of `len` elements is exactly these packed matrices.
    #[inline(always)]
    pub(super) fn check_fills(&self, len: usize) -> Result<()> {
        let count =
            self.rows.checked_mul(self.columns).and_then(|each| each.checked_mul(self.batches));
        if count == Some(len) || (self.is_empty() && len == 0) {
            return Ok(());
        }
        Err(self.does_not_fill(len))
    }

    #[cold]
    fn does_not_fill(self, len: usize) -> Error {
        let Ok(span) = self.span() else { return self.too_large() };
        invalid(format!("{} has {span} elements, but its view has {len}", self.describe()))
            .with_advice("check the shape, or slice the view")
    }

    /// The span, if a view of `len` elements holds it.
    #[inline]
    pub(super) fn span_within(&self, len: usize) -> Result<usize> {
        let span = self.span()?;
        if span <= len {
            return Ok(span);
        }
        Err(invalid(format!(
            "{} reaches over {span} elements, but its view has {len}",
            self.describe()
        ))
        .with_advice("check the shape and the strides, which count elements"))
    }

    /// Checks that no two indices name one element: each axis must step over all the finer ones.
    /// The span must not overflow.
    #[inline]
    pub(super) fn check_no_aliasing(&self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut axes = [0, 1, 2].map(|axis| (self.strides()[axis], self.shape()[axis]));
        axes.sort_unstable();
        let mut covered = 1;
        for (stride, size) in axes.into_iter().filter(|(_, size)| *size > 1) {
            if stride < covered {
                return Err(invalid(format!(
                    "{} may overlap itself, so it cannot be written",
                    self.describe()
                ))
                .with_advice(
                    "make each stride step over all the elements of the axes with smaller strides",
                ));
            }
            covered += (size - 1) * stride;
        }
        Ok(())
    }

    /// A part of it, and the elements of the view that the part spans. Its own span must not overflow.
    pub(crate) fn part(&self, ranges: [Range<usize>; 3]) -> Result<(Self, Range<usize>)> {
        let part = Self::new(ranges.each_ref().map(|range| range.len()), self.strides());
        if part.is_empty() {
            return Ok((part, 0..0));
        }
        let start =
            ranges.iter().zip(self.strides()).map(|(range, stride)| range.start * stride).sum();
        Ok((part, start..start + part.span()?))
    }

    /// As in "a matrix of shape [2, 3] with strides [3, 1]".
    #[cold]
    pub(crate) fn describe(&self) -> String {
        let (what, first) = if self.batches == 1 { ("a matrix", 1) } else { ("a batch", 0) };
        let (shape, strides) = (&self.shape()[first..], &self.strides()[first..]);
        format!("{what} of shape {shape:?} with strides {strides:?}")
    }
}

/// A range of an axis that has `size` indices. `axis` names them, as in "rows".
pub(super) fn range_within(
    axis: &str,
    range: impl RangeBounds<usize>,
    size: usize,
) -> Result<Range<usize>> {
    // Wider, so that `..=usize::MAX` is merely out of range.
    let start = match range.start_bound() {
        Bound::Included(start) => *start as u128,
        Bound::Excluded(start) => *start as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(end) => *end as u128 + 1,
        Bound::Excluded(end) => *end as u128,
        Bound::Unbounded => size as u128,
    };
    if start > end || end > size as u128 {
        return Err(invalid(format!("the {axis} {start}..{end} are not within 0..{size}")));
    }
    Ok(start as usize..end as usize)
}
