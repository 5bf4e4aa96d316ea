//! Builds by the real NVRTCs.

mod committed;
pub mod compilers;
mod errors;
pub mod new_headers;
mod rebuilds;
pub mod same_bytes;
pub mod signatures;
