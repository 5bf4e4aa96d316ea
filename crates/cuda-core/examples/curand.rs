//! Fills buffers with cuRAND, and checks that the seed alone decides the numbers.
//!
//! For a CUDA 12 driver, write `sys_12` for `sys_13`.

use std::error::Error;
use std::ptr;

use cuda_core::sys_13::curand::*;
use cuda_core::{Buffer, Device, Stream};

const KIND: curandRngType_t = curandRngType_t::CURAND_RNG_PSEUDO_XORWOW;
const LEN: usize = 1 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    // If it is missing, this error lists the places tried. A call would only give a status.
    LIBRARY.load()?;
    let device = Device::new(0)?;
    let (copies, work) = (device.stream()?, device.stream()?);
    let mut buffer = copies.zeros::<u32>(LEN)?;
    let mut numbers_of = |seed| {
        fill(&work, &mut buffer, seed)?;
        Ok::<_, Box<dyn Error>>(copies.download(&buffer)?)
    };

    let (first, other, again) = (numbers_of(42)?, numbers_of(43)?, numbers_of(42)?);
    if first != again || first == other || first != on_the_cpu(42)? {
        return Err("the numbers are not those of their seed".into());
    }
    println!("cuRAND gave the same {LEN} numbers twice, and on the CPU: {:?}...", &first[..3]);
    Ok(())
}

/// It comes after earlier uses of the buffer on any stream, and before later ones.
fn fill(stream: &Stream, buffer: &mut Buffer<u32>, seed: u64) -> Result<(), Box<dyn Error>> {
    let (address, len, mut generator) = (buffer.address(), buffer.len(), ptr::null_mut());
    // SAFETY: the buffer has that length, and is lent for writing.
    stream.lend((buffer,), |raw_stream| unsafe {
        check(curandCreateGenerator(&mut generator, KIND))?;
        check(curandSetStream(generator, raw_stream.cast()))?;
        check(curandSetPseudoRandomGeneratorSeed(generator, seed))?;
        check(curandGenerate(generator, address as *mut u32, len))
    })??;
    stream.synchronize()?;
    // SAFETY: its work is done, and it is not used again.
    check(stream.lend((), |_| unsafe { curandDestroyGenerator(generator) })?)
}

fn on_the_cpu(seed: u64) -> Result<Vec<u32>, Box<dyn Error>> {
    let (mut numbers, mut generator) = (vec![0; LEN], ptr::null_mut());
    // SAFETY: a host generator writes that many numbers before it returns.
    unsafe {
        check(curandCreateGeneratorHost(&mut generator, KIND))?;
        check(curandSetPseudoRandomGeneratorSeed(generator, seed))?;
        check(curandGenerate(generator, numbers.as_mut_ptr(), LEN))?;
        check(curandDestroyGenerator(generator))?;
    }
    Ok(numbers)
}

fn check(status: curandStatus_t) -> Result<(), Box<dyn Error>> {
    if status == curandStatus_t::CURAND_STATUS_SUCCESS {
        Ok(())
    } else {
        Err(format!("cuRAND failed with {status:?}").into())
    }
}
