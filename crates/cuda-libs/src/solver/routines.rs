//! cuSOLVER's routines that take any element type and 64-bit sizes. No matrix here may be empty.

use cuda_core::ext::{OperandList, library_call};
use cuda_core::{Buffer, Result, ViewMut};

use super::library::{Handle, ScratchSize, Solver};
use super::operand::{Dense, Output};

/// The `cudaDataType` of an `ElementType`, inside `library_call!`.
macro_rules! data_type {
    ($bindings:ident, $element:expr) => {
        match ($element.is_complex, $element.is_double) {
            (false, false) => $bindings::cudaDataType::CUDA_R_32F,
            (false, true) => $bindings::cudaDataType::CUDA_R_64F,
            (true, false) => $bindings::cudaDataType::CUDA_C_32F,
            (true, true) => $bindings::cudaDataType::CUDA_C_64F,
        }
    };
}

/// Asks a routine for its scratch size and queues it, where both calls take the same arguments.
macro_rules! queue_with_scratch {
    (
        $solver:ident, $kind:expr, $used:ident, $info:ident,
        $bindings:ident::{$size:ident, $routine:ident}($($argument:expr),* $(,)?)
    ) => {{
        let Handle { major, raw, params } = $solver.handle();
        let size = $solver.scratch_size(|size| library_call!(
            major,
            $bindings::$size(raw.cast(), params.cast(), $($argument,)* &mut size.device_bytes, &mut size.host_bytes)
        ))?;
        $solver.queue((stringify!($routine), $kind), $used, size, |scratch| library_call!(
            major,
            $bindings::$routine(
                raw.cast(), params.cast(), $($argument,)*
                scratch.device, scratch.size.device_bytes, scratch.host, scratch.size.host_bytes, $info.cast(),
            )
        ))
    }};
}

/// Whether a system is solved with a matrix, or with its conjugate transpose.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Plain,
    Adjoint,
}

/// The factors of a singular value decomposition of `[m, n]`: `u` of `[m, n]` or `[m, m]`, and `vh` of
/// `[n, n]`.
pub(super) struct SingularVectors {
    pub(super) u: Dense,
    pub(super) vh: Dense,
}

