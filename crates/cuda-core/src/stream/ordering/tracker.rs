//! One allocation's place in the order: at home on one stream, or shared.

use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::sync::{Mutex, MutexGuard};

use super::Access;
use super::claim::Claims;
use super::history::{End, History, Ticket};
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::stream::Stream;

const SHARED: u64 = 0;
/// Added for good once a graph holds it, so that its operations leave the quickest path.
const HELD: u64 = 1 << 63;

#[derive(Debug)]
pub(crate) struct Tracker {
    /// The id of `home` until the first use elsewhere, then `SHARED` for good.
    only_stream: AtomicU64,
    home: Stream,
    history: Mutex<History>,
    /// How many reads and writes the history has been told of.
    notes: [AtomicU64; 2],
    pub(super) claims: Claims,
}

impl Tracker {
    #[inline]
    pub(crate) fn new(home: &Stream) -> Self {
        let home = home.outside();
        Self {
            only_stream: AtomicU64::new(home.id()),
            notes: Default::default(),
            claims: Claims::default(),
            home: home.clone(),
            history: Mutex::default(),
        }
    }

    /// For memory that no work has touched, not even an allocation in stream order.
    pub(crate) fn shared(home: &Stream) -> Self {
        Self { only_stream: AtomicU64::new(SHARED), ..Self::new(home) }
    }

    /// Promotes it at the present end of home.
    pub(crate) fn share_now(&self) -> Result<()> {
        self.promote().for_each_conflict(None, Access::Write, |_| Ok(()))
    }

    /// Makes the host wait for the earlier operations that conflict with this access.
    pub(crate) fn wait(&self, access: Access) -> Result<()> {
        if self.is_only_on(&self.home) {
            return self.home.synchronize();
        }
        crate::base::fork::check()?;
        let mut marks = Vec::new();
        self.promote().for_each_conflict(None, access, |mark| {
            marks.push(mark.clone());
            Ok(())
        })?;
        marks.iter().try_for_each(|mark| mark.event().synchronize())
    }

    #[inline]
    pub(crate) fn home(&self) -> &Stream {
        &self.home
    }

    /// Relaxed is enough: a promotion that an operation must wait for happened before it, by the
    /// borrow rules.
    #[inline(always)]
    pub(crate) fn is_only_on(&self, stream: &Stream) -> bool {
        self.only_stream.load(Ordering::Relaxed) & !HELD == stream.id()
    }

    /// Whether it is only on this stream, and no graph holds it.
    #[inline(always)]
    pub(super) fn is_plainly_on(&self, stream: &Stream) -> bool {
        self.only_stream.load(Ordering::Relaxed) == stream.id()
    }

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.only_stream.load(Ordering::Relaxed) & HELD != 0
    }

    pub(super) fn hold(&self) {
        self.only_stream.fetch_or(HELD, Ordering::Relaxed);
    }

    /// How many operations have been noted that conflict with this access.
    #[inline]
    pub(super) fn notes(&self, access: Access) -> u64 {
        let count = |kind: Access| self.notes[kind as usize].load(Ordering::Relaxed);
        count(Access::Write) + if access == Access::Write { count(Access::Read) } else { 0 }
    }

    /// The history, which starts with everything that home has done.
    fn promote(&self) -> MutexGuard<'_, History> {
        let mut history = lock(&self.history);
        if self.only_stream.fetch_and(HELD, Ordering::Relaxed) & !HELD != SHARED {
            // Pairs with the fence in `Stream::ordered`, through the driver's queue for home.
            fence(Ordering::Release);
            history.add(&self.home, Access::Write, End::Unmarked(self.home.clone()), Ticket::NONE);
        }
        history
    }

    /// Makes a stream wait for the earlier operations that conflict with this access.
    #[inline]
    pub(crate) fn make_stream_wait(&self, stream: &Stream, access: Access) -> Result<()> {
        if self.is_only_on(stream) {
            return Ok(());
        }
        crate::base::fork::check()?;
        self.promote().for_each_conflict(Some(stream.id()), access, |mark| {
            mark.event().make_stream_wait(stream)
        })
    }

    /// Notes an operation that is now in a stream, and gives its [`notes`](Self::notes).
    pub(super) fn publish(&self, stream: &Stream, access: Access, end: End, ticket: Ticket) -> u64 {
        let mut history = self.promote();
        history.add(stream, access, end, ticket);
        history.forget_finished();
        let count = &self.notes[access as usize];
        count.store(count.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        self.notes(access)
    }
}
