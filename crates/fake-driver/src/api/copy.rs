//! Copies and fills. Host memory is always treated as pinned: a copy uses it as late as it may.

use crate::driver::{Driver, context_of};
use crate::memory::Touch;
use crate::status::*;
use crate::timeline::Handle;

fn copy(driver: &mut Driver, to: u64, from: u64, bytes: usize, stream: Handle) -> Outcome {
    if to.abs_diff(from) < bytes as u64 {
        return Err(driver.misuse(INVALID_VALUE, "got ranges that overlap"));
    }
    let touches = [(from, bytes, Touch::Read), (to, bytes, Touch::Write)];
    // SAFETY: `enqueue` checks device ranges, and the caller keeps host ones valid until it waits.
    let work = Box::new(move |memory: &mut crate::memory::Memory| unsafe {
        std::ptr::copy(memory.bytes(from, bytes), memory.bytes(to, bytes), bytes);
    });
    driver.enqueue(stream, &touches, work).map(drop)
}

/// Without peer access, only a peer copy reaches another device's memory.
fn require_device(driver: &mut Driver, address: u64, context: Handle) -> Outcome {
    match driver.memory.block(address, 0).map(|(_, block)| block.device) {
        Some(device) if context_of(device) == context => Ok(()),
        _ => Err(driver.misuse(INVALID_VALUE, "got memory of another device")),
    }
}

pub fn require_local(driver: &mut Driver, address: u64, stream: Handle) -> Outcome {
    let context = context_of(driver.stream_device(stream)?);
    require_device(driver, address, context)
}

fn fill<const N: usize>(
    driver: &mut Driver,
    to: u64,
    word: [u8; N],
    count: usize,
    stream: Handle,
) -> Outcome {
    require_local(driver, to, stream)?;
    if !to.is_multiple_of(N as u64) {
        return Err(driver.misuse(INVALID_VALUE, "is misaligned"));
    }
    // SAFETY: `enqueue` checks the range.
    let work = Box::new(move |memory: &mut crate::memory::Memory| unsafe {
        std::slice::from_raw_parts_mut(memory.bytes(to, N * count).cast(), count).fill(word);
    });
    driver.enqueue(stream, &[(to, N * count, Touch::Write)], work).map(drop)
}

type Attributes = [u32; 6];

fn copy_with(
    driver: &mut Driver,
    to: u64,
    from: u64,
    bytes: usize,
    attributes: Attributes,
    stream: Handle,
) -> Outcome {
    const DURING_CALL: u32 = 2;
    driver.in_context(stream)?;
    driver.copy_attributes.push(attributes);
    match (attributes[0], driver.memory.block(from, bytes).is_some()) {
        (0, _) | (2.., true) => Err(driver.misuse(INVALID_VALUE, "may read a buffer out of order")),
        (DURING_CALL, false) => {
            // SAFETY: the caller's source is valid during the call.
            let staged =
                unsafe { std::slice::from_raw_parts(driver.memory.bytes(from, bytes), bytes) }
                    .to_vec();
            copy(driver, to, staged.leak().as_ptr().expose_provenance() as u64, bytes, stream)
        }
        _ => copy(driver, to, from, bytes, stream),
    }
}

type Arrays = (*const u64, *const u64, *const usize, usize, *const Attributes, *const usize, usize);

fn batch(
    driver: &mut Driver,
    (to, from, sizes, count, attributes, starts, kinds): Arrays,
    stream: Handle,
) -> Outcome {
    // SAFETY: the caller's arrays have these lengths.
    unsafe {
        let starts = std::slice::from_raw_parts(starts, kinds);
        if starts.first() != Some(&0)
            || !starts.is_sorted_by(|a, b| a < b)
            || starts[kinds - 1] >= count
        {
            return Err(driver.misuse(INVALID_VALUE, "got wrong indices of attributes"));
        }
        (0..count).try_for_each(|index| {
            let attributes = *attributes.add(starts.partition_point(|start| *start <= index) - 1);
            copy_with(
                driver,
                *to.add(index),
                *from.add(index),
                *sizes.add(index),
                attributes,
                stream,
            )
        })
    }
}

functions! {
    fn cuMemcpyWithAttributesAsync(
        driver, to: u64, from: u64, bytes: usize, attributes: &Attributes, stream: Handle
    ) since 13020 {
        copy_with(driver, to, from, bytes, *attributes, stream)
    }

    fn cuMemcpyBatchAsync(
        driver, to: *const u64, from: *const u64, sizes: *const usize, count: usize,
        attributes: *const Attributes, starts: *const usize, kinds: usize, failed: &mut usize, stream: Handle
    ) since 12080 {
        *failed = usize::MAX;
        batch(driver, (to, from, sizes, count, attributes, starts, kinds), stream)
    }

    fn cuMemcpyBatchAsync(
        driver, to: *const u64, from: *const u64, sizes: *const usize, count: usize,
        attributes: *const Attributes, starts: *const usize, kinds: usize, stream: Handle
    ) since 13000 {
        batch(driver, (to, from, sizes, count, attributes, starts, kinds), stream)
    }

    fn cuMemcpyHtoDAsync(driver, to: u64, from: u64, bytes: usize, stream: Handle) since 3020 {
        require_local(driver, to, stream)?;
        copy(driver, to, from, bytes, stream)
    }

    fn cuMemcpyDtoHAsync(driver, to: u64, from: u64, bytes: usize, stream: Handle) since 3020 {
        require_local(driver, from, stream)?;
        copy(driver, to, from, bytes, stream)
    }

    fn cuMemcpyDtoDAsync(driver, to: u64, from: u64, bytes: usize, stream: Handle) since 3020 {
        require_local(driver, to, stream).and(require_local(driver, from, stream))?;
        copy(driver, to, from, bytes, stream)
    }

    fn cuMemcpyPeerAsync(
        driver, to: u64, to_context: Handle, from: u64, from_context: Handle, bytes: usize, stream: Handle
    ) since 4000 {
        driver.in_context(stream)?;
        require_device(driver, to, to_context).and(require_device(driver, from, from_context))?;
        copy(driver, to, from, bytes, stream)
    }

    fn cuMemsetD8Async(driver, to: u64, value: u8, count: usize, stream: Handle) since 3020 {
        fill(driver, to, value.to_ne_bytes(), count, stream)
    }

    fn cuMemsetD16Async(driver, to: u64, value: u16, count: usize, stream: Handle) since 3020 {
        fill(driver, to, value.to_ne_bytes(), count, stream)
    }

    fn cuMemsetD32Async(driver, to: u64, value: u32, count: usize, stream: Handle) since 3020 {
        fill(driver, to, value.to_ne_bytes(), count, stream)
    }
}
