//! Keeping a stream busy until the test lets it go.
//!
//! On a GPU, a kernel spins on a flag in pinned memory, and gives up after 5 s. The fake runs work
//! only when something waits for it, so there a hold has given up if it has run at all.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering};

use cuda_core::{Kernel, PinnedBuffer, Stream, ViewMut};

use crate::harness::*;

const IS_RELEASED: usize = 0;
const HAS_GIVEN_UP: usize = 1;

#[must_use = "only `release` checks that nothing waited"]
pub struct Hold<'a> {
    server: &'a Server,
    /// It leaks, because kernels use it by its address.
    buffer: ManuallyDrop<PinnedBuffer<u32>>,
    flags: &'static [AtomicU32; 2],
}

impl Server {
    /// Holds back what is queued next on a stream.
    pub fn hold(&self, stream: &Stream) -> Hold<'_> {
        let hold = Hold::new(self, stream);
        let args = (hold.flags_address(), 0_u64);
        // SAFETY: the kernel uses the two flags, and skips an output that is null.
        unsafe { stream.launch(&self.hold_kernel, one_thread(), args) }.unwrap();
        hold
    }

    /// As [`hold`](Self::hold), by a kernel that sets the first element of `output` to 1 at its end.
    pub fn hold_writing(&self, stream: &Stream, output: ViewMut<'_, u32>) -> Hold<'_> {
        let hold = Hold::new(self, stream);
        hold.launch(stream, &self.hold_kernel, output);
        hold
    }
}

impl<'a> Hold<'a> {
    /// The flags, for a kernel that is launched next.
    pub fn new(server: &'a Server, stream: &Stream) -> Self {
        let mut buffer = ManuallyDrop::new(stream.alloc_pinned::<u32>(2).unwrap());
        buffer.write().unwrap().fill(0);
        // SAFETY: the memory is never freed, and from here on the host uses it only as atomics.
        let flags = unsafe { &*buffer.write().unwrap().as_mut_ptr().cast() };
        if let Some(fake) = &server.fake {
            fake.take_stalls();
            stream.fill(buffer.slice_mut(HAS_GIVEN_UP..).unwrap(), 1).unwrap();
        }
        Self { server, buffer, flags }
    }

    /// Launches a kernel that has the parameters of `hold`.
    pub fn launch(&self, stream: &Stream, kernel: &Kernel, output: ViewMut<'_, u32>) {
        // SAFETY: the kernel uses the two flags, and writes one element of the output.
        unsafe { stream.launch(kernel, one_thread(), (self.flags_address(), output)) }.unwrap();
    }

    pub fn flags_address(&self) -> u64 {
        self.buffer.address()
    }

    /// Checks that nothing has waited for the held stream, and lets it go.
    #[track_caller]
    pub fn release(self) {
        self.assert_nothing_waited("the work");
    }

    #[track_caller]
    pub fn assert_nothing_waited(&self, what: &str) {
        if let Some(fake) = &self.server.fake {
            assert_eq!(fake.take_stalls(), [""; 0], "{what} stalled in the driver");
        }
        let has_given_up = self.flags[HAS_GIVEN_UP].load(Ordering::SeqCst) != 0;
        assert!(!has_given_up, "{what} waited for the held stream");
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.flags[IS_RELEASED].store(1, Ordering::SeqCst);
    }
}

test!(a_wait_for_a_held_stream_is_noticed: fake, gpu);
fn a_wait_for_a_held_stream_is_noticed(server: &Server) {
    let hold = server.hold(&server.a);
    server.b.join(&server.a).unwrap();
    assert_eq!(value(&server.b, &word(&server.b, 3)), 3);
    assert_eq!(hold.flags[HAS_GIVEN_UP].load(Ordering::SeqCst), 1);
}
