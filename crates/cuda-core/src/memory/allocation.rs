//! The untyped owner of a buffer's memory.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use super::growable::Mappings;
use super::pool::{self, RawPool, SizeClass};
use super::registered::Registration;
use crate::base::error::Error;
use crate::base::error::{Result, log_failure};
use crate::base::sync::lock;
use crate::device::{Ability, Device};
use crate::ffi::driver::Handle;
use crate::ffi::sys;
use crate::stream::Stream;
use crate::stream::ordering::{self, Access, Tracker};

#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) tracker: Tracker,
    /// As a kernel sees it. It is 0 if there are no bytes, and for an array.
    pub(crate) address: u64,
    pub(crate) backing: Backing,
    attachment: Mutex<Option<Box<dyn Attachment>>>,
}

/// Objects of the driver's that describe an allocation, such as textures, and go when it does.
pub(crate) trait Attachment: Any + Send + std::fmt::Debug {
    /// # Safety
    ///
    /// No work may use the objects any more.
    unsafe fn destroy(&mut self, device: &Device) -> Result<()>;
}

/// Where memory came from, and so how it goes back.
#[derive(Debug)]
pub(crate) enum Backing {
    Nothing,
    /// From the device's own pool, and small enough for its stream's cache.
    Small(SizeClass),
    Pool(Arc<RawPool>, usize),
    /// From `cuMemAlloc`.
    Plain,
    Managed,
    Pinned,
    Registered(Box<Registration>),
    Growable(Box<Mappings>),
    Array(Handle<sys::CUarray_st>),
    /// Another process's.
    Imported,
    /// Device memory that lives as long as this value does.
    Foreign(#[allow(dead_code, reason = "it is there to be dropped")] Box<dyn Any + Send + Sync>),
    /// Pinned or managed memory that lives as long as this value does.
    ForeignOnHost(
        #[allow(dead_code, reason = "it is there to be dropped")] Box<dyn Any + Send + Sync>,
    ),
}

/// Whose memory an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code)]
pub(crate) enum Placement {
    Device,
    Pinned,
    Managed,
}

impl Allocation {
    /// Device memory, by the quickest way that the device has.
    #[inline]
    pub(crate) fn on_device(stream: &Stream, bytes: usize) -> Result<Self> {
        let (address, backing) = match bytes {
            0 => (0, Backing::Nothing),
            _ if stream.device().has(Ability::DevicePools)? => pool::allocate(stream, bytes)?,
            _ => return Self::plain(stream, bytes),
        };
        Ok(Self::new(stream, address, backing))
    }

    #[inline]
    pub(crate) fn new(home: &Stream, address: u64, backing: Backing) -> Self {
        Self { tracker: Tracker::new(home), address, backing, attachment: Mutex::default() }
    }

    /// One that the host will wait for. It is shared from the start, so that the host waits for
    /// the work on it, and not for all of home's.
    pub(crate) fn for_host(home: &Stream, address: u64, backing: Backing) -> Self {
        Self { tracker: Tracker::shared(home), address, backing, attachment: Mutex::default() }
    }

    /// Another library's memory, which lives until `owner` is dropped. Earlier work on it must be in
    /// `home` already.
    pub(crate) fn foreign(
        home: &Stream,
        address: u64,
        placement: Placement,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        match placement {
            Placement::Device => Self::new(home, address, Backing::Foreign(owner)),
            _ => Self::new(home, address, Backing::ForeignOnHost(owner)),
        }
    }

    /// The stream that it was made on.
    pub(crate) fn home(&self) -> &Stream {
        self.tracker.home()
    }

    pub(crate) fn device(&self) -> &Device {
        self.tracker.home().device()
    }

    pub(crate) fn is_device_memory(&self) -> bool {
        match &self.backing {
            Backing::Managed
            | Backing::Pinned
            | Backing::Registered(_)
            | Backing::ForeignOnHost(_) => false,
            Backing::Pool(pool, _) => pool.is_device_memory(),
            _ => true,
        }
    }

    /// Where the host finds it, if it is host accessible.
    pub(crate) fn host_pointer(&self) -> *mut c_void {
        match &self.backing {
            Backing::Registered(registration) => registration.pointer(),
            _ => ptr::with_exposed_provenance_mut(self.address as usize),
        }
    }

