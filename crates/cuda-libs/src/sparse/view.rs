//! A sparse matrix as a factor of a product.

use std::fmt;
use std::marker::PhantomData;

use super::storage::Storage;

/// A borrowed [`Csr`](super::Csr) or [`Coo`](super::Coo), or its transpose or adjoint.
///
/// Products take `impl Into<SparseView>`, so a reference to a matrix will do.
#[derive(Clone, Copy)]
pub struct SparseView<'a, T> {
    pub(super) factor: Factor<'a>,
    element: PhantomData<T>,
}

/// The numbers are those of `cusparseOperation_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Plain = 0,
    Transpose = 1,
    Adjoint = 2,
}

#[derive(Clone, Copy)]
pub(super) struct Factor<'a> {
    pub(super) storage: &'a Storage,
    pub(super) operation: Operation,
}

impl<'a, T> SparseView<'a, T> {
    #[inline]
    pub(super) fn new(storage: &'a Storage, operation: Operation) -> Self {
        // cuSPARSE refuses the adjoint of a real matrix.
        let is_real_adjoint =
            operation == Operation::Adjoint && !storage.header.value_type.is_complex;
        let operation = if is_real_adjoint { Operation::Transpose } else { operation };
        Self { factor: Factor { storage, operation }, element: PhantomData }
    }

    /// Its rows and columns, after any transposition.
    pub fn shape(&self) -> [usize; 2] {
        self.factor.shape()
    }
}

impl Factor<'_> {
    #[inline]
    pub(super) fn shape(&self) -> [usize; 2] {
        let [rows, columns] = self.storage.header.shape;
        if self.operation == Operation::Plain { [rows, columns] } else { [columns, rows] }
    }

    /// What cuSPARSE chooses its kernels by, for `first_use::run`. Sizes count by their magnitude.
    #[inline]
    pub(super) fn kind(&self) -> u64 {
        let header = &self.storage.header;
        let magnitude = |size: usize| size.leading_zeros() as u8;
        let [rows, columns] = header.shape.map(magnitude);
        let (format, operation) = (header.format as u8, self.operation as u8);
        let types = (header.index_type as u8, header.value_type.code() as u8);
        let entries = magnitude(header.entries);
        u64::from_le_bytes([rows, columns, entries, format, operation, types.0, types.1, 0])
    }
}

impl<T> fmt::Debug for SparseView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SparseView")
            .field("shape", &self.shape())
            .field("operation", &self.factor.operation)
            .finish_non_exhaustive()
    }
}
