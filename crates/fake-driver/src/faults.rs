//! Fault injection: a driver call that fails, a lost context, a driver that has shut down at exit,
//! and calls in a child made by `fork`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::Fake;
use crate::driver::{self, Driver};
use crate::status::*;

/// How a driver call is made to fail; see [`Fake::inject_fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedFault {
    /// The call does nothing, and returns this status.
    Fails(u32),
    /// The call returns this status but does its work, unless it would create a resource.
    Misreports(u32),
    /// The context is lost: queued work is never done, and from this call on, calls that need the
    /// device return this status.
    LosesContext(u32),
}

/// A failure of the next call of one function, from [`Fake::fail_next`] or [`Fake::misreport_next`].
pub struct NextCallFault {
    pub function: &'static str,
    pub status: u32,
    /// Whether the call does its work before it returns the status.
    pub does_work: bool,
}

/// The state of [`Fake::inject_fault`] and [`Fake::shut_down`].
#[derive(Default)]
pub struct FaultState {
    /// How many more calls succeed, and the fault of the call after them.
    planned: Option<(usize, InjectedFault)>,
    /// The function whose call got the planned fault.
    faulted_function: Option<&'static str>,
    /// The sticky status of a lost context.
    sticky_status: Option<u32>,
    is_shut_down: bool,
}

static IS_CHILD: AtomicBool = AtomicBool::new(false);
static CALLS_IN_CHILD: AtomicUsize = AtomicUsize::new(0);

/// Makes a child made by `fork` refuse all calls, as a real driver does after `cuInit`.
pub fn install_fork_handler() {
    #[cfg(unix)]
    {
        extern "C" fn mark_as_child() {
            IS_CHILD.store(true, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic.
        assert_eq!(unsafe { libc::pthread_atfork(None, None, Some(mark_as_child)) }, 0);
    }
}

/// Whether this process is a child made by `fork`, in which case the call is counted as refused.
///
/// It does not lock the driver's state, since another thread may have held that lock at the fork.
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
    ["Free", "Destroy", "Unload", "Release", "Unregister", "Unmap", "EndCapture", "Close"]
        .iter()
        .any(|verb| name.contains(verb))
}

fn creates_resource(name: &str) -> bool {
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
        "Open",
    ];
    verbs.iter().any(|verb| name.contains(verb))
}

fn works_after_context_loss(name: &str) -> bool {
    name.starts_with("cuDevice") || name.ends_with("Current") || name.contains("ThreadExchange")
}

fn lose_context(driver: &mut Driver, status: u32) {
    driver.fault_state.sticky_status = Some(status);
    driver.timeline.discard_queued_work();
    driver.queued.values().for_each(|clock| driver.timeline.host.join(clock));
}

/// Runs the body of a driver call, unless an injected fault, a lost context or a shutdown stops it.
pub fn run_with_faults(
    driver: &mut Driver,
    name: &'static str,
    work: impl FnOnce(&mut Driver) -> Outcome,
) -> Outcome {
    let fault_state = &mut driver.fault_state;
    let due = fault_state.planned.take_if(|(before, _)| *before == 0).map(|(_, fault)| fault);
    fault_state.planned.iter_mut().for_each(|(before, _)| *before -= 1);
    fault_state.faulted_function = fault_state.faulted_function.or(due.map(|_| name));
    match due {
        Some(InjectedFault::Fails(status)) => Err(status),
        Some(InjectedFault::Misreports(status)) if creates_resource(name) => Err(status),
        Some(InjectedFault::Misreports(status)) => {
            _ = work(driver);
            Err(status)
        }
        Some(InjectedFault::LosesContext(status)) => {
            lose_context(driver, status);
            Err(status)
        }
        None => run_without_new_faults(driver, name, work),
    }
}

/// Runs the body of a driver call, unless a lost context or a shutdown stops it.
pub fn run_without_new_faults(
    driver: &mut Driver,
    name: &'static str,
    work: impl FnOnce(&mut Driver) -> Outcome,
) -> Outcome {
    match driver.fault_state.sticky_status {
        _ if driver.fault_state.is_shut_down => Err(DEINITIALIZED),
        // The object is released despite the error, so that a retry shows as a double release.
        Some(status) if is_release(name) => work(driver).and(Err(status)),
        Some(status) if !works_after_context_loss(name) => Err(status),
        _ => work(driver),
    }
}

impl Fake {
    /// Lets `calls_before` driver calls succeed, on any threads, and gives the next one the fault.
    pub fn inject_fault(&self, calls_before: usize, fault: InjectedFault) {
        driver::with(|driver| driver.fault_state.planned = Some((calls_before, fault)));
    }

    /// Cancels the injected fault, and returns the function that got it, if any call did.
    pub fn take_faulted_function(&self) -> Option<&'static str> {
        driver::with(|driver| {
            driver.fault_state.planned = None;
            driver.fault_state.faulted_function.take()
        })
    }

    /// Makes every later call return `CUDA_ERROR_DEINITIALIZED`, as a real driver does at exit.
    pub fn shut_down(&self) {
        driver::with(|driver| driver.fault_state.is_shut_down = true);
    }
}
