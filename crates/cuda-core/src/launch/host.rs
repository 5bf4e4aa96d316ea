//! Host functions in a stream's order.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::sync::{lock, spawn};
use crate::ffi::sys::CUhostFn;
use crate::stream::Stream;
use crate::stream::{KeepAlive, Work};

type Function = Box<dyn FnMut() + Send>;

impl Stream {
    /// Queues a function, which runs once after the work queued so far and holds back later work.
    ///
    /// It runs on a thread of its own. If it panics, that is logged and the stream goes on. It must
    /// not wait for the GPU, which may be waiting for it. What it captures is dropped after the
    /// stream has gone on, so it can own buffers and kernels. After a kernel has faulted, it is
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
        if let Some(capture) = self.capture_hook() {
            let (function, owner) = RepeatedFunction::keep(function);
            let (callback, data) = function.parts();
            // SAFETY: the stream is alive, and the function is held.
            let mut enqueue = || unsafe { call!(cuLaunchHostFunc(self.raw(), callback, data)) };
            return capture.queue(Work::HostFunction(&owner), &[], &mut enqueue);
        }
        let _current = (self.enter()?, self.device().enter()?);
        let function: *mut Function = Box::into_raw(Box::new(function));
        // SAFETY: the stream is alive, and `callback` takes this pointer. After an error it is not
        // known whether the driver has it, so it leaks.
        unsafe { call!(cuLaunchHostFunc(self.raw(), Some(callback), function.cast())) }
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
        (Some(repeat), std::ptr::with_exposed_provenance_mut(self.0))
    }
}

/// # Safety
///
/// `function` must be a valid [`RepeatedFunction`].
unsafe extern "C" fn repeat(function: *mut c_void) {
    let function = function.cast_const().cast::<Mutex<Function>>();
    // SAFETY: by the contract above, it points into a live `Arc`.
    let function = unsafe {
        Arc::increment_strong_count(function);
        Arc::from_raw(function)
    };
    run_aside(Box::new(move || lock(&function)()));
}

/// # Safety
///
/// `function` must be a boxed [`Function`], and is given up.
unsafe extern "C" fn callback(function: *mut c_void) {
    // SAFETY: by the contract above.
    run_aside(unsafe { *Box::from_raw(function.cast::<Function>()) });
}

/// The driver's thread may not call the driver, as safe code and its drops can. So it only waits.
fn run_aside(function: Function) {
    let finished = Arc::new(Barrier::new(2));
    let job = Arc::new(Mutex::new(Some((function, Arc::clone(&finished)))));
    let start = || {
        let job = Arc::clone(&job);
        spawn("cuda host function", move || {
            let Some((mut function, finished)) = lock(&job).take() else { return };
            let outcome = catch_unwind(AssertUnwindSafe(&mut function));
            finished.wait();
            if outcome.is_err() {
                log::error!("a host function panicked, and its stream went on");
            }
        })
    };
    // Later work counts on the function, and there is no caller to tell that threads ran out.
    while start().is_err() {
        thread::sleep(Duration::from_millis(10));
    }
    finished.wait();
}
