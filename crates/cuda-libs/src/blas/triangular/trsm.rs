//! A checked triangular system in cuBLAS's column-major terms.

use cuda_core::element::ElementType;
use cuda_core::ext::{self, library_call};
use cuda_core::{Buffer, LaunchConfig, Result, Stream};

use super::{Side, Triangle};
use crate::blas::element::{Coefficient, bytes_of};
use crate::blas::handle::{Scalars, with_handle};
use crate::blas::library::check;
use crate::blas::operand::{Input, Output, Temporary};
use crate::common::shipped::ShippedKernels;
use crate::matrix::Order;

/// For the products inside a blocked solve.
const WORKSPACE_BYTES: usize = 4 << 20;
/// `trsmBatched` is made for small systems. Larger ones fill the device one at a time.
const LARGEST_BATCHED_SIZE: usize = 512;
/// The most systems, and the most right-hand sides, in one call. Some kernels put them on a grid's
/// axes that end at 65,535.
const MOST_IN_ONE_CALL: usize = 65_520;

static KERNELS: ShippedKernels = ShippedKernels::new(|()| include_str!("addresses.ptx").into());

/// All of a system but `b`.
#[derive(Clone, Copy)]
pub(super) struct System<'a> {
    pub(super) a: Input<'a>,
    pub(super) triangle: Triangle,
    pub(super) side: Side,
    pub(super) has_unit_diagonal: bool,
    pub(super) alpha: Coefficient,
}

impl Triangle {
    fn transposed(self) -> Self {
        if self == Self::Lower { Self::Upper } else { Self::Lower }
    }
}

