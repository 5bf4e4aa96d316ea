//! Attempts to break cuda-core.

mod checker;
#[cfg(unix)]
mod failures;
mod notes;
mod planted;
mod programs;
#[cfg(unix)]
mod scenarios;
mod waits;
