//! Conversions between formats and index types, to dense matrices, and transposition.

use cuda_core::ext::{self, Workspace};
use cuda_core::{Result, Stream};

use super::dense::DenseMut;
use super::element::{Element, Index, IndexType};
use super::library::{Handle, call};
use super::storage::{Draft, Format, Header, Storage, refuse_captured_indices};
use super::view::{Factor, Operation};
use super::{kernels, validate};
use crate::common::{first_use, invalid};

impl Storage {
    /// The same matrix in a format. It takes `self` so that the values need no copy.
    pub(super) fn into_format(self, stream: &Stream, format: Format) -> Result<Self> {
        if self.header.format == format {
            return Ok(self);
        }
        self.header.check(stream)?;
        let rows = kernels::rows_in_other_format(stream, &self)?.into_shared();
        refuse_captured_indices(stream)?;
        Ok(Self {
            header: Header { format, ..self.header },
            rows,
            plans: Default::default(),
            ..self
        })
    }

    pub(super) fn into_index_type(self, stream: &Stream, index_type: IndexType) -> Result<Self> {
        let types = [self.header.index_type, index_type];
        if types[0] == types[1] {
            return Ok(self);
        }
        let header = Header { index_type, ..self.header };
        header.check(stream)?;
        let rows = kernels::convert_indices(stream, self.rows.view(), types)?;
        let columns = kernels::convert_indices(stream, self.columns.view(), types)?;
        // SAFETY: the indices are the same numbers, since the header's check says that they fit.
        unsafe { Draft { header, rows, columns, values: self.values }.finish(stream) }
    }

    /// Runs `body` on this matrix, or a copy, in CSR with `i32` indices. Some of cuSPARSE takes no other.
    pub(super) fn with_narrow_csr<R>(
        &self,
        stream: &Stream,
        body: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        if (self.header.format, self.header.index_type) == (Format::Csr, IndexType::I32) {
            return body(self);
        }
        let narrow = self.duplicate(stream)?.into_index_type(stream, IndexType::I32)?;
        body(&narrow.into_format(stream, Format::Csr)?)
    }

    /// `dense` has this matrix's type.
    pub(super) fn write_dense(&self, stream: &Stream, mut dense: DenseMut<'_>) -> Result<()> {
        let (shape, given) = (self.header.shape, [dense.layout.rows, dense.layout.columns]);
        if shape != given {
            return Err(invalid(format!(
                "the dense matrix has the shape {given:?}, but the sparse one has {shape:?}"
            )));
        }
        kernels::scale(stream, dense.reborrow(), [0.0; 2])?;
        // SAFETY: just checked.
        unsafe { kernels::scatter(stream, self, dense) }
    }

    /// The transpose, in the same format. `T` and `I` are this matrix's types.
    pub(super) fn transpose<T: Element, I: Index>(&self, stream: &Stream) -> Result<Self> {
        let Header { format, shape: [rows, columns], entries, index_type, .. } = self.header;
        if entries == 0 {
            return Self::empty(stream, Header { shape: [columns, rows], ..self.header });
        }
        if self.header.fits(IndexType::I32) {
            let transposed = self.with_narrow_csr(stream, |a| transpose_narrow_csr(stream, a))?;
            return transposed.into_format(stream, format)?.into_index_type(stream, index_type);
        }
        let coo = self.duplicate(stream)?.into_format(stream, Format::Coo)?;
        let swapped =
            (coo.columns.view().cast()?, coo.rows.view().cast()?, coo.values.view().cast()?);
        validate::from_device::<T, I>(stream, Format::Coo, [columns, rows], swapped)?
            .into_format(stream, format)
    }
}

/// `a` has entries. It waits for the stream.
fn transpose_narrow_csr(stream: &Stream, a: &Storage) -> Result<Storage> {
    let Header { shape: [rows, columns], entries, value_type, .. } = a.header;
    let mut draft = Draft::new(stream, Header { shape: [columns, rows], ..a.header })?;
    let handle = Handle::lease(stream)?;
    let to = [&draft.values, &draft.rows, &draft.columns].map(|array| array.address());
    macro_rules! csr2csc {
        ($function:ident, $last:expr) => {
            call!(
                handle.major,
                cusparse::$function(
                    handle.raw.cast(),
                    rows as i32,
                    columns as i32,
                    entries as i32,
                    a.values.address() as _,
                    a.rows.address() as _,
                    a.columns.address() as _,
                    to[0] as _,
                    to[1] as _,
                    to[2] as _,
                    cusparse::cudaDataType_t(value_type.code()),
                    cusparse::cusparseAction_t::CUSPARSE_ACTION_NUMERIC,
                    cusparse::cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO,
                    cusparse::cusparseCsr2CscAlg_t::CUSPARSE_CSR2CSC_ALG1,
                    $last,
                )
            )
        };
    }
    let kind = ("Csr2csc", Factor { storage: a, operation: Operation::Plain }.kind());
    let mut transpose = || {
        let mut bytes = 0;
        // SAFETY: it reads none of the arrays.
        unsafe { csr2csc!(cusparseCsr2cscEx2_bufferSize, &mut bytes) }?;
        let mut workspace = Workspace::new(stream, bytes)?;
        let Draft { rows, columns, values, .. } = &mut draft;
        let operands = (&mut workspace, &a.rows, &a.columns, &a.values, rows, columns, values);
        // SAFETY: a's indices are canonical, and the draft's arrays have the transpose's lengths.
        ext::submit(stream, operands, |raw_stream, (workspace, ..)| unsafe {
            handle.set_stream(raw_stream)?;
            csr2csc!(cusparseCsr2cscEx2, workspace)
        })
    };
    // cuSPARSE waits for the stream in there.
    first_use::run(stream.device(), kind, || ext::with_context(stream.device(), &mut transpose))?;
    // SAFETY: cuSPARSE sorts the entries by column, and keeps the order of rows within each.
    unsafe { draft.finish(stream) }
}
