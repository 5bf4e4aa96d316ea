//! Memory that the CPU can use, at an address that the fake chooses.

/// What new memory holds, so that a test cannot pass on bytes that nothing wrote.
pub const UNINITIALIZED_BYTE: u8 = 0xa5;

/// Pages of this process, which are unmapped when this is dropped.
pub struct HostPages {
    pub address: u64,
    #[cfg(unix)]
    len: usize,
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::sync::LazyLock;

    use super::{HostPages, UNINITIALIZED_BYTE};

    const TEMPLATE_BYTES: usize = 2 << 20;

    /// New pages are private mappings of this file, so they cost nothing until they are used.
    static TEMPLATE: LazyLock<File> = LazyLock::new(|| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![UNINITIALIZED_BYTE; TEMPLATE_BYTES]).unwrap();
        file
    });

    impl HostPages {
        /// Does the slow part of the first `new` now, so that each forked child need not.
        pub fn prepare() {
            LazyLock::force(&TEMPLATE);
        }

        pub fn new(address: u64, len: usize) -> Self {
            for offset in (0..len).step_by(TEMPLATE_BYTES) {
                let wanted = std::ptr::without_provenance_mut(address as usize + offset);
                let bytes = TEMPLATE_BYTES.min(len - offset);
                let access = libc::PROT_READ | libc::PROT_WRITE;
                let flags = libc::MAP_PRIVATE | libc::MAP_NORESERVE;
                // SAFETY: without MAP_FIXED, mmap replaces nothing.
                let mapped =
                    unsafe { libc::mmap(wanted, bytes, access, flags, TEMPLATE.as_raw_fd(), 0) };
                assert_eq!(mapped.expose_provenance(), wanted.addr(), "the address is taken");
            }
            Self { address, len }
        }
    }

    impl Drop for HostPages {
        fn drop(&mut self) {
            // SAFETY: these are the pages that `new` mapped.
            unsafe { libc::munmap(self.address as *mut _, self.len) };
        }
    }
}

#[cfg(windows)]
mod system {
    use super::{HostPages, UNINITIALIZED_BYTE};

    const MEM_COMMIT_AND_RESERVE: u32 = 0x3000;
    const MEM_RELEASE: u32 = 0x8000;
    const PAGE_READWRITE: u32 = 4;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn VirtualAlloc(address: u64, len: usize, kind: u32, access: u32) -> *mut u8;
        fn VirtualFree(address: u64, len: usize, kind: u32) -> i32;
    }

    impl HostPages {
        pub fn prepare() {}

        pub fn new(address: u64, len: usize) -> Self {
            // SAFETY: VirtualAlloc replaces nothing, and only pages that it gave are written.
            unsafe {
                let mapped = VirtualAlloc(address, len, MEM_COMMIT_AND_RESERVE, PAGE_READWRITE);
                assert_eq!(mapped.expose_provenance() as u64, address, "the address is taken");
                mapped.write_bytes(UNINITIALIZED_BYTE, len);
            }
            Self { address }
        }
    }

    impl Drop for HostPages {
        fn drop(&mut self) {
            // SAFETY: these are the pages that `new` mapped.
            unsafe { VirtualFree(self.address, 0, MEM_RELEASE) };
        }
    }
}
