//! A product in cuBLASLt's terms: everything that its choice of a kernel depends on.
//!
//! cuBLASLt's matrices are column-major. So a row-major `c = a b` is given to it as `cᵀ = bᵀ aᵀ`,
//! which is the same memory. Its bias runs down the columns, which are then the rows of `c`.

use cuda_core::element::ElementType;

use crate::blas::Activation;
use crate::blas::element::bytes_of;
use crate::blas::operand::Input;
use crate::matrix::{Layout, Order};

/// The most alignment that a kernel asks of an address, in bytes.
pub(super) const FULL_ALIGNMENT: usize = 16;

/// `result = left right`, where `left` has `rows × terms` elements and `right` has `terms × columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    pub(super) ordinal: usize,
    /// Those of the stream's partition, or 0 for the whole device.
    pub(super) multiprocessors: u32,
    /// Whether `left` is `bᵀ` and `right` is `aᵀ`. Otherwise they are `a` and `b`.
    pub(super) is_transposed: bool,
    pub(super) batches: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) terms: usize,
    pub(super) left: Storage,
    pub(super) right: Storage,
    pub(super) result: Storage,
    /// Whether beta is not 0, which some algorithms have another kernel for.
    pub(super) reads_result: bool,
    pub(super) bias: Option<ElementType>,
    pub(super) activation: Option<Activation>,
    /// For `left`, `right` and `result`.
    pub(super) has_scale: [bool; 3],
    pub(super) allows_tf32: bool,
}

/// An [`Input`] of whose address only the alignment is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Placement {
    pub(super) layout: Layout,
    pub(super) element: ElementType,
    is_conjugated: bool,
    /// That of the first element, up to [`FULL_ALIGNMENT`].
    alignment: u32,
}

impl From<&Input<'_>> for Placement {
    #[inline]
    fn from(operand: &Input<'_>) -> Self {
        let Input { view, layout, element, is_conjugated } = *operand;
        Self { layout, element, is_conjugated, alignment: alignment_of(view.address() as usize) }
    }
}

impl Placement {
    pub(super) fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }
}

/// The greatest power of two that divides `bytes`, up to [`FULL_ALIGNMENT`].
#[inline]
fn alignment_of(bytes: usize) -> u32 {
    1 << (bytes | FULL_ALIGNMENT).trailing_zeros()
}

/// How cuBLASLt is told that one operand lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Storage {
    pub(super) element: ElementType,
    /// `RowMajor` is what BLAS calls transposed.
    pub(super) order: Order,
    pub(super) is_conjugated: bool,
    pub(super) leading_dimension: i32,
    pub(super) batch_stride: usize,
    /// What every matrix's address is a multiple of, up to [`FULL_ALIGNMENT`].
    pub(super) alignment: u32,
}

impl Storage {
    /// The operand in this order, if cuBLASLt can take it so.
    pub(super) fn in_order(operand: impl Into<Placement>, order: Order) -> Option<Self> {
        let Placement { layout, element, is_conjugated, alignment } = operand.into();
        let is_aligned = alignment as usize >= bytes_of(element);
        let leading_dimension = layout.leading_dimension(order)?.try_into().ok()?;
        // BLAS conjugates only what it also transposes.
        if !is_aligned || (is_conjugated && order == Order::ColumnMajor) {
            return None;
        }
        let batch_stride = if layout.batches == 1 { 0 } else { layout.batch_stride };
        let alignment = alignment.min(alignment_of(batch_stride * bytes_of(element)));
        Some(Self { element, order, is_conjugated, leading_dimension, batch_stride, alignment })
    }

    /// The operand in the preferred order, or failing that in the other.
    pub(super) fn of(operand: impl Into<Placement>, preferred: Order) -> Option<Self> {
        let operand: Placement = operand.into();
        let other = match preferred {
            Order::RowMajor => Order::ColumnMajor,
            Order::ColumnMajor => Order::RowMajor,
        };
        Self::in_order(operand, preferred).or_else(|| Self::in_order(operand, other))
    }

    /// Whether every line starts on a multiple of [`FULL_ALIGNMENT`].
    pub(super) fn is_fully_aligned(&self) -> bool {
        let line_bytes = self.leading_dimension as usize * bytes_of(self.element);
        (self.alignment as usize | line_bytes).is_multiple_of(FULL_ALIGNMENT)
    }
}

/// The order in which cuBLASLt can write `c`, if there is one.
pub(super) fn order_of_result(c: Placement, has_bias: bool) -> Option<Order> {
    if has_bias {
        return Storage::in_order(c, Order::RowMajor).map(|storage| storage.order);
    }
    // A single column has both orders, and one long line has faster kernels than many short ones.
    let preferred = if c.layout.columns == 1 { Order::ColumnMajor } else { Order::RowMajor };
    Storage::of(c, preferred).map(|storage| storage.order)
}

/// Whether cuBLASLt's kernels can read a bias where it lies.
#[inline]
pub(super) fn is_readable_bias(bias: &Input<'_>) -> bool {
    bias.layout.column_stride == 1 && is_fully_aligned(bias.view.address())
}

#[inline]
pub(super) fn is_fully_aligned(address: u64) -> bool {
    address.is_multiple_of(FULL_ALIGNMENT as u64)
}
