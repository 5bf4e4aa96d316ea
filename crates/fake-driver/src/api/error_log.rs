//! The driver's error log, which holds only what a test puts there.
//!
//! Reading it is not among [`Fake::calls_of`](crate::Fake::calls_of), and is given no faults, so that
//! tests of other failures need not know of it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

static LOG: Mutex<String> = Mutex::new(String::new());
static READS: AtomicUsize = AtomicUsize::new(0);

pub const TABLE: &[super::Entry] = &[("cuLogsDumpToMemory", 12090, dump as *const ())];

extern "C" fn dump(_iterator: usize, buffer: *mut u8, size: &mut usize, _flags: u32) -> u32 {
    READS.fetch_add(1, Ordering::SeqCst);
    let log = format!("{}\0", LOG.lock().unwrap());
    assert!(log.len() <= *size);
    // SAFETY: the caller passes a buffer of that size.
    unsafe { buffer.copy_from(log.as_ptr(), log.len()) };
    *size = log.len() - 1;
    0
}

impl crate::Fake {
    /// Adds an entry of this thread's to the error log, with a severity of `E` or `W`.
    #[cfg(unix)]
    pub fn log(&self, severity: char, text: &str) {
        // SAFETY: it cannot fail.
        let thread = unsafe { libc::pthread_self() } as usize;
        *LOG.lock().unwrap() += &format!("[12:00:00.000][{thread}][CUDA][{severity}] {text}\n");
    }

    /// How often the error log has been read.
    pub fn log_reads(&self) -> usize {
        READS.load(Ordering::SeqCst)
    }
}
