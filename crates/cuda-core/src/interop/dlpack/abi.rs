//! The structs of DLPack 1.

use std::ffi::c_void;

use crate::base::element::DataType;

pub(super) const MAJOR: u32 = 1;
pub(super) const CUDA_DEVICE: i32 = 2;
pub(super) const READ_ONLY: u64 = 1;

/// `DLManagedTensorVersioned`, with its `DLTensor` spelled out.
#[repr(C)]
pub(super) struct Managed {
    pub(super) version: [u32; 2],
    pub(super) context: *mut c_void,
    pub(super) deleter: Option<unsafe extern "C" fn(*mut Managed)>,
    pub(super) flags: u64,
    pub(super) data: u64,
    pub(super) device_type: i32,
    pub(super) device_id: i32,
    pub(super) dimensions: i32,
    pub(super) element: DataType,
    pub(super) shape: *const i64,
    /// In elements. Null means row-major with no gaps.
    pub(super) strides: *const i64,
    pub(super) byte_offset: u64,
}
