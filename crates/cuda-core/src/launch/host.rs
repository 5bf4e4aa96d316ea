//! Host functions in a stream's order.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use crate::sync::lock;
use crate::{Result, Stream};

type Function = Box<dyn FnMut() + Send>;

impl Stream {
    /// Queues a function, which runs once after the work queued so far and holds back later work.
    ///
    /// It runs on a thread of its own. If it panics, that is logged and the stream goes on. It must
    /// not wait for the GPU, which may be waiting for it. What it captures is dropped after the
    /// stream has gone on, so it can own buffers and kernels. After a kernel has faulted, it is
    /// never run or dropped.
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
        let _current = (self.enter()?, self.device().enter()?);
        let function: *mut Function = Box::into_raw(Box::new(Box::new(function)));
        // SAFETY: the stream is alive, and `callback` takes this pointer. After an error it is not
        // known whether the driver has it, so it leaks.
        unsafe { call!(cuLaunchHostFunc(self.raw(), Some(callback), function.cast())) }
    }
}

/// The driver's thread may not call the driver, as safe code and its drops can. So it only waits.
///
/// # Safety
///
/// `function` must be a boxed [`Function`], and is given up.
unsafe extern "C" fn callback(function: *mut c_void) {
    // SAFETY: by the contract above.
    let function = unsafe { *Box::from_raw(function.cast::<Function>()) };
    let finished = Arc::new(Barrier::new(2));
    let job = Arc::new(Mutex::new(Some((function, Arc::clone(&finished)))));
    let start = || {
        let job = Arc::clone(&job);
        thread::Builder::new().name("cuda host function".to_owned()).spawn(move || {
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
