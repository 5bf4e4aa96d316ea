//! The docs' examples that assert something, as `build.rs` has gathered them.
//!
//! Dead code is an error here, so an assertion in a function that its example never calls is noticed.

#![deny(dead_code)]
#![allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    unused_imports,
    unused_mut,
    unused_variables
)]

/// What an example's `main` can return.
trait Outcome {
    fn check(self);
}

impl Outcome for () {
    fn check(self) {}
}

impl<E: std::fmt::Debug> Outcome for Result<(), E> {
    fn check(self) {
        self.unwrap();
    }
}

include!(concat!(env!("OUT_DIR"), "/examples.rs"));
