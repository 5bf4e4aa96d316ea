//! Green contexts. As on an H200, 120 of the 132 multiprocessors form groups of 8.

use crate::driver::{Driver, Kind};
use crate::status::*;
use crate::timeline::{Clock, Handle};

const INVALID_RESOURCE_CONFIGURATION: u32 = 915;
const MULTIPROCESSORS: u32 = 132;
const GROUPED_MULTIPROCESSORS: u32 = 120;
const GROUP_SIZE: u32 = 8;

/// A `CUdevResource`, with its first multiprocessor in the driver's private part.
#[repr(C)]
struct Resource {
    kind: u32,
    first: u32,
    _private: [u32; 22],
    count: u32,
    _others: [u32; 11],
}

fn resource(first: u32, count: u32) -> Resource {
    Resource { kind: 1, first, _private: [0; 22], count, _others: [0; 11] }
}

/// A green context.
pub struct Partition {
    pub multiprocessors: Vec<u32>,
    pub streams: Vec<Handle>,
    /// The work of its destroyed streams, which must be done before `cuGreenCtxDestroy`.
    destroyed_streams_work: Clock,
}

fn partition(driver: &mut Driver, handle: Handle) -> Outcome<&mut Partition> {
    match &mut driver.object(handle)?.kind {
        Kind::Partition(partition) => Ok(partition),
        _ => Err(INVALID_HANDLE),
    }
}

/// Removes a stream from its green context, if it has one, for `cuStreamDestroy`.
pub fn remove_stream(driver: &mut Driver, stream: Handle) -> Outcome {
    let clock = driver.clock(stream)?.clone();
    for object in driver.objects.values_mut() {
        if let Kind::Partition(partition) = &mut object.kind
            && partition.streams.contains(&stream)
        {
            partition.streams.retain(|other| *other != stream);
            partition.destroyed_streams_work.join(&clock);
        }
    }
    Ok(())
}

fn split(groups: *mut Resource, sizes: &[u32], rest: &mut Resource) -> Outcome {
    if sizes.iter().sum::<u32>() > GROUPED_MULTIPROCESSORS
        || sizes.iter().any(|size| size % GROUP_SIZE != 0)
    {
        return Err(INVALID_RESOURCE_CONFIGURATION);
    }
    let mut first = 0;
    for (index, size) in sizes.iter().enumerate() {
        // SAFETY: the caller has room for each group.
        unsafe { groups.add(index).write(resource(first, *size)) };
        first += size;
    }
    *rest = resource(first, MULTIPROCESSORS - first);
    Ok(())
}

functions! {
    fn cuDeviceGetDevResource(_, _device: i32, whole: &mut Resource, _kind: u32) since 12040 {
        *whole = resource(0, MULTIPROCESSORS);
        Ok(())
    }

    fn cuDevSmResourceSplitByCount(
        _, groups: *mut Resource, count: &mut u32, _whole: &Resource, rest: &mut Resource, _flags: u32, min_count: u32
    ) since 12040 {
        let size = min_count.max(1).next_multiple_of(GROUP_SIZE);
        *count = (*count).min(GROUPED_MULTIPROCESSORS / size);
        split(groups, &vec![size; *count as usize], rest)
    }

    fn cuDevSmResourceSplit(
        _, groups: *mut Resource, count: u32, _whole: &Resource, rest: &mut Resource, _flags: u32,
        group_parameters: *const [u32; 16]
    ) since 13010 {
        // SAFETY: the caller passes the parameters of `count` groups.
        let group_parameters = unsafe { std::slice::from_raw_parts(group_parameters, count as usize) };
        split(groups, &group_parameters.iter().map(|group| group[0]).collect::<Vec<_>>(), rest)
    }

    fn cuDevResourceGenerateDesc(_, description: &mut *const Vec<u32>, resources: *const Resource, count: u32) since 12040 {
        // SAFETY: the caller passes `count` resources.
        let resources = unsafe { std::slice::from_raw_parts(resources, count as usize) };
        let ids = resources.iter().flat_map(|resource| resource.first..resource.first + resource.count);
        *description = Box::into_raw(Box::new(ids.collect()));
        Ok(())
    }

    fn cuGreenCtxCreate(driver, handle: &mut Handle, description: &Vec<u32>, device: i32, flags: u32) since 12040 {
        let new = Partition { multiprocessors: description.clone(), streams: Vec::new(), destroyed_streams_work: Clock::default() };
        *handle = (flags == 1).then(|| driver.create(device as usize, Kind::Partition(new))).ok_or(INVALID_VALUE)?;
        Ok(())
    }

    fn cuGreenCtxStreamCreate(driver, stream: &mut Handle, handle: Handle, flags: u32, priority: i32) since 12050 {
        let device = driver.object(handle)?.device;
        *stream = (flags == 1).then(|| driver.create(device, Kind::Stream(Clock::default()))).ok_or(INVALID_VALUE)?;
        driver.contexts.set_priority(*stream, priority);
        partition(driver, handle)?.streams.push(*stream);
        Ok(())
    }

    fn cuGreenCtxDestroy(driver, handle: Handle) since 12040 {
        let Partition { streams, destroyed_streams_work, .. } = partition(driver, handle)?;
        let (has_streams, destroyed_streams_work) = (!streams.is_empty(), destroyed_streams_work.clone());
        if has_streams || !driver.timeline.is_done(&destroyed_streams_work) {
            return Err(driver.record_violation(INVALID_VALUE, "came while it has streams or work"));
        }
        driver.objects.remove(&handle);
        Ok(())
    }
}

impl crate::Fake {
    /// Each green context's multiprocessors, and how many streams it has.
    pub fn partitions(&self) -> Vec<(Vec<u32>, usize)> {
        crate::driver::with(|driver| {
            let all = driver.objects.values().filter_map(|object| match &object.kind {
                Kind::Partition(part) => Some((part.multiprocessors.clone(), part.streams.len())),
                _ => None,
            });
            all.collect()
        })
    }
}
