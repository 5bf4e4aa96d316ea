//! One rank's end of a communicator.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use cuda_core::ext::{self, CallStatus, Object};
use cuda_core::{Device, Error, ErrorKind, Result, Stream};

use super::alarm::Alarm;
use super::closing::{self, Closing, DataCommunicator};
use super::handles::{Handles, RawCommunicator};
use super::library::{self, IN_PROGRESS, INVALID_ARGUMENT, MAJOR};
use super::operation::Operation;
use super::pieces::{MOST_RANKS, Pieces};
use super::scratch::{Scratch, Staged};
use super::watchdog::Health;
use super::{Config, UniqueId};
use crate::common::{first_use, invalid, lock, narrow};

/// Below this, the watchdog would mistake a thread that was not scheduled for a rank that hangs.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);

/// One rank's end of a set of GPUs that run collectives together. The [module](super) has an example.
///
/// Its operations are queued and ordered like launches, and run in the order of the calls, whatever
/// their streams. The first of each kind and size may wait while the ranks connect. It may be dropped
/// at any time, also before its work and its graphs.
///
/// When another rank fails, its calls and its graphs' replays give a
/// [`Communication`](ErrorKind::Communication) error for good, and so does every wait on the device
/// until [`Device::clear_failure`].
#[doc(alias = "ncclComm_t")]
pub struct Communicator {
    /// NCCL allows one call at a time. Each operation writes the object, which puts them in order.
    pub(super) object: Mutex<Object<DataCommunicator>>,
    /// `None` if the ranks are promised to agree.
    pub(super) scratch: Option<Arc<Scratch>>,
    pub(super) health: Arc<Health>,
    closing: Arc<Closing>,
    device: Device,
    /// Tells its first uses from those of other communicators, which connect by themselves.
    pub(super) key: u64,
    rank: usize,
    ranks: usize,
}

impl Communicator {
    /// Joins the communicator of `id` as `rank` of `ranks`, and waits until all have.
    ///
    /// # Errors
    ///
    /// [`Communication`](ErrorKind::Communication) if some rank does not arrive within the timeout,
    /// [`InvalidInput`](ErrorKind::InvalidInput) if only some [assume](Config::assume_ranks_agree) that
    /// they agree, and [`Unavailable`](ErrorKind::Unavailable) if NCCL is not installed.
    #[doc(alias = "ncclCommInitRank", alias = "ncclCommInitRankConfig")]
    pub fn new(
        device: &Device,
        id: &UniqueId,
        rank: usize,
        ranks: usize,
        config: &Config,
    ) -> Result<Self> {
        check_rank("the rank", rank, ranks)?;
        let place = (narrow("the rank", rank)?, narrow("the number of ranks", ranks)?);
        let limit = check_timeout(config.timeout)?;
        if config.uses_scratch && ranks > MOST_RANKS {
            return Err(invalid(format!("there are {ranks} ranks, and the most is {MOST_RANKS}"))
                .with_advice("use `Config::assume_ranks_agree`"));
        }
        let major = MAJOR.get()?;
        let scratch = config.uses_scratch.then(Arc::<Scratch>::default);
        scratch.iter().try_for_each(|scratch| scratch.reserve(device, 1))?;
        let alarm = Alarm::new(id, rank, ranks).map_err(|error| no_alarm(error, rank))?;
        let handles = ext::set_up(device, || Handles::create(major, device, id, place, config))?;
        let (object, health, closing) =
            closing::supervise(device, handles, alarm, scratch.clone(), limit)?;
        let (object, device) = (Mutex::new(object), device.clone());
        Ok(Self { object, scratch, health, closing, device, key: id.checksum(), rank, ranks })
    }

