//! cuBLASLt's descriptors and chosen algorithm for one problem.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

use cuda_core::element::ElementType;
use cuda_core::ext::{Major, library_call, with_bindings};
use cuda_core::{ErrorKind, Result};

use super::problem::{FULL_ALIGNMENT, Problem, Storage};
use crate::blas::Activation;
use crate::blas::element::{RawCoefficient, data_type_of, is_float8, scalar_type_of};
use crate::blas::library::check;
use crate::common::library::RawHandle;
use crate::matrix::Order;

/// The most workspace that an algorithm may ask for, which is NVIDIA's advice from Hopper on. A call
/// takes only what its algorithm needs.
const MOST_WORKSPACE_BYTES: u64 = 32 << 20;

pub(super) struct Plan {
    pub(super) problem: Problem,
    major: Major,
    handle: RawHandle,
    operation: RawHandle,
    /// Those of cuBLASLt's A, B, C and D. It reads C and writes D, which here are the same memory.
    layouts: [RawHandle; 4],
    /// Whether C has another type than D. It is then never read, and must not have D's address.
    lacks_c: bool,
    /// A `cublasLtMatmulAlgo_t`.
    algorithm: [u64; 8],
    pub(super) workspace_bytes: usize,
    pub(super) has_run: Cell<bool>,
}

/// The device addresses of one call. Those that the problem lacks are null.
pub(super) struct Pointers {
    pub(super) left: *const u8,
    pub(super) right: *const u8,
    pub(super) result: *mut u8,
    pub(super) bias: *const u8,
    pub(super) scales: [*const f32; 3],
    pub(super) workspace: *mut c_void,
}

/// Sets an attribute of a live descriptor to a value of the attribute's own type. In the value,
/// `cublaslt` names the bindings.
macro_rules! set {
    ($major:expr, operation $raw:expr, $attribute:ident = $value:expr) => {
        set!(@call $major, cublasLtMatmulDescSetAttribute, cublasLtMatmulDescAttributes_t, $raw, $attribute, $value)
    };
    ($major:expr, layout $raw:expr, $attribute:ident = $value:expr) => {
        set!(@call $major, cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayoutAttribute_t, $raw, $attribute, $value)
    };
    ($major:expr, preference $raw:expr, $attribute:ident = $value:expr) => {
        set!(@call $major, cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreferenceAttributes_t, $raw, $attribute, $value)
    };
    (@call $major:expr, $function:ident, $kind:ident, $raw:expr, $attribute:ident, $value:expr) => {{
        let value = $value;
        let (buffer, bytes) = ((&raw const value).cast(), size_of_val(&value));
        // SAFETY: the descriptor is alive and this thread's, and the call copies only those bytes.
        check(unsafe {
            library_call!($major, cublaslt::$function($raw.cast(), cublaslt::$kind::$attribute, buffer, bytes))
        })
    }};
}

impl Plan {
    /// `None` if cuBLASLt has no kernel for the problem. The handle's device must be current.
    pub(super) fn new(major: Major, handle: RawHandle, problem: &Problem) -> Result<Option<Self>> {
        let mut plan = Self {
            problem: *problem,
            major,
            handle,
            operation: RawHandle::NULL,
            layouts: [RawHandle::NULL; 4],
            lacks_c: is_float8(problem.result.element),
            algorithm: [0; 8],
            workspace_bytes: 0,
            has_run: Cell::new(false),
        };
        plan.describe_operation(problem)?;
        plan.describe_layouts(problem)?;
        let mut preference = RawHandle::NULL;
        // SAFETY: the preference is all that it writes.
        check(unsafe {
            library_call!(major, cublaslt::cublasLtMatmulPreferenceCreate(preference.out()))
        })?;
        let is_found = plan.choose_algorithm(problem, preference);
        // SAFETY: it is not used again.
        _ = unsafe {
            library_call!(major, cublaslt::cublasLtMatmulPreferenceDestroy(preference.cast()))
        };
        match is_found {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            is_found => Ok(is_found?.then_some(plan)),
        }
    }

