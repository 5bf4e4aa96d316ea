//! One allocation's place in the order: its history, and the short cuts around that.

use std::sync::Arc;

use super::claim::Role;
use super::history::History;
use super::range_index::RangeIndex;
use super::read_slots::{ReadSlots, SLOTS};
use super::replay::{GraphId, Lease};
use super::timeline::{Point, Points, Timeline};
use super::{Access, Use};
use crate::base::range_map::ByteRange;
use crate::base::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use crate::base::sync::{Guard, Mutex, OnceLock, lock, unshared};

/// The id of no stream.
const NOBODY: u64 = 0;
/// After this many reads with no write, streams get [`ReadSlots`].
const READS_BEFORE_SLOTS: u32 = 8;
/// An event after each would add a tenth to the time that it takes to queue a small collective.
const WATCHED_USES_PER_EVENT: u64 = 8;

#[derive(Debug)]
pub(crate) struct Tracker {
    /// The home stream, while the allocation is plain: it has no history, and was used only there.
    plain_on: AtomicU64,
    /// The one stream that has uses in the history, if so. It need not look for conflicts.
    only_user: AtomicU64,
    /// How many uses graphs have of it, by [`Access`].
    pub(super) graph_uses: [AtomicUsize; 2],
    is_awaited_by_host: bool,
    /// Whether a watchdog needs events among its uses, to tell slow work from work that is stuck.
    is_watched: bool,
    read_slots: OnceLock<Box<ReadSlots>>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
pub(super) struct State {
    history: History,
    reads_since_write: u32,
    /// What few allocations have.
    rare: Option<Box<RareState>>,
}

#[derive(Debug, Default)]
pub(super) struct RareState {
    /// The occupied read slots, and their streams.
    slot_owners: Vec<(usize, Arc<Timeline>)>,
    /// The graphs' leases, by [`Access`].
    leases: [RangeIndex<Lease>; 2],
    /// The claims, by [`Access`], each under its ticket.
    pub(super) claims: [RangeIndex<Role>; 2],
}

impl Tracker {
    /// For an allocation with no earlier work, whose every use is noted.
    #[inline(always)]
    pub(crate) fn never_plain() -> Self {
        Self {
            plain_on: AtomicU64::new(NOBODY),
            only_user: AtomicU64::new(NOBODY),
            graph_uses: [AtomicUsize::new(0), AtomicUsize::new(0)],
            is_awaited_by_host: false,
            is_watched: false,
            read_slots: OnceLock::new(),
            state: Mutex::new(State::default()),
        }
    }

    /// As [`never_plain`](Self::never_plain), for an object whose work a watchdog follows.
    pub(crate) fn watched() -> Self {
        Self { is_watched: true, ..Self::never_plain() }
    }

    /// Fits a new tracker to memory of `home` whose earlier work ends at these points.
    ///
    /// Memory that the host may wait for is never plain, so that the host waits for its uses alone,
    /// and not for all of a stream's work.
    #[inline(always)]
    pub(crate) fn start(&mut self, home: &Timeline, earlier: &[Point], is_awaited_by_host: bool) {
        self.is_awaited_by_host = is_awaited_by_host;
        let is_at_home = |point: &Point| point.timeline.id() == home.id();
        if !is_awaited_by_host && !home.is_tracking() && earlier.iter().all(is_at_home) {
            self.plain_on = AtomicU64::new(home.id());
            return;
        }
        for point in earlier {
            unshared(&mut self.state).history.start_after(point);
        }
    }

    /// Relaxed is enough: a use that an operation must wait for happened before it, by the borrow
    /// rules or a claim.
    #[inline(always)]
    pub(super) fn is_plain_on(&self, timeline: &Timeline) -> bool {
        self.plain_on.load(Ordering::Relaxed) == timeline.id()
    }

    /// Whether the host needs an event after each replay that uses it.
    #[inline]
    pub(super) fn is_awaited_by_host(&self) -> bool {
        self.is_awaited_by_host || self.is_watched
    }

    /// Whether the host needs an event after an operation, which is the latest of `unrecorded` that
    /// have none.
    #[inline]
    pub(super) fn needs_event(&self, unrecorded: u64) -> bool {
        self.is_awaited_by_host || (self.is_watched && unrecorded >= WATCHED_USES_PER_EVENT)
    }

