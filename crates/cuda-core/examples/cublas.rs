//! Multiplies two matrices with cuBLAS, and checks the product against the CPU's.
//!
//! For a CUDA 12 driver, write `sys_12` for `sys_13`.

use std::error::Error;
use std::ptr;

use cuda_core::Device;
use cuda_core::sys_13::cublas::*;

fn main() -> Result<(), Box<dyn Error>> {
    // If it is missing, this error lists the places tried. A call would only give a status.
    LIBRARY.load()?;
    // Small whole numbers, so that every order of summing gives the same floats.
    let (m, n, k) = (96, 80, 64);
    let a_host: Vec<f32> = (0..m * k).map(|i| (i % 13) as f32 - 6.0).collect();
    let b_host: Vec<f32> = (0..k * n).map(|i| (i % 7) as f32 - 3.0).collect();

    let device = Device::new(0)?;
    let (copies, work) = (device.stream()?, device.stream()?);
    let (a, b) = (copies.upload(&a_host)?, copies.upload(&b_host)?);
    let mut c = copies.zeros::<f32>(m * n)?;
    let [a_at, b_at, c_at] = [a.address(), b.address(), c.address()];

    // A handle belongs to the context that is current, and `lend` makes that the device's.
    let mut handle = ptr::null_mut();
    // SAFETY: the handle is all that it writes.
    check(work.lend((), |_| unsafe { cublasCreate(&mut handle) })?)?;

    // The product waits for the uploads, and the download for the product, across the two streams.
    // SAFETY: the matrices have the sizes given, and are lent for what is done to them.
    work.lend((&a, &b, &mut c), |stream| unsafe {
        let (plain, [m, n, k]) = (cublasOperation_t::CUBLAS_OP_N, [m as i32, n as i32, k as i32]);
        let (a, b, c) = (a_at as *const f32, b_at as *const f32, c_at as *mut f32);
        check(cublasSetStream(handle, stream.cast()))?;
        check(cublasSgemm(handle, plain, plain, m, n, k, &1.0, a, m, b, k, &0.0, c, m))
    })??;
    let product = copies.download(&c)?;
    // SAFETY: the handle is not used again.
    check(work.lend((), |_| unsafe { cublasDestroy(handle) })?)?;

    // Matrices are stored by columns.
    let element = |i: usize| (0..k).map(|j| a_host[i % m + j * m] * b_host[j + i / m * k]).sum();
    if product != (0..m * n).map(element).collect::<Vec<f32>>() {
        return Err("the product differs from the CPU's".into());
    }
    println!("cuBLAS multiplied {m}x{k} by {k}x{n}; every element is exact.");
    Ok(())
}

fn check(status: cublasStatus_t) -> Result<(), Box<dyn Error>> {
    if status == cublasStatus_t::CUBLAS_STATUS_SUCCESS {
        Ok(())
    } else {
        Err(format!("cuBLAS failed with {status:?}").into())
    }
}