impl Solver<'_> {
    /// Overwrites the square `a` with its LU factors, and gives the pivots.
    pub(super) fn getrf(&mut self, a: &mut Dense, info: ViewMut<'_, u32>) -> Result<Buffer<i64>> {
        let (Handle { major, raw, params }, element, n) = (self.handle(), a.element, a.rows as i64);
        let (mut pivots, mut used) = (self.stream.alloc(a.rows)?, OperandList::new());
        let (a, rows, info) = (used.push(&mut a.bytes), used.push(&mut pivots), used.push(info));
        #[rustfmt::skip]
        // SAFETY: a is n by n, there are n pivots, and the scratch memory has the size that was asked for.
        unsafe {
            let size = self.scratch_size(|size| library_call!(major, cusolver::cusolverDnXgetrf_bufferSize(
                raw.cast(), params.cast(), n, n, data_type!(cusolver, element), a.cast(), n,
                data_type!(cusolver, element), &mut size.device_bytes, &mut size.host_bytes,
            )))?;
            self.queue(("getrf", element, n), used, size, |scratch| library_call!(major, cusolver::cusolverDnXgetrf(
                raw.cast(), params.cast(), n, n, data_type!(cusolver, element), a.cast(), n, rows,
                data_type!(cusolver, element), scratch.device, size.device_bytes, scratch.host, size.host_bytes,
                info.cast(),
            )))?;
        };
        Ok(pivots)
    }

    /// Solves in place with LU factors, for the first rows of each of `b`'s columns.
    ///
    /// # Safety
    ///
    /// `b` must be dense, with at least the factors' rows. Pivots must be those that `getrf` gave.
    pub(super) unsafe fn getrs(
        &mut self,
        factors: &Dense,
        pivots: Option<&Buffer<i64>>,
        operation: Operation,
        b: Output<'_>,
    ) -> Result<()> {
        let (Handle { major, raw, params }, element, n) =
            (self.handle(), factors.element, factors.rows as i64);
        let [ldb, count] = b.shape().map(|size| size as i64);
        let kind = ("getrs", element, n, count, ldb, operation, pivots.is_some());
        let (mut info, mut used) = (self.stream.alloc::<i32>(1)?, OperandList::new());
        let (a, pivots, b, info) = (
            used.push(&factors.bytes),
            used.push(pivots),
            used.push(b.bytes),
            used.push(&mut info),
        );
        #[rustfmt::skip]
        // SAFETY: by this function's contract.
        let routine = |_| unsafe { library_call!(major, cusolver::cusolverDnXgetrs(
            raw.cast(), params.cast(),
            match operation {
                Operation::Plain => cusolver::cublasOperation_t::CUBLAS_OP_N,
                Operation::Adjoint if element.is_complex => cusolver::cublasOperation_t::CUBLAS_OP_C,
                Operation::Adjoint => cusolver::cublasOperation_t::CUBLAS_OP_T,
            },
            n, count, data_type!(cusolver, element), a.cast(), n, pivots,
            data_type!(cusolver, element), b.cast(), ldb, info,
        )) };
        self.queue(kind, used, ScratchSize::default(), routine)
    }

    /// Overwrites the lower triangle of the square `a` with its Cholesky factor.
    pub(super) fn potrf(&mut self, a: &mut Dense, info: ViewMut<'_, u32>) -> Result<()> {
        let (element, n, mut used) = (a.element, a.rows as i64, OperandList::new());
        let (a, info) = (used.push(&mut a.bytes), used.push(info));
        // SAFETY: a is n by n.
        unsafe {
            queue_with_scratch!(self, (element, n), used, info,
                cusolver::{cusolverDnXpotrf_bufferSize, cusolverDnXpotrf}(
                cusolver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
                n, data_type!(cusolver, element), a.cast(), n, data_type!(cusolver, element),
            ))
        }
    }

    /// Solves in place with a Cholesky factor.
    ///
    /// # Safety
    ///
    /// `b` must be dense, with the factor's rows.
    pub(super) unsafe fn potrs(&mut self, factor: &Dense, b: Output<'_>) -> Result<()> {
        let (Handle { major, raw, params }, element) = (self.handle(), factor.element);
        let [n, count] = b.shape().map(|size| size as i64);
        let (mut info, mut used) = (self.stream.alloc::<i32>(1)?, OperandList::new());
        let (a, b, info) = (used.push(&factor.bytes), used.push(b.bytes), used.push(&mut info));
        #[rustfmt::skip]
        // SAFETY: by this function's contract.
        let routine = |_| unsafe { library_call!(major, cusolver::cusolverDnXpotrs(
            raw.cast(), params.cast(), cusolver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER, n, count,
            data_type!(cusolver, element), a.cast(), n, data_type!(cusolver, element), b.cast(), n, info,
        )) };
        self.queue(("potrs", element, n, count), used, ScratchSize::default(), routine)
    }

    /// Overwrites `a` with R and the reflections that make up Q, and gives the reflections' scales.
    pub(super) fn geqrf(&mut self, a: &mut Dense, info: ViewMut<'_, u32>) -> Result<Dense> {
        let (element, [m, n]) = (a.element, a.shape().map(|size| size as i64));
        let mut scales = Dense::new(self.stream, element, [a.rows.min(a.columns), 1])?;
        let mut used = OperandList::new();
        let (a, tau, info) =
            (used.push(&mut a.bytes), used.push(&mut scales.bytes), used.push(info));
        // SAFETY: a is m by n, and there is a scale for each reflection.
        unsafe {
            queue_with_scratch!(self, (element, m, n), used, info,
                cusolver::{cusolverDnXgeqrf_bufferSize, cusolverDnXgeqrf}(
                m, n, data_type!(cusolver, element), a.cast(), m,
                data_type!(cusolver, element), tau.cast(), data_type!(cusolver, element),
            ))
        }?;
        Ok(scales)
    }

    /// Gives the eigenvalues of the square `a`, from its lower triangle, which it overwrites, with the
    /// eigenvectors if they are wanted. cuSOLVER waits for the stream.
    pub(super) fn syevd(
        &mut self,
        a: &mut Dense,
        wants_vectors: bool,
        info: ViewMut<'_, u32>,
    ) -> Result<Dense> {
        let (element, real, n) = (a.element, a.element.real(), a.rows as i64);
        let (mut values, mut used) =
            (Dense::new(self.stream, real, [a.rows, 1])?, OperandList::new());
        let (a, w, info) = (used.push(&mut a.bytes), used.push(&mut values.bytes), used.push(info));
        // SAFETY: a is n by n, and there is room for n values.
        unsafe {
            queue_with_scratch!(self, (element, n, wants_vectors), used, info,
                cusolver::{cusolverDnXsyevd_bufferSize, cusolverDnXsyevd}(
                match wants_vectors {
                    true => cusolver::cusolverEigMode_t::CUSOLVER_EIG_MODE_VECTOR,
                    false => cusolver::cusolverEigMode_t::CUSOLVER_EIG_MODE_NOVECTOR,
                },
                cusolver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
                n, data_type!(cusolver, element), a.cast(), n,
                data_type!(cusolver, real), w.cast(), data_type!(cusolver, element),
            ))
        }?;
        Ok(values)
    }

    /// Gives the singular values of `a`, which it overwrites. cuSOLVER waits for the stream.
    ///
    /// # Safety
    ///
    /// `a` must have at least as many rows as columns, and the vectors the shapes that go with it.
    pub(super) unsafe fn gesvd(
        &mut self,
        a: &mut Dense,
        vectors: Option<&mut SingularVectors>,
        info: ViewMut<'_, u32>,
    ) -> Result<Dense> {
        let (element, real, [m, n]) =
            (a.element, a.element.real(), a.shape().map(|size| size as i64));
        let job = match &vectors {
            None => b'N',
            Some(vectors) if vectors.u.columns > a.columns => b'A',
            Some(_) => b'S',
        }
        .cast_signed();
        let (mut values, mut used) =
            (Dense::new(self.stream, real, [a.columns, 1])?, OperandList::new());
        let (u, vh) =
            vectors.map(|SingularVectors { u, vh }| (&mut u.bytes, &mut vh.bytes)).unzip();
        let (a, s, info) = (used.push(&mut a.bytes), used.push(&mut values.bytes), used.push(info));
        let (u, vh) = (used.push(u), used.push(vh));
        // SAFETY: by this function's contract. There is room for n values.
        unsafe {
            queue_with_scratch!(self, (element, m, n, job), used, info,
                cusolver::{cusolverDnXgesvd_bufferSize, cusolverDnXgesvd}(
                job, job, m, n, data_type!(cusolver, element), a.cast(), m, data_type!(cusolver, real), s.cast(),
                data_type!(cusolver, element), u.cast(), m, data_type!(cusolver, element), vh.cast(), n,
                data_type!(cusolver, element),
            ))
        }?;
        Ok(values)
    }
}