    /// How many uses graphs have of the allocation.
    pub(crate) fn graph_use_count(&self) -> usize {
        self.graph_uses.iter().map(|count| count.load(Ordering::Acquire)).sum()
    }

    /// The ends of all its uses, for an allocation that is being freed. No graph has it any more.
    #[inline]
    pub(crate) fn take_uses(&mut self, home: &Arc<Timeline>) -> Points {
        let mut uses = Points::new();
        if self.plain_on.load(Ordering::Relaxed) != NOBODY {
            uses.push(Point { timeline: Arc::clone(home), number: home.end_of_untracked_work() });
            return uses;
        }
        let state = unshared(&mut self.state);
        if let Some(slots) = self.read_slots.get() {
            state.vacate_read_slots(slots, |_| true);
        }
        state.history.find_conflicts(None, ByteRange::ALL, Access::Write, &mut uses);
        uses
    }

    #[inline]
    fn read_slot(&self, used: &Use<'_>, timeline: &Timeline) -> Option<(&ReadSlots, usize)> {
        let slots = self.read_slots.get().filter(|_| used.access == Access::Read)?;
        let slot = slots.slot_of(timeline.id()).filter(|_| slots.range == used.range)?;
        Some((slots, slot))
    }
}

impl Use<'_> {
    /// Locks the allocation's state. If it was plain, its history starts with all that its home
    /// stream has done untracked.
    #[inline]
    pub(super) fn lock_state(&self) -> Guard<'_, State> {
        let tracker = &self.allocation.tracker;
        let mut state = lock(&tracker.state);
        if tracker.plain_on.load(Ordering::Relaxed) != NOBODY {
            // First, so that work which the number misses sees it at its second look.
            tracker.plain_on.store(NOBODY, Ordering::Relaxed);
            let timeline = Arc::clone(self.allocation.home_timeline());
            let number = timeline.end_of_untracked_work();
            state.history.start_after(&Point { timeline, number });
        }
        state
    }

    /// Adds the points that this use must wait for, on the stream of `own` or else on the host.
    #[inline]
    pub(super) fn find_conflicts(&self, own: Option<&Timeline>, conflicts: &mut Points) {
        self.find_conflicts_of(None, own, conflicts);
    }

    /// As [`find_conflicts`](Self::find_conflicts), for a use that may be a graph's. That graph's
    /// other leases stand, since each of its replays follows the one before.
    #[inline]
    pub(super) fn find_conflicts_of(
        &self,
        graph: Option<GraphId>,
        own: Option<&Timeline>,
        conflicts: &mut Points,
    ) {
        let tracker = &self.allocation.tracker;
        let has_none = own.is_some_and(|own| {
            tracker.only_user.load(Ordering::Relaxed) == own.id()
                || tracker.is_plain_on(own)
                || tracker.read_slot(self, own).is_some()
        });
        if has_none || self.range.is_empty() {
            return;
        }
        let mut state = self.lock_without_conflicting_leases(graph);
        let slots = tracker.read_slots.get().filter(|_| self.access == Access::Write);
        if let Some(slots) = slots.filter(|slots| slots.range.overlaps(self.range)) {
            state.vacate_read_slots(slots, |_| true);
        }
        state.history.find_conflicts(own.map(Timeline::id), self.range, self.access, conflicts);
    }

    /// Revokes the leases of the graphs that conflict with this use, which brings their last replays
    /// into the history. It waits for a replay that another thread is queueing.
    #[inline]
    fn lock_without_conflicting_leases(&self, except: Option<GraphId>) -> Guard<'_, State> {
        let mut state = self.lock_state();
        while let Some(mut lease) = state.take_conflicting_lease(self, except) {
            match lease.revoke() {
                Ok(last_replay) => state.note_replay(&lease, last_replay.as_ref()),
                Err(replay) => {
                    state.add_lease(lease);
                    drop(state);
                    replay.wait_until_queued();
                    state = self.lock_state();
                }
            }
        }
        state
    }

    /// Notes this use as operation `number` of a stream.
    #[inline]
    // remove-waits: note
    pub(super) fn note(&self, timeline: &Arc<Timeline>, number: u64) {
        let tracker = &self.allocation.tracker;
        if let Some((slots, slot)) = tracker.read_slot(self, timeline) {
            return slots.note_read(slot, number);
        }
        if self.range.is_empty() {
            return;
        }
        let mut state = self.lock_state();
        state.history.note(timeline, number, self.range, self.access);
        state.reads_since_write = match self.access {
            Access::Read => state.reads_since_write.saturating_add(1),
            Access::Write => 0,
        };
        if state.reads_since_write >= READS_BEFORE_SLOTS {
            let slots = tracker.read_slots.get_or_init(|| ReadSlots::new(self.range));
            if slots.range == self.range {
                state.give_read_slot(slots, timeline);
            }
        }
        let is_only_user = !state.has_slots_or_leases() && state.history.is_only_of(timeline.id());
        let only_user = if is_only_user { timeline.id() } else { NOBODY };
        // Not storing the same value again leaves the line in the caches of streams with slots.
        if tracker.only_user.load(Ordering::Relaxed) != only_user {
            tracker.only_user.store(only_user, Ordering::Relaxed);
        }
    }

    /// Gives a graph a lease of this use, so that its replays need not be noted one by one.
    // remove-waits: note
    pub(super) fn grant_lease(&self, lease: Lease) {
        let mut state = self.lock_state();
        state.add_lease(lease);
        self.allocation.tracker.only_user.store(NOBODY, Ordering::Relaxed);
    }

    /// Ends a graph's own lease of this use, if it still has one, while it is not being replayed.
    // remove-waits: note
    pub(super) fn give_up_lease(&self, graph: GraphId, last_replay: Option<&Point>) {
        let mut state = self.lock_state();
        let leases = state.rare.as_mut().map(|rare| &mut rare.leases[self.access as usize]);
        if let Some(lease) = leases.and_then(|leases| leases.remove(self.range, graph)) {
            state.note_replay(&lease, last_replay);
        }
    }
}

