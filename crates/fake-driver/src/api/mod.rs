//! The driver's functions, each under the version that introduced its signature.

/// Defines driver functions, and the `TABLE` in which [`look_up`] finds them.
///
/// A body gets the locked driver state, and returns an `Outcome`.
macro_rules! functions {
    ($(fn $name:ident($driver:pat_param $(, $parameter:ident: $ty:ty)*) since $version:literal $body:block)*) => {
        pub const TABLE: &[super::Entry] = &[$((stringify!($name), $version, {
            extern "C" fn function($($parameter: $ty),*) -> u32 {
                crate::driver::enter(stringify!($name), |$driver| $body)
            }
            function as *const ()
        })),*];
    };
}

mod context;
mod copy;
mod descriptor;
mod device;
mod error_log;
mod exported_file;
mod external;
mod graph;
mod host;
mod ipc;
mod memory;
mod module;
mod opengl;
mod partition;
mod process;
mod sharing;
mod stream;
mod virtual_memory;

pub use context::Contexts;
pub use copy::check_reach;
pub use partition::Partition;
pub use sharing::Sharing;
pub use stream::NEWEST_STREAM;
pub use virtual_memory::PhysicalMemory;

use std::ffi::{CStr, c_char};

use crate::driver;
use crate::status::INVALID_VALUE;

/// A function's name, the CUDA version that introduced its signature, and its address.
type Entry = (&'static str, i32, *const ());

pub type Lookup = unsafe extern "C" fn(*const c_char, &mut *const (), i32) -> u32;

/// The fake's `cuGetProcAddress`: finds the newest signature of a name that is no newer than
/// `version`.
///
/// # Safety
///
/// `name` must be a C string.
pub unsafe extern "C" fn look_up(
    name: *const c_char,
    address: &mut *const (),
    version: i32,
) -> u32 {
    // SAFETY: by the contract above.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    if crate::faults::is_refused_in_child() {
        return crate::status::NOT_INITIALIZED;
    }
    driver::with(|driver| {
        if version > driver.config.encoded_version() {
            driver
                .violations
                .push(format!("{name} was asked for at {version}, which this driver refuses"));
            return INVALID_VALUE;
        }
        let tables = [
            context::TABLE,
            copy::TABLE,
            descriptor::TABLE,
            device::TABLE,
            error_log::TABLE,
            graph::TABLE,
            host::TABLE,
            memory::TABLE,
            partition::TABLE,
            process::TABLE,
            module::TABLE,
            stream::TABLE,
            ipc::TABLE,
            virtual_memory::TABLE,
            external::TABLE,
            opengl::TABLE,
            sharing::TABLE,
        ];
        let signatures =
            tables.into_iter().flatten().filter(|entry| entry.0 == name && entry.1 <= version);
        *address = signatures.max_by_key(|entry| entry.1).map_or(std::ptr::null(), |entry| entry.2);
        0
    })
}
