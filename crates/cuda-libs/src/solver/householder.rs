//! cuSOLVER's routines that apply the reflections of a QR factorization. They have a function for each
//! element type, and 32-bit sizes.

use cuda_core::Result;
use cuda_core::ext::{OperandList, library_call};

use super::library::{Handle, Solver};
use super::operand::Dense;
use super::routines::Operation;
use crate::common::narrow;

/// Calls the one of four functions that is for an `ElementType`.
macro_rules! typed_call {
    ($major:expr, $element:expr, $bindings:ident::{$f32:ident, $f64:ident, $c32:ident, $c64:ident} $arguments:tt) => {
        match ($element.is_complex, $element.is_double) {
            (false, false) => library_call!($major, $bindings::$f32 $arguments),
            (false, true) => library_call!($major, $bindings::$f64 $arguments),
            (true, false) => library_call!($major, $bindings::$c32 $arguments),
            (true, true) => library_call!($major, $bindings::$c64 $arguments),
        }
    };
}

/// Checks that these routines can index a matrix.
pub(super) fn check_size(name: &str, [rows, columns]: [usize; 2]) -> Result<()> {
    if i32::try_from(rows.saturating_mul(columns)).is_ok() {
        return Ok(());
    }
    narrow::<i32>(&format!("the number of elements of {name}"), rows.saturating_mul(columns))
        .map(drop)
}

impl Solver<'_> {
    /// Multiplies `c` in place from the left by Q, or by its conjugate transpose.
    ///
    /// # Safety
    ///
    /// The reflections and scales must be from `geqrf`, and `c` have as many rows. All must have passed
    /// [`check_size`], and not be empty.
    pub(super) unsafe fn ormqr(
        &mut self,
        reflections: &Dense,
        scales: &Dense,
        operation: Operation,
        c: &mut Dense,
    ) -> Result<()> {
        let (Handle { major, raw, .. }, element) = (self.handle(), c.element);
        let [m, n, k] = [c.rows, c.columns, scales.rows].map(|size| size as i32);
        // Despite its `const` parameter, ormqr is not promised to leave the reflections alone: LAPACK's
        // overwrites their diagonal and restores it. Other streams may be reading them meanwhile.
        let mut reflections = self.stream.duplicate(reflections.bytes.view())?;
        let (mut info, mut used) = (self.stream.alloc::<i32>(1)?, OperandList::new());
        let (a, tau) = (used.push(&mut reflections), used.push(&scales.bytes));
        let (c, info) = (used.push(&mut c.bytes), used.push(&mut info));
        macro_rules! with_sides {
            ($bindings:ident::$functions:tt($($last:expr),*)) => {
                typed_call!(major, element, $bindings::$functions(
                    raw.cast(),
                    $bindings::cublasSideMode_t::CUBLAS_SIDE_LEFT,
                    match operation {
                        Operation::Plain => $bindings::cublasOperation_t::CUBLAS_OP_N,
                        Operation::Adjoint if element.is_complex => $bindings::cublasOperation_t::CUBLAS_OP_C,
                        Operation::Adjoint => $bindings::cublasOperation_t::CUBLAS_OP_T,
                    },
                    m, n, k, a.cast(), m, tau.cast(), c.cast(), m, $($last),*
                ))
            };
        }
        let mut len = 0;
        // SAFETY: by this function's contract. The scratch memory has the `len` elements that were asked for.
        unsafe {
            let mut size = self.scratch_size(|_| {
                with_sides!(cusolver::{
                cusolverDnSormqr_bufferSize, cusolverDnDormqr_bufferSize,
                cusolverDnCunmqr_bufferSize, cusolverDnZunmqr_bufferSize
            }(&mut len))
            })?;
            size.device_bytes = (len as usize).saturating_mul(element.bytes());
            self.queue(("ormqr", element, m, n, k, operation), used, size, |scratch| {
                with_sides!(cusolver::{
                cusolverDnSormqr, cusolverDnDormqr, cusolverDnCunmqr, cusolverDnZunmqr
            }(scratch.device.cast(), len, info))
            })
        }
    }

    /// Overwrites `q`, whose first columns are reflections, with as many columns of Q as it has.
    ///
    /// # Safety
    ///
    /// `q` must have at least a column for each scale and no more columns than rows. It must have passed
    /// [`check_size`], and there must be a scale.
    pub(super) unsafe fn orgqr(&mut self, q: &mut Dense, scales: &Dense) -> Result<()> {
        let (Handle { major, raw, .. }, element) = (self.handle(), q.element);
        let [m, n, k] = [q.rows, q.columns, scales.rows].map(|size| size as i32);
        let (mut info, mut used) = (self.stream.alloc::<i32>(1)?, OperandList::new());
        let (a, tau, info) =
            (used.push(&mut q.bytes), used.push(&scales.bytes), used.push(&mut info));
        let mut len = 0;
        // SAFETY: by this function's contract. The scratch memory has the `len` elements that were asked for.
        unsafe {
            let mut size = self.scratch_size(|_| {
                typed_call!(major, element, cusolver::{
                cusolverDnSorgqr_bufferSize, cusolverDnDorgqr_bufferSize,
                cusolverDnCungqr_bufferSize, cusolverDnZungqr_bufferSize
            }(raw.cast(), m, n, k, a.cast(), m, tau.cast(), &mut len))
            })?;
            size.device_bytes = (len as usize).saturating_mul(element.bytes());
            self.queue(("orgqr", element, m, n, k), used, size, |scratch| {
                typed_call!(major, element, cusolver::{
                cusolverDnSorgqr, cusolverDnDorgqr, cusolverDnCungqr, cusolverDnZungqr
            }(raw.cast(), m, n, k, a.cast(), m, tau.cast(), scratch.device.cast(), len, info))
            })
        }
    }
}
