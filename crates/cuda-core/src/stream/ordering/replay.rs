//! Orders a graph's replay like one operation on all that it holds, at a cost that does not grow
//! with its buffers.
//!
//! A replay leaves a *lease* for each of its uses, in place of a note. A lease says: "this graph has
//! waited for all earlier uses of this range, and its latest replay, whichever that is by now, uses
//! it". So the next replay only moves one point, in the graph's [`ReplayState`].
//!
//! A conflicting use *revokes* the lease. It turns the lease into an ordinary note at the latest
//! replay's point, and adds it to the graph's list of revoked ones. The next replay claims, waits for
//! and leases only those. So the parts of one allocation, such as an arena's, cost what as many
//! allocations would.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::claim::{Claim, Role};
use super::timeline::{Point, Points, Timeline};
use super::{Access, Use};
use crate::base::error::Result;
use crate::base::range_map::ByteRange;
use crate::base::sync::atomic::Ordering;
use crate::base::sync::{Condvar, Mutex, lock};
use crate::memory::Allocation;
use crate::stream::KeepAlive;

/// The address of a graph's [`ReplayState`], which its leases keep alive.
pub(super) type GraphId = u64;

/// Names one use of a graph's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct UseKey {
    /// The address of an allocation that the graph keeps alive.
    allocation: usize,
    range: ByteRange,
    access: Access,
}

/// A [`Use`] that outlasts its borrow, because a graph has it.
#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) range: ByteRange,
    pub(crate) access: Access,
    /// What keeps the range's memory, where parts of the allocation are freed by themselves.
    _owners: Vec<KeepAlive>,
}

impl Held {
    pub(crate) fn new(used: &Use<'_>) -> Self {
        used.allocation.tracker.graph_uses[used.access as usize].fetch_add(1, Ordering::AcqRel);
        let mut _owners = Vec::new();
        if !crate::base::fork::is_child() {
            _owners = used.allocation.owners_of(used.range);
            // This ends its being plain, so that its operations take claims.
            drop(used.lock_state());
        }
        Self {
            allocation: Arc::clone(used.allocation),
            range: used.range,
            access: used.access,
            _owners,
        }
    }

    pub(crate) fn all(uses: &[Use<'_>]) -> Vec<Self> {
        uses.iter().map(Self::new).collect()
    }

    #[inline]
    pub(crate) fn used(&self) -> Use<'_> {
        Use { allocation: &self.allocation, range: self.range, access: self.access }
    }

    /// What tells its allocation from every other that is alive.
    pub(crate) fn key(&self) -> usize {
        Arc::as_ptr(&self.allocation).addr()
    }

    fn use_key(&self) -> UseKey {
        UseKey { allocation: self.key(), range: self.range, access: self.access }
    }

    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.key() == other.key()
            && self.range.overlaps(other.range)
            && self.access.conflicts_with(other.access)
    }
}

impl Clone for Held {
    fn clone(&self) -> Self {
        Self::new(&self.used())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.allocation.tracker.graph_uses[self.access as usize].fetch_sub(1, Ordering::AcqRel);
    }
}

/// What a graph shares with its leases.
#[derive(Debug, Default)]
pub(super) struct ReplayState {
    progress: Mutex<Progress>,
    was_queued: Condvar,
}

#[derive(Debug, Default)]
struct Progress {
    last_replay: Option<Point>,
    /// Whether a thread is queueing a replay, so that `last_replay` is about to move.
    is_queueing: bool,
    has_waiters: bool,
    /// The uses that the next replay must lease again.
    revoked: Vec<UseKey>,
}

impl ReplayState {
    pub(super) fn wait_until_queued(&self) {
        let mut progress = lock(&self.progress);
        while progress.is_queueing {
            progress.has_waiters = true;
            progress = progress.wait(&self.was_queued);
        }
    }
}

/// A graph's standing use of one range, kept in its allocation's tracker.
#[derive(Debug)]
pub(super) struct Lease {
    state: Arc<ReplayState>,
    key: UseKey,
    is_revoked: bool,
}

impl Lease {
    pub(super) fn graph(&self) -> GraphId {
        Arc::as_ptr(&self.state).addr() as GraphId
    }

