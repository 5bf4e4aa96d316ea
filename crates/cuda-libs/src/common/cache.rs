//! A bounded cache of a library's handles or plans, each lent to one call at a time.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

use cuda_core::ext::{self, Destroy, Object};
use cuda_core::{Result, Stream};

use super::lock;

/// What queued work does with an object's state on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceState {
    /// It only reads it, so one object serves any streams. Name it to `ext::submit` by `&`.
    Constant,
    /// It changes it, so streams that could overlap get an object each. Name it by `&mut`.
    Changing,
}

/// The objects that no call has now. It is for a `static`.
///
/// Past either bound, the one that was used longest ago is dropped. Work and graphs that still use
/// it keep it alive.
pub(crate) struct ObjectCache<K, T: Destroy> {
    state: DeviceState,
    most_objects: usize,
    most_device_bytes: usize,
    entries: Mutex<Entries<K, T>>,
}

/// The one that was used last is at the end. They are boxed, as each call moves one out and back.
type Entries<K, T> = Vec<Box<Entry<K, T>>>;

struct Entry<K, T: Destroy> {
    key: K,
    ordinal: usize,
    last_stream: u64,
    device_bytes: usize,
    object: Object<T>,
}

/// An object that one call has to itself on the host. Dropping it puts the object back.
pub(crate) struct Lease<'a, K, T: Destroy> {
    cache: &'a ObjectCache<K, T>,
    /// `None` only while it is dropped.
    entry: Option<Box<Entry<K, T>>>,
    is_new: bool,
}

impl<K: PartialEq + Clone, T: Destroy> ObjectCache<K, T> {
    pub(crate) const fn new(
        state: DeviceState,
        most_objects: usize,
        most_device_bytes: usize,
    ) -> Self {
        Self { state, most_objects, most_device_bytes, entries: Mutex::new(Vec::new()) }
    }

    /// An object for this key that the stream can use without waiting for another. If there is none,
    /// `make` is run inside `ext::set_up`.
    #[inline]
    pub(crate) fn lease(
        &self,
        stream: &Stream,
        key: &K,
        make: impl FnMut() -> Result<T>,
    ) -> Result<Lease<'_, K, T>> {
        self.lease_or_else(stream, key, || ext::set_up(stream.device(), make))
    }

    /// As [`lease`](Self::lease), for a `make` that itself chooses how it is set up.
    #[inline]
    pub(crate) fn lease_or_else(
        &self,
        stream: &Stream,
        key: &K,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Lease<'_, K, T>> {
        if let Some(mut entry) = self.take_free(stream, key)? {
            entry.last_stream = ext::stream_id(stream);
            return Ok(Lease { cache: self, entry: Some(entry), is_new: false });
        }
        self.lease_new(stream, key, make)
    }

    #[cold]
    fn lease_new(
        &self,
        stream: &Stream,
        key: &K,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Lease<'_, K, T>> {
        let (device, last_stream) = (stream.device(), ext::stream_id(stream));
        let object = Object::new(device, make()?)?;
        let (ordinal, device_bytes) = (device.ordinal(), object.device_bytes());
        let entry = Entry { key: key.clone(), ordinal, last_stream, device_bytes, object };
        Ok(Lease { cache: self, entry: Some(Box::new(entry)), is_new: true })
    }

    fn take_free(&self, stream: &Stream, key: &K) -> Result<Option<Box<Entry<K, T>>>> {
        let (ordinal, id) = (stream.device().ordinal(), ext::stream_id(stream));
        let suits = |entry: &Entry<K, T>| entry.ordinal == ordinal && entry.key == *key;
        if self.state == DeviceState::Constant {
            let mut entries = lock(&self.entries);
            // A loop that repeats one call finds its object at the end.
            let last = entries.pop_if(|entry| suits(entry));
            return Ok(last.or_else(|| {
                entries.iter().rposition(|entry| suits(entry)).map(|at| entries.remove(at))
            }));
        }
        let take = || {
            let mut entries = lock(&self.entries);
            let own = entries.iter().rposition(|entry| entry.last_stream == id && suits(entry));
            // Of another stream's, the one that was used longest ago is the likeliest to be free.
            let at = own.or_else(|| entries.iter().position(|entry| suits(entry)));
            at.map(|at| entries.remove(at))
        };
        // Asking whether one is free calls the driver, so it is done outside the lock.
        let mut busy = Vec::new();
        let found = loop {
            let Some(mut entry) = take() else { break Ok(None) };
            // A capture's calls follow one another, so they can all have the same one.
            let is_this_captures = entry.last_stream == id && stream.is_capturing();
            match entry.object.is_free_for(stream) {
                Ok(is_free) if is_free || is_this_captures => break Ok(Some(entry)),
                Ok(_) => busy.push(entry),
                Err(error) => break Err(error),
            }
        };
        if !busy.is_empty() {
            lock(&self.entries).splice(..0, busy);
        }
        found
    }
}

impl<K, T: Destroy> Lease<'_, K, T> {
    /// Whether the object was made for this call.
    pub(crate) fn is_new(&self) -> bool {
        self.is_new
    }
}

impl<K, T: Destroy> Deref for Lease<'_, K, T> {
    type Target = Object<T>;

    fn deref(&self) -> &Object<T> {
        self.entry.as_ref().map_or_else(|| unreachable!(), |entry| &entry.object)
    }
}

impl<K, T: Destroy> DerefMut for Lease<'_, K, T> {
    fn deref_mut(&mut self) -> &mut Object<T> {
        self.entry.as_mut().map_or_else(|| unreachable!(), |entry| &mut entry.object)
    }
}

impl<K, T: Destroy> Drop for Lease<'_, K, T> {
    #[inline]
    fn drop(&mut self) {
        let Some(entry) = self.entry.take() else { return };
        let mut entries = lock(&self.cache.entries);
        entries.push(entry);
        // Only a new object can take the cache past its bounds.
        if self.is_new || entries.len() > self.cache.most_objects {
            self.cache.evict_surplus(entries);
        }
    }
}

impl<K, T: Destroy> ObjectCache<K, T> {
    #[cold]
    fn evict_surplus(&self, mut entries: MutexGuard<'_, Entries<K, T>>) {
        let Self { most_objects, most_device_bytes, .. } = self;
        let mut bytes = 0_usize;
        let fits = |entry: &&Entry<K, T>| {
            bytes = bytes.saturating_add(entry.device_bytes);
            bytes <= *most_device_bytes
        };
        // The latest stays whatever its size, or each call of its kind would make it again.
        let latest_first = entries.iter().rev().map(Box::as_ref);
        let kept = latest_first.take(*most_objects).take_while(fits).count().max(1);
        let surplus = entries.len().saturating_sub(kept);
        let evicted: Vec<_> = entries.drain(..surplus).collect();
        drop(entries);
        drop(evicted);
    }
}
