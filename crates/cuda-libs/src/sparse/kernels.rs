//! Launching the kernels of kernels.cu, which describes each.

use cuda_core::{Args, Buffer, Indirect, LaunchConfig, Result, Stream, View};

use super::dense::{Dense, DenseMut};
use super::element::{IndexType, ValueType};
use super::storage::{Draft, Format, Header, Storage};
use crate::common::shipped::ShippedKernels;
use crate::matrix::Layout;

static KERNELS: ShippedKernels = ShippedKernels::new(|()| include_str!("kernels.ptx").into());

/// `STRETCH` in kernels.cu.
const STRETCH: usize = 2048;
const WARP: usize = 32;

/// # Safety
///
/// As for any launch.
unsafe fn launch<'a>(
    stream: &Stream,
    name: &str,
    threads: usize,
    args: impl Args<'a>,
) -> Result<()> {
    if threads == 0 {
        return Ok(());
    }
    let kernel = KERNELS.get(stream.device(), name)?;
    // SAFETY: the caller's contract.
    unsafe { crate::common::launch(stream, &kernel, LaunchConfig::for_len(threads), args) }
}

fn is_wide(index_type: IndexType) -> u64 {
    (index_type == IndexType::I64).into()
}

/// `Pattern` in kernels.cu. The launch must name both arrays as `Indirect`.
fn pattern(header: &Header, rows: u64, columns: u64) -> [u64; 7] {
    let Header { shape, entries, format, index_type, .. } = *header;
    let is_csr = (format == Format::Csr).into();
    [rows, columns, shape[0] as u64, shape[1] as u64, entries as u64, is_csr, is_wide(index_type)]
}

fn pattern_of(a: &Storage) -> [u64; 7] {
    pattern(&a.header, a.rows.address(), a.columns.address())
}

/// `Type` in kernels.cu.
fn type_words(value_type: ValueType) -> [u64; 2] {
    [1 + u64::from(value_type.is_complex), value_type.is_double.into()]
}

/// `Dense` in kernels.cu. The launch must name the view as `Indirect`.
fn dense_words(address: u64, layout: &Layout) -> [usize; 5] {
    [address as usize, layout.rows, layout.columns, layout.row_stride, layout.column_stride]
}

/// Waits for the stream.
pub(super) fn is_canonical(stream: &Stream, draft: &Draft) -> Result<bool> {
    let Draft { header, rows, columns, .. } = draft;
    let mut is_irregular = stream.zeros::<u32>(1)?;
    let pattern = pattern(header, rows.address(), columns.address());
    let args = (pattern, &mut is_irregular, Indirect(rows), Indirect(columns));
    // SAFETY: the arrays have the header's lengths, and the kernel follows none of their indices.
    unsafe { launch(stream, "sparse_check", header.entries.max(header.row_indices()), args) }?;
    Ok(stream.download(&is_irregular)? == [0])
}

/// The `rows` that a matrix has in the other format.
pub(super) fn rows_in_other_format(stream: &Stream, a: &Storage) -> Result<Buffer<u8>> {
    let (name, count) = match a.header.format {
        Format::Csr => ("sparse_expand_rows", a.header.entries),
        Format::Coo => ("sparse_compress_rows", a.header.shape[0] + 1),
    };
    let mut rows = stream.alloc(count * a.header.index_type.bytes())?;
    // SAFETY: the kernel reads only `a.rows`, and writes `count` indices.
    unsafe { launch(stream, name, count, (pattern_of(a), &mut rows, Indirect(&a.rows))) }?;
    Ok(rows)
}

pub(super) fn convert_indices(
    stream: &Stream,
    indices: View<'_, u8>,
    [from, to]: [IndexType; 2],
) -> Result<Buffer<u8>> {
    let count = indices.len() / from.bytes();
    let mut converted = stream.alloc(count * to.bytes())?;
    let args = (indices, is_wide(from), &mut converted, is_wide(to), count);
    // SAFETY: both arrays have `count` indices.
    unsafe { launch(stream, "sparse_convert_indices", count, args) }?;
    Ok(converted)
}

