//! What memory that is shared with another API or process has in common.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::memory::Span;
use crate::memory::deferred::{self, Release};
use crate::stream::Stream;
use crate::stream::ordering::Points;

/// An object of the driver's that several buffers lie in. Each holds it until its own uses are
/// complete, so it is idle, and can be released, when the last holder is dropped.
#[derive(Debug)]
pub(super) struct SharedObject<R: Release> {
    pub(super) device: Device,
    object: ManuallyDrop<R>,
}

impl<R: Release> SharedObject<R> {
    pub(super) fn new(device: &Device, object: R) -> Arc<Self> {
        Arc::new(Self { device: device.clone(), object: ManuallyDrop::new(object) })
    }

    /// Refuses a stream of another device than the object's.
    pub(super) fn check_stream(&self, stream: &Stream) -> Result<()> {
        if stream.device() == &self.device {
            return Ok(());
        }
        let (own, other) = (self.device.ordinal(), stream.device().ordinal());
        let message = format!("the memory is on device {own}, but the stream is on device {other}");
        Err(Error::invalid(message).with_advice("use a stream of the memory's device"))
    }
}

impl<R: Release> Deref for SharedObject<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.object
    }
}

impl<R: Release> Drop for SharedObject<R> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let object = unsafe { ManuallyDrop::take(&mut self.object) };
        deferred::release_after(&self.device, Points::new(), Box::new(object));
    }
}

/// Refuses `len` elements from byte `offset` on, unless they lie within `bytes`.
pub(super) fn check_within<T>(offset: usize, len: usize, bytes: usize) -> Result<()> {
    let size = Span::<T>::size_of(len)?;
    if offset.checked_add(size).is_some_and(|end| end <= bytes) {
        return Ok(());
    }
    Err(Error::invalid(format!("{size} bytes at offset {offset} are not within {bytes} bytes")))
}

/// Refuses a size of 0, or one that no memory can have.
pub(super) fn check_size(bytes: usize) -> Result<()> {
    match Span::<u8>::size_of(bytes)? {
        0 => Err(Error::invalid("memory that is shared cannot have 0 bytes")),
        _ => Ok(()),
    }
}
