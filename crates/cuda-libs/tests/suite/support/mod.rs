//! What the tests of all libraries share.

mod hold;
#[cfg(feature = "num-complex")]
pub mod strided;

use std::fmt::Debug;

use cuda_core::{Device, Error, ErrorKind, Result, Stream};
use fake_driver::Config;
#[allow(unused_imports, reason = "each choice of features uses a part of it")]
pub use hold::hold;

/// A new stream of the first device.
pub fn stream() -> Stream {
    Device::new(0).unwrap().stream().unwrap()
}

/// Runs a test in a process of its own, with the fake driver and none of NVIDIA's libraries.
pub fn on_fake(body: impl FnOnce(&Stream)) {
    fake_driver::run(Config::cuda(13, 2), |_| body(&stream()));
}

/// Runs a test on a GPU in a process of its own, which it needs to fill the memory or hold a stream.
pub fn alone_on_gpu(body: impl FnOnce(&Stream)) {
    fake_driver::isolate(&[()], |(), _| (), |()| body(&stream()));
}

/// Runs `body` on several threads at once, each with its index and a stream of its own.
pub fn on_threads(count: u64, body: impl Fn(u64, &Stream) + Sync) {
    std::thread::scope(|scope| {
        for index in 0..count {
            let body = &body;
            scope.spawn(move || body(index, &stream()));
        }
    });
}

#[track_caller]
pub fn error_of<T: Debug>(result: Result<T>, kind: ErrorKind) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// The text of an error about a wrong argument.
#[track_caller]
pub fn refusal<T: Debug>(result: Result<T>) -> String {
    error_of(result, ErrorKind::InvalidInput).to_string()
}
