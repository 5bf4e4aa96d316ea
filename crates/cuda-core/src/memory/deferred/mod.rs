//! What was dropped, and cannot be released yet.
//!
//! No drop waits for the device. So an object that work still uses stays here until that work is
//! complete. One whose release stalls stays until a stall does no harm, or cannot be avoided: the
//! device is idle, the program asks by `trim`, memory has run out, or too much has piled up.

pub(crate) mod owners;
mod release_thread;
mod stalling;

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Mutex;

pub(super) use self::stalling::release_stalling_if_idle;
pub(crate) use self::stalling::{hold_to_bound, hold_to_bound_before_capture, release_stalling};
use super::housekeeping;
use crate::base::error::{Result, log_failure};
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::base::sync::{Guard, lock, try_lock};
use crate::device::{Device, PerDevice};
use crate::stream::ordering::{Point, Points};
use crate::stream::{KeepAlive, StreamId};

/// Past either of these in objects whose release stalls, making another such object releases them.
const MOST_STALLING_BYTES: usize = 1 << 30;
const MOST_STALLING_OBJECTS: usize = 4096;
/// From this fraction of those bounds on, the release thread looks out for an idle device.
const FRACTION_WORTH_A_THREAD: usize = 16;
/// How many of the latest objects are looked through for one to use again.
const SEARCHED_FOR_REUSE: usize = 64;

static LISTS: PerDevice<DeviceList> = PerDevice::new();

/// What releasing an object does to other work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReleaseCost {
    /// It waits for nothing.
    Quick,
    /// It can wait for the device, but holds up no other thread.
    MayWait,
    /// It waits for all of the device's work, and may block other threads' driver calls meanwhile.
    Stalls,
}

/// An object of the driver's that outlives its owner until no work uses it.
///
/// Its own `Drop` runs after a release that succeeded, under no lock.
pub(crate) trait Release: Any + Debug + Send + Sync {
    /// The memory that releasing it gives back.
    fn bytes(&self) -> usize {
        0
    }

    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Quick
    }

    /// Whether someone may be counting on its release, so that it goes once the device is idle.
    fn is_urgent(&self) -> bool {
        false
    }

    /// Whether its `Drop` runs a user's code, which [`owners`] keeps out of unrelated calls.
    fn has_owner(&self) -> bool {
        false
    }

    /// Whether its release, which stalls, may wait for the whole context, and so void every capture.
    fn may_void_captures(&self) -> bool {
        false
    }

    /// Whether dropping its buffer waits for that buffer's uses, because the memory is not ours.
    fn drop_waits_for_uses(&self) -> bool {
        false
    }

    /// Is told that its buffer is gone, which may be long before its release, and more than once.
    fn buffer_was_dropped(&mut self) {}

    /// What a graph must hold, beside the allocation, for some of its bytes to keep their memory.
    fn owners_of(&self, _range: ByteRange) -> Vec<KeepAlive> {
        Vec::new()
    }

    /// Lets another device use the memory if that is allowed, and tells whether it is.
    fn open_to(&self, _peer: &Device) -> Result<bool> {
        Ok(false)
    }

    /// # Safety
    ///
    /// No work may use the object any more, and the device must be entered. A module's uses are not
    /// noted, so for a release that stalls, this module first waits for all of the device's streams.
    unsafe fn release(&mut self, device: &Device) -> Result<()>;
}

#[derive(Default)]
struct DeviceList {
    state: Mutex<State>,
    /// Held while entries are out of the list and not yet released, so that a thread which has run
    /// out of memory can wait for theirs.
    releasing: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Those that wait only for their uses.
    waiting: Vec<Entry>,
    stalling: Vec<Entry>,
    bytes: usize,
    stalling_bytes: usize,
    has_urgent: bool,
    has_thread: bool,
    owners: owners::Released,
}

struct Entry {
    uses: Points,
    object: Box<dyn Release>,
    bytes: usize,
}

