//! Keeping a stream of a GPU busy until the test lets it go.

use std::sync::atomic::{AtomicU32, Ordering};

use cuda_core::{Image, LaunchConfig, Stream};

const IS_RELEASED: usize = 0;
const HAS_GIVEN_UP: usize = 1;

/// A kernel that spins on a flag in pinned memory, and gives up after 5 s.
#[must_use = "only `release` checks that nothing waited"]
pub struct Hold {
    flags: &'static [AtomicU32; 2],
}

/// Holds back what is queued next on a stream. It loads a module, which waits for the device, so
/// make one hold at a time, and inside `alone_on_gpu`.
pub fn hold(stream: &Stream) -> Hold {
    let image = Image::from_ptx(include_str!("../../../../cuda-core/tests/server/hold.ptx"));
    let kernel = image.unwrap().load(stream.device()).unwrap().kernel("hold").unwrap();
    // Both leak: the kernel uses the flags by their address, and unloading it would stall.
    let kernel = Box::leak(Box::new(kernel));
    let buffer = Box::leak(Box::new(stream.alloc_pinned::<u32>(2).unwrap()));
    buffer.write().unwrap().fill(0);
    // SAFETY: the memory is never freed, and from here on the host uses it only as atomics.
    let flags = unsafe { &*buffer.write().unwrap().as_mut_ptr().cast() };
    // SAFETY: the kernel uses the two flags, and skips an output that is null.
    unsafe { stream.launch(kernel, LaunchConfig::new(1, 1), (buffer.address(), 0_u64)) }.unwrap();
    Hold { flags }
}

impl Hold {
    /// Checks that nothing has waited for the held stream, and lets it go.
    #[track_caller]
    pub fn release(self) {
        self.assert_nothing_waited("something");
    }

    #[track_caller]
    pub fn assert_nothing_waited(&self, what: &str) {
        let has_given_up = self.flags[HAS_GIVEN_UP].load(Ordering::SeqCst) != 0;
        assert!(!has_given_up, "{what} waited for the held stream");
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.flags[IS_RELEASED].store(1, Ordering::SeqCst);
    }
}
