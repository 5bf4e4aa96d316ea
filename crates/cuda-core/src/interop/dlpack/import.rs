//! Taking a tensor from a producer.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::slice;

use super::AnyTensor;
use super::abi::{self, DlTensor, ManagedTensor, Unversioned, Versioned};
use super::any::Description;
use super::layout::Layout;
use crate::base::error::{Error, Result};
use crate::ffi::driver::Handle;
use crate::memory::storage::MemoryKind;
use crate::memory::{Allocation, Buffer};
use crate::stream::Stream;

impl AnyTensor {
    /// Takes a `DLManagedTensorVersioned` from a producer that was told to make it ready on `stream`.
    ///
    /// In Python, that is the content of a capsule named `dltensor_versioned`. Its deleter is called
    /// once the tensor is dropped and idle.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the tensor is on another device or in host memory that is not pinned, and
    /// `Unsupported` if it is not of DLPack 1. The tensor is then still the caller's.
    ///
    /// # Safety
    ///
    /// It must be a valid tensor, and the producer's work on it must be in `stream` or finished,
    /// as it is if the producer got [`Stream::as_raw`]. From now on no other code may write the
    /// memory from its lowest address to its highest, including any gaps that its strides leave.
    /// If the tensor is written here, no other code may read that memory either.
    pub unsafe fn from_dlpack(tensor: NonNull<c_void>, stream: &Stream) -> Result<Self> {
        // SAFETY: the caller's contract is the same.
        unsafe { import::<Versioned>(tensor, stream, |_, _| Ok(())) }
    }

    /// Takes DLPack's unversioned `DLManagedTensor`, which is all that JAX exports.
    ///
    /// In Python, that is the content of a capsule named `dltensor`. It cannot mark a tensor as
    /// read-only, so call [`make_read_only`](Self::make_read_only) on one that its producer still
    /// reads. Otherwise this is [`from_dlpack`](Self::from_dlpack), with the same errors.
    ///
    /// # Safety
    ///
    /// As for [`from_dlpack`](Self::from_dlpack).
    pub unsafe fn from_dlpack_unversioned(
        tensor: NonNull<c_void>,
        stream: &Stream,
    ) -> Result<Self> {
        // SAFETY: the caller's contract is the same.
        unsafe { import::<Unversioned>(tensor, stream, |_, _| Ok(())) }
    }
}

/// Takes a tensor if `check` accepts its description and address. On an error it is not deleted.
///
/// # Safety
///
/// As for [`AnyTensor::from_dlpack`], and `managed` must point to an `S`.
pub(super) unsafe fn import<S: ManagedTensor>(
    managed: NonNull<c_void>,
    stream: &Stream,
    check: fn(&Description, u64) -> Result<()>,
) -> Result<AnyTensor> {
    let managed = managed.cast::<S>();
    // SAFETY: the caller vouches for the struct.
    let (tensor, flags) = unsafe { S::read(managed) }?;
    // SAFETY: the caller vouches for the tensor.
    let layout = unsafe { read_layout(&tensor) }?;
    let (address, bytes, origin_bytes) = locate(&tensor, flags, &layout).ok_or_else(|| {
        Error::invalid(format!(
            "no memory holds a tensor of {} with the shape {:?} and the strides {:?} at {:#x}",
            tensor.element_type, layout.shape, layout.strides, tensor.data
        ))
    })?;
    let memory = MemoryKind::of_import(&tensor, address, bytes, stream.device())?;
    let description = Description {
        element_type: tensor.element_type,
        layout,
        memory,
        dlpack_device: (tensor.device_type, tensor.device_id),
        flags,
        origin_bytes,
    };
    check(&description, address)?;
    let owner = Box::new(Imported(Handle(managed.as_ptr())));
    let allocation = Allocation::foreign(stream, address, memory.placement(), owner);
    Ok(AnyTensor { bytes: Buffer::over(allocation, bytes)?, description })
}

/// # Safety
///
/// The tensor's shape and strides must each be null or have a number for each dimension.
unsafe fn read_layout(tensor: &DlTensor) -> Result<Layout> {
    let rank = usize::try_from(tensor.dimensions).ok();
    let Some(rank) = rank.filter(|rank| *rank == 0 || !tensor.shape.is_null()) else {
        let message = format!("the tensor has no shape for its {} axes", tensor.dimensions);
        return Err(Error::invalid(message));
    };
    let read = |numbers: *const i64| {
        // SAFETY: the caller vouches for the length.
        (rank > 0 && !numbers.is_null()).then(|| unsafe { slice::from_raw_parts(numbers, rank) })
    };
    let element_bytes = i64::from(tensor.element_type.bits() / 8);
    let strides: Option<Vec<_>> = read(tensor.strides)
        .map(|strides| strides.iter().map(|stride| restore_sign(*stride, element_bytes)).collect());
    Layout::new(read(tensor.shape).unwrap_or_default(), strides.as_deref())
}

/// Undoes CuPy's way of exporting a negative stride: CuPy 14 divides the stride in bytes by the
/// element's size as an unsigned number, so -3 doubles arrive as 2^61 - 3.
fn restore_sign(stride: i64, element_bytes: i64) -> i64 {
    match u64::try_from(i128::from(stride) * i128::from(element_bytes)).map(u64::cast_signed) {
        Ok(bytes) if bytes < 0 => bytes / element_bytes,
        _ => stride,
    }
}

/// The lowest address that a tensor reaches, its bytes from there on, and how many of those come
/// before the element whose indices are all zero. `None` if they do not fit the address space.
fn locate(tensor: &DlTensor, flags: u64, layout: &Layout) -> Option<(u64, usize, usize)> {
    let element = tensor.element_type;
    let mut bits = usize::from(element.bits()) * usize::from(element.lanes());
    if flags & abi::PADDED != 0 {
        bits = bits.next_multiple_of(8);
    }
    // Elements of less than a byte are packed, so each side of the origin is rounded outwards.
    let bytes_of = |elements: usize| Some(elements.checked_mul(bits)?.div_ceil(8));
    let origin_bytes = bytes_of(layout.origin)?;
    let bytes = origin_bytes + bytes_of(layout.extent - layout.origin)?;
    let address = tensor.data.checked_add(tensor.byte_offset)?.checked_sub(origin_bytes as u64)?;
    address.checked_add(bytes as u64)?;
    Some((address, bytes, origin_bytes))
}

/// Owns a producer's struct, and calls its deleter when dropped.
struct Imported<S: ManagedTensor>(Handle<S>);

impl<S: ManagedTensor> Drop for Imported<S> {
    fn drop(&mut self) {
        let managed = self.0.0;
        // SAFETY: the struct lives until its deleter is called.
        if let Some(deleter) = unsafe { &*managed }.deleter() {
            // SAFETY: the tensor is ours to delete, once, and DLPack allows that on any thread.
            unsafe { deleter(managed) };
        }
    }
}
