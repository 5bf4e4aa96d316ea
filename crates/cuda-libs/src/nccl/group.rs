//! Operations that are queued as one, so that they can wait for each other.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;

use cuda_core::ext::{self, CallStatus, Major, OperandList};
use cuda_core::{Result, Stream};

use super::Communicator;
use super::handles::RawCommunicator;
use super::operation::{Call, Function, Operation, check_sends_to_self, in_nccl_group};
use super::pieces::Pieces;
use super::scratch::Staged;
use crate::common::{first_use, invalid, lock};

/// The operations of one [`group`]. It has a method for each of a [`Communicator`]'s but
/// [`all_to_all_in_place`](Communicator::all_to_all_in_place).
#[derive(Debug)]
pub struct Group<'a> {
    entries: Vec<Entry<'a>>,
}

#[derive(Debug)]
struct Entry<'a> {
    communicator: &'a Communicator,
    stream: &'a Stream,
    operation: Operation<'a>,
    /// `None` if the communicator has no scratch memory.
    pieces: Option<Pieces>,
}

/// An entry whose memory is lent to the group's stream on its device.
struct LentEntry<'a> {
    communicator: &'a Communicator,
    raw: RawCommunicator,
    /// The index of its [`DeviceWork`].
    device: usize,
    route: Route,
}

enum Route {
    Direct(Call, *const u8, *mut u8),
    Staged(Staged),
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
/// Unless the ranks are [promised to agree](super::Config::assume_ranks_agree), a group has at most 64
/// operations of each communicator, and each must fit one [piece](super::Config::PIECE_BYTES). The
/// size is free in a group of one operation, or of one collective for several ranks of a communicator.
///
/// ```no_run
/// # fn f(world: &cuda_libs::nccl::Communicator, stream: &cuda_core::Stream) -> cuda_core::Result<()> {
/// let (rank, ranks) = (world.rank(), world.rank_count());
/// let (own, mut left) = (stream.upload(&[rank])?, stream.alloc::<usize>(1)?);
/// cuda_libs::nccl::group(|group| {
///     group.send(world, stream, &own, (rank + 1) % ranks)?;
///     group.recv(world, stream, &mut left, (rank + ranks - 1) % ranks)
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
            let divide =
                || Pieces::new(operation.call, communicator.rank(), communicator.rank_count());
            let pieces = communicator.scratch.is_some().then(divide);
            self.entries.push(Entry { communicator, stream, operation, pieces });
        }
        Ok(())
    }

    fn queue(mut self) -> Result<()> {
        // By address, which is the order in which every thread takes their locks.
        let communicators = self.entries.iter().map(|entry| entry.communicator);
        let communicators: BTreeMap<_, _> =
            communicators.map(|it| (ptr::from_ref(it), it)).collect();
        let communicators: Vec<_> = communicators.into_values().collect();
        let Some(first) = communicators.first() else { return Ok(()) };
        let rounds = self.count_rounds(communicators.len())?;
        for communicator in &communicators {
            let own = self.entries.iter().filter(|it| ptr::eq(it.communicator, *communicator));
            check_sends_to_self(own.clone().map(|it| it.operation.call), communicator.rank())?;
            if let Some(scratch) = &communicator.scratch {
                scratch.reserve(communicator.device(), own.count())?;
            }
        }
        let kind_of = |Entry { communicator, operation, pieces, .. }: &Entry<'_>| {
            (communicator.key, pieces.map_or([operation.call.kind(); 2], |it| it.kinds()))
        };
        let kinds: Vec<_> = self.entries.iter().map(kind_of).collect();
        first_use::run(first.device(), kinds, || self.queue_on(&communicators, rounds))
    }

    /// How many of NCCL's groups it takes, each with one piece of every operation.
    ///
    /// A round ends only when all its pieces have. So if the operations were independent, rounds would
    /// deadlock with a rank that runs them one after another, as it may.
    fn count_rounds(&self, communicators: usize) -> Result<usize> {
        let pieces = self.entries.iter().filter_map(|entry| entry.pieces);
        let Some(largest) = pieces.max_by_key(Pieces::count) else { return Ok(1) };
        let is_one_collective = self.entries.len() == communicators
            && self.entries.iter().all(|Entry { communicator, operation, .. }| {
                communicator.key == self.entries[0].communicator.key
                    && !matches!(operation.call.function, Function::Send(_) | Function::Receive(_))
            });
        if largest.count() == 1 || self.entries.len() == 1 || is_one_collective {
            return Ok(largest.count());
        }
        let (bytes, room) = largest.bytes_and_room();
        Err(invalid(format!("an operation in the group has {bytes} bytes, and the most is {room}"))
            .with_advice(
                "run it outside the group, have every rank divide it among several groups, or use \
                 `Config::assume_ranks_agree`",
            ))
    }

    fn queue_on(&mut self, communicators: &[&'a Communicator], rounds: usize) -> Result<()> {
        let mut objects: Vec<_> = communicators.iter().map(|it| lock(&it.object)).collect();
        let raws: Vec<_> = objects.iter().map(|object| object.raw).collect();
        let scratches = communicators.iter().map(|it| it.scratch.as_ref());
        let mut slots: Vec<_> = scratches.map(|it| it.map(|it| lock(&it.slots))).collect();
        let mut free_slots: Vec<_> =
            slots.iter_mut().map(|own| own.iter_mut().flat_map(|it| it.iter_mut())).collect();
        let mut devices: Vec<DeviceWork<'_, '_>> = Vec::new();
        let mut lent = Vec::with_capacity(self.entries.len());
        for Entry { communicator, stream, operation, pieces } in &mut self.entries {
            let device = place_of(&mut devices, stream);
            let operands = &mut devices[device].operands;
            let input = operands.push(operation.input);
            let output = operands.push(operation.output.as_mut());
            let index = communicators.partition_point(|it| ptr::from_ref(*it) < *communicator);
            let route = match *pieces {
                // A slot was reserved for each entry.
                Some(pieces) => {
                    let slot = operands.push(free_slots[index].next());
                    Route::Staged(Staged::new(pieces, input, output, slot))
                }
                None => Route::Direct(operation.call, input, output),
            };
            lent.push(LentEntry { communicator, raw: raws[index], device, route });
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
            (0..rounds).try_for_each(|round| {
                communicators.iter().try_for_each(|it| it.check())?;
                // SAFETY: the calls were checked against the views, which are lent with the slots.
                unsafe { copy_pieces(&lent, round, raw_streams, Staged::copy_in) }?;
                communicators.iter().for_each(|it| it.health.count_call_boundary());
                let status = in_nccl_group(raws[0].major, || {
                    // SAFETY: as above, and the locks are held.
                    lent.iter().try_for_each(|it| unsafe { it.issue(round, raw_streams) })
                });
                let mut outcome = Ok(());
                for (communicator, raw) in communicators.iter().zip(&raws) {
                    outcome = outcome.and(communicator.finish_call(*raw, status));
                    communicator.health.count_call_boundary();
                }
                // SAFETY: as for the copies in.
                outcome.and_then(|()| unsafe {
                    copy_pieces(&lent, round, raw_streams, Staged::copy_out)
                })
            })
        })?;
        for DeviceWork { streams, .. } in &devices {
            streams[1..].iter().try_for_each(|other| other.join(streams[0]))?;
        }
        Ok(())
    }
}

