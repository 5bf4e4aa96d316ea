//! Launching the kernels of `kernels.ptx`, which check what goes into cuSOLVER and what comes out.

use cuda_core::arguments::Nullable;
use cuda_core::{LaunchConfig, Result, Stream, View, ViewMut};

use super::operand::{Dense, Input, Output};
use crate::common::narrow;
use crate::common::shipped::{ShippedKernels, fill_in};

const THREADS_PER_BLOCK: usize = 256;
/// A copy's block is at most this wide and as high, so that both sides use whole sectors.
const TILE_WIDTH: usize = 16;
/// What the driver allows along y.
const MOST_BLOCKS: usize = 65_535;
/// A block of `check_pivots` has this many threads along x, and as many along y.
const PIVOTS_PER_BLOCK: u32 = 32;

/// The variant is whether the numbers are `f64`.
static KERNELS: ShippedKernels<bool> = ShippedKernels::new(|is_double| {
    let [real, bytes, from_f64] =
        if is_double { ["f64", "8", "mov.f64"] } else { ["f32", "4", "cvt.rn.f32.f64"] };
    fill_in(
        include_str!("kernels.ptx"),
        &[("$REAL", real), ("$BYTES", bytes), ("$FROM_F64", from_f64)],
    )
});

/// What a copy takes of its source. The rest becomes zero, and is not read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    All,
    Conjugate,
    /// The lower triangle, without the imaginary part of the diagonal.
    Hermitian,
    Upper,
}

/// Copies a part of a matrix to one of the same shape. With a `flag`, each element that is NaN or too
/// large becomes zero and sets the flag's one word.
pub(super) fn copy_part(
    stream: &Stream,
    source: Input<'_>,
    part: Part,
    destination: Output<'_>,
    flag: Option<ViewMut<'_, u32>>,
) -> Result<()> {
    let (element, from, to) = (source.element, source.layout, destination.layout);
    let (rows, columns) = (from.rows.min(to.rows), from.columns.min(to.columns));
    if rows == 0 || columns == 0 {
        return Ok(());
    }
    let width = columns.min(TILE_WIDTH).next_power_of_two();
    let height = THREADS_PER_BLOCK / width;
    let along_rows: u32 = narrow("the number of a matrix's blocks of rows", rows.div_ceil(height))?;
    let grid = (along_rows, columns.div_ceil(width).min(MOST_BLOCKS) as u32);
    let config = LaunchConfig::new(grid, (height as u32, width as u32));
    // The stride of an axis of size 1 can be anything, and is multiplied by 0.
    let bytes = |stride: usize| stride.wrapping_mul(element.bytes());
    let region: u32 = match part {
        Part::All | Part::Conjugate => 0,
        Part::Hermitian => 1,
        Part::Upper => 2,
    };
    #[rustfmt::skip]
    let arguments = (
        source.bytes, destination.bytes, rows, columns,
        bytes(from.row_stride), bytes(from.column_stride), bytes(to.row_stride), bytes(to.column_stride),
        element.parts() as u32, region, u32::from(part == Part::Conjugate),
        element.largest(), Nullable(flag),
    );
    let kernel = KERNELS.get_variant(stream.device(), element.is_double, "copy_checked")?;
    // SAFETY: these are the kernel's parameters, and both matrices have those rows and columns.
    unsafe { crate::common::launch(stream, &kernel, config, arguments) }
}

/// Which factorization a matrix holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Factors {
    Lu,
    Cholesky,
    Qr,
}

/// Looks for a pivot that is no larger than the rounding error in it, which makes the test independent
/// of how rows and columns are scaled. `findings` has three words, as the kernel says.
pub(super) fn check_pivots(
    stream: &Stream,
    matrix: &Dense,
    factors: Factors,
    info: View<'_, u32>,
    findings: ViewMut<'_, u32>,
) -> Result<()> {
    /// How many times the machine's epsilon an error is taken to be.
    const ROUNDINGS: f64 = 4.0;
    let (element, order) = (matrix.element, matrix.rows.min(matrix.columns));
    let (down, across) = (element.bytes(), element.bytes() * matrix.rows);
    let (in_row, in_column) = ([down, across], [across, down]);
    let error = ROUNDINGS * element.epsilon();
    let ([left_k, left_j], [right_k, right_j], most_growth) = match factors {
        Factors::Lu => (in_row, in_column, error.recip()),
        Factors::Cholesky => (in_row, in_row, error.recip()),
        // Here the sum is the square of the column's length. Each reflection adds to its error.
        Factors::Qr => (in_column, in_column, (error * (2.0 + (order as f64).sqrt())).powi(-2)),
    };
    let order: u32 = narrow("the number of pivots", order)?;
    let config =
        LaunchConfig::new(order.div_ceil(PIVOTS_PER_BLOCK), (PIVOTS_PER_BLOCK, PIVOTS_PER_BLOCK));
    #[rustfmt::skip]
    let arguments = (
        &matrix.bytes, order, down + across, left_k, left_j, right_k, right_j,
        element.parts() as u32, u32::from(factors != Factors::Lu), most_growth, info, findings,
    );
    let kernel = KERNELS.get_variant(stream.device(), element.is_double, "check_pivots")?;
    // SAFETY: these are the kernel's parameters. It reads the first `order` rows and columns.
    unsafe { crate::common::launch(stream, &kernel, config, arguments) }
}
