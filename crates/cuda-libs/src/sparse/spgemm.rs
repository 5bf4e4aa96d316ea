//! The product of two sparse matrices, by `cusparseSpGEMM`.

use std::ptr;

use cuda_core::ext::{self, Workspace};
use cuda_core::{Error, ErrorKind, Result, Stream};

use super::descriptors::{ProductDescriptor, SparseDescriptor};
use super::element::IndexType;
use super::library::{Handle, call};
use super::products::check_factors;
use super::storage::{Draft, Header, Storage};
use super::view::{Factor, Operation};
use super::{Csr, Element, Index};
use crate::common::first_use;

/// The default algorithm needs memory for all the terms at once, and counts them in 32 bits. If it
/// cannot, these shares of them are tried at a time.
const CHUNK_FRACTIONS: [f32; 3] = [0.2, 0.04, 0.005];

/// Multiplies two sparse matrices. It waits for the stream, to learn the size of the result.
///
/// An entry whose terms cancel is kept, with the value zero.
///
/// # Errors
///
/// `InvalidInput` if the shapes do not suit each other, or in a capture. `Unsupported` if a factor is
/// too large for `i32` indices, whichever it has.
#[doc(alias = "cusparseSpGEMM", alias = "spgemm")]
pub fn matmul_sparse<T: Element, I: Index>(
    stream: &Stream,
    a: &Csr<T, I>,
    b: &Csr<T, I>,
) -> Result<Csr<T, I>> {
    multiply(stream, &a.storage, &b.storage).map(Csr::wrap)
}

fn multiply(stream: &Stream, a: &Storage, b: &Storage) -> Result<Storage> {
    let shape = check_factors(a.header.shape, b.header.shape)?;
    let header = Header { shape, entries: 0, ..a.header };
    header.check(stream)?;
    if a.header.entries == 0 || b.header.entries == 0 {
        return Storage::empty(stream, header);
    }
    if !(a.header.fits(IndexType::I32) && b.header.fits(IndexType::I32)) {
        let limit = IndexType::I32.limit();
        let message =
            format!("a factor of a sparse product has over {limit} rows, columns or entries");
        return Err(
            Error::new(ErrorKind::Unsupported, message).with_advice("multiply it in blocks")
        );
    }
    let product = a.with_narrow_csr(stream, |a| {
        b.with_narrow_csr(stream, |b| {
            let kinds =
                [a, b].map(|storage| Factor { storage, operation: Operation::Plain }.kind());
            let attempt = |fraction: Option<f32>| {
                let kind = ("SpGEMM", kinds, fraction.is_some());
                let work = || {
                    ext::with_context(stream.device(), || multiply_narrow(stream, a, b, fraction))
                };
                first_use::run(stream.device(), kind, work)
            };
            CHUNK_FRACTIONS.into_iter().fold(attempt(None), |outcome, fraction| match outcome {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => attempt(Some(fraction)),
                outcome => outcome,
            })
        })
    })?;
    product.into_index_type(stream, header.index_type)
}

