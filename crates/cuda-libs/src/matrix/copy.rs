//! Copying matrices between any two layouts, for operands that a library cannot take as they lie.
//!
//! The kernel is PTX, so it needs no NVRTC. The first copy on a device loads it, which waits for the
//! device as `ext::set_up` does. Copies are ordinary launches, so never make one inside `ext::submit`.

use bytemuck::Pod;
use cuda_core::{Buffer, LaunchConfig, Result, Stream, View, ViewMut};

use super::{Layout, Matrix, MatrixMut, Order};
use crate::common::invalid;
use crate::common::shipped::ShippedKernels;

const THREADS_PER_BLOCK: usize = 256;
/// A transposing block is this wide and as high, so that reads and writes both use whole sectors.
const TILE_WIDTH: usize = 16;
/// What the driver allows along y and z.
const MOST_BLOCKS: usize = 65_535;
const WIDEST_WORD: usize = 8;

static KERNELS: ShippedKernels = ShippedKernels::new(|()| include_str!("copy.ptx").into());

/// Copies each element of `source` to its place in `destination`, which has the same shape.
pub(crate) fn copy<T: Pod>(
    stream: &Stream,
    source: Matrix<'_, T>,
    destination: MatrixMut<'_, T>,
) -> Result<()> {
    let source = (source.view.cast()?, source.layout);
    copy_bytes(
        stream,
        size_of::<T>(),
        source,
        (destination.view.cast()?, destination.layout),
        false,
    )
}

/// A new buffer with the matrices packed in this order. `Matrix::packed` views it.
pub(crate) fn packed<T: Pod>(
    stream: &Stream,
    source: Matrix<'_, T>,
    order: Order,
) -> Result<Buffer<T>> {
    let shape = source.layout.shape();
    let mut buffer = stream.alloc(Layout::packed(shape, order).span()?)?;
    copy(stream, source, MatrixMut::packed(&mut buffer, shape, order)?)?;
    Ok(buffer)
}

/// The body of [`copy`], for elements of `element_bytes`. With `conjugate`, it inverts each element's
/// last bit, which is the sign of a complex number's imaginary part.
pub(crate) fn copy_bytes(
    stream: &Stream,
    element_bytes: usize,
    (source, from): (View<'_, u8>, Layout),
    (destination, to): (ViewMut<'_, u8>, Layout),
    conjugate: bool,
) -> Result<()> {
    if from.shape() != to.shape() {
        return Err(invalid(format!("cannot copy {} to {}", from.describe(), to.describe())));
    }
    if to.is_empty() || element_bytes == 0 {
        return Ok(());
    }
    from.span_within(source.len() / element_bytes)?;
    to.span_within(destination.len() / element_bytes)?;
    to.check_no_aliasing()?;

    // Neighbouring threads take the axis along which the destination is densest.
    let mut axes = [0, 1, 2].map(|axis| match to.shape()[axis] {
        1 => Axis { size: 1, from: 0, to: 0 },
        size => Axis {
            size,
            from: from.strides()[axis] * element_bytes,
            to: to.strides()[axis] * element_bytes,
        },
    });
    axes.sort_unstable_by_key(|axis| (axis.size > 1, usize::MAX - axis.to));
    let [batch, row, mut column] = axes;

    let addresses = (source.address() | destination.address()) as usize;
    let widest_dividing = |bits: usize| 1_usize << (bits | WIDEST_WORD).trailing_zeros();
    let mut element_bytes = element_bytes;
    let lines_are_contiguous = column.from == element_bytes && column.to == element_bytes;
    if lines_are_contiguous && !conjugate {
        // The bounds between elements do not matter, so a line is moved in the widest words.
        let line_bytes = column.size * element_bytes;
        element_bytes =
            widest_dividing(addresses | line_bytes | row.from | row.to | batch.from | batch.to);
        column = Axis { size: line_bytes / element_bytes, from: element_bytes, to: element_bytes };
    }
    let word_bytes = widest_dividing(addresses | element_bytes);
    let flip = u64::from(conjugate) << (8 * word_bytes - 1);

    let is_transposing = row.size >= TILE_WIDTH && row.from < column.from;
    let widest = if is_transposing { TILE_WIDTH } else { THREADS_PER_BLOCK };
    let width = column.size.min(widest).next_power_of_two();
    let height = THREADS_PER_BLOCK / width;
    let blocks = |size: usize, each| size.div_ceil(each).min(MOST_BLOCKS) as u32;
    let grid = (blocks(column.size, width), blocks(row.size, height), blocks(batch.size, 1));
    let config = LaunchConfig::new(grid, (width as u32, height as u32));
    #[rustfmt::skip]
    let arguments = (
        source, destination,
        batch.size, row.size, column.size,
        batch.from, row.from, column.from,
        batch.to, row.to, column.to,
        element_bytes, word_bytes, flip,
    );
    let kernel = KERNELS.get(stream.device(), "copy_strided")?;
    // SAFETY: these are the kernel's parameters. Both layouts lie within their views, no two
    // threads write one element, and every word is aligned.
    unsafe { crate::common::launch(stream, &kernel, config, arguments) }
}

/// One axis of a copy, with its strides in bytes.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    from: usize,
    to: usize,
}
