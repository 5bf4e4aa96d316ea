//! Finds and opens NVIDIA's libraries at run time, for the `cuda-sys-N` crates.
//!
//! Nothing is linked. A [`Library`] is looked for once, on first use, and stays open until the
//! process ends. A [`Function`] is resolved on its first call. What is missing is an [`Error`]
//! that says why.
//!
//! ```
//! match cuda_loader::DRIVER.load() {
//!     Ok(driver) => println!("CUDA {:?} at {}", driver.version(), driver.path().display()),
//!     Err(error) => println!("{error}"),
//! }
//! ```
//!
//! To choose the libraries yourself, set `CUDA_LOADER_PATH` or call [`set_search_path`].

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("CUDA 12 and 13 support 64-bit targets only");

mod built_for;
mod error;
mod folders;
mod function;
mod identity;
mod installations;
mod library;
mod open;
mod os;
mod prediction;
mod search;
mod search_path;
mod siblings;
mod spec;
#[cfg(test)]
mod tests;
mod version;

pub use error::{Attempt, Error, Reason};
pub use function::Function;
pub use identity::Identity;
pub use installations::installations;
pub use library::{DRIVER, Library, Loaded};
pub use search_path::set_search_path;
#[doc(hidden)]
pub use spec::Spec;
pub use version::Version;
