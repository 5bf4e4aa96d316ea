//! Host functions in a stream's order.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::log::report;
use crate::base::sync::{lock, spawn};
use crate::ffi::sys::CUhostFn;
use crate::stream::Stream;
use crate::stream::stall::{as_host_function, queue_host_functions};
use crate::stream::{KeepAlive, Work};

type Function = Box<dyn FnMut() + Send>;

impl Stream {
    /// Queues a function, which runs once after the work queued so far and holds back later work.
    ///
    /// It runs on a thread of its own. If it panics, that is logged and the stream goes on. It must
    /// not wait for the GPU, which may be waiting for it. It can queue work, and own and drop
    /// buffers and kernels; loading a module is refused. After a kernel has faulted, it is
    /// never run or dropped. In a capture, it runs at each replay.
    ///
    /// ```no_run
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// stream.launch_host(move || _ = sender.send("done"))?;
    /// assert_eq!(receiver.recv(), Ok("done"));
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    #[doc(alias = "cuLaunchHostFunc")]
    pub fn launch_host(&self, function: impl FnMut() + Send + 'static) -> Result<()> {
        self.launch_boxed(Box::new(function))
    }

    fn launch_boxed(&self, function: Function) -> Result<()> {
        let _current = self.device().enter()?;
        let function = Arc::new(Mutex::new(function));
        let owner: KeepAlive = Arc::clone(&function) as _;
        let mut enqueue = |stream: &Self| {
            // A graph keeps the function alive. Otherwise its one call does, and after an error it is
            // not known whether the driver will make that, so it leaks.
            let (callback, data): (unsafe extern "C" fn(_), _) = match stream.recorder() {
                Some(_) => (call_again, Arc::as_ptr(&function)),
                None => (call_once, Arc::into_raw(Arc::clone(&function))),
            };
            // SAFETY: the stream is alive, and each callback takes the pointer that it is given.
            unsafe { call!(cuLaunchHostFunc(stream.raw(), Some(callback), data.cast_mut().cast())) }
        };
        queue_host_functions(self.outside().timeline(), || {
            self.submit_by_slow_path(Work::HostFunction(&owner), &[], &mut enqueue)
        })
    }
}

/// The address of a graph's host function.
#[derive(Clone, Copy)]
pub(crate) struct RepeatedFunction(usize);

impl RepeatedFunction {
    /// It is valid for as long as the owner that comes with it lives.
    pub(crate) fn keep(function: Function) -> (Self, KeepAlive) {
        let function = Arc::new(Mutex::new(function));
        (Self(Arc::as_ptr(&function).expose_provenance()), function)
    }

    pub(crate) fn parts(self) -> (CUhostFn, *mut c_void) {
        (Some(call_again), std::ptr::with_exposed_provenance_mut(self.0))
    }
}

/// # Safety
///
/// `function` must be a valid [`RepeatedFunction`].
unsafe extern "C" fn call_again(function: *mut c_void) {
    let function = function.cast_const().cast::<Mutex<Function>>();
    // SAFETY: by the contract above, it points into a live `Arc`, of which this makes another handle.
    let mut handle = Some(unsafe {
        Arc::increment_strong_count(function);
        Arc::from_raw(function)
    });
    // The handle goes before the stream moves on, so the function is gone once its graph is released.
    run_aside(Box::new(move || handle.take().iter().for_each(|function| call(function))));
}

/// # Safety
///
/// `function` must be from `Arc::into_raw` of a locked [`Function`], and is given up.
unsafe extern "C" fn call_once(function: *mut c_void) {
    // SAFETY: by the contract above.
    let function = unsafe { Arc::from_raw(function.cast_const().cast::<Mutex<Function>>()) };
    run_aside(Box::new(move || call(&function)));
}

/// No two calls overlap, so the lock only gives the mutable borrow, and holds back no logger.
fn call(function: &Mutex<Function>) {
    function.lock().unwrap_or_else(PoisonError::into_inner)();
}

/// The driver's thread may not call the driver, as safe code and its drops can. So it only waits.
fn run_aside(function: Function) {
    let finished = Arc::new(Barrier::new(2));
    let job = Arc::new(Mutex::new(Some((function, Arc::clone(&finished)))));
    let start = || {
        let job = Arc::clone(&job);
        spawn("cuda host function", move || {
            let Some((mut function, finished)) = lock(&job).take() else { return };
            let outcome = as_host_function(|| catch_unwind(AssertUnwindSafe(&mut function)));
            finished.wait();
            if outcome.is_err() {
                report(
                    log::Level::Error,
                    "a host function panicked, and its stream went on".to_owned(),
                );
            }
        })
    };
    // Later work counts on the function, and there is no caller to tell that threads ran out.
    while start().is_err() {
        thread::sleep(Duration::from_millis(10));
    }
    finished.wait();
}
