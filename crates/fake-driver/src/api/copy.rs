//! Copies and fills. Host memory is always treated as pinned: a copy uses it as late as it may.

use crate::driver::{Driver, context_of};
use crate::memory::{HOST, Origin, Touch};
use crate::status::*;
use crate::timeline::Handle;

fn copy(driver: &mut Driver, to: u64, from: u64, bytes: usize, stream: Handle) -> Outcome {
    // A CUDA 13 driver needs a current context only for some addresses. The caller cannot always
    // tell which, so the fake requires it for every copy.
    driver.object_in_current_context(stream)?;
    if to.abs_diff(from) < bytes as u64 {
        return Err(driver.record_violation(INVALID_VALUE, "got ranges that overlap"));
    }
    let touches = [(from, bytes, Touch::Read), (to, bytes, Touch::Write)];
    // SAFETY: `enqueue` checks device ranges, and the caller keeps host ones valid until it waits.
    let work = Box::new(move |memory: &mut crate::memory::Memory| unsafe {
        memory.copy(to, from, bytes);
    });
    driver.enqueue(stream, &touches, work).map(drop)
}

/// A real driver copies between two pinned ranges on the calling thread, once the stream is idle.
fn stall_if_both_pinned(driver: &mut Driver, to: u64, from: u64, stream: Handle) -> Outcome {
    let is_pinned = |address| {
        let block = driver.memory.block(address).map(|(_, block)| block);
        block.is_some_and(|block| block.device == HOST && block.origin != Origin::Managed)
    };
    if is_pinned(to) && is_pinned(from) && !driver.graphs.captures.contains_key(&stream) {
        let earlier_work = driver.clock(stream)?.clone();
        driver.stall_until(&earlier_work);
    }
    Ok(())
}

/// Checks that a device, or `HOST` for the CPU, can reach every byte of a range.
pub fn check_reach(
    driver: &Driver,
    accessor: usize,
    address: u64,
    bytes: usize,
) -> Result<(), String> {
    if accessor != HOST && driver.memory.is_pageable(address) {
        return Err("got pageable memory".to_owned());
    }
    for (start, _) in driver.memory.translate(address, bytes)? {
        let block = &driver.memory.blocks[&start];
        let is_own = [accessor, HOST].contains(&block.device);
        let is_in_reach = match block.origin {
            Origin::Mapped => block.accessors.contains(&accessor),
            _ => is_own || driver.peer_access.contains(&(accessor, block.device)),
        };
        if !is_in_reach {
            let what =
                if is_own { "memory that it has no access to" } else { "memory of another device" };
            return Err(format!("got {what}"));
        }
    }
    Ok(())
}

/// Checks that a context can reach a range. Without peer access, only `cuMemcpyPeerAsync` reaches
/// another device's memory.
fn require_device(driver: &mut Driver, (address, bytes): (u64, usize), context: Handle) -> Outcome {
    let reached = check_reach(driver, context - context_of(0), address, bytes);
    reached.map_err(|what| driver.record_violation(INVALID_VALUE, &what))
}

/// Checks that a stream's device can reach a range.
pub fn require_local(driver: &mut Driver, range: (u64, usize), stream: Handle) -> Outcome {
    let context = context_of(driver.stream_device(stream)?);
    require_device(driver, range, context)
}

pub fn fill<const N: usize>(
    driver: &mut Driver,
    to: u64,
    word: [u8; N],
    count: usize,
    stream: Handle,
) -> Outcome {
    require_local(driver, (to, N * count), stream)?;
    if !to.is_multiple_of(N as u64) {
        return Err(driver.record_violation(INVALID_VALUE, "is misaligned"));
    }
    // SAFETY: `enqueue` checks the range.
    let work = Box::new(move |memory: &mut crate::memory::Memory| unsafe {
        memory.fill(to, &word, N * count);
    });
    driver.enqueue(stream, &[(to, N * count, Touch::Write)], work).map(drop)
}

/// A `CUmemcpyAttributes`, whose first word is the source access order.
type Attributes = [u32; 6];

const SRC_ACCESS_ORDER_INVALID: u32 = 0;
const SRC_ACCESS_ORDER_DURING_API_CALL: u32 = 2;

fn copy_with_attributes(
    driver: &mut Driver,
    to: u64,
    from: u64,
    bytes: usize,
    attributes: Attributes,
    stream: Handle,
) -> Outcome {
    driver.hints.push(attributes);
    // With DURING_API_CALL, a real driver writes host memory ahead of the stream's earlier work.
    if attributes[0] == SRC_ACCESS_ORDER_DURING_API_CALL
        && driver.memory.block(to).is_some_and(|found| found.1.device == HOST)
    {
        super::memory::require_idle(driver, to, bytes)?;
    }
    // Pageable memory is still read late, since a real driver does not always obey DURING_API_CALL.
    match (attributes[0], driver.memory.block(from).is_some()) {
        (SRC_ACCESS_ORDER_INVALID, _) | (SRC_ACCESS_ORDER_DURING_API_CALL.., true) => {
            Err(driver.record_violation(INVALID_VALUE, "may read a buffer out of order"))
        }
        _ => copy(driver, to, from, bytes, stream),
    }
}

