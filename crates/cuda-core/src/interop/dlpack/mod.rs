//! Passing tensors to and from other frameworks, with no copy.

mod abi;

use std::any::type_name;
use std::ffi::c_void;
use std::ptr::NonNull;

use self::abi::Managed;
use crate::base::element::TensorElement;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::ffi::driver::Handle;
use crate::memory::Buffer;
use crate::stream::Stream;

/// A buffer with a shape and strides, which DLPack carries to and from PyTorch, JAX and CuPy.
///
/// The pointers here are to DLPack 1's `DLManagedTensorVersioned`, which in Python is the content
/// of a capsule named `dltensor_versioned`.
#[derive(Debug)]
pub struct Tensor<T> {
    buffer: Buffer<T>,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

fn packed_strides(shape: &[usize]) -> Vec<usize> {
    let stride = |axis: usize| {
        shape[axis + 1..].iter().fold(1, |stride: usize, size| stride.saturating_mul(*size))
    };
    (0..shape.len()).map(stride).collect()
}

/// How many elements lie from a tensor's first to its last.
fn extent(shape: &[usize], strides: &[usize]) -> Result<usize> {
    let fits = |numbers: &[usize]| numbers.iter().all(|number| i64::try_from(*number).is_ok());
    let mut axes = shape.iter().zip(strides);
    let extent = match shape.contains(&0) {
        true => Some(0),
        false => axes.try_fold(1_usize, |extent, (size, stride)| {
            extent.checked_add((size - 1).checked_mul(*stride)?)
        }),
    };
    let is_valid = shape.len() == strides.len()
        && i32::try_from(shape.len()).is_ok()
        && fits(shape)
        && fits(strides);
    extent.filter(|_| is_valid).ok_or_else(|| {
        Error::invalid(format!("no tensor has the shape {shape:?} and the strides {strides:?}"))
    })
}

impl<T: TensorElement> Tensor<T> {
    /// A row-major tensor with no gaps.
    pub fn new(buffer: Buffer<T>, shape: &[usize]) -> Result<Self> {
        Self::with_strides(buffer, shape, &packed_strides(shape))
    }

    /// A tensor whose strides count elements.
    pub fn with_strides(buffer: Buffer<T>, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let (needed, len) = (extent(shape, strides)?, buffer.len());
        if needed > len {
            return Err(Error::invalid(format!(
                "the tensor spans {needed} elements, but the buffer has {len}"
            )));
        }
        Ok(Self { buffer, shape: shape.to_vec(), strides: strides.to_vec() })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements between neighbours on each axis.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The memory from its first element on, including any gaps that its strides leave.
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// The same, for writing.
    pub fn view_mut(&mut self) -> crate::memory::ViewMut<'_, T> {
        self.buffer.view_mut()
    }

    /// Its buffer, which for an imported tensor keeps the producer's memory alive.
    pub fn into_buffer(self) -> Buffer<T> {
        self.buffer
    }

    /// Hands it to a consumer that will use it on `stream`, and that must call its deleter.
    ///
    /// `stream` is the `CUstream` that `__dlpack__` was given, where 1 is the legacy default stream.
    /// With 2 or -1, the host waits in its place: here for the tensor, and in the deleter for the device.
    ///
    /// # Safety
    ///
    /// The stream must be a default one, or one of this device that lives until the deleter is
    /// called. By then every use of the tensor must be in it, or finished. A graph that holds the
    /// buffer is not ordered with those uses, so no replay may conflict with them.
    pub unsafe fn into_dlpack(mut self, stream: *mut c_void) -> Result<NonNull<c_void>> {
        let home = self.buffer.allocation.home().clone();
        let hand_over = |_| {
            if is_nameable(stream) {
                // SAFETY: the caller vouches for the stream.
                unsafe { home.hold_back_raw(stream) }
            } else {
                home.synchronize()
            }
        };
        home.lend((&mut self.buffer,), hand_over)??;
        let numbers: Vec<_> =
            self.shape.iter().chain(&self.strides).map(|number| *number as i64).collect();
        let managed = Managed {
            version: [abi::MAJOR, 0],
            context: std::ptr::null_mut(),
            deleter: Some(delete::<T>),
            flags: 0,
            data: self.buffer.address(),
            device_type: abi::CUDA_DEVICE,
            device_id: home.device().0.raw,
            dimensions: self.shape.len() as i32,
            element: T::DATA_TYPE,
            shape: numbers.as_ptr(),
            strides: numbers.as_ptr().wrapping_add(self.shape.len()),
            byte_offset: 0,
        };
        let exported =
            Exported { managed, _numbers: numbers, buffer: self.buffer, consumer: stream };
        Ok(NonNull::from(Box::leak(Box::new(exported))).cast())
    }