/// Both are CSR with `i32` indices and some entries, and their shapes suit. The context is current.
fn multiply_narrow(
    stream: &Stream,
    a: &Storage,
    b: &Storage,
    chunk_fraction: Option<f32>,
) -> Result<Storage> {
    let handle = Handle::lease(stream)?;
    let (major, value_type) = (handle.major, a.header.value_type);
    let header = Header { shape: [a.header.shape[0], b.header.shape[1]], entries: 0, ..a.header };
    let mut c = Draft::new(stream, header)?;
    let (a_descriptor, b_descriptor) =
        (SparseDescriptor::of(major, a)?, SparseDescriptor::of(major, b)?);
    let c_descriptor = SparseDescriptor::new(major, &header, [c.rows.address(), 0, 0])?;
    let state = ProductDescriptor::new(major)?;
    let [one, zero] = [1.0, 0.0].map(|real| value_type.scalar([real, 0.0]));
    let none = || Workspace::new(stream, 0);
    // Each step may use the buffers of those before it.
    let (mut estimates, mut terms, mut chunks) = (none()?, none()?, none()?);

    // The closure's parameters name the pointers to the three buffers.
    macro_rules! step {
        ($function:ident, |$estimates:pat_param, $terms:pat_param, $chunks:pat_param| $($last:expr),*) => {{
            let operands = (
                &mut estimates, &mut terms, &mut chunks, &a.rows, &a.columns, &a.values, &b.rows, &b.columns, &b.values,
                &mut c.rows, &mut c.columns, &mut c.values,
            );
            // SAFETY: the factors' indices are canonical, the steps come in cuSPARSE's order, and
            // each buffer has the size that it asked for.
            ext::submit(stream, operands, |raw_stream, pointers| unsafe {
                let [$estimates, $terms, $chunks] = [pointers.0, pointers.1, pointers.2];
                handle.set_stream(raw_stream)?;
                call!(major, cusparse::$function(
                    handle.raw.cast(),
                    cusparse::cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE,
                    cusparse::cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE,
                    one.as_ptr(), a_descriptor.raw.cast(), b_descriptor.raw.cast(),
                    zero.as_ptr(), c_descriptor.raw.cast(),
                    cusparse::cudaDataType_t(value_type.code()),
                    match chunk_fraction {
                        None => cusparse::cusparseSpGEMMAlg_t::CUSPARSE_SPGEMM_DEFAULT,
                        Some(_) => cusparse::cusparseSpGEMMAlg_t::CUSPARSE_SPGEMM_ALG3,
                    },
                    state.raw.cast(), $($last),*
                ))
            })?
        }};
    }

    let (mut bytes, null) = (0, ptr::null_mut());
    step!(cusparseSpGEMM_workEstimation, |_, _, _| &mut bytes, null);
    estimates = Workspace::new(stream, bytes.max(1))?;
    step!(cusparseSpGEMM_workEstimation, |estimates, _, _| &mut bytes, estimates);
    if let Some(fraction) = chunk_fraction {
        let mut chunk_bytes = 0;
        step!(
            cusparseSpGEMM_estimateMemory,
            |_, _, _| fraction,
            &mut chunk_bytes,
            null,
            null.cast()
        );
        chunks = Workspace::new(stream, chunk_bytes.max(1))?;
        step!(
            cusparseSpGEMM_estimateMemory,
            |_, _, chunks| fraction,
            &mut chunk_bytes,
            chunks,
            &mut bytes
        );
        chunks = none()?;
    } else {
        step!(cusparseSpGEMM_compute, |_, _, _| &mut bytes, null);
    }
    terms = Workspace::new(stream, bytes.max(1))?;
    step!(cusparseSpGEMM_compute, |_, terms, _| &mut bytes, terms);

    let ([mut rows, mut columns, mut entries], raw) = ([0; 3], c_descriptor.raw);
    // SAFETY: it only reads the descriptor.
    unsafe {
        call!(
            major,
            cusparse::cusparseSpMatGetSize(raw.cast(), &mut rows, &mut columns, &mut entries)
        )
    }?;
    if entries == 0 {
        return Storage::empty(stream, header);
    }
    c.header.entries = entries as usize;
    c.header.check(stream).map_err(|error| error.with_advice("multiply blocks of a's rows"))?;
    c.columns = stream.alloc(c.header.entries * IndexType::I32.bytes())?;
    c.values = stream.alloc(c.header.entries * value_type.bytes())?;
    let [rows, columns, values] =
        [&c.rows, &c.columns, &c.values].map(|array| array.address() as _);
    // SAFETY: it only changes the descriptor.
    unsafe { call!(major, cusparse::cusparseCsrSetPointers(raw.cast(), rows, columns, values)) }?;
    step!(cusparseSpGEMM_copy, |_, _, _|);
    // SAFETY: cuSPARSE gives each row's columns in order, and each once.
    unsafe { c.finish(stream) }
}
