//! The product of a sparse matrix and a dense one, by `cusparseSpMM`.

use cuda_core::ext::{self, Workspace};
use cuda_core::{Result, Stream, View, ViewMut};

use super::dense::Lines;
use super::descriptors::{MatrixDescriptor, SparseDescriptor};
use super::element::Scalar;
use super::library::{Handle, call};
use super::view::{Factor, Operation};
use crate::common::{first_use, retry};

/// `c = alpha * a * b + beta * c`, where `scalars` are alpha and beta.
///
/// # Safety
///
/// `a` must have entries. The views must be aligned, and hold lines of its type and its sizes.
pub(super) unsafe fn multiply(
    stream: &Stream,
    a: Factor<'_>,
    (b, mut b_lines): (View<'_, u8>, Lines),
    (mut c, c_lines): (ViewMut<'_, u8>, Lines),
    scalars: &[Scalar; 2],
) -> Result<()> {
    let (handle, storage) = (Handle::lease(stream)?, a.storage);
    let (major, value_type) = (handle.major, storage.header.value_type);
    // Not every release takes two orders at once, so b is described as the transpose of one like c.
    let mut b_operation = Operation::Plain;
    if b_lines.order != c_lines.order {
        (b_operation, b_lines.order) = (Operation::Transpose, c_lines.order);
        b_lines.shape.reverse();
    }
    let a_descriptor = SparseDescriptor::of(major, storage)?;
    let b_descriptor = MatrixDescriptor::new(major, b_lines, b.address(), value_type)?;
    let c_descriptor = MatrixDescriptor::new(major, c_lines, c.address(), value_type)?;
    macro_rules! spmm {
        ($function:ident, $last:expr) => {
            call!(
                major,
                cusparse::$function(
                    handle.raw.cast(),
                    cusparse::cusparseOperation_t(a.operation as u32),
                    cusparse::cusparseOperation_t(b_operation as u32),
                    scalars[0].as_ptr(),
                    a_descriptor.raw.cast(),
                    b_descriptor.raw.cast(),
                    scalars[1].as_ptr(),
                    c_descriptor.raw.cast(),
                    cusparse::cudaDataType_t(value_type.code()),
                    cusparse::cusparseSpMMAlg_t::CUSPARSE_SPMM_ALG_DEFAULT,
                    $last,
                )
            )
        };
    }
    let mut bytes = 0;
    // SAFETY: it reads only the descriptors.
    ext::with_context(stream.device(), || unsafe { spmm!(cusparseSpMM_bufferSize, &mut bytes) })?;
    let mut workspace = Workspace::new(stream, bytes)?;
    let reads_c = !scalars[1].is_zero();
    let kind = ("SpMM", a.kind(), c_lines.shape[1], c_lines.order, b_operation, reads_c);
    let queue = retry::unless(reads_c, || {
        let (rows, columns, values) = (&storage.rows, &storage.columns, &storage.values);
        let operands = (&mut workspace, rows, columns, values, b, &mut c);
        // SAFETY: the descriptors are of these operands, and the indices are canonical.
        ext::submit(stream, operands, |raw_stream, (workspace, ..)| unsafe {
            handle.set_stream(raw_stream)?;
            spmm!(cusparseSpMM, workspace)
        })
    });
    first_use::run(stream.device(), kind, queue)
}
