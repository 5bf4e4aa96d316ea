//! What each request of a program may follow, and the checks of driver calls against that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread::{self, ThreadId};

use super::{BufferKind, Expectation, HostWait, Request, RequestId, Scratch, Use};
use crate::memory::{HOST, Memory, Touch};
use crate::timeline::{Clock, Handle, OperationId, Timeline};

/// A pool hands out device memory in multiples of this.
const BLOCK_BYTES: u64 = 512;

/// A request, open or not.
struct Entry {
    stream: Option<Handle>,
    /// Its own operations, and all that they may follow.
    end: Clock,
}

struct Open {
    id: usize,
    request: Request,
    thread: ThreadId,
    predecessors: Vec<usize>,
    /// The other requests on its stream that were open at some time while it was.
    overlapping: Vec<usize>,
    /// The uses of the registered buffers that it has dropped, which the host may wait for.
    uses_of_dropped: Vec<usize>,
}

struct StreamState {
    device: usize,
    /// All that its next operation may follow.
    end: Clock,
}

/// The first stream of a device in a fresh process.
struct FirstStream {
    stream: Handle,
    /// The entry that stands for all its work until a second stream has some.
    entry: usize,
    /// The stream that came second. The entry grows until no request is open on that.
    second: Option<Handle>,
    is_over: bool,
}

