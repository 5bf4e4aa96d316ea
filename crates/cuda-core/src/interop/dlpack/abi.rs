//! DLPack's structs and constants.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use crate::base::element::ElementType;
use crate::base::error::{Error, ErrorKind, Result};

/// The version that exports claim. 1.1 added the codes of the 8-bit floats.
const VERSION: [u32; 2] = [1, 1];

// The values of `DLDeviceType`.
pub(super) const CPU: i32 = 1;
pub(super) const CUDA: i32 = 2;
pub(super) const CUDA_HOST: i32 = 3;
pub(super) const CUDA_MANAGED: i32 = 13;

/// `DLPACK_FLAG_BITMASK_READ_ONLY`.
pub(super) const READ_ONLY: u64 = 1;
/// `DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED`: each element takes a whole number of bytes.
pub(super) const PADDED: u64 = 1 << 2;

/// `DLTensor`, with its `DLDevice` spelled out.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct DlTensor {
    pub(super) data: u64,
    pub(super) device_type: i32,
    pub(super) device_id: i32,
    pub(super) dimensions: i32,
    pub(super) element_type: ElementType,
    pub(super) shape: *const i64,
    /// In elements. Null means row-major with no gaps.
    pub(super) strides: *const i64,
    pub(super) byte_offset: u64,
}

type Deleter<S> = unsafe extern "C" fn(*mut S);

/// `DLManagedTensorVersioned`, of DLPack 1.
#[repr(C)]
pub(super) struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<Deleter<Self>>,
    flags: u64,
    tensor: DlTensor,
}

/// `DLManagedTensor`, from before DLPack 1. Nothing in it tells it from [`Versioned`].
#[repr(C)]
pub(super) struct Unversioned {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: Option<Deleter<Self>>,
}

/// Either of the two structs that carry a tensor and its deleter.
pub(super) trait ManagedTensor: Sized + 'static {
    /// Fills the struct in, unless it cannot express the flags.
    fn new(tensor: DlTensor, flags: u64, deleter: Deleter<Self>) -> Result<Self>;

    /// The tensor and its flags.
    ///
    /// # Safety
    ///
    /// `managed` must point to a live struct of this kind, of any version.
    unsafe fn read(managed: NonNull<Self>) -> Result<(DlTensor, u64)>;

    fn deleter(&self) -> Option<Deleter<Self>>;
}

impl ManagedTensor for Versioned {
    fn new(tensor: DlTensor, flags: u64, deleter: Deleter<Self>) -> Result<Self> {
        let deleter = Some(deleter);
        Ok(Self { version: VERSION, context: ptr::null_mut(), deleter, flags, tensor })
    }

    unsafe fn read(managed: NonNull<Self>) -> Result<(DlTensor, u64)> {
        // SAFETY: every version starts with its major number.
        let major = unsafe { managed.cast::<u32>().read() };
        if major != VERSION[0] {
            let message = format!("the tensor is of DLPack {major}");
            return Err(Error::new(ErrorKind::Unsupported, message).with_advice(
                "ask the producer for max_version (1, 1), and take a capsule that is named \
                 `dltensor` with `from_dlpack_unversioned`",
            ));
        }
        // SAFETY: the caller vouches for the struct, and this is its version's layout.
        let managed = unsafe { managed.as_ref() };
        Ok((managed.tensor, managed.flags & (READ_ONLY | PADDED)))
    }

    fn deleter(&self) -> Option<Deleter<Self>> {
        self.deleter
    }
}

impl ManagedTensor for Unversioned {
    fn new(tensor: DlTensor, flags: u64, deleter: Deleter<Self>) -> Result<Self> {
        if flags != 0 {
            let what = if flags & READ_ONLY != 0 { "read-only" } else { "padded" };
            let message = format!("DLPack's unversioned struct cannot mark a tensor as {what}");
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_advice("use `into_dlpack`, or export a copy"));
        }
        Ok(Self { tensor, context: ptr::null_mut(), deleter: Some(deleter) })
    }

    unsafe fn read(managed: NonNull<Self>) -> Result<(DlTensor, u64)> {
        // SAFETY: the caller vouches for the struct.
        Ok((unsafe { managed.as_ref() }.tensor, 0))
    }

    fn deleter(&self) -> Option<Deleter<Self>> {
        self.deleter
    }
}
