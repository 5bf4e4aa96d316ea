//! What this process holds, on the host and on a device.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use cuda_core::Device;

static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The bytes in Rust's heap, in the resident set, and in use on the device by any process.
pub fn memory(device: &Device) -> [usize; 3] {
    // Memory that was freed would otherwise still count as resident.
    // SAFETY: `malloc_trim` takes no pointer, and releases only free memory.
    unsafe { libc::malloc_trim(0) };
    let heap = HEAP.load(Ordering::Relaxed);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
    let on_device = device.total_memory().unwrap() - device.free_memory().unwrap();
    [heap, resident.parse::<usize>().unwrap() << 10, on_device]
}
