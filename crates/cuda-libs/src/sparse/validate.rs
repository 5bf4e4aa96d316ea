//! Making a matrix from a user's arrays: checking the indices, and sorting and merging the entries.

use bytemuck::cast_slice;
use cuda_core::{Result, Stream, View};

use super::element::{Element, Index};
use super::kernels;
use super::storage::{Draft, Format, Header, Storage};
use crate::common::invalid;

/// A user's rows or row offsets, columns and values.
pub(super) type Slices<'a, T, I> = (&'a [I], &'a [I], &'a [T]);

pub(super) fn from_host<T: Element, I: Index>(
    stream: &Stream,
    format: Format,
    shape: [usize; 2],
    (rows, columns, values): Slices<'_, T, I>,
) -> Result<Storage> {
    let header = header_of::<T, I>(format, shape, values.len());
    check_lengths(stream, &header, rows.len(), columns.len())?;
    match format {
        Format::Csr => check_offsets(rows, header.entries)?,
        Format::Coo => check_range("row", rows, shape[0])?,
    }
    check_range("column", columns, shape[1])?;
    let is_in_order = match format {
        Format::Csr => rows.windows(2).all(|ends| {
            columns[position(ends[0])..position(ends[1])].is_sorted_by(|left, right| left < right)
        }),
        Format::Coo => rows.iter().zip(columns).is_sorted_by(|left, right| left < right),
    };
    let merged;
    let (rows, columns, values) = if is_in_order {
        (rows, columns, values)
    } else {
        merged = sort_and_merge(format, (rows, columns, values));
        (&*merged.0, &*merged.1, &*merged.2)
    };
    let draft = Draft {
        header: Header { entries: values.len(), ..header },
        rows: stream.upload(cast_slice(rows))?,
        columns: stream.upload(cast_slice(columns))?,
        values: stream.upload(cast_slice(values))?,
    };
    // SAFETY: the indices were checked, and are in order.
    unsafe { draft.finish(stream) }
}

pub(super) fn from_device<T: Element, I: Index>(
    stream: &Stream,
    format: Format,
    shape: [usize; 2],
    (rows, columns, values): (View<'_, I>, View<'_, I>, View<'_, T>),
) -> Result<Storage> {
    let header = header_of::<T, I>(format, shape, values.len());
    check_lengths(stream, &header, rows.len(), columns.len())?;
    // The copies are what is checked, since a graph could write to the user's buffers later.
    let draft = Draft {
        header,
        rows: stream.duplicate(rows.cast()?)?,
        columns: stream.duplicate(columns.cast()?)?,
        values: stream.duplicate(values.cast()?)?,
    };
    adopt::<T, I>(stream, draft)
}

/// Checks a draft on the device. One that is not canonical goes by way of the host, which names the
/// wrong index or sorts the entries.
pub(super) fn adopt<T: Element, I: Index>(stream: &Stream, draft: Draft) -> Result<Storage> {
    if kernels::is_canonical(stream, &draft)? {
        // SAFETY: just checked.
        return unsafe { draft.finish(stream) };
    }
    let rows = stream.download(draft.rows.view().cast::<I>()?)?;
    let columns = stream.download(draft.columns.view().cast::<I>()?)?;
    let values = stream.download(draft.values.view().cast::<T>()?)?;
    let Header { format, shape, .. } = draft.header;
    drop(draft);
    from_host(stream, format, shape, (&rows, &columns, &values))
}

pub(super) fn header_of<T: Element, I: Index>(
    format: Format,
    shape: [usize; 2],
    entries: usize,
) -> Header {
    Header { format, shape, entries, index_type: I::TYPE, value_type: T::TYPE }
}

fn check_lengths(stream: &Stream, header: &Header, rows: usize, columns: usize) -> Result<()> {
    header.check(stream)?;
    let (entries, needed) = (header.entries, header.row_indices());
    let message = match header.format {
        Format::Csr if rows != needed => {
            let height = header.shape[0];
            format!("a matrix of {height} rows needs {needed} row offsets, but there are {rows}")
        }
        Format::Coo if rows != needed => {
            format!("there are {rows} row indices for {entries} values")
        }
        _ if columns != entries => {
            format!("there are {columns} column indices for {entries} values")
        }
        _ => return Ok(()),
    };
    Err(invalid(message))
}

/// There is at least one offset.
fn check_offsets<I: Index>(offsets: &[I], entries: usize) -> Result<()> {
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let message = if first.into() != 0 {
        format!("the first row offset is {first}")
    } else if let Some(at) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
        let (before, offset) = (offsets[at], offsets[at + 1]);
        format!("row offset {} is {offset}, which is less than the {before} before it", at + 1)
    } else if position(last) != entries {
        format!("the last row offset is {last}, but there are {entries} values")
    } else {
        return Ok(());
    };
    Err(invalid(message).with_advice("row offsets rise from 0 to the number of values"))
}

fn check_range<I: Index>(axis: &str, indices: &[I], size: usize) -> Result<()> {
    let Some(at) = indices.iter().position(|index| position(*index) >= size) else { return Ok(()) };
    let index = indices[at];
    Err(invalid(format!(
        "entry {at} has the {axis} index {index}, but the matrix has {size} {axis}s"
    ))
    .with_advice("count indices from 0, and check the shape"))
}

/// A negative index becomes one that is out of every range.
fn position<I: Index>(index: I) -> usize {
    index.into() as usize
}

/// Sorts entries whose indices are in range, and adds up those at one position in the order given.
fn sort_and_merge<T: Element, I: Index>(
    format: Format,
    (rows, columns, values): Slices<'_, T, I>,
) -> (Vec<I>, Vec<I>, Vec<T>) {
    let mut entries = Vec::with_capacity(values.len());
    match format {
        Format::Coo => {
            entries.extend((0..values.len()).map(|at| ((rows[at], columns[at]), values[at])))
        }
        Format::Csr => {
            for (row, ends) in rows.windows(2).enumerate() {
                let entry = |at| ((I::from_usize(row), columns[at]), values[at]);
                entries.extend((position(ends[0])..position(ends[1])).map(entry));
            }
        }
    }
    entries.sort_by_key(|(place, _)| *place);
    entries.dedup_by(|(place, value), (kept_place, sum)| {
        if place == kept_place {
            *sum = *sum + *value;
        }
        place == kept_place
    });
    let ((mut merged_rows, columns), values): ((Vec<I>, _), _) = entries.into_iter().unzip();
    if format == Format::Csr {
        let mut next = 0;
        let offset = |row| {
            next += merged_rows[next..].iter().take_while(|it| position(**it) < row).count();
            I::from_usize(next)
        };
        merged_rows = (0..rows.len()).map(offset).collect();
    }
    (merged_rows, columns, values)
}
