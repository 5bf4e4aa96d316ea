//! cuSOLVER called directly, with a kept handle and workspace, on column-major `f64`.
//!
//! Each call copies its input, which the routine would overwrite. All but a solve read their status.

use std::ffi::c_void;
use std::ptr;

use cuda_core::sys_13::cusolver::{self, cudaDataType, cusolverStatus_t};
use cuda_core::sys_13::driver;
use cuda_core::{Buffer, PinnedBuffer, Stream};

use super::Routine;

const F64: cudaDataType = cudaDataType::CUDA_R_64F;
const LOWER: cusolver::cublasFillMode_t = cusolver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;
/// More than any of the benchmark's routines asks for.
const WORKSPACE_BYTES: usize = 1 << 30;

/// Use it only with the device's context current.
pub struct Cusolver<'a> {
    stream: &'a Stream,
    handle: cusolver::cusolverDnHandle_t,
    params: cusolver::cusolverDnParams_t,
    workspace: Buffer<u8>,
    /// The copy of a, then u, vh, the values or right-hand side, the pivots, and the status.
    outputs: [Buffer<f64>; 6],
    status: PinnedBuffer<i32>,
}

fn ok(status: cusolverStatus_t) {
    assert_eq!(status, cusolverStatus_t::CUSOLVER_STATUS_SUCCESS);
}

impl<'a> Cusolver<'a> {
    pub fn new(stream: &'a Stream, largest_order: usize) -> Self {
        let (mut handle, mut params) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the stream outlives the handle's use.
        unsafe {
            ok(cusolver::cusolverDnCreate(&mut handle));
            ok(cusolver::cusolverDnCreateParams(&mut params));
            ok(cusolver::cusolverDnSetStream(handle, stream.as_raw().cast()));
        }
        let outputs =
            [2, 2, 2, 1, 1, 0].map(|power| stream.alloc(largest_order.pow(power)).unwrap());
        let (workspace, status) =
            (stream.alloc(WORKSPACE_BYTES).unwrap(), stream.alloc_pinned(1).unwrap());
        Self { stream, handle, params, workspace, outputs, status }
    }

    /// # Safety
    ///
    /// `input` must be a square matrix of this order, no larger than the largest. A solve must follow
    /// an LU factorization of that order.
    pub unsafe fn run(&self, routine: Routine, input: &Buffer<f64>, order: usize) {
        let (&Self { handle, params, .. }, stream, n) =
            (self, self.stream.as_raw().cast(), order as i64);
        let [a, u, vh, w, pivots, info] =
            self.outputs.each_ref().map(|buffer| buffer.address() as *mut c_void);
        let (work, bytes, host, info) = (
            self.workspace.address() as *mut c_void,
            WORKSPACE_BYTES,
            ptr::null_mut(),
            info.cast(),
        );
        let (target, len) = if routine == Routine::Solve { (w, order) } else { (a, order * order) };
        let (thin, vectors) =
            (b'S'.cast_signed(), cusolver::cusolverEigMode_t::CUSOLVER_EIG_MODE_VECTOR);
        // SAFETY: by this function's contract, every buffer is large enough.
        unsafe {
            assert_eq!(
                driver::cuMemcpyDtoDAsync(
                    target as u64,
                    input.address(),
                    len * size_of::<f64>(),
                    stream
                )
                .0,
                0
            );
            ok(match routine {
                Routine::Lu => cusolver::cusolverDnXgetrf(
                    handle,
                    params,
                    n,
                    n,
                    F64,
                    a,
                    n,
                    pivots.cast(),
                    F64,
                    work,
                    bytes,
                    host,
                    0,
                    info,
                ),
                Routine::Solve => cusolver::cusolverDnXgetrs(
                    handle,
                    params,
                    cusolver::cublasOperation_t::CUBLAS_OP_N,
                    n,
                    1,
                    F64,
                    a,
                    n,
                    pivots.cast(),
                    F64,
                    w,
                    n,
                    info,
                ),
                Routine::Cholesky => cusolver::cusolverDnXpotrf(
                    handle, params, LOWER, n, F64, a, n, F64, work, bytes, host, 0, info,
                ),
                Routine::Qr => cusolver::cusolverDnXgeqrf(
                    handle, params, n, n, F64, a, n, F64, w, F64, work, bytes, host, 0, info,
                ),
                Routine::Eigh => cusolver::cusolverDnXsyevd(
                    handle, params, vectors, LOWER, n, F64, a, n, F64, w, F64, work, bytes, host,
                    0, info,
                ),
                Routine::Svd => cusolver::cusolverDnXgesvd(
                    handle, params, thin, thin, n, n, F64, a, n, F64, w, F64, u, n, F64, vh, n,
                    F64, work, bytes, host, 0, info,
                ),
            });
            if routine != Routine::Solve {
                let status = self.status.address() as *mut i32;
                assert_eq!(
                    driver::cuMemcpyDtoHAsync(status.cast(), info as u64, size_of::<i32>(), stream)
                        .0,
                    0
                );
                assert_eq!((driver::cuStreamSynchronize(stream).0, status.read_volatile()), (0, 0));
            }
        }
    }
}
