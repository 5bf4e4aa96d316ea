//! A library that Python loads, which takes a tensor from PyTorch and gives it back changed.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::LazyLock;

use cuda_core::{Device, Stream, Tensor};

static STREAM: LazyLock<Stream> = LazyLock::new(|| Device::new(0).unwrap().stream().unwrap());

/// The stream that the producer must make its tensor ready on.
#[unsafe(no_mangle)]
extern "C" fn stream() -> *mut c_void {
    STREAM.as_raw()
}

/// Takes the transpose of `[[0, 1, 2], [3, 4, 5]]`, sets its last element to -1, and returns it
/// untransposed, in the same memory.
///
/// # Safety
///
/// As for `Tensor::from_dlpack` and `Tensor::into_dlpack`.
#[unsafe(no_mangle)]
unsafe extern "C" fn change(tensor: NonNull<c_void>, consumer: *mut c_void) -> NonNull<c_void> {
    // SAFETY: by this function's contract.
    let mut tensor = unsafe { Tensor::<f32>::from_dlpack(tensor, &STREAM) }.unwrap();
    assert_eq!((tensor.shape(), tensor.strides()), (&[3, 2][..], &[1, 3][..]));
    assert_eq!(STREAM.download(tensor.buffer()).unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);

    // Some milliseconds of work come first, so that a consumer that did not wait would show.
    let mut delay = STREAM.alloc::<u8>(1 << 30).unwrap();
    (0..100).for_each(|value| STREAM.fill(&mut delay, value).unwrap());
    STREAM.fill(tensor.view_mut().slice(5..).unwrap(), -1.0).unwrap();
    // SAFETY: by this function's contract.
    unsafe { Tensor::new(tensor.into_buffer(), &[2, 3]).unwrap().into_dlpack(consumer) }.unwrap()
}
