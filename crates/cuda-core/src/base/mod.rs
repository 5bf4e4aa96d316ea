//! What every layer uses, and what needs no driver: errors, locks, settings and plain value types.

pub(crate) mod arch;
pub(crate) mod call_status;
pub(crate) mod dim3;
pub(crate) mod element;
pub(crate) mod error;
pub(crate) mod fork;
pub(crate) mod log;
pub(crate) mod range_map;
pub(crate) mod settings;
pub(crate) mod sync;
pub(crate) mod text;
