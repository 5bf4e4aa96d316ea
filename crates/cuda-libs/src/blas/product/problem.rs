//! A product in cuBLASLt's terms: everything that its choice of a kernel depends on.
//!
//! cuBLASLt's matrices are column-major. So a row-major `c = a b` is given to it as `cᵀ = bᵀ aᵀ`,
//! which is the same memory. Its bias runs down the columns, which are then the rows of `c`.

use cuda_core::element::ElementType;

use crate::blas::Activation;
use crate::blas::element::bytes_of;
use crate::blas::operand::Input;
use crate::matrix::Order;

/// The most alignment that a kernel asks of an address, in bytes.
pub(super) const FULL_ALIGNMENT: usize = 16;

/// `result = left right`, where `left` has `rows × terms` elements and `right` has `terms × columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    pub(super) ordinal: usize,
    /// Those of the stream's partition, or 0 for the whole device.
    pub(super) multiprocessors: u32,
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

/// How one operand lies in memory.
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
    #[inline]
    pub(super) fn in_order(operand: &Input<'_>, order: Order) -> Option<Self> {
        let Input { view, layout, element, is_conjugated } = *operand;
        let leading_dimension = layout.leading_dimension(order)?.try_into().ok()?;
        // BLAS conjugates only what it also transposes.
        if !operand.is_aligned() || (is_conjugated && order == Order::ColumnMajor) {
            return None;
        }
        let batch_stride = if layout.batches == 1 { 0 } else { layout.batch_stride };
        let offsets = view.address() as usize | (batch_stride * bytes_of(element));
        let alignment = 1 << (offsets | FULL_ALIGNMENT).trailing_zeros();
        Some(Self { element, order, is_conjugated, leading_dimension, batch_stride, alignment })
    }

    /// The operand in the preferred order, or failing that in the other.
    #[inline]
    pub(super) fn of(operand: &Input<'_>, preferred: Order) -> Option<Self> {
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

/// Whether cuBLASLt's kernels can read a bias where it lies.
#[inline]
pub(super) fn is_readable_bias(bias: &Input<'_>) -> bool {
    bias.layout.column_stride == 1 && is_fully_aligned(bias.view.address())
}

#[inline]
pub(super) fn is_fully_aligned(address: u64) -> bool {
    address.is_multiple_of(FULL_ALIGNMENT as u64)
}
