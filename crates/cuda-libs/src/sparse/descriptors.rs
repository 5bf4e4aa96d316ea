//! cuSPARSE's descriptors of operands.
//!
//! A descriptor is only a note of sizes and addresses on the host, so making one is safe, and it may be
//! destroyed while work that it described is queued. The call that uses it must name the buffers.

use std::ffi::c_void;

use cuda_core::Result;
use cuda_core::ext::Major;

use super::dense::Lines;
use super::element::{IndexType, ValueType};
use super::library::call;
use super::storage::{Format, Header, Storage};
use crate::common::library::RawHandle;
use crate::matrix::Order;

macro_rules! descriptors {
    ($($name:ident: $destroy:ident),*) => {$(
        pub(super) struct $name {
            major: Major,
            pub(super) raw: RawHandle,
        }

        impl $name {
            /// `create` gets the place for the descriptor.
            #[inline]
            fn create(major: Major, create: impl FnOnce(&mut RawHandle) -> Result<()>) -> Result<Self> {
                let mut raw = RawHandle::NULL;
                create(&mut raw)?;
                Ok(Self { major, raw })
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this owns the descriptor. It fails only for one that is null.
                let _ = unsafe { call!(self.major, cusparse::$destroy(self.raw.cast())) };
            }
        }
    )*};
}

descriptors! {
    SparseDescriptor: cusparseDestroySpMat,
    VectorDescriptor: cusparseDestroyDnVec,
    MatrixDescriptor: cusparseDestroyDnMat,
    ProductDescriptor: cusparseSpGEMM_destroyDescr
}

impl SparseDescriptor {
    pub(super) fn of(major: Major, a: &Storage) -> Result<Self> {
        Self::new(major, &a.header, [a.rows.address(), a.columns.address(), a.values.address()])
    }

    /// `arrays` are the addresses of the rows, columns and values.
    pub(super) fn new(major: Major, header: &Header, arrays: [u64; 3]) -> Result<Self> {
        let [height, width] = header.shape.map(|size| size as i64);
        let [rows, columns, values] = arrays.map(|address| address as *mut c_void);
        let (entries, value_type) = (header.entries as i64, header.value_type.code());
        // `CUSPARSE_INDEX_32I` and `CUSPARSE_INDEX_64I`.
        let index_type = match header.index_type {
            IndexType::I32 => 2,
            IndexType::I64 => 3,
        };
        // SAFETY: each only writes the descriptor.
        #[rustfmt::skip]
        let create = |raw: &mut RawHandle| unsafe {
            match header.format {
                Format::Csr => call!(major, cusparse::cusparseCreateCsr(
                    raw.out(), height, width, entries, rows, columns, values,
                    cusparse::cusparseIndexType_t(index_type), cusparse::cusparseIndexType_t(index_type),
                    cusparse::cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO,
                    cusparse::cudaDataType_t(value_type),
                )),
                Format::Coo => call!(major, cusparse::cusparseCreateCoo(
                    raw.out(), height, width, entries, rows, columns, values,
                    cusparse::cusparseIndexType_t(index_type),
                    cusparse::cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO,
                    cusparse::cudaDataType_t(value_type),
                )),
            }
        };
        Self::create(major, create)
    }
}

impl VectorDescriptor {
    pub(super) fn new(
        major: Major,
        len: usize,
        address: u64,
        value_type: ValueType,
    ) -> Result<Self> {
        // SAFETY: it only writes the descriptor.
        #[rustfmt::skip]
        let create = |raw: &mut RawHandle| unsafe {
            call!(major, cusparse::cusparseCreateDnVec(
                raw.out(), len as i64, address as *mut c_void, cusparse::cudaDataType_t(value_type.code()),
            ))
        };
        Self::create(major, create)
    }

    #[inline]
    pub(super) fn point_at(&self, address: u64) -> Result<()> {
        // SAFETY: it only changes the descriptor, whose owner one call has to itself.
        unsafe {
            call!(self.major, cusparse::cusparseDnVecSetValues(self.raw.cast(), address as _))
        }
    }
}

impl MatrixDescriptor {
    pub(super) fn new(
        major: Major,
        lines: Lines,
        address: u64,
        value_type: ValueType,
    ) -> Result<Self> {
        let [rows, columns] = lines.shape.map(|size| size as i64);
        // SAFETY: it only writes the descriptor.
        #[rustfmt::skip]
        let create = |raw: &mut RawHandle| unsafe {
            call!(major, cusparse::cusparseCreateDnMat(
                raw.out(), rows, columns, lines.leading_dimension as i64, address as *mut c_void,
                cusparse::cudaDataType_t(value_type.code()),
                match lines.order {
                    Order::RowMajor => cusparse::cusparseOrder_t::CUSPARSE_ORDER_ROW,
                    Order::ColumnMajor => cusparse::cusparseOrder_t::CUSPARSE_ORDER_COL,
                },
            ))
        };
        Self::create(major, create)
    }

    pub(super) fn point_at(&self, address: u64) -> Result<()> {
        // SAFETY: it only changes the descriptor, whose owner one call has to itself.
        unsafe {
            call!(self.major, cusparse::cusparseDnMatSetValues(self.raw.cast(), address as _))
        }
    }
}

impl ProductDescriptor {
    pub(super) fn new(major: Major) -> Result<Self> {
        // SAFETY: it only writes the descriptor.
        Self::create(major, |raw| unsafe {
            call!(major, cusparse::cusparseSpGEMM_createDescr(raw.out()))
        })
    }
}
