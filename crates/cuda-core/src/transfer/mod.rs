//! Copies and fills.

mod batch;
mod copy;
mod fill;
mod host;
mod options;

pub use options::{CopyOptions, Source, SourceOrder};

use crate::{Error, Result};

#[inline]
fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let message = format!("cannot copy {source} elements into {destination}");
    Err(Error::invalid(message).advise("slice the longer side to the length of the other"))
}
