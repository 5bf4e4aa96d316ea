//! Each major's nvJitLink behind one table, so that the choice can wait until run time.

use std::ffi::{c_char, c_void};

use cuda_loader::Library;

use super::Output;

type Link = *mut c_void;
type Text = *const c_char;

/// nvJitLink's functions, with its status and its kinds of input as numbers.
pub(crate) struct NvJitLink {
    pub(crate) major: u32,
    pub(crate) library: &'static Library,
    pub(crate) status_name: fn(u32) -> Option<&'static str>,
    pub(crate) create: unsafe fn(*mut Link, u32, *const Text) -> u32,
    pub(crate) destroy: unsafe fn(*mut Link) -> u32,
    pub(crate) add: unsafe fn(Link, u32, *const c_void, usize, Text) -> u32,
    pub(crate) complete: unsafe fn(Link) -> u32,
    pub(crate) errors: Output,
    pub(crate) notes: Output,
    pub(crate) cubin: Output,
}

macro_rules! nvjitlink {
    ($sys:ident) => {{
        use $sys::nvjitlink as api;
        NvJitLink {
            major: $sys::CUDA_VERSION / 1000,
            library: &api::LIBRARY,
            status_name: |status| api::nvJitLinkResult(status).name(),
            create: adapt!(api::nvJitLinkCreate: link, count, options),
            destroy: adapt!(api::nvJitLinkDestroy: link),
            // SAFETY: the field's own type is `unsafe fn`, with the C function's contract.
            add: |link, kind, bytes, len, name| unsafe {
                api::nvJitLinkAddData(link.cast(), api::nvJitLinkInputType(kind), bytes, len, name).0
            },
            complete: adapt!(api::nvJitLinkComplete: link),
            errors: output!(api, nvJitLinkGetErrorLogSize, nvJitLinkGetErrorLog),
            notes: output!(api, nvJitLinkGetInfoLogSize, nvJitLinkGetInfoLog),
            cubin: output!(api, nvJitLinkGetLinkedCubinSize, nvJitLinkGetLinkedCubin),
        }
    }};
}

/// Newest first.
pub(crate) static NVJITLINKS: &[NvJitLink] = &[
    #[cfg(feature = "cuda-13")]
    nvjitlink!(cuda_sys_13),
    #[cfg(feature = "cuda-12")]
    nvjitlink!(cuda_sys_12),
];

impl NvJitLink {
    /// The linkers whose output the driver can load, newest first. With no driver, all of them.
    pub(crate) fn usable() -> impl Iterator<Item = &'static Self> {
        let limit = super::newest_usable_major();
        NVJITLINKS.iter().filter(move |linker| linker.major <= limit)
    }

    pub(crate) fn is_installed() -> bool {
        Self::usable().any(|linker| linker.library.load().is_ok())
    }
}
