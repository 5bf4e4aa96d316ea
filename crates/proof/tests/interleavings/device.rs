//! cuda-core's `device`, as far as the registry of streams and the ordering code name it.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

pub(crate) use crate::driver::RawEvent;

/// It holds the one value that is kept for each device, so that each execution starts afresh.
#[derive(Clone, Default)]
pub(crate) struct Device(Arc<OnceLock<Box<dyn Any + Send + Sync>>>);

pub(crate) struct PerDevice<T>(PhantomData<fn() -> T>);

impl<T: Default + Send + Sync + 'static> PerDevice<T> {
    pub(crate) const fn new() -> Self {
        Self(PhantomData)
    }

    pub(crate) fn get<'a>(&self, device: &'a Device) -> &'a T {
        device.0.get_or_init(|| Box::<T>::default()).downcast_ref().unwrap()
    }
}
