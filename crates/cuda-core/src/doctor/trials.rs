//! A small job for each of NVIDIA's libraries, which shows that it works with this driver and device.
//!
//! The functions are looked up by name, so the doctor tries every library whatever the features.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use cuda_loader::{Function, Library};

use crate::base::call_status::CallStatus;
use crate::base::error::{Error, ErrorKind, Result};
use crate::device::Device;
use crate::ext;
use crate::ffi::major::Major;
use crate::stream::Stream;

type Handle = *mut c_void;
type Trial = fn(&'static Library, &Stream) -> Result<()>;

const ADVICE: &str =
    "install a release of it that supports this GPU, with the libraries that it needs";

/// Calls a function that returns a status. Each argument is given with its C type.
macro_rules! call_by_name {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        const SYMBOL: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(symbol) => symbol,
            Err(_) => c"",
        };
        let address = Function::exported($library, stringify!($name), &[SYMBOL]).address();
        address.map_err(Error::from).and_then(|address| {
            let function: unsafe extern "C" fn($($type),*) -> u32 = std::mem::transmute(address);
            let status = CallStatus::new(stringify!($name), function($($argument),*), None);
            status.ok().map_err(failure)
        })
    }};
}

/// The trial of a library that has to find its siblings and start on the device to make a handle.
macro_rules! make_a_handle {
    ($create:ident, $destroy:ident) => {
        |library, _| {
            let mut handle = ptr::null_mut();
            // SAFETY: the first writes a handle, and the second takes it.
            unsafe {
                call_by_name!(library, $create(&mut handle => *mut Handle))?;
                call_by_name!(library, $destroy(handle => Handle))
            }
        }
    };
}

/// Each trial, under its library's name.
const TRIALS: [(&str, Trial); 8] = [
    ("cuBLAS", scale_with_cublas),
    ("cuBLASLt", make_a_handle!(cublasLtCreate, cublasLtDestroy)),
    ("cuRAND", draw_with_curand),
    ("NCCL", reduce_with_nccl),
    ("cuFFT", transform_with_cufft),
    ("cuSPARSE", make_a_handle!(cusparseCreate, cusparseDestroy)),
    ("cuSOLVER", make_a_handle!(cusolverDnCreate, cusolverDnDestroy)),
    ("cuDNN", make_a_handle!(cudnnCreate, cudnnDestroy)),
];

/// Tries a major's library that has loaded, unless there is no trial for it.
pub(super) fn run(library: &'static Library, major: Major, device: &Device) -> Option<Result<()>> {
    let (title, number) = (library.to_string(), major.number());
    let (_, trial) =
        TRIALS.iter().find(|(name, _)| title == format!("{name} for CUDA {number}"))?;
    if Major::usable().all(|usable| usable != major) {
        let message = format!("it needs a driver for CUDA {number}");
        let advice = "update the NVIDIA driver, or install the library's build for an older CUDA";
        return Some(Err(Error::new(ErrorKind::Unsupported, message).with_advice(advice)));
    }
    // Destroying a cuBLAS handle and seeding cuRAND wait for the whole context, which voids captures.
    Some(device.stream().and_then(|stream| {
        ext::set_up_between_captures(device, "try a library", || trial(library, &stream))
    }))
}

fn scale_with_cublas(library: &'static Library, stream: &Stream) -> Result<()> {
    let mut handle = ptr::null_mut();
    // SAFETY: the types are the header's, and the handle outlives its work on four elements.
    unsafe {
        call_by_name!(library, cublasCreate_v2(&mut handle => *mut Handle))?;
        let outcome = update(stream, [1.0, 2.0, 3.0, 4.0], |raw_stream, x| {
            call_by_name!(library, cublasSetStream_v2(handle => Handle, raw_stream => Handle))?;
            call_by_name!(library, cublasSscal_v2(
                handle => Handle, 4 => c_int, &2.0 => *const f32, x => *mut f32, 1 => c_int
            ))
        });
        call_by_name!(library, cublasDestroy_v2(handle => Handle))?;
        require(outcome?, |x| x == [2.0, 4.0, 6.0, 8.0])
    }
}

