//! A library that Python loads, which takes a tensor of any type by DLPack and gives it back changed.
//!
//! `tests/dlpack.py` drives it with PyTorch, CuPy and JAX.

use std::ffi::{CString, c_char, c_void};
use std::fmt::Debug;
use std::ptr::NonNull;
use std::sync::LazyLock;

use cuda_core::dlpack::AnyTensor;
use cuda_core::element::{Bool, ElementType};
use cuda_core::{Device, Result, Stream, TensorElement};
use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};
use num_complex::Complex;

static STREAM: LazyLock<Stream> = LazyLock::new(|| Device::new(0).unwrap().stream().unwrap());

/// A tensor that Python has handed over, and a line of text about it.
struct Held {
    tensor: AnyTensor,
    report: CString,
}

/// The stream that the producer must make its tensor ready on.
#[unsafe(no_mangle)]
extern "C" fn stream() -> *mut c_void {
    STREAM.as_raw()
}

/// Waits for the device, after which the deleter of every dropped tensor has been called.
#[unsafe(no_mangle)]
extern "C" fn synchronize() {
    STREAM.device().synchronize().unwrap();
}

/// Takes the content of a capsule, reports it, and sets the last element in its memory to 6.
///
/// # Safety
///
/// As for `AnyTensor::from_dlpack`.
#[unsafe(no_mangle)]
unsafe extern "C" fn take(pointer: NonNull<c_void>, is_versioned: bool) -> Box<Held> {
    // SAFETY: by this function's contract.
    let tensor = unsafe {
        match is_versioned {
            true => AnyTensor::from_dlpack(pointer, &STREAM),
            false => AnyTensor::from_dlpack_unversioned(pointer, &STREAM),
        }
    };
    hold(tensor.unwrap()).unwrap()
}

/// Makes `[1, 2, 6]` in this crate's own memory: 0 is the device's, 1 pinned and 2 managed.
#[unsafe(no_mangle)]
extern "C" fn make(memory: u32) -> Box<Held> {
    let tensor = || match memory {
        0 => AnyTensor::new(STREAM.alloc::<f32>(3)?, &[3]),
        1 => AnyTensor::new(STREAM.alloc_pinned::<f32>(3)?, &[3]),
        _ => AnyTensor::new(STREAM.alloc_managed::<f32>(3)?, &[3]),
    };
    let mut tensor = tensor().unwrap();
    let values = STREAM.upload(&[1.0_f32, 2.0, 3.0]).unwrap();
    STREAM.copy(&values, tensor.view_mut().unwrap()).unwrap();
    hold(tensor).unwrap()
}

/// What was found in the tensor, as text that lives as long as `held`.
#[unsafe(no_mangle)]
extern "C" fn report(held: &Held) -> *const c_char {
    held.report.as_ptr()
}

/// The lowest address of the tensor's memory.
#[unsafe(no_mangle)]
extern "C" fn address(held: &Held) -> u64 {
    held.tensor.view_bytes().address()
}

/// Writes the answer to `__dlpack_device__`.
#[unsafe(no_mangle)]
extern "C" fn device(held: &Held, answer: &mut [i32; 2]) {
    *answer = held.tensor.dlpack_device().into();
}

/// Gives the content of a capsule, for a consumer's stream.
///
/// # Safety
///
/// As for `AnyTensor::into_dlpack`.
#[unsafe(no_mangle)]
unsafe extern "C" fn give(held: Box<Held>, versioned: bool, stream: *mut c_void) -> *mut c_void {
    // SAFETY: by this function's contract.
    let pointer = unsafe {
        match versioned {
            true => held.tensor.into_dlpack(stream),
            false => held.tensor.into_dlpack_unversioned(stream),
        }
    };
    pointer.unwrap().as_ptr()
}

fn hold(mut tensor: AnyTensor) -> Result<Box<Held>> {
    let any = &mut tensor;
    let values = match any.element_type() {
        ElementType::BOOL => read_and_change(any, Bool::TRUE),
        ElementType::I8 => read_and_change(any, 6_i8),
        ElementType::I16 => read_and_change(any, 6_i16),
        ElementType::I32 => read_and_change(any, 6_i32),
        ElementType::I64 => read_and_change(any, 6_i64),
        ElementType::U8 => read_and_change(any, 6_u8),
        ElementType::U16 => read_and_change(any, 6_u16),
        ElementType::U32 => read_and_change(any, 6_u32),
        ElementType::U64 => read_and_change(any, 6_u64),
        ElementType::F8E4M3 => read_and_change(any, F8E4M3::from_f32(6.0)),
        ElementType::F8E5M2 => read_and_change(any, F8E5M2::from_f32(6.0)),
        ElementType::F16 => read_and_change(any, f16::from_f32(6.0)),
        ElementType::BF16 => read_and_change(any, bf16::from_f32(6.0)),
        ElementType::F32 => read_and_change(any, 6.0_f32),
        ElementType::F64 => read_and_change(any, 6.0_f64),
        ElementType::COMPLEX_F16 => {
            read_and_change(any, Complex::new(f16::from_f32(6.0), f16::ZERO))
        }
        ElementType::COMPLEX_F32 => read_and_change(any, Complex::new(6.0_f32, 0.0)),
        ElementType::COMPLEX_F64 => read_and_change(any, Complex::new(6.0_f64, 0.0)),
        _ => Ok(format!("bytes {:?}", STREAM.download(any.view_bytes())?)),
    }?;
    let report = format!(
        "{} {:?} {:?} {:?} {values}",
        tensor.element_type(),
        tensor.memory_kind(),
        tensor.shape(),
        tensor.strides()
    );
    Ok(Box::new(Held { tensor, report: CString::new(report).unwrap() }))
}

/// Gives the elements in the order of memory, and then sets the last one unless that is refused.
fn read_and_change<T: TensorElement + Debug>(tensor: &mut AnyTensor, value: T) -> Result<String> {
    let elements = STREAM.download(tensor.view::<T>()?)?;
    let Ok(view) = tensor.view_mut::<T>() else { return Ok(format!("read-only {elements:?}")) };
    // Tens of milliseconds of work come first, so that a consumer that did not wait would show.
    let mut delay = STREAM.alloc::<u8>(1 << 30)?;
    (0..100).try_for_each(|value| STREAM.fill(&mut delay, value))?;
    STREAM.fill(view.slice(elements.len().saturating_sub(1)..)?, value)?;
    Ok(format!("{elements:?}"))
}
