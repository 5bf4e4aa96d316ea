//! Copies and fills.

mod copy;
mod fill;
mod host;

use crate::{Error, Result};

#[inline]
fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let message = format!("cannot copy {source} elements into {destination}");
    Err(Error::invalid(message).advise("slice the longer side to the length of the other"))
}