impl LentEntry<'_> {
    /// Calls NCCL for its piece of this round, if it has one.
    ///
    /// # Safety
    ///
    /// Its memory must be lent for its device's stream, and its communicator's lock be held.
    unsafe fn issue(&self, round: usize, raw_streams: &[*mut c_void]) -> Result<(), CallStatus> {
        let (ranks, stream) = (self.communicator.rank_count(), raw_streams[self.device]);
        match self.route {
            // SAFETY: the caller's contract, and the ranks agree by the promise in `Config`.
            Route::Direct(call, input, output) if round == 0 => unsafe {
                call.issue(self.raw, ranks, input, output, stream).ok()
            },
            // SAFETY: the caller's contract.
            Route::Staged(staged) if round < staged.pieces.count() => unsafe {
                staged.issue(round, self.raw, ranks, stream).ok()
            },
            _ => Ok(()),
        }
    }
}

/// Copies one round's pieces into their slots, or out of them.
///
/// # Safety
///
/// Each entry's memory must be lent for its device's stream.
unsafe fn copy_pieces(
    entries: &[LentEntry<'_>],
    round: usize,
    raw_streams: &[*mut c_void],
    copy: unsafe fn(&Staged, usize, Major, *mut c_void) -> Result<()>,
) -> Result<()> {
    let outcome = entries.iter().try_for_each(|entry| match &entry.route {
        Route::Staged(staged) if round < staged.pieces.count() => {
            // SAFETY: the caller's contract.
            let copy =
                || unsafe { copy(staged, round, entry.raw.major, raw_streams[entry.device]) };
            ext::with_context(entry.communicator.device(), copy)
        }
        _ => Ok(()),
    });
    // Ranks that leave out a round are out of step with the others.
    outcome.inspect_err(|error| {
        entries.iter().for_each(|entry| _ = entry.communicator.health.fail(error.clone()));
    })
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