    pub(super) fn range(&self) -> ByteRange {
        self.key.range
    }

    pub(super) fn access(&self) -> Access {
        self.key.access
    }

    /// Keeps further replays from counting on this lease, and gives the point of the last one.
    /// While that is still being queued, it gives what to wait for.
    pub(super) fn revoke(&mut self) -> Result<Option<Point>, Arc<ReplayState>> {
        let mut progress = lock(&self.state.progress);
        if !std::mem::replace(&mut self.is_revoked, true) {
            progress.revoked.push(self.key);
        }
        match progress.is_queueing {
            true => Err(Arc::clone(&self.state)),
            false => Ok(progress.last_replay.clone()),
        }
    }
}

/// All that an instantiated graph uses.
#[derive(Debug, Default)]
pub(crate) struct GraphBuffers {
    uses: HashMap<UseKey, CountedUse>,
    /// Those with no lease: they are new, or were seen to be revoked.
    unleased: BTreeSet<UseKey>,
    /// How many of the uses the host may wait for.
    awaited_by_host: usize,
    /// Whether a use was removed since the last replay, whose event someone may therefore need.
    has_lost_use: bool,
    state: Arc<ReplayState>,
}

#[derive(Debug)]
struct CountedUse {
    allocation: Arc<Allocation>,
    /// How many nodes have it.
    count: usize,
}

impl CountedUse {
    fn used(&self, key: &UseKey) -> Use<'_> {
        Use { allocation: &self.allocation, range: key.range, access: key.access }
    }
}

impl GraphBuffers {
    /// Counts a node's use. The `Held` must live until it is removed, or this is dropped.
    pub(crate) fn add(&mut self, held: &Held) {
        let counted = self.uses.entry(held.use_key()).or_insert_with(|| {
            self.awaited_by_host += usize::from(held.allocation.tracker.is_awaited_by_host());
            self.unleased.insert(held.use_key());
            CountedUse { allocation: Arc::clone(&held.allocation), count: 0 }
        });
        counted.count += 1;
    }

    /// Undoes an [`add`](Self::add). Replays that were queued keep their place in the order.
    pub(crate) fn remove(&mut self, held: &Held) {
        let Entry::Occupied(mut counted) = self.uses.entry(held.use_key()) else { return };
        counted.get_mut().count -= 1;
        if counted.get().count > 0 {
            return;
        }
        counted.remove();
        self.has_lost_use = true;
        self.unleased.remove(&held.use_key());
        self.awaited_by_host -= usize::from(held.allocation.tracker.is_awaited_by_host());
        held.used().give_up_lease(self.id(), self.last_replay().as_ref());
    }

    /// Whether the graph uses all of an allocation, as it does that of a library's object.
    pub(crate) fn holds_whole(&self, allocation: *const Allocation) -> bool {
        let key = |access| UseKey { allocation: allocation.addr(), range: ByteRange::ALL, access };
        [Access::Read, Access::Write].into_iter().any(|access| self.uses.contains_key(&key(access)))
    }

    pub(crate) fn last_replay(&self) -> Option<Point> {
        lock(&self.state.progress).last_replay.clone()
    }

    fn id(&self) -> GraphId {
        Arc::as_ptr(&self.state).addr() as GraphId
    }

    /// Runs `enqueue`, which queues a replay on a stream, in order with all other uses.
    #[inline]
    pub(crate) fn ordered(
        &mut self,
        timeline: &Arc<Timeline>,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        crate::base::fork::check()?;
        if !std::mem::take(&mut self.has_lost_use) && self.unleased.is_empty() {
            let mut progress = lock(&self.state.progress);
            if progress.revoked.is_empty() {
                progress.is_queueing = true;
                let previous = progress.last_replay.take();
                drop(progress);
                return self.queue_replay(timeline, previous, None, enqueue).0;
            }
        }
        self.ordered_with_new_leases(timeline, enqueue)
    }

