//! The plans that each thread keeps, and each device's cuBLASLt handle.
//!
//! A plan is host memory that no queued work or graph needs, and each call writes its bias's and
//! scales' addresses into it. So threads share none, and a lookup takes no lock.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Mutex;

use cuda_core::ext::{self, Major, library_call};
use cuda_core::{Device, Result};
use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::request::Request;
use crate::blas::library::{CUBLASLT, check};
use crate::common::library::RawHandle;
use crate::common::{first_use, lock};

/// A thread keeps up to twice this many plans, of about 1 KiB each.
const PLANS_PER_GENERATION: usize = 512;

/// `None` records that cuBLASLt has no kernel for the request.
type Plans = FxHashMap<Request, Option<Rc<Plan>>>;

/// When `recent` is full it replaces `older`, so a plan goes only if it was not used for that long.
#[derive(Default)]
struct Generations {
    recent: Plans,
    older: Plans,
}

thread_local!(static PLANS: RefCell<Generations> = RefCell::default());

/// The plan for a request on this device, or `None` if cuBLASLt has no kernel for it.
#[inline]
pub(super) fn plan_for(device: &Device, request: &Request) -> Result<Option<Rc<Plan>>> {
    match PLANS.try_with(|plans| plans.borrow().recent.get(request).cloned()) {
        Ok(Some(plan)) => Ok(plan),
        _ => renew_or_make(device, request),
    }
}

#[cold]
fn renew_or_make(device: &Device, request: &Request) -> Result<Option<Rc<Plan>>> {
    let plan = match PLANS.try_with(|plans| plans.borrow_mut().older.remove(request)) {
        Ok(Some(plan)) => plan,
        _ => {
            let Some(problem) = &request.problem() else { return Ok(None) };
            let major = CUBLASLT.get()?;
            let handle = handle_of(device, major)?;
            // The choice of a kernel can load some, to ask what they need.
            let make = || ext::with_context(device, || Plan::new(major, handle, problem));
            first_use::run(device, ("cublasLtMatmulAlgoGetHeuristic", problem), make)?.map(Rc::new)
        }
    };
    keep(request, plan.clone());
    Ok(plan)
}

/// Makes this the thread's plan for the request.
pub(super) fn keep(request: &Request, plan: Option<Rc<Plan>>) {
    // A thread that is ending keeps nothing.
    _ = PLANS.try_with(|plans| {
        let Generations { recent, older } = &mut *plans.borrow_mut();
        if recent.len() >= PLANS_PER_GENERATION {
            *older = std::mem::take(recent);
        }
        recent.insert(*request, plan);
    });
}

/// The handle that all threads and streams of a device share. It is never destroyed.
fn handle_of(device: &Device, major: Major) -> Result<RawHandle> {
    static HANDLES: Mutex<Vec<(usize, RawHandle)>> = Mutex::new(Vec::new());
    let find = |handles: &[(usize, RawHandle)]| {
        handles.iter().find(|(ordinal, _)| *ordinal == device.ordinal()).map(|(_, handle)| *handle)
    };
    if let Some(handle) = find(&lock(&HANDLES)) {
        return Ok(handle);
    }
    // Threads that come at once take turns here, and not at the lock that other devices' threads need.
    static CREATING: Mutex<()> = Mutex::new(());
    ext::set_up(device, || {
        let _turn = lock(&CREATING);
        if let Some(handle) = find(&lock(&HANDLES)) {
            return Ok(handle);
        }
        let mut handle = RawHandle::NULL;
        // SAFETY: the device's context is current, and the handle is all that it writes.
        check(unsafe { library_call!(major, cublaslt::cublasLtCreate(handle.out())) })?;
        lock(&HANDLES).push((device.ordinal(), handle));
        Ok(handle)
    })
}
