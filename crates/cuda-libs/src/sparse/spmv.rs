//! The product of a sparse matrix and a vector, by `cusparseSpMV`.

use std::sync::Mutex;

use cuda_core::ext::{self, Workspace, with_bindings};
use cuda_core::{Result, Stream, View, ViewMut};

use super::descriptors::{SparseDescriptor, VectorDescriptor};
use super::element::Scalar;
use super::library::{Handle, call};
use super::storage::Format;
use super::view::{Factor, Operation};
use crate::common::{first_use, lock, retry};

/// How many plans a matrix keeps. A call that finds none makes one, which waits for nothing.
const MOST_KEPT_PLANS: usize = 16;

/// A matrix's plans that no call has now, the latest last.
#[derive(Default)]
#[allow(clippy::vec_box, reason = "each call moves one out and back")]
pub(super) struct KeptPlans(Mutex<Vec<Box<Plan>>>);

/// The descriptors and the buffer of one matrix's products on one stream.
struct Plan {
    stream_id: u64,
    operation: Operation,
    a: SparseDescriptor,
    x: VectorDescriptor,
    y: VectorDescriptor,
    /// Once preprocessed, it holds a division of the rows among blocks, which saves each product a kernel.
    workspace: Workspace,
    wants_preprocessing: bool,
    /// Whether it has run with a beta of zero, and with another. It saves asking `first_use`.
    is_warm: [bool; 2],
}

/// Calls one of the three functions that have `cusparseSpMV`'s parameters.
macro_rules! spmv {
    ($function:ident, $handle:expr, $factor:expr, $operands:expr, $scalars:expr, $last:expr) => {
        call!(
            $handle.major,
            cusparse::$function(
                $handle.raw.cast(),
                cusparse::cusparseOperation_t($factor.operation as u32),
                $scalars[0].as_ptr(),
                $operands.0.raw.cast(),
                $operands.1.raw.cast(),
                $scalars[1].as_ptr(),
                $operands.2.raw.cast(),
                cusparse::cudaDataType_t($factor.storage.header.value_type.code()),
                cusparse::cusparseSpMVAlg_t::CUSPARSE_SPMV_ALG_DEFAULT,
                $last,
            )
        )
    };
}

/// `y = alpha * a * x + beta * y`, where `scalars` are alpha and beta.
///
/// # Safety
///
/// `a` must have entries, and the vectors must be aligned and have its type and its sizes.
pub(super) unsafe fn multiply(
    stream: &Stream,
    a: Factor<'_>,
    x: View<'_, u8>,
    mut y: ViewMut<'_, u8>,
    scalars: &[Scalar; 2],
) -> Result<()> {
    let (handle, storage) = (Handle::lease(stream)?, a.storage);
    // A graph gets a plan of its own, or its replays would hold up this stream's products.
    let is_kept = !stream.is_capturing();
    let mut plan = match is_kept.then(|| storage.plans.take(stream, a.operation)).flatten() {
        Some(plan) => plan,
        None => {
            Box::new(Plan::new(stream, &handle, a, [x.address(), y.address()], scalars, is_kept)?)
        }
    };
    plan.x.point_at(x.address())?;
    plan.y.point_at(y.address())?;
    let described = (&plan.a, &plan.x, &plan.y);
    let reads_y = !scalars[1].is_zero();
    let mut queue = || {
        let (rows, columns, values) = (&storage.rows, &storage.columns, &storage.values);
        let operands = (&mut plan.workspace, rows, columns, values, x, &mut y);
        // SAFETY: the descriptors are of these operands, and the indices are canonical.
        ext::submit(stream, operands, |raw_stream, (workspace, ..)| unsafe {
            handle.set_stream(raw_stream)?;
            if plan.wants_preprocessing {
                spmv!(cusparseSpMV_preprocess, handle, a, described, scalars, workspace)?;
                plan.wants_preprocessing = false;
            }
            spmv!(cusparseSpMV, handle, a, described, scalars, workspace)
        })
    };
    if plan.is_warm[usize::from(reads_y)] {
        queue()?;
    } else {
        let kind = ("SpMV", a.kind(), is_kept, reads_y);
        first_use::run(stream.device(), kind, retry::unless(reads_y, queue))?;
        plan.is_warm[usize::from(reads_y)] = true;
    }
    if is_kept {
        storage.plans.put(plan);
    }
    Ok(())
}

impl Plan {
    fn new(
        stream: &Stream,
        handle: &Handle,
        factor: Factor<'_>,
        [x, y]: [u64; 2],
        scalars: &[Scalar; 2],
        is_kept: bool,
    ) -> Result<Self> {
        let (major, header, [rows, columns]) =
            (handle.major, factor.storage.header, factor.shape());
        let a = SparseDescriptor::of(major, factor.storage)?;
        let x = VectorDescriptor::new(major, columns, x, header.value_type)?;
        let y = VectorDescriptor::new(major, rows, y, header.value_type)?;
        let mut bytes = 0;
        // SAFETY: it reads only the descriptors.
        ext::with_context(stream.device(), || unsafe {
            spmv!(cusparseSpMV_bufferSize, handle, factor, (&a, &x, &y), scalars, &mut bytes)
        })?;
        // It came with CUDA 12.4.
        let can_preprocess = with_bindings!(major, cusparse => {
            cusparse::functions::cusparseSpMV_preprocess.address().is_ok()
        });
        let gains = header.format == Format::Csr && factor.operation == Operation::Plain;
        Ok(Self {
            stream_id: ext::stream_id(stream),
            operation: factor.operation,
            a,
            x,
            y,
            workspace: Workspace::new(stream, bytes)?,
            wants_preprocessing: is_kept && gains && can_preprocess,
            is_warm: [false; 2],
        })
    }
}

impl KeptPlans {
    fn take(&self, stream: &Stream, operation: Operation) -> Option<Box<Plan>> {
        let (mut plans, id) = (lock(&self.0), ext::stream_id(stream));
        let at =
            plans.iter().rposition(|plan| (plan.stream_id, plan.operation) == (id, operation))?;
        Some(plans.remove(at))
    }

    fn put(&self, plan: Box<Plan>) {
        let mut plans = lock(&self.0);
        plans.push(plan);
        let evicted = (plans.len() > MOST_KEPT_PLANS).then(|| plans.remove(0));
        drop(plans);
        drop(evicted);
    }
}