pub struct Ledger {
    expectation: Expectation,
    entries: Vec<Entry>,
    open: Vec<Open>,
    streams: BTreeMap<Handle, StreamState>,
    /// The function of the last operation on each program's stream and each branch of its replays.
    queues: BTreeMap<Handle, &'static str>,
    /// The uses that no later one has made redundant, and their requests.
    uses: Vec<(Use, usize)>,
    live_buffers: Vec<(Range<u64>, BufferKind)>,
    dropped_memory: Vec<Range<u64>>,
    /// The requests that used dropped device buffers.
    work_on_dropped: Vec<usize>,
    /// The requests for which the library may have allocated and dropped device memory.
    work_on_scratch: Vec<usize>,
    first_streams: BTreeMap<usize, FirstStream>,
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl Ledger {
    pub fn new(expectation: Expectation) -> Self {
        Self {
            expectation,
            entries: Vec::new(),
            open: Vec::new(),
            streams: BTreeMap::new(),
            queues: BTreeMap::new(),
            uses: Vec::new(),
            live_buffers: Vec::new(),
            dropped_memory: Vec::new(),
            work_on_dropped: Vec::new(),
            work_on_scratch: Vec::new(),
            first_streams: BTreeMap::new(),
        }
    }

    /// A library that has run out of memory may wait for anything to get some.
    pub fn note_out_of_memory(&mut self) {
        self.expectation.is_exact = false;
    }

    pub fn add_stream(&mut self, stream: Handle, device: usize) {
        self.streams.insert(stream, StreamState { device, end: Clock::default() });
    }

    pub fn begin(&mut self, request: Request) -> RequestId {
        let (id, stream) = (self.entries.len(), request.stream.map(|stream| stream.0));
        self.entries.push(Entry { stream, end: Clock::default() });
        let conflicts = |earlier: &Use| {
            let conflicts_with = |used: &Use| {
                overlap(&used.range, &earlier.range) && (used.writes || earlier.writes)
            };
            request.uses.iter().any(conflicts_with)
        };
        let conflicting = self.uses.iter().filter(|(earlier, _)| conflicts(earlier));
        let predecessors = conflicting.map(|it| it.1).chain(request.after.map(|it| it.0)).collect();
        let mut overlapping = Vec::new();
        if stream.is_some() {
            for used in &request.uses {
                self.uses.retain(|(earlier, by)| {
                    let is_own_read = !earlier.writes && self.entries[*by].stream == stream;
                    !(contains(&used.range, &earlier.range) && (used.writes || is_own_read))
                });
            }
            self.uses.extend(request.uses.iter().map(|used| (used.clone(), id)));
            for other in self.open.iter_mut().filter(|it| it.request.stream == request.stream) {
                other.overlapping.push(id);
                overlapping.push(other.id);
            }
            self.work_on_scratch.extend((request.scratch == Scratch::Device).then_some(id));
        }
        let thread = thread::current().id();
        let uses_of_dropped = Vec::new();
        self.open.push(Open { id, request, thread, predecessors, overlapping, uses_of_dropped });
        RequestId(id)
    }

    pub fn end(&mut self, RequestId(id): RequestId) {
        self.update_ends();
        let ended = self.open.remove(self.open.iter().rposition(|open| open.id == id).unwrap());
        let is_untracked =
            |first: &&FirstStream| !first.is_over && Some(first.stream) == self.entries[id].stream;
        if let Some(first) = self.first_streams.values().find(is_untracked) {
            let on_host = self
                .live_buffers
                .iter()
                .filter(|(_, kind)| matches!(kind, BufferKind::Host | BufferKind::Registered));
            let is_on_device = |used: &Use| !on_host.clone().any(|it| overlap(&it.0, &used.range));
            let on_device = ended.request.uses.into_iter().filter(is_on_device);
            self.uses.extend(on_device.map(|used| (used, first.entry)));
        }
        for first in self.first_streams.values_mut().filter(|first| first.second.is_some()) {
            let is_on_second = |open: &Open| self.entries[open.id].stream == first.second;
            first.is_over |= !self.open.iter().any(is_on_second);
        }
    }

    /// Brings up to date the ends that can still grow. Each pass carries growth one request further.
    fn update_ends(&mut self) {
        let growing = self.open.iter().filter(|open| open.request.stream.is_some()).count();
        for _ in 0..growing.max(1) {
            for open in &self.open {
                let Some(stream) = open.request.stream else { continue };
                let end = &mut self.streams.get_mut(&stream.0).unwrap().end;
                open.predecessors.iter().for_each(|earlier| end.join(&self.entries[*earlier].end));
                for id in open.overlapping.iter().chain([&open.id]) {
                    self.entries[*id].end.clone_from(end);
                }
            }
            for first in self.first_streams.values().filter(|first| !first.is_over) {
                self.entries[first.entry].end.clone_from(&self.streams[&first.stream].end);
            }
        }
    }

    /// Notes that a stream has had work. If it is the only one of its device that has, this gives
    /// the entry for all of that work.
    fn note_work_on(&mut self, stream: Handle) -> Option<usize> {
        if !self.expectation.is_fresh_process {
            return None;
        }
        let first = self.first_streams.entry(self.streams[&stream].device).or_insert_with(|| {
            self.entries.push(Entry { stream: Some(stream), end: Clock::default() });
            FirstStream { stream, entry: self.entries.len() - 1, second: None, is_over: false }
        });
        first.second = first.second.or((first.stream != stream).then_some(stream));
        (first.stream == stream && !first.is_over).then_some(first.entry)
    }

    pub fn add_buffer(
        &mut self,
        range: Range<u64>,
        kind: BufferKind,
        stream: Handle,
    ) -> Result<(), String> {
        let is_taken = self.live_buffers.iter().any(|(other, other_kind)| {
            overlap(other, &range) && [kind, *other_kind] != [BufferKind::Temporary; 2]
        });
        self.live_buffers.push((range.clone(), kind));
        if kind != BufferKind::Temporary {
            self.uses.retain(|(used, _)| !overlap(&used.range, &range));
        }
        let mut earlier = Vec::new();
        let untracked_work = self.note_work_on(stream);
        if matches!(kind, BufferKind::Device | BufferKind::Temporary) {
            earlier.extend(untracked_work);
            let is_on_stream = |id: &&usize| self.entries[**id].stream == Some(stream);
            let scratch: Vec<_> = self.work_on_scratch.iter().filter(is_on_stream).collect();
            if !scratch.is_empty() || self.dropped_memory.iter().any(|it| overlap(it, &range)) {
                earlier.extend(self.work_on_dropped.iter().filter(is_on_stream).chain(scratch));
            }
        }
        earlier.sort_unstable();
        earlier.dedup();
        let as_write = |id| (Use { range: range.clone(), writes: true }, id);
        self.uses.extend(earlier.into_iter().map(as_write));
        if is_taken { Err("a new buffer overlaps a live one".to_owned()) } else { Ok(()) }
    }

    pub fn drop_buffer(&mut self, range: &Range<u64>, kind: BufferKind) {
        let at = self.live_buffers.iter().position(|live| *live == (range.clone(), kind));
        self.live_buffers.swap_remove(at.expect("the buffer was declared to this ledger"));
        let uses = self.uses.iter().filter(|(used, _)| overlap(&used.range, range));
        let requests: Vec<usize> = uses.map(|(_, id)| *id).collect();
        // A temporary's bytes may be those of another, or memory of its graph's own.
        if kind != BufferKind::Temporary {
            self.uses.retain(|(used, _)| !overlap(&used.range, range));
        }
        let thread = thread::current().id();
        if matches!(kind, BufferKind::Device | BufferKind::Temporary) {
            self.dropped_memory.push(range.start..range.end.next_multiple_of(BLOCK_BYTES));
            self.work_on_dropped.extend(requests);
        } else if kind == BufferKind::Registered
            && let Some(open) = self.open.iter_mut().rfind(|open| open.thread == thread)
        {
            open.uses_of_dropped.extend(requests);
        }
    }

    /// Checks an operation that `call` queues on a stream, or on a branch of a replay there.
    pub fn check_operation(
        &mut self,
        (stream, call): (Handle, &'static str),
        (operation, clock): (OperationId, &Clock),
        host: &Clock,
    ) -> Result<(), String> {
        let Some(state) = self.streams.get_mut(&stream) else { return Ok(()) };
        state.end.include(operation);
        self.note_work_on(stream);
        self.update_ends();
        let allowed = &self.streams[&stream].end;
        let needless = clock.latest().filter(|it| !allowed.has_seen(*it) && !host.has_seen(*it));
        let needless = needless.filter_map(|(queue, _)| self.queues.get(&queue).copied()).next();
        self.queues.insert(operation.0, call);
        match needless.filter(|_| self.expectation.is_exact) {
            Some(other) => Err(format!("needlessly follows the stream of a {other}")),
            None => Ok(()),
        }
    }

    /// Checks that an operation on a stream touches only what an open request there was given.
    pub fn check_bounds(
        &self,
        stream: Handle,
        (address, bytes, touch): (u64, usize, Touch),
        memory: &Memory,
    ) -> Result<(), String> {
        if !self.streams.contains_key(&stream) || bytes == 0 || memory.is_pageable(address) {
            return Ok(());
        }
        let range = address..address + bytes as u64;
        let on_stream = self.open.iter().filter(|it| self.entries[it.id].stream == Some(stream));
        let requests = on_stream.map(|open| &open.request);
        let allows =
            |used: &Use| contains(&used.range, &range) && (used.writes || touch == Touch::Read);
        if requests.clone().any(|request| request.uses.iter().any(allows)) {
            return Ok(());
        }
        // The library's own memory in a graph may be what a dropped temporary had.
        let mut live = self.live_buffers.iter().filter(|it| it.1 != BufferKind::Temporary);
        if live.any(|(buffer, _)| overlap(buffer, &range)) {
            return Err("goes beyond its views".to_owned());
        }
        let is_on_host = memory.block(address).is_some_and(|(_, block)| block.device == HOST);
        let needed = if is_on_host { Scratch::Host } else { Scratch::Device };
        match requests.clone().any(|request| request.scratch >= needed) {
            true => Ok(()),
            false => Err("uses memory of no live buffer".to_owned()),
        }
    }

    /// The innermost request of this thread, unless it may wait for anything.
    fn request_with_limits(&self) -> Option<&Open> {
        let thread = thread::current().id();
        let open = self.open.iter().rfind(|open| open.thread == thread)?;
        (self.expectation.is_exact && open.request.host_wait != HostWait::ForAnything)
            .then_some(open)
    }

    /// Checks this thread's wait for the pending work that `until` covers.
    pub fn check_host_wait(&mut self, until: &Clock, timeline: &Timeline) -> Result<(), String> {
        if timeline.is_done(until) {
            return Ok(());
        }
        self.update_ends();
        let Some(open) = self.request_with_limits() else { return Ok(()) };
        let mut allowed = Clock::default();
        let own = open.predecessors.iter().chain([&open.id]);
        let own = own.filter(|_| open.request.host_wait == HostWait::ForOwnWork);
        own.chain(&open.uses_of_dropped).for_each(|id| allowed.join(&self.entries[*id].end));
        let needless = timeline.pending_before(until).filter(|it| !allowed.has_seen(*it));
        match needless.filter_map(|(queue, _)| self.queues.get(&queue)).next() {
            Some(other) => Err(format!("needlessly waits for the stream of a {other}")),
            None => Ok(()),
        }
    }

    pub fn check_stall(&self) -> Result<(), String> {
        self.request_with_limits().map_or(Ok(()), |_| Err("stalls".to_owned()))
    }
}
