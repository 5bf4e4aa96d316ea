//! What can go wrong under a program: a call that fails, a lost context, an exit and a fork.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::Fake;
use crate::driver::{self, Driver};
use crate::status::*;

/// How one call goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It does nothing, and gives this status.
    Fails(u32),
    /// It gives this status, but does its work unless that makes something to be undone.
    Misreports(u32),
    /// The context is lost: queued work is never done, and from this call on, those that need the
    /// device give this status.
    Loses(u32),
}

#[derive(Default)]
pub struct Mishaps {
    /// How many calls will succeed before it.
    planned: Option<(usize, Mishap)>,
    struck: Option<&'static str>,
    lost: Option<u32>,
    is_shut_down: bool,
}

static IS_CHILD: AtomicBool = AtomicBool::new(false);
static CALLS_IN_CHILD: AtomicUsize = AtomicUsize::new(0);

/// As a real driver does when it starts.
pub fn watch_for_forks() {
    #[cfg(unix)]
    {
        extern "C" fn mark() {
            IS_CHILD.store(true, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic.
        assert_eq!(unsafe { libc::pthread_atfork(None, None, Some(mark)) }, 0);
    }
}

/// Counts a call in a child made by fork. It takes no lock, since the parent may have held it.
pub fn is_refused_in_child() -> bool {
    let is_child = IS_CHILD.load(Ordering::Relaxed);
    if is_child {
        CALLS_IN_CHILD.fetch_add(1, Ordering::Relaxed);
    }
    is_child
}

/// How many calls the fake has refused because this process is a child made by fork.
pub fn calls_since_fork() -> usize {
    CALLS_IN_CHILD.load(Ordering::Relaxed)
}

fn is_release(name: &str) -> bool {
    ["Free", "Destroy", "Unload", "Release", "Unregister", "Unmap", "EndCapture"]
        .iter()
        .any(|v| name.contains(v))
}

fn makes_something(name: &str) -> bool {
    let verbs = [
        "Create",
        "Alloc",
        "Load",
        "Register",
        "Reserve",
        "Map",
        "Push",
        "Instantiate",
        "Begin",
        "Clone",
    ];
    verbs.iter().any(|verb| name.contains(verb))
}

fn survives_a_loss(name: &str) -> bool {
    name.starts_with("cuDevice") || name.ends_with("Current") || name.contains("ThreadExchange")
}

fn lose(driver: &mut Driver, status: u32) {
    driver.mishaps.lost = Some(status);
    driver.timeline.abandon();
    driver.queued.values().for_each(|clock| driver.timeline.host.join(clock));
}

/// Makes a call, with whatever is in store for it.
pub fn strike(
    driver: &mut Driver,
    name: &'static str,
    work: impl FnOnce(&mut Driver) -> Outcome,
) -> Outcome {
    let mishaps = &mut driver.mishaps;
    if mishaps.is_shut_down {
        return Err(DEINITIALIZED);
    }
    let due = mishaps.planned.take_if(|(before, _)| *before == 0).map(|(_, mishap)| mishap);
    mishaps.planned.iter_mut().for_each(|(before, _)| *before -= 1);
    mishaps.struck = mishaps.struck.or(due.map(|_| name));
    match (due, mishaps.lost) {
        (Some(Mishap::Fails(status)), _) => Err(status),
        (Some(Mishap::Misreports(status)), _) if makes_something(name) => Err(status),
        (Some(Mishap::Misreports(status)), _) => {
            _ = work(driver);
            Err(status)
        }
        (Some(Mishap::Loses(status)), _) => {
            lose(driver, status);
            Err(status)
        }
        // The object goes all the same, so that a second try shows as a double release.
        (None, Some(status)) if is_release(name) => work(driver).and(Err(status)),
        (None, Some(status)) if !survives_a_loss(name) => Err(status),
        _ => work(driver),
    }
}

impl Fake {
    /// Lets this many calls succeed, on any threads, and makes the next one go wrong.
    pub fn plan(&self, calls_before: usize, mishap: Mishap) {
        driver::with(|driver| driver.mishaps.planned = Some((calls_before, mishap)));
    }

    /// Drops the plan, and gives the function that it struck, if it came to that.
    pub fn take_struck(&self) -> Option<&'static str> {
        driver::with(|driver| {
            driver.mishaps.planned = None;
            driver.mishaps.struck.take()
        })
    }

    /// Makes every call from now on say that the driver has shut down, as at exit.
    pub fn shut_down(&self) {
        driver::with(|driver| driver.mishaps.is_shut_down = true);
    }
}