/// The first row of a CSR matrix whose diagonal element is zero, and whether that zero is stored.
/// Waits for the stream.
pub(super) fn first_zero_on_diagonal(stream: &Stream, a: &Storage) -> Result<Option<(u64, bool)>> {
    let mut first = stream.upload(&[u64::MAX])?;
    let indices = (Indirect(&a.rows), Indirect(&a.columns));
    let value_type = type_words(a.header.value_type);
    let args = (pattern_of(a), &a.values, value_type, &mut first, indices.0, indices.1);
    // SAFETY: the indices are canonical.
    unsafe { launch(stream, "sparse_check_diagonal", a.header.shape[0], args) }?;
    let found = stream.download(&first)?.pop().filter(|code| *code != u64::MAX);
    Ok(found.map(|code| (code / 2, code % 2 == 1)))
}

/// A factor of zero clears the matrix, whatever it holds.
pub(super) fn scale(stream: &Stream, dense: DenseMut<'_>, factor: [f64; 2]) -> Result<()> {
    let DenseMut { view, mut layout, value_type } = dense;
    if factor == [1.0, 0.0] {
        return Ok(());
    }
    if layout.row_stride < layout.column_stride {
        layout = layout.transposed();
    }
    let words = dense_words(view.address(), &layout);
    let args = (words, type_words(value_type), factor[0], factor[1], Indirect(view));
    // SAFETY: the view holds the layout, which does not overlap itself.
    unsafe { launch(stream, "sparse_scale_dense", layout.rows * layout.columns, args) }
}

/// Writes each entry to its place in a dense matrix.
///
/// # Safety
///
/// Both must have the same shape and type.
pub(super) unsafe fn scatter(stream: &Stream, a: &Storage, dense: DenseMut<'_>) -> Result<()> {
    let (words, value_type) =
        (dense_words(dense.view.address(), &dense.layout), type_words(dense.value_type));
    let (rows, columns) = (Indirect(&a.rows), Indirect(&a.columns));
    let args = (pattern_of(a), &a.values, value_type, words, rows, columns, Indirect(dense.view));
    // SAFETY: the indices are canonical, so each names its own element within the shape.
    unsafe { launch(stream, "sparse_scatter", a.header.entries, args) }
}

/// The elements that are not zero, in COO. Waits for the stream.
///
/// A graph on another thread could change the dense matrix between the count and the copy. The
/// indices then have gaps, so they must be checked.
pub(super) fn gather(stream: &Stream, dense: Dense<'_>, header: Header) -> Result<Draft> {
    let Dense { view, layout, value_type } = dense;
    let (words, value_type) = (dense_words(view.address(), &layout), type_words(value_type));
    let stretches = layout.rows.saturating_mul(layout.columns).div_ceil(STRETCH);
    let mut counts = stream.alloc::<usize>(stretches)?;
    let args = (words, value_type, &mut counts, 0_u64, 0_u64, 0_u64, 0_u64, Indirect(view));
    // SAFETY: the view holds the layout, and there is a count for each stretch.
    unsafe { launch(stream, "sparse_gather", stretches * WARP, args) }?;

    let (mut bounds, mut entries) = (vec![0], 0);
    for count in stream.download(&counts)? {
        entries += count;
        bounds.push(entries);
    }
    let mut draft = Draft::new(stream, Header { format: Format::Coo, entries, ..header })?;
    if entries > 0 {
        let (bounds, is_wide) = (stream.upload(&bounds)?, is_wide(header.index_type));
        let Draft { rows, columns, values, .. } = &mut draft;
        let args = (words, value_type, &bounds, rows, columns, is_wide, values, Indirect(view));
        // SAFETY: as above, and each warp writes within its bounds, the last of which is `entries`.
        unsafe { launch(stream, "sparse_gather", stretches * WARP, args) }?;
    }
    Ok(draft)
}
