//! A buffer's whole life for each kind of memory, by the obvious raw calls.

use std::ffi::c_void;
use std::ptr;

use peer_bench::memory_kinds::LEN;
use peer_bench::raw;
use peer_bench::raw::sys::{self, CUstream};

const BYTES: usize = LEN * size_of::<f32>();

/// A name, and a function that allocates, copies and frees on a live stream.
type RawKind = (&'static str, fn(CUstream));

/// The kinds that cuda-core's list has. Shareable memory is what `cuMemAlloc` gives.
pub const RAW_KINDS: [RawKind; 8] = [
    ("pool", pool),
    ("pinned", pinned),
    ("registered", registered),
    ("managed", managed),
    ("growable", growable),
    ("device or shareable", device),
    ("array", array),
    ("textured", textured),
];

/// Copies values in and out, and waits for the stream.
///
/// # Safety
///
/// `address` must have `BYTES` bytes that nothing else uses.
unsafe fn copy_through(stream: CUstream, address: u64) {
    let (values, mut back) = (vec![1_u8; BYTES], vec![0_u8; BYTES]);
    // SAFETY: all three are this long, and outlive the wait.
    unsafe {
        raw!(cuMemcpyAsync(address, values.as_ptr() as u64, BYTES, stream));
        raw!(cuMemcpyAsync(back.as_mut_ptr() as u64, address, BYTES, stream));
        raw!(cuStreamSynchronize(stream));
    }
    assert!(back == values, "the buffer's values changed");
}

fn device(stream: CUstream) {
    // SAFETY: the memory is new, and is freed after its uses.
    unsafe {
        let address = raw!(get cuMemAlloc(BYTES));
        copy_through(stream, address);
        raw!(cuMemFree(address));
    }
}

fn pool(stream: CUstream) {
    // SAFETY: the memory is new, and is freed after its uses.
    unsafe {
        let address = raw!(get cuMemAllocAsync(BYTES, stream));
        copy_through(stream, address);
        raw!(cuMemFreeAsync(address, stream));
    }
}

fn pinned(stream: CUstream) {
    // SAFETY: the memory is new, and is freed after its uses.
    unsafe {
        let pointer: *mut c_void = raw!(get cuMemHostAlloc(BYTES, 0));
        copy_through(stream, pointer as u64);
        raw!(cuMemFreeHost(pointer));
    }
}

fn registered(stream: CUstream) {
    let mut owner = vec![0_u8; BYTES];
    let pointer = owner.as_mut_ptr().cast::<c_void>();
    // SAFETY: the owner outlives the registration, and is not touched meanwhile.
    unsafe {
        raw!(cuMemHostRegister(pointer, BYTES, 0));
        copy_through(stream, pointer as u64);
        raw!(cuMemHostUnregister(pointer));
    }
}

fn managed(stream: CUstream) {
    let flags = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0;
    // SAFETY: the memory is new, and is freed after its uses.
    unsafe {
        let address = raw!(get cuMemAllocManaged(BYTES, flags));
        copy_through(stream, address);
        raw!(cuMemFree(address));
    }
}

fn growable(stream: CUstream) {
    let mut properties = sys::CUmemAllocationProp::default();
    properties.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    let mut access = sys::CUmemAccessDesc::default();
    access.location = properties.location;
    access.flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    let smallest = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
    // SAFETY: the addresses and the memory are new, and are released after their uses.
    unsafe {
        let page = raw!(get cuMemGetAllocationGranularity(&properties, smallest));
        let size = BYTES.next_multiple_of(page);
        let address = raw!(get cuMemAddressReserve(size, 0, 0, 0));
        let memory = raw!(get cuMemCreate(size, &properties, 0));
        raw!(cuMemMap(address, size, 0, memory, 0));
        raw!(cuMemSetAccess(address, size, &access, 1));
        copy_through(stream, address);
        raw!(cuMemUnmap(address, size));
        raw!(cuMemRelease(memory));
        raw!(cuMemAddressFree(address, size));
    }
}

fn array(stream: CUstream) {
    let row = [1.0_f32; 4096];
    let mut shape = sys::CUDA_ARRAY_DESCRIPTOR::default();
    shape.Width = row.len();
    shape.Format = sys::CUarray_format::CU_AD_FORMAT_FLOAT;
    shape.NumChannels = 1;
    // SAFETY: the array is as long as the row, and is destroyed after the copy.
    unsafe {
        let array = raw!(get cuArrayCreate(&shape));
        raw!(cuMemcpyHtoAAsync(array, 0, row.as_ptr().cast(), size_of_val(&row), stream));
        raw!(cuStreamSynchronize(stream));
        raw!(cuArrayDestroy(array));
    }
}

fn textured(stream: CUstream) {
    // SAFETY: the call writes only its result.
    let address = unsafe { raw!(get cuMemAlloc(BYTES)) };
    let mut resource = sys::CUDA_RESOURCE_DESC::default();
    resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_LINEAR;
    let linear = resource.res.linear_mut();
    linear.devPtr = address;
    linear.format = sys::CUarray_format::CU_AD_FORMAT_FLOAT;
    linear.numChannels = 1;
    linear.sizeInBytes = BYTES;
    let sampling = sys::CUDA_TEXTURE_DESC::default();
    // SAFETY: the texture covers the new memory, which is freed after it and after its uses.
    unsafe {
        let texture = raw!(get cuTexObjectCreate(&resource, &sampling, ptr::null()));
        copy_through(stream, address);
        raw!(cuTexObjectDestroy(texture));
        raw!(cuMemFree(address));
    }
}
