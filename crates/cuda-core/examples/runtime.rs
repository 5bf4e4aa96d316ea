//! Shows that the CUDA runtime sees our allocation, and can work on it.
//!
//! For a CUDA 12 driver, write `sys_12` for `sys_13`.

use std::error::Error;
use std::ffi::c_void;

use cuda_core::Device;
use cuda_core::sys_13::runtime::*;

fn main() -> Result<(), Box<dyn Error>> {
    // If it is missing, this error lists the places tried. A call would only give a status.
    LIBRARY.load()?;
    let device = Device::new(0)?;
    let (copies, work) = (device.stream()?, device.stream()?);
    let mut buffer = copies.upload(&[1_u8, 2, 3, 4, 5, 6])?;
    let pointer = buffer.address() as *mut c_void;

    // The runtime's work waits for the upload, and the download for it, across the two streams.
    let mut seen = cudaPointerAttributes::default();
    // SAFETY: the buffer has more than four bytes, and is lent for writing.
    work.lend((&mut buffer,), |stream| unsafe {
        check(cudaPointerGetAttributes(&mut seen, pointer))?;
        check(cudaMemsetAsync(pointer, 9, 4, stream.cast()))
    })??;

    let expected = (cudaMemoryType::cudaMemoryTypeDevice, device.ordinal() as i32, pointer);
    if (seen.type_, seen.device, seen.devicePointer) != expected {
        return Err(format!("the runtime sees something else: {seen:?}").into());
    }
    if copies.download(&buffer)? != [9, 9, 9, 9, 5, 6] {
        return Err("the runtime wrote something else".into());
    }
    println!("The runtime sees {pointer:?} as memory of device {}, and wrote to it.", seen.device);
    Ok(())
}

fn check(status: cudaError_t) -> Result<(), Box<dyn Error>> {
    if status == cudaError_t::cudaSuccess {
        Ok(())
    } else {
        Err(format!("the runtime failed with {status:?}").into())
    }
}
