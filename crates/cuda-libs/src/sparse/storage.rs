//! A sparse matrix's arrays, with its types as values.
//!
//! cuSPARSE follows indices with no checks, so soundness rests on one rule: the indices of a
//! [`Storage`] are *canonical*, that is in range, in order of row and then column, and with no
//! position twice. They lie in buffers that this module allocated and never lends for writing, so no
//! user's code or graph can change them. They are never made in a capture, where they would be
//! arbitrary until a replay.

use cuda_core::storage::SharedBuffer;
use cuda_core::{Buffer, Result, Stream};

use super::element::{IndexType, ValueType};
use super::spmv::KeptPlans;
use crate::common::invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Format {
    Csr,
    Coo,
}

/// All about a sparse matrix but its arrays.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) format: Format,
    pub(super) shape: [usize; 2],
    pub(super) entries: usize,
    pub(super) index_type: IndexType,
    pub(super) value_type: ValueType,
}

pub(super) struct Storage {
    pub(super) header: Header,
    /// In CSR an offset for each row and one more, and in COO a row for each entry.
    pub(super) rows: SharedBuffer<u8>,
    pub(super) columns: SharedBuffer<u8>,
    pub(super) values: Buffer<u8>,
    pub(super) plans: KeptPlans,
}

/// The arrays of a matrix that is being made, whose indices may be anything.
pub(super) struct Draft {
    pub(super) header: Header,
    pub(super) rows: Buffer<u8>,
    pub(super) columns: Buffer<u8>,
    pub(super) values: Buffer<u8>,
}

impl Header {
    /// The number of indices in `rows`.
    pub(super) fn row_indices(&self) -> usize {
        match self.format {
            Format::Csr => self.shape[0] + 1,
            Format::Coo => self.entries,
        }
    }

    pub(super) fn fits(&self, index_type: IndexType) -> bool {
        self.shape[0].max(self.shape[1]).max(self.entries) <= index_type.limit()
    }

    /// Checks that such a matrix can be made on this stream.
    pub(super) fn check(&self, stream: &Stream) -> Result<()> {
        refuse_captured_indices(stream)?;
        if self.fits(self.index_type) {
            return Ok(());
        }
        let (name, advice) = match self.index_type {
            IndexType::I32 => ("i32", "use i64 indices"),
            IndexType::I64 => ("i64", "check the shape"),
        };
        Err(invalid(format!(
            "a sparse matrix of shape {:?} with {} entries is too large for {name} indices, which \
             count up to {}",
            self.shape,
            self.entries,
            self.index_type.limit()
        ))
        .with_advice(advice))
    }
}

/// `what` is as in "a sparse matrix cannot be made".
pub(super) fn refuse_capture(stream: &Stream, what: &str) -> Result<()> {
    if !stream.is_capturing() {
        return Ok(());
    }
    Err(invalid(format!("{what} in a capture")).with_advice("do that before the capture begins"))
}

/// Call it after the last write to a matrix's indices too. An allocation can run the `Drop` of a user's
/// value, which could begin a capture after the first check.
pub(super) fn refuse_captured_indices(stream: &Stream) -> Result<()> {
    refuse_capture(stream, "a sparse matrix cannot be made")
}

impl Draft {
    /// Arrays with arbitrary contents.
    pub(super) fn new(stream: &Stream, header: Header) -> Result<Self> {
        header.check(stream)?;
        Ok(Self {
            header,
            rows: stream.alloc(header.row_indices() * header.index_type.bytes())?,
            columns: stream.alloc(header.entries * header.index_type.bytes())?,
            values: stream.alloc(header.entries * header.value_type.bytes())?,
        })
    }

    /// # Safety
    ///
    /// The indices must be canonical once the work that `stream` was given for them is done.
    pub(super) unsafe fn finish(self, stream: &Stream) -> Result<Storage> {
        refuse_captured_indices(stream)?;
        let Self { header, rows, columns, values } = self;
        let (rows, columns) = (rows.into_shared(), columns.into_shared());
        Ok(Storage { header, rows, columns, values, plans: KeptPlans::default() })
    }
}

impl Storage {
    /// A matrix with no entries.
    pub(super) fn empty(stream: &Stream, header: Header) -> Result<Self> {
        let mut draft = Draft::new(stream, Header { entries: 0, ..header })?;
        stream.fill(&mut draft.rows, 0)?;
        // SAFETY: every offset is 0, and there are no other indices.
        unsafe { draft.finish(stream) }
    }

    /// A matrix that shares these indices, and has a copy of these values.
    pub(super) fn duplicate(&self, stream: &Stream) -> Result<Self> {
        self.header.check(stream)?;
        Ok(Self {
            header: self.header,
            rows: self.rows.clone(),
            columns: self.columns.clone(),
            values: stream.duplicate(&self.values)?,
            plans: KeptPlans::default(),
        })
    }
}