impl System<'_> {
    /// Brings the operands into layouts that cuBLAS takes, and solves. `b` must not be empty.
    pub(super) fn solve(self, stream: &Stream, mut b: Output<'_>) -> Result<()> {
        let b_step = match b.layout.order().filter(|_| b.as_input().is_aligned()) {
            Some((Order::ColumnMajor, leading_dimension)) => leading_dimension,
            // `a x = b` is `xᵀ aᵀ = bᵀ`, and `bᵀ` is column-major.
            Some((Order::RowMajor, _)) => {
                let side = if self.side == Side::Left { Side::Right } else { Side::Left };
                let (a, triangle) = (self.a.transposed(), self.triangle.transposed());
                let b = Output { layout: b.layout.transposed(), ..b };
                return Self { a, triangle, side, ..self }.solve(stream, b);
            }
            None => return b.through_copy(stream, |b| self.solve(stream, b)),
        };
        let a_order = match self.a.is_conjugated {
            // BLAS conjugates only what it also transposes.
            true => {
                self.a.layout.leading_dimension(Order::RowMajor).map(|step| (Order::RowMajor, step))
            }
            false => self.a.layout.order(),
        };
        let Some(a_order) = a_order.filter(|_| self.a.is_aligned()) else {
            let copy = Temporary::copy_of(stream, self.a, Order::ColumnMajor)?;
            return System { a: copy.as_input(), ..self }.solve(stream, b);
        };

        let (shape, size) = (b.layout.shape(), self.a.layout.rows);
        let systems_per_call = if size <= LARGEST_BATCHED_SIZE { MOST_IN_ONE_CALL } else { 1 };
        let axis_of_sides = if self.side == Side::Left { 2 } else { 1 };
        let parts = |len: usize, step| (0..len).step_by(step).map(move |at| at..len.min(at + step));
        for batches in parts(shape[0], systems_per_call) {
            let a = self.a.part([batches.clone(), 0..size, 0..size])?;
            for sides in parts(shape[axis_of_sides], MOST_IN_ONE_CALL) {
                let mut ranges = [batches.clone(), 0..size, 0..size];
                ranges[axis_of_sides] = sides;
                Self { a, ..self }.call(stream, a_order, b.part(ranges)?, b_step)?;
            }
        }
        Ok(())
    }

    /// One call of `trsm` or `trsmBatched`. The steps are leading dimensions.
    fn call(
        &self,
        stream: &Stream,
        (a_order, a_step): (Order, usize),
        mut b: Output<'_>,
        b_step: usize,
    ) -> Result<()> {
        let Self { a, side, has_unit_diagonal, .. } = *self;
        let stored_triangle =
            if a_order == Order::RowMajor { self.triangle.transposed() } else { self.triangle };
        let ([batches, rows, columns], alpha) = (b.layout.shape(), self.alpha.to_raw(a.element));
        let table_of =
            |operand| (batches > 1).then(|| address_table(stream, operand, batches)).transpose();
        let (a_table, b_table) = (table_of(a)?, table_of(b.as_input())?);

        let form = (side, stored_triangle, a_order, a.is_conjugated, has_unit_diagonal);
        let kind = ("cublasStrsm", a.element, b.layout.shape(), form);
        with_handle(stream, kind, WORKSPACE_BYTES, |handle, workspace| {
            let operands =
                (handle, workspace, a.view, &mut b.view, a_table.as_ref(), b_table.as_ref());
            ext::submit(stream, operands, |raw_stream, pointers| {
                let (handle, workspace, a_start, b_start, a_table, b_table) = pointers;
                macro_rules! trsm {
                    ($function:ident, $a:expr, $b:expr $(, $batches:expr)?) => {
                        library_call!(handle.major, cublas::$function(
                            handle.raw.cast(),
                            match side {
                                Side::Left => cublas::cublasSideMode_t::CUBLAS_SIDE_LEFT,
                                Side::Right => cublas::cublasSideMode_t::CUBLAS_SIDE_RIGHT,
                            },
                            match stored_triangle {
                                Triangle::Lower => cublas::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
                                Triangle::Upper => cublas::cublasFillMode_t::CUBLAS_FILL_MODE_UPPER,
                            },
                            match a_order {
                                Order::ColumnMajor => cublas::cublasOperation_t::CUBLAS_OP_N,
                                Order::RowMajor if a.is_conjugated => cublas::cublasOperation_t::CUBLAS_OP_C,
                                Order::RowMajor => cublas::cublasOperation_t::CUBLAS_OP_T,
                            },
                            match has_unit_diagonal {
                                true => cublas::cublasDiagType_t::CUBLAS_DIAG_UNIT,
                                false => cublas::cublasDiagType_t::CUBLAS_DIAG_NON_UNIT,
                            },
                            rows as i64, columns as i64, alpha.as_ptr(),
                            $a.cast(), a_step as i64, $b.cast(), b_step as i64 $(, $batches as i64)?
                        ))
                    };
                    ($lone:ident or $batched:ident) => {
                        match batches {
                            1 => trsm!($lone, a_start, b_start),
                            _ => trsm!($batched, a_table, b_table, batches),
                        }
                    };
                }
                // SAFETY: the handle is this thread's. The matrices are aligned and lie within the
                // views that were named, and so do those in the tables, which no user can change.
                unsafe {
                    handle.prepare(raw_stream, (workspace, WORKSPACE_BYTES), Scalars::OnHost)?;
                    check(match a.element {
                        ElementType::F32 => trsm!(cublasStrsm_v2_64 or cublasStrsmBatched_64),
                        ElementType::F64 => trsm!(cublasDtrsm_v2_64 or cublasDtrsmBatched_64),
                        ElementType::COMPLEX_F32 => {
                            trsm!(cublasCtrsm_v2_64 or cublasCtrsmBatched_64)
                        }
                        _ => trsm!(cublasZtrsm_v2_64 or cublasZtrsmBatched_64),
                    })
                }
            })
        })
    }
}

/// The address of each matrix of a batch, in which a lone matrix stands for all. A kernel writes
/// them, because a capture takes no upload.
fn address_table(stream: &Stream, operand: Input<'_>, batches: usize) -> Result<Buffer<u64>> {
    let stride = operand.without_repeats().layout.batch_stride * bytes_of(operand.element);
    let kernel = KERNELS.get(stream.device(), "list_addresses")?;
    let mut table = stream.alloc(batches)?;
    let arguments = (&mut table, batches, operand.view, stride);
    // SAFETY: these are the kernel's parameters, and it writes `batches` entries.
    unsafe { crate::common::launch(stream, &kernel, LaunchConfig::for_len(batches), arguments) }?;
    Ok(table)
}
