//! The structs of DLPack 1, and its codes for element types.

use std::ffi::c_void;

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

/// `DLDataType`. It is `pub` only for the sealed trait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DataType {
    pub(crate) code: u8,
    pub(crate) bits: u8,
    lanes: u16,
}

/// The element types that DLPack has a code for: the integers and floats, and with the feature
/// `half`, `f16` and `bf16`.
pub trait TensorElement: bytemuck::Pod + Sealed {}

pub trait Sealed {
    const DATA_TYPE: DataType;
}

macro_rules! elements {
    ($code:literal: $($ty:ty),*) => {$(
        impl TensorElement for $ty {}

        impl Sealed for $ty {
            const DATA_TYPE: DataType = DataType { code: $code, bits: 8 * size_of::<$ty>() as u8, lanes: 1 };
        }
    )*};
}

elements!(0: i8, i16, i32, i64);
elements!(1: u8, u16, u32, u64);
elements!(2: f32, f64);
#[cfg(feature = "half")]
elements!(2: half::f16);
#[cfg(feature = "half")]
elements!(4: half::bf16);