    /// Whether a device's kernels and fills can use it.
    pub(crate) fn check_reach(&self, device: &Device) -> Result<()> {
        crate::base::fork::check()?;
        let is_in_reach = self.device() == device
            || match &self.backing {
                Backing::Nothing | Backing::Managed | Backing::Pinned => true,
                Backing::Registered(registration) => {
                    registration.pointer().addr() as u64 == self.address
                }
                Backing::Small(_) => self.device().pool()?.raw().is_open_to(device),
                Backing::Pool(pool, _) => pool.is_open_to(device),
                _ => false,
            };
        if is_in_reach {
            Ok(())
        } else {
            Err(ordering::out_of_reach(self.device().ordinal(), device.ordinal()))
        }
    }

    #[inline]
    fn free(&mut self) -> Result<()> {
        crate::base::fork::check()?;
        let attachment = self.attachment.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(mut attachment) = attachment.take() {
            self.tracker.wait(Access::Write)?;
            // SAFETY: work that uses an object is a use of its memory, and all of those are over.
            unsafe { attachment.destroy(self.device()) }?;
        }
        let home = self.tracker.home();
        match &self.backing {
            Backing::Nothing => Ok(()),
            Backing::Small(class) => {
                self.tracker.make_stream_wait(home, Access::Write)?;
                pool::free_small(home, self.address, *class)
            }
            Backing::Pool(pool, bytes) => {
                self.tracker.make_stream_wait(home, Access::Write)?;
                pool.free(home, self.address, *bytes)
            }
            _ => self.free_when_idle(),
        }
    }

    /// Lends out the attachment, which starts as the default. Only one type is ever attached.
    pub(crate) fn with_attachment<A: Attachment + Default, R>(
        &self,
        work: impl FnOnce(&mut A) -> Result<R>,
    ) -> Result<R> {
        let mut attachment = lock(&self.attachment);
        let attachment: &mut dyn Any = &mut **attachment.get_or_insert_with(|| Box::<A>::default());
        let other_type = || Error::invalid("the buffer has objects of another kind attached");
        work(attachment.downcast_mut().ok_or_else(other_type)?)
    }

    /// For memory that cannot be freed in stream order.
    fn free_when_idle(&mut self) -> Result<()> {
        self.tracker.wait(Access::Write)?;
        let _current = self.device().enter()?;
        // SAFETY: this is the only owner, every use has finished, and each call suits its backing.
        unsafe {
            match &mut self.backing {
                Backing::Plain | Backing::Managed => call!(cuMemFree(self.address)),
                Backing::Pinned => call!(cuMemFreeHost(self.host_pointer())),
                Backing::Array(array) => call!(cuArrayDestroy(array.0)),
                Backing::Imported => call!(cuIpcCloseMemHandle(self.address)),
                Backing::Registered(registration) => registration.unregister(),
                Backing::Growable(mappings) => mappings.release(self.address),
                Backing::Nothing
                | Backing::Small(_)
                | Backing::Pool(..)
                | Backing::Foreign(_)
                | Backing::ForeignOnHost(_) => Ok(()),
            }
        }
    }

    /// Frees it now, and gives out what backed it.
    pub(super) fn into_backing(mut self) -> Result<Backing> {
        let freed = self.free();
        let backing =
            std::mem::ManuallyDrop::new(std::mem::replace(&mut self.backing, Backing::Nothing));
        freed.map(|()| std::mem::ManuallyDrop::into_inner(backing))
    }

    /// Device memory from no pool.
    pub(crate) fn plain(stream: &Stream, bytes: usize) -> Result<Self> {
        let _current = stream.device().enter()?;
        // SAFETY: the result is all that it writes.
        let address =
            pool::with_room(stream.device(), bytes, || unsafe { get!(cuMemAlloc(bytes)) })?;
        Ok(Self::new(stream, address, Backing::Plain))
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        if let Err(error) = self.free() {
            // It may still be in use, so it leaks, along with whatever owns it.
            std::mem::forget(std::mem::replace(&mut self.backing, Backing::Nothing));
            log_failure("free a buffer", Err(error));
        }
    }
}

// A user's object in it is only ever dropped or given back.
impl std::panic::RefUnwindSafe for Allocation {}