impl State {
    fn push(&mut self, entry: Entry) {
        self.bytes += entry.bytes;
        if entry.object.cost() == ReleaseCost::Stalls {
            self.stalling_bytes += entry.bytes;
            self.has_urgent |= entry.object.is_urgent();
            self.stalling.push(entry);
        } else {
            self.waiting.push(entry);
        }
    }

    fn take_waiting(&mut self, mut is_chosen: impl FnMut(&Entry) -> bool) -> Vec<Entry> {
        let taken: Vec<_> = self.waiting.extract_if(.., |entry| is_chosen(entry)).collect();
        self.bytes -= taken.iter().map(|entry| entry.bytes).sum::<usize>();
        taken
    }

    fn take_stalling(&mut self, mut is_chosen: impl FnMut(&Entry) -> bool) -> Vec<Entry> {
        let taken: Vec<_> = self.stalling.extract_if(.., |entry| is_chosen(entry)).collect();
        let bytes = taken.iter().map(|entry| entry.bytes).sum::<usize>();
        self.bytes -= bytes;
        self.stalling_bytes -= bytes;
        self.has_urgent = self.stalling.iter().any(|entry| entry.object.is_urgent());
        taken
    }

    fn has_stalling_past(&self, fraction_of_bound: usize) -> bool {
        self.stalling_bytes > MOST_STALLING_BYTES / fraction_of_bound
            || self.stalling.len() >= MOST_STALLING_OBJECTS / fraction_of_bound
    }

    fn wants_idle_device(&self) -> bool {
        self.has_urgent || self.has_stalling_past(FRACTION_WORTH_A_THREAD)
    }
}

/// Releases an object once its uses are complete: now, if that is so and costs nothing.
pub(crate) fn release_after(device: &Device, uses: Points, object: Box<dyn Release>) {
    if fork::is_child() {
        return std::mem::forget(object);
    }
    let entry = Entry { uses, bytes: object.bytes(), object };
    if entry.object.cost() == ReleaseCost::Quick {
        match are_complete(&entry.uses) {
            Ok(true) => return drop(release_in_driver(device, vec![entry])),
            Ok(false) => {}
            Err(error) => log_failure("tell whether memory is in use", Err(error)),
        }
    }
    let mut state = lock(&LISTS.get(device).state);
    state.push(entry);
    if !state.waiting.is_empty() {
        housekeeping::request(device);
    }
    release_thread::start_if_needed(device, state);
}

/// Drops an object once these uses are complete.
pub(crate) fn drop_after(device: &Device, uses: Points, object: Box<dyn Any + Send + Sync>) {
    release_after(device, uses, Box::new(KeptAlive(object)));
}

/// An object of this crate's that only has to be dropped.
#[derive(Debug)]
pub(crate) struct KeptAlive(
    #[allow(dead_code, reason = "it is there to be dropped")] pub(crate) Box<dyn Any + Send + Sync>,
);

impl Release for KeptAlive {
    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        Ok(())
    }
}

/// Takes back an object whose release stalls, if one suits and `stream` could use it with no wait.
pub(crate) fn reuse<R: Release>(
    device: &Device,
    stream: StreamId,
    suits: impl Fn(&R) -> bool,
) -> Option<(Box<R>, Points)> {
    let is_free = |point: &Point| point.timeline.id() == stream || point.is_known_complete();
    let fits = |entry: &Entry| {
        let object: &dyn Any = &*entry.object;
        object.downcast_ref().is_some_and(&suits) && entry.uses.iter().all(is_free)
    };
    let mut state = lock(&LISTS.get(device).state);
    let skipped = state.stalling.len().saturating_sub(SEARCHED_FOR_REUSE);
    let at = skipped + state.stalling[skipped..].iter().rposition(fits)?;
    let Entry { uses, object, bytes } = state.stalling.remove(at);
    state.bytes -= bytes;
    state.stalling_bytes -= bytes;
    Some(((object as Box<dyn Any>).downcast().ok()?, uses))
}

