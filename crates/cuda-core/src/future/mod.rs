//! Waiting for the device without blocking a thread of the caller's.

mod download;
mod sleep;
mod waiters;

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use self::sleep::Permit;
use crate::base::error::{Error, Result};
use crate::base::sync::lock;
use crate::stream::{Event, Stream};

/// The outcome of work that is queued already, as a future for any executor.
///
/// It borrows nothing. Dropping or forgetting it cancels only the waiting: the work goes on, and
/// its memory stays until it is done. If a kernel faults, every such future of its device gives the
/// error.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// # pollster::block_on(async {
/// let mut numbers = stream.zeros::<u32>(4)?;
/// let before = stream.download_async(&numbers);
/// stream.fill(&mut numbers, 7)?;
/// assert_eq!(before.await?, [0; 4]);
/// stream.synchronize_async().await
/// # })?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[must_use = "nothing waits for the work unless this is awaited"]
pub struct Completion<T = ()>(Arc<Mutex<State<T>>>);

enum State<T> {
    Waiting(Option<Waker>),
    Done(Result<T>),
    Taken,
}

/// The other end of a [`Completion`]. It is weak, so that cancelling lets go of the waker.
struct Promise<T>(Weak<Mutex<State<T>>>);

impl<T> Completion<T> {
    fn new() -> (Self, Promise<T>) {
        let state = Arc::new(Mutex::new(State::Waiting(None)));
        let promise = Promise(Arc::downgrade(&state));
        (Self(state), promise)
    }
}

impl<T> Promise<T> {
    fn is_wanted(&self) -> bool {
        self.0.strong_count() > 0
    }

    fn keep(self, outcome: Result<T>) {
        let Some(state) = self.0.upgrade() else { return };
        let before = std::mem::replace(&mut *lock(&state), State::Done(outcome));
        if let State::Waiting(Some(waker)) = before {
            waker.wake();
        }
    }
}

impl<T> Future for Completion<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        // A child has no thread that would wake it.
        crate::base::fork::check()?;
        // Cloning and dropping a waker is the user's code, so neither happens under the lock.
        let waker = context.waker().clone();
        let mut state = lock(&self.0);
        let is_waiting = matches!(*state, State::Waiting(_));
        let next = if is_waiting { State::Waiting(Some(waker)) } else { State::Taken };
        let before = std::mem::replace(&mut *state, next);
        drop(state);
        match before {
            State::Waiting(_) => Poll::Pending,
            State::Done(outcome) => Poll::Ready(outcome),
            State::Taken => Poll::Ready(Err(Error::invalid("the future has given its result"))),
        }
    }
}

impl<T> fmt::Debug for Completion<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_done = !matches!(*lock(&self.0), State::Waiting(_));
        f.debug_struct("Completion").field("is_done", &is_done).finish()
    }
}

/// What to do with the outcome of a wait. It may call the driver and the user's code.
type Then = Box<dyn FnOnce(Result<()>) + Send>;

impl Stream {
    /// A future of the work queued before this call.
    pub fn synchronize_async(&self) -> Completion {
        let (future, promise) = Completion::new();
        self.when_done(Box::new(|outcome| promise.keep(outcome)));
        future
    }

    fn when_done(&self, then: Then) {
        let timeline = Arc::clone(self.timeline());
        let issued = timeline.issued_so_far();
        let then: Then = Box::new(move |outcome| {
            then(outcome.inspect(|()| timeline.mark_complete(issued)));
        });
        let start = || {
            self.check_not_captured()?;
            sleep::prepare(self.device())?;
            let permit =
                (!waiters::is_crowded(self)).then(|| Permit::take(self.device())).flatten();
            let flags = if permit.is_some() { sleep::SLEEPING } else { sleep::PLAIN };
            Ok((Event::record_with(self, flags)?, permit))
        };
        match start() {
            Ok((event, permit)) => waiters::watch(event, permit, then),
            Err(error) => then(Err(error)),
        }
    }
}

impl Event {
    /// A future that completes when this event has happened. There may be any number of them, and they may outlive it.
    ///
    /// If a graph or another library records the event again first, the future may stand for that.
    ///
    /// The wait takes up one of the device's few hardware queues. Where you can, keep the future
    /// from [`Stream::synchronize_async`] in place of an event.
    pub fn synchronize_async(&self) -> Completion {
        let (future, promise) = Completion::new();
        match sleep::prepare(&self.raw().device) {
            Ok(()) => waiters::watch(self.clone(), None, Box::new(|outcome| promise.keep(outcome))),
            Err(error) => promise.keep(Err(error)),
        }
        future
    }
}