    #[inline(never)]
    fn ordered_with_new_leases(
        &mut self,
        timeline: &Arc<Timeline>,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        // A logger that used one of the buffers would wait for this thread's own claim.
        let _held_logs = crate::base::log::HoldLogs::new();
        // Other threads can revoke more while this one waits for its claim. The set only grows, so
        // the loop ends.
        loop {
            let revoked = std::mem::take(&mut lock(&self.state.progress).revoked);
            self.unleased.extend(revoked.into_iter().filter(|key| self.uses.contains_key(key)));
            let unleased: Vec<_> =
                self.unleased.iter().map(|key| (*key, self.uses[key].used(key))).collect();
            let claim = Claim::take(Role::Replay, unleased.iter().map(|(_, used)| *used))?;
            // This may wait for other graphs to be queued, so it comes before we say that we are.
            let mut conflicts = Points::new();
            for (_, used) in &unleased {
                used.find_conflicts_of(Some(self.id()), Some(timeline), &mut conflicts);
            }

            let mut progress = lock(&self.state.progress);
            if !progress.revoked.is_empty() {
                continue;
            }
            progress.is_queueing = true;
            let previous = progress.last_replay.take();
            drop(progress);
            let (outcome, has_waited) =
                self.queue_replay(timeline, previous, Some(&conflicts), enqueue);
            if has_waited {
                for &(key, used) in &unleased {
                    let state = Arc::clone(&self.state);
                    used.grant_lease(Lease { state, key, is_revoked: false });
                }
                self.unleased.clear();
            }
            drop(claim);
            return outcome;
        }
    }

    /// Queues the waits and the replay, and ends `is_queueing`. It also tells whether the waits were
    /// queued, in which case the replay may have been, whatever the outcome.
    ///
    /// `conflicts` is `None` if the graph has all its leases.
    #[inline]
    fn queue_replay(
        &self,
        timeline: &Arc<Timeline>,
        mut last_replay: Option<Point>,
        conflicts: Option<&[Point]>,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> (Result<()>, bool) {
        // A logger that used one of the buffers would wait for this very replay.
        let _held_logs = crate::base::log::HoldLogs::new();
        let mut is_next_in_stream = true;
        let issued_before = timeline.issued_so_far();
        let waited = self.queue_waits(timeline, last_replay.as_ref(), conflicts);
        let has_waited = waited.is_ok();
        let outcome = waited.and_then(|()| {
            let queued = enqueue();
            let number = timeline.next_number();
            is_next_in_stream = number == issued_before + 1;
            match &mut last_replay {
                Some(last) if last.timeline.id() == timeline.id() => last.number = number,
                _ => last_replay = Some(Point { timeline: Arc::clone(timeline), number }),
            }
            queued
        });
        let mut progress = lock(&self.state.progress);
        progress.last_replay = last_replay;
        progress.is_queueing = false;
        if std::mem::take(&mut progress.has_waiters) {
            self.state.was_queued.notify_all();
        }
        drop(progress);
        // Another thread's operation came between. Its event must not be left to follow later replays.
        let recorded = if is_next_in_stream { Ok(()) } else { timeline.before_new_work() };
        (outcome.and(recorded).and(timeline.after_new_work(self.awaited_by_host > 0)), has_waited)
    }

    #[inline]
    fn queue_waits(
        &self,
        timeline: &Timeline,
        previous: Option<&Point>,
        conflicts: Option<&[Point]>,
    ) -> Result<()> {
        // An event after the previous replay is of no use to anyone if this one follows at once, and
        // every lease moves on to it. Only a watchdog on the host needs it, to see progress.
        let follows_at_once = previous.is_some_and(|previous| {
            previous.timeline.id() == timeline.id() && previous.number == timeline.issued_so_far()
        });
        if !follows_at_once || conflicts.is_some() || self.awaited_by_host > 0 {
            timeline.before_new_work()?;
        }
        // The driver runs one graph's replays one after another in any case. With this wait, the new
        // point stands for the previous replay even if the launch fails.
        let previous = previous.filter(|previous| previous.timeline.id() != timeline.id());
        timeline.wait_for_conflicts(previous.map_or(&[], std::slice::from_ref))?;
        timeline.wait_for_conflicts(conflicts.unwrap_or_default())
    }
}

impl Drop for GraphBuffers {
    fn drop(&mut self) {
        if crate::base::fork::is_child() {
            return;
        }
        let last_replay = self.last_replay();
        for (key, counted) in &self.uses {
            counted.used(key).give_up_lease(self.id(), last_replay.as_ref());
        }
    }
}
