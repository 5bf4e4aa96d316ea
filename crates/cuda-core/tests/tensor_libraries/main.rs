//! The tests of what tensor libraries need: parts, shared handles, arguments, streams and limits.

#[macro_use]
#[path = "../suite/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
mod support;

mod arguments;
mod limits;
mod modules;
mod parts;
mod shared;
mod streams;

use cuda_core::{Buffer, Image, Kernel, Stream};
use support::Rig;

/// A kernel of `kernels.ptx`.
fn kernel(rig: &Rig, name: &str) -> Kernel {
    let module = Image::from_ptx(include_str!("kernels.ptx")).unwrap().load(&rig.device).unwrap();
    module.kernel(name).unwrap()
}

/// Checks what a kernel wrote. The fake runs none, so there it checks only the order of the uses.
#[track_caller]
fn assert_computed<M>(stream: &Stream, buffer: &Buffer<u32, M>, expected: &[u32]) {
    let found = stream.download(buffer).unwrap();
    assert!(fake_driver::is_installed() || found == expected, "{found:?} is not {expected:?}");
}
