//! cuSPARSE's analysis of a triangular matrix, and the solves that use it.

use std::ffi::c_void;

use cuda_core::ext::{self, Destroy, DestroyCost, Major, Object, Workspace};
use cuda_core::{Result, Stream, View, ViewMut};

use super::dense::Lines;
use super::descriptors::{MatrixDescriptor, SparseDescriptor, VectorDescriptor};
use super::element::ValueType;
use super::library::{Handle, call};
use super::storage::refuse_capture;
use super::view::{Factor, Operation};
use crate::common::first_use;
use crate::common::library::RawHandle;
use crate::matrix::Triangle;

/// What one matrix needs to be solved with right-hand sides of one layout.
pub(super) struct Analysis {
    /// Those of the right-hand sides and of the solutions.
    pub(super) lines: [Lines; 2],
    state: Object<State>,
    /// It holds the analysis, and each solve writes to it.
    workspace: Workspace,
}

struct State {
    major: Major,
    /// A `cusparseSpSVDescr_t` for vectors, and a `cusparseSpSMDescr_t` for matrices.
    raw: RawHandle,
    a: SparseDescriptor,
    sides: Sides,
    operation: Operation,
    value_type: ValueType,
}

/// The right-hand side and the solution.
enum Sides {
    Vectors([VectorDescriptor; 2]),
    Matrices([MatrixDescriptor; 2]),
}

/// Calls the first function for vectors and the second for matrices.
macro_rules! solver {
    ($vector:ident | $matrix:ident, $handle:expr, $state:expr $(, $last:expr)?) => {{
        let State { major, raw, a, sides, operation, value_type } = $state;
        let one = value_type.scalar([1.0, 0.0]);
        match sides {
            Sides::Vectors([b, x]) => call!(*major, cusparse::$vector(
                $handle.raw.cast(), cusparse::cusparseOperation_t(*operation as u32),
                one.as_ptr(), a.raw.cast(), b.raw.cast(), x.raw.cast(),
                cusparse::cudaDataType_t(value_type.code()),
                cusparse::cusparseSpSVAlg_t::CUSPARSE_SPSV_ALG_DEFAULT, raw.cast() $(, $last)?
            )),
            Sides::Matrices([b, x]) => call!(*major, cusparse::$matrix(
                $handle.raw.cast(), cusparse::cusparseOperation_t(*operation as u32),
                cusparse::cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE,
                one.as_ptr(), a.raw.cast(), b.raw.cast(), x.raw.cast(),
                cusparse::cudaDataType_t(value_type.code()),
                cusparse::cusparseSpSMAlg_t::CUSPARSE_SPSM_ALG_DEFAULT, raw.cast() $(, $last)?
            )),
        }
    }};
}