fn draw_with_curand(library: &'static Library, stream: &Stream) -> Result<()> {
    const PHILOX: c_int = 161;
    let mut generator = ptr::null_mut();
    // SAFETY: the types are the header's, and the generator outlives its work on four elements.
    unsafe {
        call_by_name!(library, curandCreateGenerator(&mut generator => *mut Handle, PHILOX => c_int))?;
        let outcome = update(stream, [0.0; 4], |raw_stream, x| {
            call_by_name!(library, curandSetStream(generator => Handle, raw_stream => Handle))?;
            call_by_name!(library, curandGenerateUniform(generator => Handle, x => *mut f32, 4 => usize))
        });
        call_by_name!(library, curandDestroyGenerator(generator => Handle))?;
        require(outcome?, |x| x.iter().all(|drawn| *drawn > 0.0 && *drawn <= 1.0))
    }
}

/// One rank sums its first two elements into its last two.
fn reduce_with_nccl(library: &'static Library, stream: &Stream) -> Result<()> {
    const FLOAT: c_int = 7;
    const SUM: c_int = 0;
    let ordinal = stream.device().ordinal() as c_int;
    let mut ranks = ptr::null_mut();
    // SAFETY: the types are the header's, and the communicator outlives its work on four elements.
    unsafe {
        call_by_name!(library, ncclCommInitAll(
            &mut ranks => *mut Handle, 1 => c_int, &ordinal => *const c_int
        ))?;
        let outcome = update(stream, [1.0, 2.0, 0.0, 0.0], |raw_stream, x| {
            call_by_name!(library, ncclAllReduce(
                x => *const f32, x.wrapping_add(2) => *mut f32, 2 => usize, FLOAT => c_int,
                SUM => c_int, ranks => Handle, raw_stream => Handle
            ))
        });
        call_by_name!(library, ncclCommDestroy(ranks => Handle))?;
        require(outcome?, |x| x == [1.0, 2.0, 1.0, 2.0])
    }
}

fn transform_with_cufft(library: &'static Library, stream: &Stream) -> Result<()> {
    const COMPLEX_TO_COMPLEX: c_int = 0x29;
    const FORWARD: c_int = -1;
    let mut plan = 0;
    // SAFETY: the types are the header's, and the plan outlives its work on two complex numbers.
    unsafe {
        call_by_name!(library, cufftPlan1d(
            &mut plan => *mut c_int, 2 => c_int, COMPLEX_TO_COMPLEX => c_int, 1 => c_int
        ))?;
        let outcome = update(stream, [1.0, 2.0, 3.0, 4.0], |raw_stream, x| {
            call_by_name!(library, cufftSetStream(plan => c_int, raw_stream => Handle))?;
            call_by_name!(library, cufftExecC2C(
                plan => c_int, x => *mut f32, x => *mut f32, FORWARD => c_int
            ))
        });
        call_by_name!(library, cufftDestroy(plan => c_int))?;
        require(outcome?, |x| x == [4.0, 6.0, -2.0, -2.0])
    }
}

/// Has a library change four numbers on the device, and waits for them.
fn update(
    stream: &Stream,
    numbers: [f32; 4],
    enqueue: impl FnOnce(Handle, *mut f32) -> Result<()>,
) -> Result<Vec<f32>> {
    let mut buffer = stream.upload(&numbers)?;
    let queued = ext::submit(stream, (&mut buffer,), |raw_stream, (x,)| enqueue(raw_stream, x));
    // After a failure too, since the library's handle is destroyed next.
    let numbers = stream.download(&buffer);
    queued.and(numbers)
}

fn require(numbers: Vec<f32>, are_right: fn(&[f32]) -> bool) -> Result<()> {
    if are_right(&numbers) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Other, format!("it gave the wrong result {numbers:?}"))
        .with_advice(ADVICE))
}

fn failure(status: CallStatus) -> Error {
    let message = format!("{} failed with the status {}", status.function, status.code);
    Error::new(ErrorKind::Other, message).with_library_status(status).with_advice(ADVICE)
}
