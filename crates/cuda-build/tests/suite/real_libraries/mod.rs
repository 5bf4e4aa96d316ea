//! Builds by the real NVRTCs.

mod committed;
pub mod compilers;
mod errors;
mod rebuilds;
pub mod same_bytes;
pub mod signatures;