impl State {
    pub(super) fn rare(&mut self) -> &mut RareState {
        self.rare.get_or_insert_default()
    }

    #[inline]
    fn has_slots_or_leases(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| {
            !rare.slot_owners.is_empty() || rare.leases.iter().any(|leases| !leases.is_empty())
        })
    }

    fn add_lease(&mut self, lease: Lease) {
        self.rare().leases[lease.access() as usize].insert(lease.range(), lease.graph(), lease);
    }

    #[inline]
    fn take_conflicting_lease(&mut self, used: &Use<'_>, except: Option<GraphId>) -> Option<Lease> {
        let leases = &mut self.rare.as_mut()?.leases;
        used.access.conflicting().iter().find_map(|access| {
            let leases = &mut leases[*access as usize];
            let (range, graph) = leases.find(used.range, |graph, _| Some(graph) != except)?;
            leases.remove(range, graph)
        })
    }

    // remove-waits: note
    fn note_replay(&mut self, lease: &Lease, last_replay: Option<&Point>) {
        let Some(Point { timeline, number }) = last_replay else { return };
        if !lease.range().is_empty() {
            self.history.note(timeline, *number, lease.range(), lease.access());
        }
    }

    /// The stream has just read the slots' range, so it has waited for the writes to that.
    fn give_read_slot(&mut self, slots: &ReadSlots, timeline: &Arc<Timeline>) {
        if slots.slot_of(timeline.id()).is_some() {
            return;
        }
        if self.rare().slot_owners.len() == SLOTS {
            // remove-waits: exempt, since without a free slot the stream only reads more slowly
            self.vacate_read_slots(slots, Timeline::has_ended);
        }
        if let Some(slot) = slots.occupy(timeline.id()) {
            self.rare().slot_owners.push((slot, Arc::clone(timeline)));
        }
    }

    /// Moves the reads in the chosen streams' slots into the history.
    // remove-waits: note
    fn vacate_read_slots(&mut self, slots: &ReadSlots, is_chosen: impl Fn(&Timeline) -> bool) {
        let Some(rare) = &mut self.rare else { return };
        for (slot, timeline) in rare.slot_owners.extract_if(.., |(_, owner)| is_chosen(owner)) {
            self.history.note(&timeline, slots.vacate(slot), slots.range, Access::Read);
        }
    }
}