impl Analysis {
    /// Waits for the stream.
    ///
    /// # Safety
    ///
    /// `a` must be square and have entries. The views must be aligned, and hold lines of its type
    /// and size with as many columns as each other. The stream must not be capturing.
    pub(super) unsafe fn new(
        stream: &Stream,
        a: Factor<'_>,
        (triangle, has_unit_diagonal): (Triangle, bool),
        (b, b_lines): (View<'_, u8>, Lines),
        (mut x, x_lines): (ViewMut<'_, u8>, Lines),
    ) -> Result<Self> {
        let (handle, storage, device) = (Handle::lease(stream)?, a.storage, stream.device());
        let (major, value_type) = (handle.major, storage.header.value_type);
        ext::set_up(device, || {
            let descriptor = SparseDescriptor::of(major, storage)?;
            describe_triangle(major, &descriptor, triangle, has_unit_diagonal)?;
            let vector =
                |address| VectorDescriptor::new(major, b_lines.shape[0], address, value_type);
            let matrix = |lines, address| MatrixDescriptor::new(major, lines, address, value_type);
            let mut raw = RawHandle::NULL;
            let sides = if b_lines.shape[1] == 1 {
                let sides = [vector(b.address())?, vector(x.address())?];
                // SAFETY: it writes the descriptor.
                unsafe { call!(major, cusparse::cusparseSpSV_createDescr(raw.out())) }?;
                Sides::Vectors(sides)
            } else {
                let sides = [matrix(b_lines, b.address())?, matrix(x_lines, x.address())?];
                // SAFETY: it writes the descriptor.
                unsafe { call!(major, cusparse::cusparseSpSM_createDescr(raw.out())) }?;
                Sides::Matrices(sides)
            };
            let state =
                State { major, raw, a: descriptor, sides, operation: a.operation, value_type };
            let (mut state, mut bytes) = (Object::new(device, state)?, 0);
            // SAFETY: it reads only the descriptors.
            unsafe {
                solver!(
                    cusparseSpSV_bufferSize | cusparseSpSM_bufferSize,
                    handle,
                    &*state,
                    &mut bytes
                )
            }?;
            let mut workspace = Workspace::new(stream, bytes.max(1))?;
            let (rows, columns, values) = (&storage.rows, &storage.columns, &storage.values);
            let operands = (&mut state, &mut workspace, rows, columns, values, b, &mut x);
            // SAFETY: the descriptors are of these operands, and the indices are canonical.
            ext::submit(stream, operands, |raw_stream, (state, workspace, ..)| unsafe {
                handle.set_stream(raw_stream)?;
                solver!(cusparseSpSV_analysis | cusparseSpSM_analysis, handle, state, workspace)
            })?;
            // Solves follow indices in the analysis, and the allocation could have begun a capture.
            refuse_capture(stream, "a triangular matrix cannot be analysed")?;
            Ok(Self { lines: [b_lines, x_lines], state, workspace })
        })
    }

    /// # Safety
    ///
    /// `a` must be the matrix that was analysed, and the views be aligned and hold this one's lines.
    pub(super) unsafe fn solve(
        &mut self,
        stream: &Stream,
        a: Factor<'_>,
        b: View<'_, u8>,
        mut x: ViewMut<'_, u8>,
    ) -> Result<()> {
        let (handle, storage) = (Handle::lease(stream)?, a.storage);
        match &self.state.sides {
            Sides::Vectors([from, to]) => from.point_at(b.address()).and(to.point_at(x.address())),
            Sides::Matrices([from, to]) => from.point_at(b.address()).and(to.point_at(x.address())),
        }?;
        first_use::run(stream.device(), ("SpSV", a.kind(), self.lines[0].shape[1]), || {
            let (rows, columns, values) = (&storage.rows, &storage.columns, &storage.values);
            let operands = (&mut self.state, &mut self.workspace, rows, columns, values, b, &mut x);
            // SAFETY: the descriptors are of these operands, and the indices are canonical.
            ext::submit(stream, operands, |raw_stream, (state, ..)| unsafe {
                handle.set_stream(raw_stream)?;
                solver!(cusparseSpSV_solve | cusparseSpSM_solve, handle, state)
            })
        })
    }
}

fn describe_triangle(
    major: Major,
    a: &SparseDescriptor,
    triangle: Triangle,
    has_unit_diagonal: bool,
) -> Result<()> {
    // `CUSPARSE_SPMAT_FILL_MODE` and `CUSPARSE_SPMAT_DIAG_TYPE`, each an enum of two values.
    for (attribute, is_second) in [(0, triangle == Triangle::Upper), (1, has_unit_diagonal)] {
        let mut value = u32::from(is_second);
        let value: *mut c_void = (&raw mut value).cast();
        // SAFETY: it reads the value, and changes only the descriptor.
        #[rustfmt::skip]
        let outcome = unsafe {
            call!(major, cusparse::cusparseSpMatSetAttribute(
                a.raw.cast(), cusparse::cusparseSpMatAttribute_t(attribute), value, size_of::<u32>(),
            ))
        };
        outcome?;
    }
    Ok(())
}

impl Destroy for State {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        let (major, raw) = (self.major, self.raw);
        // SAFETY: the caller's contract.
        unsafe {
            match self.sides {
                Sides::Vectors(_) => call!(major, cusparse::cusparseSpSV_destroyDescr(raw.cast())),
                Sides::Matrices(_) => call!(major, cusparse::cusparseSpSM_destroyDescr(raw.cast())),
            }
        }
    }
}