/// The arguments that both signatures of `cuMemcpyBatchAsync` share.
type BatchArguments =
    (*const u64, *const u64, *const usize, usize, *const Attributes, *const usize, usize);

fn copy_batch(
    driver: &mut Driver,
    (to, from, sizes, count, attributes, starts, attribute_count): BatchArguments,
    stream: Handle,
) -> Outcome {
    // SAFETY: the caller's arrays have these lengths.
    unsafe {
        let starts = std::slice::from_raw_parts(starts, attribute_count);
        if starts.first() != Some(&0)
            || !starts.is_sorted_by(|a, b| a < b)
            || starts[attribute_count - 1] >= count
        {
            return Err(driver.record_violation(INVALID_VALUE, "got wrong indices of attributes"));
        }
        (0..count).try_for_each(|index| {
            let attributes = *attributes.add(starts.partition_point(|start| *start <= index) - 1);
            copy_with_attributes(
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

/// Copies as `cuMemcpyAsync` does: each side is pageable host memory, or memory that the stream's
/// device can reach.
pub fn copy_any(driver: &mut Driver, to: u64, from: u64, bytes: usize, stream: Handle) -> Outcome {
    for address in [to, from] {
        if !driver.memory.is_pageable(address) {
            require_local(driver, (address, bytes), stream)?;
        }
    }
    stall_if_both_pinned(driver, to, from, stream)?;
    copy(driver, to, from, bytes, stream)
}

functions! {
    fn cuMemcpyAsync(driver, to: u64, from: u64, bytes: usize, stream: Handle) since 4000 {
        copy_any(driver, to, from, bytes, stream)
    }

    // `words` is a CUDA_MEMCPY3D. The source and the destination are 11 words each: an origin, a
    // level, a memory type, a host and a device address, an array, a reserved word, the pitch and
    // the height. The copy's width, height and depth follow.
    fn cuMemcpy3DAsync(driver, words: &[u64; 25], stream: Handle) since 3020 {
        let row = |side: &[u64], y, z| match side[4] {
            3 => side[7] + (z * words[23] + y) * words[22],
            kind => side[if kind == 1 { 5 } else { 6 }] + (z * side[10] + y) * side[9],
        };
        let mut rows = (0..words[24]).flat_map(|z| (0..words[23]).map(move |y| (y, z)));
        rows.try_for_each(|(y, z)| copy_any(driver, row(&words[11..], y, z), row(words, y, z), words[22] as usize, stream))
    }

    fn cuMemcpyWithAttributesAsync(
        driver, to: u64, from: u64, bytes: usize, attributes: &Attributes, stream: Handle
    ) since 13020 {
        copy_with_attributes(driver, to, from, bytes, *attributes, stream)
    }

    fn cuMemcpyBatchAsync(
        driver, to: *const u64, from: *const u64, sizes: *const usize, count: usize,
        attributes: *const Attributes, starts: *const usize, attribute_count: usize, failed: &mut usize, stream: Handle
    ) since 12080 {
        *failed = usize::MAX;
        copy_batch(driver, (to, from, sizes, count, attributes, starts, attribute_count), stream)
    }

    fn cuMemcpyBatchAsync(
        driver, to: *const u64, from: *const u64, sizes: *const usize, count: usize,
        attributes: *const Attributes, starts: *const usize, attribute_count: usize, stream: Handle
    ) since 13000 {
        copy_batch(driver, (to, from, sizes, count, attributes, starts, attribute_count), stream)
    }

    fn cuMemcpyHtoDAsync(driver, to: u64, from: u64, bytes: usize, stream: Handle) since 3020 {
        require_local(driver, (to, bytes), stream)?;
        copy(driver, to, from, bytes, stream)
    }

    fn cuMemcpyDtoHAsync(driver, to: u64, from: u64, bytes: usize, stream: Handle) since 3020 {
        require_local(driver, (from, bytes), stream)?;
        copy(driver, to, from, bytes, stream)
    }

    fn cuMemcpyDtoDAsync(driver, to: u64, from: u64, bytes: usize, stream: Handle) since 3020 {
        require_local(driver, (to, bytes), stream).and(require_local(driver, (from, bytes), stream))?;
        stall_if_both_pinned(driver, to, from, stream)?;
        copy(driver, to, from, bytes, stream)
    }

    fn cuMemcpyPeerAsync(
        driver, to: u64, to_context: Handle, from: u64, from_context: Handle, bytes: usize, stream: Handle
    ) since 4000 {
        if let Some(capture) = driver.graphs.captures.get_mut(&stream) {
            capture.is_invalidated = true;
            return Err(crate::graphs::CAPTURE_UNSUPPORTED);
        }
        require_device(driver, (to, bytes), to_context).and(require_device(driver, (from, bytes), from_context))?;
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
