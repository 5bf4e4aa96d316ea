//! Telling the program's logger about failures that have no caller to return to.
//!
//! A logger is the user's code, and may call this crate. So it never runs while its thread holds
//! one of our locks: such messages wait until the last lock is released.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;

use log::Level;

thread_local! {
    /// How many [`HoldLogs`] this thread has.
    static HOLDS: Cell<usize> = const { Cell::new(0) };
    static HAS_HELD_MESSAGES: Cell<bool> = const { Cell::new(false) };
    static IS_IN_LOGGER: Cell<bool> = const { Cell::new(false) };
    static HELD_MESSAGES: RefCell<Vec<(Level, String)>> = const { RefCell::new(Vec::new()) };
}

/// Gives a message to the `log` facade, now or when this thread has released our locks.
#[cold]
pub(crate) fn report(level: Level, message: String) {
    // A logger whose own calls fail would otherwise be called again without end.
    if IS_IN_LOGGER.get() {
        return;
    }
    if HOLDS.get() > 0 {
        HAS_HELD_MESSAGES.set(true);
        _ = HELD_MESSAGES.try_with(|held| held.borrow_mut().push((level, message)));
        return;
    }
    let _in_logger = InLogger::enter();
    log::log!(target: "cuda_core", level, "{message}");
}

/// Keeps this thread's messages from the logger until it is dropped.
#[derive(Debug)]
pub(crate) struct HoldLogs(PhantomData<*const ()>);

impl HoldLogs {
    #[inline]
    pub(crate) fn new() -> Self {
        HOLDS.set(HOLDS.get() + 1);
        Self(PhantomData)
    }
}

impl Drop for HoldLogs {
    #[inline]
    fn drop(&mut self) {
        HOLDS.set(HOLDS.get() - 1);
        if HAS_HELD_MESSAGES.get() && HOLDS.get() == 0 {
            report_held_messages();
        }
    }
}

#[cold]
fn report_held_messages() {
    HAS_HELD_MESSAGES.set(false);
    for (level, message) in HELD_MESSAGES.try_with(RefCell::take).unwrap_or_default() {
        report(level, message);
    }
}

/// Marks this thread as inside the logger, until the logger returns or panics.
struct InLogger;

impl InLogger {
    fn enter() -> Self {
        IS_IN_LOGGER.set(true);
        Self
    }
}

impl Drop for InLogger {
    fn drop(&mut self) {
        IS_IN_LOGGER.set(false);
    }
}