    /// Takes a tensor from a producer that was told to make it ready on `stream`.
    ///
    /// On success its deleter is called once the buffer is dropped and idle. On an error the tensor
    /// is still the caller's. Read-only tensors and negative strides are `Unsupported`.
    ///
    /// # Safety
    ///
    /// It must be a valid tensor, whose producer got [`Stream::as_raw`]. From now on nothing else may
    /// use the memory from its first element to its last, including any gaps that its strides leave.
    pub unsafe fn from_dlpack(tensor: NonNull<c_void>, stream: &Stream) -> Result<Self> {
        let unsupported = |what: &str, advice| {
            Error::new(ErrorKind::Unsupported, format!("the tensor {what}")).advise(advice)
        };
        // SAFETY: every version starts with its number.
        let major = unsafe { tensor.cast::<u32>().read() };
        if major != abi::MAJOR {
            return Err(unsupported(
                &format!("is of DLPack {major}"),
                "ask the producer for max_version (1, 0)",
            ));
        }
        // SAFETY: the caller vouches for it, and this is its version's layout.
        let managed = unsafe { tensor.cast::<Managed>().as_ref() };
        let (kind, id, device) = (managed.device_type, managed.device_id, stream.device());
        if (kind, id) != (abi::CUDA_DEVICE, device.0.raw) {
            let message = format!(
                "the tensor is on device {id} of DLPack's type {kind}, but the stream is on CUDA's {device:?}"
            );
            return Err(Error::invalid(message));
        }
        if managed.element != T::DATA_TYPE {
            return Err(Error::invalid(format!(
                "the tensor holds {:?}, which is not {}",
                managed.element,
                type_name::<T>()
            )));
        }
        if managed.flags & abi::READ_ONLY != 0 {
            return Err(unsupported("is read-only", "ask the producer for a copy"));
        }
        let read = |numbers: *const i64| {
            // SAFETY: the shape, and the strides if there are any, have a number for each dimension.
            let number = |axis: usize| usize::try_from(unsafe { *numbers.add(axis) });
            let all: Result<Vec<_>, _> =
                (0..managed.dimensions.max(0) as usize).map(number).collect();
            all.map_err(|_| unsupported("has a negative size or stride", "make it contiguous"))
        };
        let shape = read(managed.shape)?;
        let strides =
            if managed.strides.is_null() { packed_strides(&shape) } else { read(managed.strides)? };
        let (address, len) =
            (managed.data.wrapping_add(managed.byte_offset), extent(&shape, &strides)?);
        // What `from_raw` would refuse is refused first, since it would drop the owner.
        crate::memory::Span::<u8>::new(address, crate::memory::Span::<T>::size_of(len)?)
            .cast::<T>()?;
        // SAFETY: the caller vouches for the memory, which lives until the deleter is called.
        let buffer = unsafe {
            Buffer::from_raw(stream, address, len, Imported(Handle(tensor.as_ptr().cast())))
        }?;
        Ok(Self { buffer, shape, strides })
    }
}

/// Whether a consumer's stream means the same on every thread. 2 is each thread's own, and -1 none.
fn is_nameable(stream: *mut c_void) -> bool {
    !matches!(stream.addr() as isize, 2 | -1)
}

#[repr(C)]
struct Exported<T> {
    managed: Managed,
    _numbers: Vec<i64>,
    buffer: Buffer<T>,
    consumer: *mut c_void,
}

/// # Safety
///
/// `managed` must be from `into_dlpack`, with this `T`, and not deleted before.
unsafe extern "C" fn delete<T: TensorElement>(managed: *mut Managed) {
    // SAFETY: it is the first field of the box that was leaked.
    let Exported { mut buffer, consumer, .. } =
        *unsafe { Box::from_raw(managed.cast::<Exported<T>>()) };
    let home = buffer.allocation.home().clone();
    let take_back = |_| {
        if is_nameable(consumer) {
            // SAFETY: the stream lives until now, by the contract of `into_dlpack`.
            unsafe { home.join_raw(consumer) }
        } else {
            home.device().synchronize()
        }
    };
    let ordered = home.lend((&mut buffer,), take_back);
    if let Err(error) = ordered.and_then(|waited| waited) {
        std::mem::forget(buffer);
        log_failure("free an exported tensor", Err(error));
    }
}

struct Imported(Handle<Managed>);

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours to delete, once, and DLPack allows that on any thread.
        unsafe { (*self.0.0).deleter.inspect(|deleter| deleter(self.0.0)) };
    }
}
