//! Operations that are queued as one, so that they can wait for each other.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;

use cuda_core::ext::{self, OperandList};
use cuda_core::{Result, Stream};

use super::Communicator;
use super::operation::{Function, Operation, in_nccl_group};
use crate::common::{first_use, invalid, lock};

/// The operations of one [`group`]. It has a method for each of a [`Communicator`]'s.
#[derive(Debug)]
pub struct Group<'a> {
    entries: Vec<Entry<'a>>,
}

#[derive(Debug)]
struct Entry<'a> {
    communicator: &'a Communicator,
    stream: &'a Stream,
    operation: Operation<'a>,
}

/// What a group has on one device. All of it is queued on the first stream, and the others join.
struct DeviceWork<'a, 'b> {
    streams: Vec<&'a Stream>,
    operands: OperandList<'b>,
}

/// Queues the operations that `build` adds as one, so that none has to finish before another starts.
///
/// Sends and receives that wait for each other need this, and so does a thread that acts for several
/// ranks. They may be of any communicators and streams. The group comes after the earlier work of all
/// its streams on a device, and before their later work. If `build` fails or panics, nothing is queued.
///
/// ```no_run
/// # fn f(world: &cuda_libs::nccl::Communicator, stream: &cuda_core::Stream) -> cuda_core::Result<()> {
/// let (rank, ranks) = (world.rank(), world.ranks());
/// let (own, mut left) = (stream.upload(&[rank])?, stream.alloc::<usize>(1)?);
/// cuda_libs::nccl::group(|group| {
///     group.send(world, stream, &own, (rank + 1) % ranks)?;
///     group.receive(world, stream, &mut left, (rank + ranks - 1) % ranks)
/// })
/// # }
/// ```
#[doc(alias = "ncclGroupStart", alias = "ncclGroupEnd")]
pub fn group<'a, R>(build: impl FnOnce(&mut Group<'a>) -> Result<R>) -> Result<R> {
    let mut group = Group { entries: Vec::new() };
    let result = build(&mut group)?;
    group.queue().map(|()| result)
}

impl<'a> Group<'a> {
    pub(super) fn add(
        &mut self,
        communicator: &'a Communicator,
        stream: &'a Stream,
        operation: Operation<'a>,
    ) -> Result<()> {
        communicator.check_stream(stream)?;
        communicator.check()?;
        if !operation.call.is_empty() {
            self.entries.push(Entry { communicator, stream, operation });
        }
        Ok(())
    }

    fn queue(mut self) -> Result<()> {
        // By address, which is the order in which every thread takes their locks.
        let communicators = self.entries.iter().map(|entry| entry.communicator);
        let communicators: BTreeMap<_, _> =
            communicators.map(|it| (ptr::from_ref(it), it)).collect();
        let communicators: Vec<_> = communicators.into_values().collect();
        communicators.iter().try_for_each(|it| self.check_sends_to_self(it))?;
        let Some(first) = communicators.first() else { return Ok(()) };
        let kind_of = |entry: &Entry<'_>| entry.communicator.key ^ entry.operation.call.kind();
        let kinds: Vec<_> = self.entries.iter().map(kind_of).collect();
        first_use::run(first.device(), kinds, || self.queue_on(&communicators))
    }

    /// NCCL copies as many bytes as the send has, so a shorter receive would be overrun.
    fn check_sends_to_self(&self, communicator: &Communicator) -> Result<()> {
        let own = self.entries.iter().filter(|entry| ptr::eq(entry.communicator, communicator));
        let calls = own.map(|entry| entry.operation.call);
        let calls = calls.filter(|call| call.is_to_self(communicator.rank()));
        let sizes = |is_send: bool| {
            let calls = calls.clone();
            let chosen = calls.filter(|it| matches!(it.function, Function::Send(_)) == is_send);
            chosen.map(|call| call.count).collect::<Vec<_>>()
        };
        let (sent, received) = (sizes(true), sizes(false));
        if sent == received {
            return Ok(());
        }
        Err(invalid(format!("a rank sends itself {sent:?} bytes, and receives {received:?}"))
            .advise("give each send to the rank itself a receive of the same size in the group"))
    }

    fn queue_on(&mut self, communicators: &[&'a Communicator]) -> Result<()> {
        let mut objects: Vec<_> = communicators.iter().map(|it| lock(&it.object)).collect();
        let raws: Vec<_> = objects.iter().map(|object| object.raw).collect();
        let mut devices: Vec<DeviceWork<'_, '_>> = Vec::new();
        let mut calls = Vec::with_capacity(self.entries.len());
        for Entry { communicator, stream, operation } in &mut self.entries {
            let at = place_of(&mut devices, stream);
            let input = devices[at].operands.push(operation.input);
            let output = devices[at].operands.push(operation.output.as_mut());
            let index = communicators.partition_point(|it| ptr::from_ref(*it) < *communicator);
            calls.push((operation.call, index, at, input, output));
        }
        for (object, communicator) in objects.iter_mut().zip(communicators) {
            let work =
                devices.iter_mut().find(|it| it.streams[0].device() == communicator.device());
            work.map(|work| work.operands.push(&mut **object));
        }

        for DeviceWork { streams, .. } in &devices {
            streams[1..].iter().try_for_each(|other| streams[0].join(other))?;
        }
        submit_on_all(&mut devices, &mut Vec::new(), &mut |raw_streams| {
            communicators.iter().try_for_each(|it| it.check())?;
            communicators.iter().for_each(|it| it.health.count_call_boundary());
            let status = in_nccl_group(raws[0].major, || {
                calls.iter().try_for_each(|&(call, index, at, input, output)| {
                    let ranks = communicators[index].ranks();
                    // SAFETY: the call was checked against these views, the lock is held, and the
                    // ranks agree by the promise in `Config`.
                    unsafe { call.issue(raws[index], ranks, input, output, raw_streams[at]) }.ok()
                })
            });
            let mut outcome = Ok(());
            for (communicator, raw) in communicators.iter().zip(&raws) {
                outcome = outcome.and(communicator.finish_call(*raw, status));
                communicator.health.count_call_boundary();
            }
            outcome
        })?;
        for DeviceWork { streams, .. } in &devices {
            streams[1..].iter().try_for_each(|other| other.join(streams[0]))?;
        }
        Ok(())
    }
}

/// Notes a stream under its device, and gives that device's index.
fn place_of<'a>(devices: &mut Vec<DeviceWork<'a, '_>>, stream: &'a Stream) -> usize {
    let found = devices.iter().position(|work| work.streams[0].device() == stream.device());
    let at = found.unwrap_or_else(|| {
        devices.push(DeviceWork { streams: Vec::new(), operands: OperandList::new() });
        devices.len() - 1
    });
    if !devices[at].streams.contains(&stream) {
        devices[at].streams.push(stream);
    }
    at
}

/// Runs `enqueue` inside one `ext::submit` for each device, with the `CUstream` of each.
fn submit_on_all(
    devices: &mut [DeviceWork<'_, '_>],
    raw_streams: &mut Vec<*mut c_void>,
    enqueue: &mut dyn FnMut(&[*mut c_void]) -> Result<()>,
) -> Result<()> {
    let Some((work, others)) = devices.split_first_mut() else { return enqueue(raw_streams) };
    ext::submit(work.streams[0], &mut work.operands, |raw_stream, ()| {
        raw_streams.push(raw_stream);
        submit_on_all(others, raw_streams, enqueue)
    })
}
