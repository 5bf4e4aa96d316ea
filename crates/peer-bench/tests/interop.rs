//! cuda-core in one process with its peers.

mod beside_pytorch;

use std::process::Command;
use std::sync::Arc;

use cuda_core::{Buffer, Device, Stream};
use cudarc::driver::{CudaContext, DevicePtr};

#[test]
#[ignore = "needs a GPU"]
fn buffers_and_streams_go_to_and_from_cudarc_on_gpu() {
    let context = CudaContext::new(0).unwrap();
    let theirs = context.new_stream().unwrap();
    let slice = theirs.clone_htod(&[1_u32, 2, 3]).unwrap();
    let address = slice.device_ptr(&theirs).0;
    // SAFETY: each handle lives as long as its owner, and the upload is in the adopted stream.
    let (device, adopted, mut buffer) = unsafe {
        let adopted = Stream::from_raw(theirs.cu_stream().cast(), Arc::clone(&theirs)).unwrap();
        let buffer = Buffer::<u32>::from_raw(&adopted, address, 3, slice).unwrap();
        (Device::from_raw_context(context.cu_ctx().cast()).unwrap(), adopted, buffer)
    };
    let ours = device.stream().unwrap();
    let mut delay = ours.alloc::<u8>(1 << 30).unwrap();
    (0..100).for_each(|value| ours.fill(&mut delay, value).unwrap());
    ours.fill(buffer.slice_mut(2..).unwrap(), 9).unwrap();
    let mut copy = ours.alloc::<u32>(3).unwrap();
    ours.copy(&buffer, &mut copy).unwrap();

    // Now the other way: cudarc reads our buffer on its stream, and then writes it on ours.
    let address = copy.address();
    let read = adopted.lend((&copy,), |_| {
        // SAFETY: the memory is lent to this stream, and is given up again without being freed.
        let slice = unsafe { theirs.upgrade_device_ptr::<u32>(address, 3) };
        (theirs.clone_dtoh(&slice).unwrap(), slice.leak()).0
    });
    assert_eq!(read.unwrap(), [1, 2, 9]);
    // SAFETY: the memory is lent to that stream.
    let clear = |stream: *mut _| unsafe {
        cudarc::driver::result::memset_d8_async(address, 0, 4, stream as _)
    };
    ours.lend((&mut copy,), clear).unwrap().unwrap();
    assert_eq!(adopted.download(&copy).unwrap(), [0, 2, 9]);
}

/// The element types that all three frameworks have.
const COMMON_TYPES: &str = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 \
    float32 float64 complex64 complex128";

/// Runs `dlpack.py` for a framework, and checks that exactly these further cases pass.
fn assert_round_trips(framework: &str, further_cases: &str) {
    let library = format!(
        "../examples/{}dlpack_bridge{}",
        std::env::consts::DLL_PREFIX,
        std::env::consts::DLL_SUFFIX
    );
    let library = std::env::current_exe().unwrap().parent().unwrap().join(library);
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("dlpack.py")]).arg(library).arg(framework);
    let output = python.output().unwrap();
    assert_eq!(
        (String::from_utf8_lossy(&output.stdout).trim_end(), output.status.code()),
        (&*format!("{COMMON_TYPES} {further_cases}"), Some(0)),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn tensors_of_each_type_make_a_round_trip_without_a_copy_with_pytorch() {
    assert_round_trips(
        "torch",
        "float8_e4m3fn float8_e5m2 complex32 our_device our_pinned pinned read_only \
         scalar_and_empty transposed_and_freed type_that_rust_lacks",
    );
}

#[test]
#[ignore = "needs a GPU, CuPy and ml_dtypes"]
fn tensors_of_each_type_make_a_round_trip_without_a_copy_with_cupy() {
    assert_round_trips("cupy", "our_device our_managed managed reversed");
}

#[test]
#[ignore = "needs a GPU and JAX"]
fn tensors_of_each_type_make_a_round_trip_without_a_copy_with_jax() {
    assert_round_trips("jax", "float8_e4m3fn float8_e5m2 our_device pinned");
}
