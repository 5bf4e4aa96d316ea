//! Libraries' objects that have failed, so that no graph that holds one may be replayed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Weak};

use super::ordering::GraphBuffers;
use crate::base::error::{Error, Result};
use crate::base::sync::lock;
use crate::memory::Allocation;

/// Whether `FAILED` has entries. It is changed under that lock.
static HAS_ANY: AtomicBool = AtomicBool::new(false);
static FAILED: Mutex<Vec<(Weak<Allocation>, Error)>> = Mutex::new(Vec::new());

pub(crate) fn add(object: Weak<Allocation>, error: Error) {
    let mut failed = lock(&FAILED);
    failed.push((object, error));
    HAS_ANY.store(true, Ordering::SeqCst);
}

/// Gives the error of a failed object that the graph holds.
#[inline]
pub(crate) fn check_none_in(graph: &GraphBuffers) -> Result<()> {
    if HAS_ANY.load(Ordering::SeqCst) { search(graph) } else { Ok(()) }
}

#[cold]
fn search(graph: &GraphBuffers) -> Result<()> {
    let mut failed = lock(&FAILED);
    failed.retain(|(object, _)| object.strong_count() > 0);
    HAS_ANY.store(!failed.is_empty(), Ordering::SeqCst);
    let held = failed.iter().find(|(object, _)| graph.holds_whole(object.as_ptr()));
    held.map_or(Ok(()), |(_, error)| Err(error.clone()))
}