/// Whether an object of this type, whose release stalls, is not released yet.
pub(crate) fn has_stalling<R: Release>(device: &Device) -> bool {
    let is_one = |entry: &Entry| (&*entry.object as &dyn Any).is::<R>();
    !fork::is_child() && lock(&LISTS.get(device).state).stalling.iter().any(is_one)
}

/// The bytes and the number of a device's objects that are not released yet.
pub(super) fn totals(device: &Device) -> (usize, usize) {
    let state = lock(&LISTS.get(device).state);
    (state.bytes, state.waiting.len() + state.stalling.len())
}

/// Whether more memory may come back than [`totals`] tells: that of a release which another thread is
/// making, or what an owner holds that can go without a stall. It looks in the order in which an object
/// moves, so it misses none.
pub(super) fn may_free_uncounted(device: &Device) -> bool {
    let list = LISTS.get(device);
    let has_owner = lock(&list.state).waiting.iter().any(|entry| entry.object.has_owner());
    has_owner || try_lock(&list.releasing).is_none() || !lock(&list.state).owners.are_gone()
}

/// Releases the objects whose uses are complete, of those that cost no more than `most`. It tells
/// whether any that do not stall are left.
pub(crate) fn release_ready(device: &Device, most: ReleaseCost) -> Result<bool> {
    let list = LISTS.get(device);
    let uses: Vec<Point> =
        lock(&list.state).waiting.iter().flat_map(|it| it.uses.clone()).collect();
    // For each stream, the lowest number that was found not to be complete.
    let mut incomplete = HashMap::new();
    for point in uses {
        let lowest = incomplete.entry(point.timeline.id()).or_insert(u64::MAX);
        if point.number < *lowest && !point.poll()? {
            *lowest = point.number;
        }
    }
    // Another thread may be in a release that waits.
    if let Some(releasing) = try_lock(&list.releasing) {
        let ready = lock(&list.state).take_waiting(|entry| {
            (most == ReleaseCost::MayWait || entry.object.cost() == ReleaseCost::Quick)
                && entry.uses.iter().all(Point::is_known_complete)
        });
        release(device, ready, releasing);
    }
    Ok(!lock(&list.state).waiting.is_empty())
}

/// Waits for the uses of every object that does not stall, and releases them.
pub(crate) fn release_waiting(device: &Device) -> Result<()> {
    let list = LISTS.get(device);
    // A release can leave another: a texture's memory, or a free that is still queued.
    for _ in 0..3 {
        let uses: Vec<_> =
            lock(&list.state).waiting.iter().flat_map(|it| it.uses.clone()).collect();
        uses.iter().try_for_each(Point::sleep_until_complete)?;
        let releasing = lock(&list.releasing);
        let is_ready = |entry: &Entry| entry.uses.iter().all(Point::is_known_complete);
        let ready = lock(&list.state).take_waiting(is_ready);
        release(device, ready, releasing);
    }
    Ok(())
}

/// Releases objects whose uses are complete, and drops them after letting go of the lock.
fn release(device: &Device, entries: Vec<Entry>, releasing: Guard<'_, ()>) {
    let released = owners::queue(device, release_in_driver(device, entries));
    drop(releasing);
    drop(released);
}

/// Gives back the objects that were released, for their own drops. The others leak.
fn release_in_driver(device: &Device, entries: Vec<Entry>) -> Vec<Box<dyn Release>> {
    let mut released = Vec::new();
    for Entry { mut object, .. } in entries {
        // SAFETY: every caller has seen the work complete that the object's cost calls for.
        match device.enter().and_then(|_current| unsafe { object.release(device) }) {
            Ok(()) => released.push(object),
            Err(error) => {
                std::mem::forget(object);
                log_failure("release what was dropped", Err(error));
            }
        }
    }
    released
}

fn are_complete(uses: &[Point]) -> Result<bool> {
    for point in uses {
        if !point.poll()? {
            return Ok(false);
        }
    }
    Ok(true)
}