    fn describe_operation(&mut self, problem: &Problem) -> Result<()> {
        let (major, result) = (self.major, problem.result.element);
        // SAFETY: the descriptor is all that it writes.
        check(unsafe {
            library_call!(
                major,
                cublaslt::cublasLtMatmulDescCreate(
                    self.operation.out(),
                    match problem.left.element {
                        ElementType::F64 | ElementType::COMPLEX_F64 =>
                            cublaslt::cublasComputeType_t::CUBLAS_COMPUTE_64F,
                        ElementType::F32 | ElementType::COMPLEX_F32 if problem.allows_tf32 => {
                            cublaslt::cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32
                        }
                        _ if result == ElementType::I32 =>
                            cublaslt::cublasComputeType_t::CUBLAS_COMPUTE_32I,
                        _ => cublaslt::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                    },
                    cublaslt::cudaDataType(data_type_of(scalar_type_of(result)) as _),
                )
            )
        })?;
        let transposition = |storage: Storage| {
            with_bindings!(major, cublas => match storage.order {
                Order::ColumnMajor => cublas::cublasOperation_t::CUBLAS_OP_N.0,
                Order::RowMajor if storage.is_conjugated => cublas::cublasOperation_t::CUBLAS_OP_C.0,
                Order::RowMajor => cublas::cublasOperation_t::CUBLAS_OP_T.0,
            })
        };
        let epilogue = with_bindings!(major, cublaslt => {
            use cublaslt::cublasLtEpilogue_t as Epilogue;
            match (problem.activation, problem.bias) {
                (None, None) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT.0,
                (None, Some(_)) => Epilogue::CUBLASLT_EPILOGUE_BIAS.0,
                (Some(Activation::Relu), None) => Epilogue::CUBLASLT_EPILOGUE_RELU.0,
                (Some(Activation::Relu), Some(_)) => Epilogue::CUBLASLT_EPILOGUE_RELU_BIAS.0,
                (Some(Activation::GeluTanh), None) => Epilogue::CUBLASLT_EPILOGUE_GELU.0,
                (Some(Activation::GeluTanh), Some(_)) => Epilogue::CUBLASLT_EPILOGUE_GELU_BIAS.0,
            }
        });
        let operation = self.operation;
        set!(major, operation operation, CUBLASLT_MATMUL_DESC_TRANSA = transposition(problem.left))?;
        set!(major, operation operation, CUBLASLT_MATMUL_DESC_TRANSB = transposition(problem.right))?;
        set!(major, operation operation, CUBLASLT_MATMUL_DESC_EPILOGUE = epilogue)?;
        set!(major, operation operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET = problem.multiprocessors)?;
        if let Some(bias) = problem.bias.filter(|bias| *bias != result) {
            set!(major, operation operation, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE = data_type_of(bias))?;
        }
        // The choice of an algorithm looks at which of these are set, and at their alignment.
        let stand_in = |is_set: bool| if is_set { FULL_ALIGNMENT } else { 0 };
        let scales = problem.has_scale.map(|is_set| ptr::without_provenance(stand_in(is_set)));
        self.point_at(ptr::without_provenance(stand_in(problem.bias.is_some())), scales)
    }

    /// Sets those of the bias's and the scales' addresses that are not null.
    #[inline]
    fn point_at(&self, bias: *const u8, [left, right, result]: [*const f32; 3]) -> Result<()> {
        let Self { major, operation, .. } = *self;
        if !bias.is_null() {
            set!(major, operation operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER = bias)?;
        }
        if !left.is_null() {
            set!(major, operation operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER = left)?;
        }
        if !right.is_null() {
            set!(major, operation operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER = right)?;
        }
        if !result.is_null() {
            set!(major, operation operation, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER = result)?;
        }
        Ok(())
    }

