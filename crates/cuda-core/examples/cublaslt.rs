//! Multiplies two matrices with cuBLASLt, and checks the product against the CPU's.
//!
//! For a CUDA 12 driver, write `sys_12` for `sys_13`.

use std::error::Error;
use std::ptr;

use cuda_core::Device;
use cuda_core::sys_13::cublaslt::*;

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
    let mut workspace = work.zeros::<u8>(4 << 20)?;
    let (workspace_at, workspace_bytes) = (workspace.address(), workspace.len());

    let float = cudaDataType::CUDA_R_32F;
    let (mut handle, mut operation) = (ptr::null_mut(), ptr::null_mut());
    let mut layouts = [ptr::null_mut(); 3];
    // A handle belongs to the context that is current, and `lend` makes that the device's.
    // SAFETY: each call writes only the object that it creates.
    work.lend((), |_| unsafe {
        check(cublasLtCreate(&mut handle))?;
        for (layout, (rows, columns)) in layouts.iter_mut().zip([(m, k), (k, n), (m, n)]) {
            check(cublasLtMatrixLayoutCreate(
                layout,
                float,
                rows as u64,
                columns as u64,
                rows as i64,
            ))?;
        }
        check(cublasLtMatmulDescCreate(
            &mut operation,
            cublasComputeType_t::CUBLAS_COMPUTE_32F,
            float,
        ))
    })??;

    // The product waits for the uploads, and the download for the product, across the two streams.
    let (one, zero) = (1.0_f32, 0.0_f32);
    // SAFETY: the matrices have their layouts' sizes, and are lent for what is done to them.
    check(work.lend((&a, &b, &mut c, &mut workspace), |stream| unsafe {
        cublasLtMatmul(
            handle,
            operation,
            (&raw const one).cast(),
            a_at as _,
            layouts[0],
            b_at as _,
            layouts[1],
            (&raw const zero).cast(),
            c_at as _,
            layouts[2],
            c_at as _,
            layouts[2],
            ptr::null(), // It chooses the algorithm.
            workspace_at as _,
            workspace_bytes,
            stream.cast(),
        )
    })?)?;
    let product = copies.download(&c)?;
    // SAFETY: none of them is used again.
    work.lend((), |_| unsafe {
        layouts.into_iter().try_for_each(|layout| check(cublasLtMatrixLayoutDestroy(layout)))?;
        check(cublasLtMatmulDescDestroy(operation))?;
        check(cublasLtDestroy(handle))
    })??;

    // Matrices are stored by columns.
    let element = |i: usize| (0..k).map(|j| a_host[i % m + j * m] * b_host[j + i / m * k]).sum();
    if product != (0..m * n).map(element).collect::<Vec<f32>>() {
        return Err("the product differs from the CPU's".into());
    }
    println!("cuBLASLt multiplied {m}x{k} by {k}x{n}; every element is exact.");
    Ok(())
}

fn check(status: cublasStatus_t) -> Result<(), Box<dyn Error>> {
    if status == cublasStatus_t::CUBLAS_STATUS_SUCCESS {
        Ok(())
    } else {
        Err(format!("cuBLASLt failed with {status:?}").into())
    }
}