    /// A communicator among devices of this process, such as [`Device::all`], as one rank for each.
    ///
    /// Give each rank a thread, or else make all ranks' calls in one [`group`](super::group) and end
    /// with [`close_all`](Self::close_all).
    #[doc(alias = "ncclCommInitAll")]
    pub fn for_devices(devices: &[Device], config: &Config) -> Result<Vec<Self>> {
        let ranks = devices.len();
        check_rank("the first rank", 0, ranks)?;
        if let Some(twice) = (1..ranks).find(|at| devices[..*at].contains(&devices[*at])) {
            let message = format!("device {} is listed twice", devices[twice].ordinal());
            return Err(invalid(message).with_advice("each rank needs a GPU of its own"));
        }
        let id = &UniqueId::new()?;
        thread::scope(|scope| {
            let start = |(rank, device)| {
                let join = move || Self::new(device, id, rank, ranks, config);
                thread::Builder::new().spawn_scoped(scope, join).map_err(closing::no_thread)
            };
            let threads = devices.iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    /// This rank's number, from 0.
    #[doc(alias = "ncclCommUserRank")]
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks there are.
    #[doc(alias = "ncclCommCount")]
    #[inline]
    pub fn rank_count(&self) -> usize {
        self.ranks
    }

    /// This rank's device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Changes the [timeout](Config::timeout), as to a shorter one once all ranks have started.
    pub fn set_timeout(&self, limit: Duration) -> Result<()> {
        check_timeout(limit).map(|limit| self.health.set_timeout(limit))
    }

    /// The error that it has failed with, if it has. This does not wait.
    #[doc(alias = "ncclCommGetAsyncError")]
    pub fn check(&self) -> Result<()> {
        self.health.check()
    }

    /// Fails it now, as the timeout would, for a program that knows that another rank is lost. Any
    /// thread may call this, and it does not wait.
    #[doc(alias = "ncclCommAbort")]
    pub fn abort(&self) {
        self.health.fail(Error::new(ErrorKind::Communication, "the communicator was aborted"));
    }

    /// Drops it, and waits until its work is done, its data is sent and its memory is free. It also
    /// waits for the host functions that are queued, and for the other ranks on this machine to close.
    ///
    /// # Errors
    ///
    /// The one that it has failed with, or [`Communication`](ErrorKind::Communication) if that takes
    /// longer than the timeout. It is then freed in the background, as after a drop.
    #[doc(alias = "ncclCommDestroy", alias = "ncclCommFinalize")]
    pub fn close(self) -> Result<()> {
        Self::close_all([self])
    }

    /// [Closes](Self::close) several at once, and gives the first error. A thread that has several
    /// ranks of one communicator needs this, since each waits for the others.
    pub fn close_all(communicators: impl IntoIterator<Item = Self>) -> Result<()> {
        let start = Instant::now();
        // This drops the rest of each.
        let keep = |it: Self| (it.health, it.closing, it.device);
        let all: Vec<_> = communicators.into_iter().map(keep).collect();
        let time_left = |health: &Health| health.timeout().saturating_sub(start.elapsed());
        // Their work may wait for a rank that has yet to queue a host function, which `set_up` would
        // keep out. So only the freeing, which stalls the device, is in there.
        let mut unused = Vec::from_iter(&all);
        unused.retain(|(health, closing, _)| closing.is_unused_within(time_left(health)));
        let freed = unused.first().map_or(Ok(()), |(_, _, device)| {
            ext::set_up(device, || {
                for (_, closing, _) in &unused {
                    closing.free_within(Duration::ZERO);
                }
                for (health, closing, _) in &unused {
                    closing.free_within(time_left(health));
                }
                Ok(())
            })
        });
        all.iter().try_for_each(|(health, ..)| health.check())?;
        freed?;
        all.iter().try_for_each(|(health, closing, _)| {
            closing.outcome().unwrap_or_else(|| Err(not_closed(health.timeout())))
        })
    }

    /// Queues one operation that has been checked.
    pub(super) fn run(&self, stream: &Stream, operation: Operation<'_>) -> Result<()> {
        self.check_stream(stream)?;
        let Operation { call, input, mut output } = operation;
        if call.is_to_self(self.rank) {
            return Err(invalid("a rank can send to itself only in a group, with the receive"));
        }
        self.health.check()?;
        if call.is_empty() {
            return Ok(());
        }
        if let Some(scratch) = &self.scratch {
            return self.run_in_pieces(stream, Operation { call, input, output }, scratch);
        }
        first_use::run(&self.device, self.key ^ call.kind(), || {
            let mut object = lock(&self.object);
            let operands = (input, output.as_mut(), &mut *object);
            ext::submit(stream, operands, |raw_stream, (input, output, data)| {
                self.health.check()?;
                self.health.count_call_boundary();
                // SAFETY: the call was checked against these views, the lock is held, and the ranks
                // agree by the promise in `Config`.
                let status = unsafe { call.issue(data.raw, self.ranks, input, output, raw_stream) };
                let outcome = self.finish_call(data.raw, status);
                self.health.count_call_boundary();
                outcome
            })
        })
    }

    fn run_in_pieces(
        &self,
        stream: &Stream,
        Operation { call, input, mut output }: Operation<'_>,
        scratch: &Scratch,
    ) -> Result<()> {
        let pieces = Pieces::new(call, self.rank, self.ranks);
        first_use::run(&self.device, (self.key, pieces.kinds()), || {
            let (mut object, mut slots) = (lock(&self.object), lock(&scratch.slots));
            let operands = (input, output.as_mut(), &mut slots[0], &mut *object);
            ext::submit(stream, operands, |raw_stream, (input, output, slot, data)| {
                let (staged, raw) = (Staged::new(pieces, input, output, slot), data.raw);
                // A rank that leaves out a piece is out of step with the others.
                let fail = |error| self.health.fail(error);
                (0..pieces.count()).try_for_each(|piece| {
                    self.health.check()?;
                    // SAFETY: the call was checked against these views, which are lent with the slot.
                    unsafe { staged.copy_in(piece, raw.major, raw_stream) }.map_err(fail)?;
                    self.health.count_call_boundary();
                    // SAFETY: as above, and the lock is held.
                    let status = unsafe { staged.issue(piece, raw, self.ranks, raw_stream) };
                    let outcome = self.finish_call(raw, status);
                    self.health.count_call_boundary();
                    outcome?;
                    // SAFETY: as for the copy in.
                    unsafe { staged.copy_out(piece, raw.major, raw_stream) }.map_err(fail)
                })
            })
        })
    }

    #[inline]
    pub(super) fn check_stream(&self, stream: &Stream) -> Result<()> {
        if *stream.device() == self.device {
            return Ok(());
        }
        let (own, other) = (self.device.ordinal(), stream.device().ordinal());
        Err(invalid(format!("the communicator is on device {own}, and the stream on {other}"))
            .with_advice("use a stream of the communicator's device"))
    }

    /// The outcome of a call into NCCL, for which the caller still holds the lock.
    #[inline]
    pub(super) fn finish_call(&self, data: RawCommunicator, status: CallStatus) -> Result<()> {
        status.ok().or_else(|status| self.finish_unusual_call(data, status))
    }

    #[cold]
    fn finish_unusual_call(&self, data: RawCommunicator, mut status: CallStatus) -> Result<()> {
        // NCCL_COMM_BLOCKING=0 overrides our choice. The work is in the stream once this ends.
        while status.code() == IN_PROGRESS {
            thread::yield_now();
            // SAFETY: the caller's object keeps it alive.
            status = unsafe { data.background_status() };
        }
        match status.code() {
            0 => Ok(()),
            INVALID_ARGUMENT => Err(library::error_of(data.major, status)),
            // NCCL may have aborted the earlier work, and this rank is out of step with the others.
            _ => Err(self.health.fail(library::error_of(data.major, status))),
        }
    }
}

/// Checks a rank's number. `what` names it, as in "the root".
#[inline]
pub(super) fn check_rank(what: &str, rank: usize, ranks: usize) -> Result<()> {
    if rank < ranks {
        return Ok(());
    }
    Err(invalid(format!("{what} is {rank}, but there are {ranks} ranks"))
        .with_advice("count from 0"))
}

fn check_timeout(limit: Duration) -> Result<Duration> {
    if limit < SHORTEST_TIMEOUT {
        let message = format!("the timeout is {limit:?}, and the least is {SHORTEST_TIMEOUT:?}");
        return Err(invalid(message).with_advice("for none, pass `Duration::MAX`"));
    }
    Ok(limit)
}

fn not_closed(limit: Duration) -> Error {
    Error::new(ErrorKind::Communication, format!("the communicator did not close within {limit:?}"))
        .with_advice(
            "drop the graphs that hold it first, and close it on every rank, with `close_all` for \
             the ranks of one thread",
        )
}

fn no_alarm(error: std::io::Error, rank: usize) -> Error {
    if error.kind() == std::io::ErrorKind::AddrInUse {
        return invalid(format!("rank {rank} of this id is taken"))
            .with_advice("give each rank its own number, and each communicator a new id");
    }
    Error::new(ErrorKind::Other, "the socket by which ranks report failures could not be opened")
        .with_source(error)
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Communicator");
        fields.field("rank", &self.rank).field("ranks", &self.ranks);
        fields.field("device", &self.device).finish_non_exhaustive()
    }
}
