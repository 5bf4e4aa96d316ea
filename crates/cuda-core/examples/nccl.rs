//! Runs an all-reduce with NCCL, and checks the sum.
//!
//! It has one rank, so the sum is that rank's own numbers. With more, each process runs this with
//! its own rank, and rank 0 sends the others `id.internal` by any means.
//!
//! For a CUDA 12 driver, write `sys_12` for `sys_13`.

use std::error::Error;
use std::ptr;

use cuda_core::Device;
use cuda_core::sys_13::nccl::*;

fn main() -> Result<(), Box<dyn Error>> {
    // If it is missing, this error lists the places tried. A call would only give a status.
    LIBRARY.load()?;
    let (rank, ranks, len) = (0, 1, 1 << 20);
    let numbers_of = |rank: i32| (0..len).map(move |i| (i % 1000) as f32 + rank as f32);

    let device = Device::new(0)?;
    let (copies, work) = (device.stream()?, device.stream()?);
    let (mut id, mut config) = (ncclUniqueId::default(), NCCL_CONFIG_INITIALIZER);
    let mut communicator = ptr::null_mut();
    // A communicator belongs to the device that is current, and `lend` makes that this one.
    // SAFETY: each call writes only its first argument.
    work.lend((), |_| unsafe {
        check(ncclGetUniqueId(&mut id))?;
        check(ncclCommInitRankConfig(&mut communicator, ranks, id, rank, &mut config))
    })??;

    // The sum waits for the upload, and the download for the sum, across the two streams.
    let own = copies.upload(&numbers_of(rank).collect::<Vec<_>>())?;
    let mut sum = copies.zeros::<f32>(len)?;
    let (from, to) = (own.address(), sum.address());
    // SAFETY: both buffers have that length, and are lent for what is done to them.
    check(work.lend((&own, &mut sum), |stream| unsafe {
        let (float, add) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
        ncclAllReduce(from as _, to as _, len, float, add, communicator, stream.cast())
    })?)?;
    let result = copies.download(&sum)?;
    // SAFETY: its work is done, and it is not used again.
    check(work.lend((), |_| unsafe { ncclCommDestroy(communicator) })?)?;

    let mut expected = vec![0.0; len];
    for rank in 0..ranks {
        expected.iter_mut().zip(numbers_of(rank)).for_each(|(sum, number)| *sum += number);
    }
    if result != expected {
        return Err("the sum differs from the CPU's".into());
    }
    println!("NCCL summed {len} numbers over {ranks} rank; every one is exact.");
    Ok(())
}

fn check(status: ncclResult_t) -> Result<(), Box<dyn Error>> {
    if status == ncclResult_t::ncclSuccess {
        Ok(())
    } else {
        Err(format!("NCCL failed with {status:?}").into())
    }
}
