//! cuda-core's `base`, as far as the ordering code names it, on loom's primitives.

#[allow(dead_code)]
#[path = "../../../cuda-core/src/base/range_map.rs"]
pub(crate) mod range_map;

pub(crate) mod sync {
    use std::ops::{Deref, DerefMut};

    use loom::sync::atomic::{AtomicBool, Ordering};
    pub(crate) use loom::sync::{Condvar, Mutex};

    pub(crate) mod atomic {
        use std::cell::Cell;

        pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};

        thread_local! {
            /// The kind of fence that this test does without.
            pub(crate) static LEFT_OUT: Cell<Option<Ordering>> = const { Cell::new(None) };
        }

        pub(crate) fn fence(ordering: Ordering) {
            if LEFT_OUT.get() != Some(ordering) {
                loom::sync::atomic::fence(ordering);
            }
        }
    }

    macro_rules! shared_static {
        ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
            loom::lazy_static! { static ref $name: $type = $value; }
        };
    }
    pub(crate) use shared_static;

    pub(crate) struct Guard<'a, T>(loom::sync::MutexGuard<'a, T>);

    pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
        Guard(mutex.lock().unwrap())
    }

    pub(crate) fn unshared<T>(mutex: &mut Mutex<T>) -> &mut T {
        mutex.get_mut().unwrap()
    }

    impl<T> Guard<'_, T> {
        pub(crate) fn wait(self, condition: &Condvar) -> Self {
            Self(condition.wait(self.0).unwrap())
        }
    }

    impl<T> Deref for Guard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }

    impl<T> DerefMut for Guard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            &mut self.0
        }
    }

    /// loom has none. The value is published through one of its atomics, so a thread may miss it.
    #[derive(Debug)]
    pub(crate) struct OnceLock<T> {
        is_set: AtomicBool,
        value: std::sync::OnceLock<T>,
    }

    impl<T> OnceLock<T> {
        pub(crate) fn new() -> Self {
            Self { is_set: AtomicBool::new(false), value: std::sync::OnceLock::new() }
        }

        pub(crate) fn get(&self) -> Option<&T> {
            self.is_set.load(Ordering::Acquire).then(|| self.value.get().unwrap())
        }

        pub(crate) fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            self.get().unwrap_or_else(|| {
                let value = self.value.get_or_init(make);
                self.is_set.store(true, Ordering::Release);
                value
            })
        }
    }
}

pub(crate) mod error {
    pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

    #[derive(Debug, PartialEq)]
    pub(crate) enum Error {
        /// A replay met a loan.
        Refused,
        /// The test made the call fail.
        Injected,
    }

    #[derive(Debug)]
    pub(crate) enum ErrorKind {
        Other,
    }

    impl Error {
        /// The ordering code makes these only for states that it should never reach.
        pub(crate) fn new(kind: ErrorKind, message: &str) -> Self {
            panic!("{kind:?}: {message}")
        }

        pub(crate) fn invalid(_message: &str) -> Self {
            Self::Refused
        }

        pub(crate) fn with_advice(self, _advice: &str) -> Self {
            self
        }
    }
}

pub(crate) mod fork {
    use std::cell::Cell;

    use super::error::{Error, Result};

    thread_local! {
        /// Makes the next check fail, which keeps an operation that was just queued from being noted.
        pub(crate) static FAILS_ONCE: Cell<bool> = const { Cell::new(false) };
    }

    pub(crate) fn check() -> Result<()> {
        if FAILS_ONCE.take() { Err(Error::Injected) } else { Ok(()) }
    }

    /// Drops then take no lock, which loom would answer with a second panic.
    pub(crate) fn is_child() -> bool {
        std::thread::panicking()
    }
}

pub(crate) mod log {
    pub(crate) struct HoldLogs;

    impl HoldLogs {
        pub(crate) fn new() -> Self {
            Self
        }
    }
}