    fn describe_layouts(&mut self, problem: &Problem) -> Result<()> {
        let Problem { batches, rows, columns, terms, left, right, result, .. } = *problem;
        // C cannot be fp8. Beta is then 0, so it is never read.
        let read = if self.lacks_c { ElementType::BF16 } else { result.element };
        let operands = [
            (left, [rows, terms]),
            (right, [terms, columns]),
            (Storage { element: read, ..result }, [rows, columns]),
            (result, [rows, columns]),
        ];
        for (layout, (storage, mut shape)) in self.layouts.iter_mut().zip(operands) {
            if storage.order == Order::RowMajor {
                shape.reverse();
            }
            // SAFETY: the layout is all that it writes.
            check(unsafe {
                library_call!(
                    self.major,
                    cublaslt::cublasLtMatrixLayoutCreate(
                        layout.out(),
                        cublaslt::cudaDataType(data_type_of(storage.element) as _),
                        shape[0] as u64,
                        shape[1] as u64,
                        storage.leading_dimension.into(),
                    )
                )
            })?;
            let stride = storage.batch_stride as i64;
            set!(self.major, layout layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = batches as i32)?;
            set!(self.major, layout layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = stride)?;
        }
        Ok(())
    }

    /// Takes cuBLASLt's first choice, and says whether it has one.
    fn choose_algorithm(&mut self, problem: &Problem, preference: RawHandle) -> Result<bool> {
        let (major, Problem { left, right, result, .. }) = (self.major, problem);
        set!(major, preference preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = MOST_WORKSPACE_BYTES)?;
        set!(major, preference preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = left.alignment)?;
        set!(major, preference preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = right.alignment)?;
        set!(major, preference preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = result.alignment)?;
        set!(major, preference preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = result.alignment)?;
        if scalar_type_of(result.element) != result.element {
            // The other schemes of split-K round each partial sum to the result's type.
            let scheme = with_bindings!(major, cublaslt => {
                cublaslt::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE.0
            });
            set!(major, preference preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = scheme)?;
        }
        let ([a, b, c, d], mut count) = (self.layouts, 0);
        with_bindings!(major, cublaslt => {
            let mut choice = cublaslt::cublasLtMatmulHeuristicResult_t::default();
            // SAFETY: the descriptors are alive, and there is room for the one result that is asked for.
            check(unsafe {
                library_call!(major, cublaslt::cublasLtMatmulAlgoGetHeuristic(
                    self.handle.cast(), self.operation.cast(), a.cast(), b.cast(), c.cast(), d.cast(),
                    preference.cast(), 1, (&raw mut choice).cast(), &mut count,
                ))
            })?;
            (self.algorithm, self.workspace_bytes) = (choice.algo.data, choice.workspaceSize);
        });
        Ok(count > 0)
    }

    /// # Safety
    ///
    /// The pointers must be to operands as the plan's problem describes them, and to a workspace of
    /// its size, which the stream's work may use. The coefficients must be of the result's type.
    #[inline]
    pub(super) unsafe fn enqueue(
        &self,
        stream: *mut c_void,
        pointers: &Pointers,
        alpha: &RawCoefficient,
        beta: &RawCoefficient,
    ) -> Result<()> {
        let Pointers { left, right, result, bias, scales, workspace } = *pointers;
        self.point_at(bias, scales)?;
        let [a, b, c, d] = self.layouts;
        let (read, c) = if self.lacks_c { (ptr::null(), c) } else { (result.cast_const(), d) };
        // SAFETY: the caller's contract. The descriptors and coefficients are read before it returns.
        check(unsafe {
            library_call!(
                self.major,
                cublaslt::cublasLtMatmul(
                    self.handle.cast(),
                    self.operation.cast(),
                    alpha.as_ptr(),
                    left.cast(),
                    a.cast(),
                    right.cast(),
                    b.cast(),
                    beta.as_ptr(),
                    read.cast(),
                    c.cast(),
                    result.cast(),
                    d.cast(),
                    self.algorithm.as_ptr().cast(),
                    workspace,
                    self.workspace_bytes,
                    stream.cast(),
                )
            )
        })
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        let is_made = |descriptor: &RawHandle| !descriptor.cast::<c_void>().is_null();
        for layout in self.layouts.into_iter().filter(is_made) {
            // SAFETY: it is host memory that only this plan has, and queued work does not use.
            _ = unsafe {
                library_call!(self.major, cublaslt::cublasLtMatrixLayoutDestroy(layout.cast()))
            };
        }
        if is_made(&self.operation) {
            // SAFETY: as above.
            _ = unsafe {
                library_call!(
                    self.major,
                    cublaslt::cublasLtMatmulDescDestroy(self.operation.cast())
                )
            };
        }
    }
}
