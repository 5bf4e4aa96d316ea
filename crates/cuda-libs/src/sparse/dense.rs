//! Dense operands, and copying those that cuSPARSE cannot be given as they lie.

use std::ops::Range;

use cuda_core::{Result, Stream, View, ViewMut};

use super::element::{Element, ValueType};
use crate::common::invalid;
use crate::matrix::{Layout, Matrix, MatrixMut, Order, copy_bytes};

/// cuSPARSE asks only for an element's alignment, but several 12.x releases fault or give wrong
/// products for an output with less than this.
const ALIGNMENT: u64 = 16;

/// cuSPARSE up to CUDA 13.0 spreads a result's columns over a grid's y axis, and gives zeros with no
/// error once they need more than its 65,535 blocks. No kernel takes fewer than one column a block.
pub(super) const MOST_COLUMNS: usize = 65_520;

/// One matrix that its view holds. A vector is a matrix of one column.
#[derive(Clone, Copy)]
pub(super) struct Dense<'a> {
    pub(super) view: View<'a, u8>,
    pub(super) layout: Layout,
    pub(super) value_type: ValueType,
}

/// As [`Dense`], and it does not overlap itself.
pub(super) struct DenseMut<'a> {
    pub(super) view: ViewMut<'a, u8>,
    pub(super) layout: Layout,
    pub(super) value_type: ValueType,
}

/// A layout as cuSPARSE takes it. A single row or column is column-major, and a column contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lines {
    pub(super) shape: [usize; 2],
    pub(super) order: Order,
    pub(super) leading_dimension: usize,
}

impl<'a> Dense<'a> {
    #[inline]
    pub(super) fn new<T: Element>(name: &str, matrix: Matrix<'a, T>) -> Result<Self> {
        let layout = lone(name, matrix.layout)?;
        Ok(Self { view: matrix.view.cast()?, layout, value_type: T::TYPE })
    }
}

impl<'a> DenseMut<'a> {
    #[inline]
    pub(super) fn new<T: Element>(name: &str, matrix: MatrixMut<'a, T>) -> Result<Self> {
        let layout = lone(name, matrix.layout)?;
        Ok(Self { view: matrix.view.cast()?, layout, value_type: T::TYPE })
    }

    pub(super) fn reborrow(&mut self) -> DenseMut<'_> {
        DenseMut { view: self.view.view_mut(), layout: self.layout, value_type: self.value_type }
    }
}

#[inline]
fn lone(name: &str, layout: Layout) -> Result<Layout> {
    match layout.batches {
        1 => Ok(layout),
        count => Err(invalid(format!("{name} is a batch of {count}, but must be one matrix"))
            .with_advice("call this for each matrix, which `batch` gives")),
    }
}

impl Lines {
    #[inline]
    fn of(layout: &Layout, address: u64) -> Option<Self> {
        let (order, leading_dimension) = layout.order()?;
        let is_taken = address.is_multiple_of(ALIGNMENT)
            && (layout.columns > 1 || order == Order::ColumnMajor);
        is_taken.then_some(Self { shape: [layout.rows, layout.columns], order, leading_dimension })
    }

    /// The layout with no gaps that is nearest to another.
    fn packed_like(layout: &Layout) -> Self {
        let shape = [layout.rows, layout.columns];
        if layout.rows > 1 && layout.columns > 1 && layout.column_stride < layout.row_stride {
            return Self { shape, order: Order::RowMajor, leading_dimension: layout.columns };
        }
        Self { shape, order: Order::ColumnMajor, leading_dimension: layout.rows }
    }

    #[inline]
    fn is_packed(&self) -> bool {
        self.leading_dimension == self.shape[usize::from(self.order == Order::RowMajor)]
    }

    /// The layout of packed lines.
    fn layout(&self) -> Layout {
        Layout::packed([1, self.shape[0], self.shape[1]], self.order)
    }
}

/// Divides a matrix's columns into chunks of at most `most`. With no columns, there is one empty chunk.
pub(super) fn column_chunks(width: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..width.max(1)).step_by(most).map(move |first| first..width.min(first.saturating_add(most)))
}

/// Runs `call` on an input and an output that are not empty, or on copies that cuSPARSE can take.
///
/// An output with gaps is copied too, since some releases of `cusparseSpMM` write into them.
#[inline]
pub(super) fn with_lines(
    stream: &Stream,
    input: Dense<'_>,
    output: DenseMut<'_>,
    reads_output: bool,
    call: impl FnOnce((View<'_, u8>, Lines), (ViewMut<'_, u8>, Lines)) -> Result<()>,
) -> Result<()> {
    let bytes = input.value_type.bytes();
    let temporary = |lines: Lines| stream.alloc::<u8>(lines.layout().span()?.saturating_mul(bytes));
    let mut staged_input;
    let input = match Lines::of(&input.layout, input.view.address()) {
        Some(lines) => (input.view, lines),
        None => {
            let lines = Lines::packed_like(&input.layout);
            staged_input = temporary(lines)?;
            let to = (staged_input.view_mut(), lines.layout());
            copy_bytes(stream, bytes, (input.view, input.layout), to, false)?;
            (staged_input.view(), lines)
        }
    };
    let DenseMut { view, layout, .. } = output;
    if let Some(lines) = Lines::of(&layout, view.address()).filter(Lines::is_packed) {
        return call(input, (view, lines));
    }
    let lines = Lines::packed_like(&layout);
    let mut staged = temporary(lines)?;
    if reads_output {
        let to = (staged.view_mut(), lines.layout());
        copy_bytes(stream, bytes, (view.view(), layout), to, false)?;
    }
    call(input, (staged.view_mut(), lines))?;
    copy_bytes(stream, bytes, (staged.view(), lines.layout()), (view, layout), false)
}
