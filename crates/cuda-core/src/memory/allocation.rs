//! The untyped owner of a buffer's memory.

use std::any::Any;
use std::ffi::c_void;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use super::deferred::owners::Owner;
use super::deferred::{self, Release};
use super::pool::{PoolMemory, RawPool};
use super::registered::Registration;
use crate::base::error::{Error, Result, log_failure};
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::base::sync::{lock, unshared};
use crate::device::Device;
use crate::stream::ordering::{Point, Points, Timeline, Tracker};
use crate::stream::stall::is_in_host_function;
use crate::stream::{KeepAlive, Stream};

#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) tracker: Tracker,
    /// As a kernel sees it. It is 0 if there are no bytes, and for an array.
    pub(crate) address: u64,
    pub(crate) placement: Placement,
    home: Stream,
    backing: Backing,
    attachments: Mutex<Vec<Box<dyn Attachment>>>,
}

/// Whose memory an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Device,
    /// The host's, pinned or registered.
    Pinned,
    Managed,
}

/// Where memory came from, and so how it goes back.
#[derive(Debug)]
pub(crate) enum Backing {
    Nothing,
    Pool(PoolMemory),
    /// An object that is released once the memory's uses are complete.
    Object(Box<dyn Release>),
    /// Memory that lives as long as this value of the user's does.
    Foreign(Box<dyn Any + Send + Sync>),
}

/// State of the driver's that describes an allocation, such as its textures, and goes when it does.
pub(crate) trait Attachment: Any + Debug + Send + Sync {
    /// # Safety
    ///
    /// No work may use the allocation any more.
    unsafe fn destroy(&mut self, device: &Device) -> Result<()>;
}

impl Allocation {
    /// Memory whose earlier uses end at these points.
    #[inline]
    pub(crate) fn new(
        home: &Stream,
        address: u64,
        placement: Placement,
        backing: Backing,
        earlier: &[Point],
    ) -> Self {
        Self::at_home(home.outside(), address, placement, backing, earlier)
    }

    /// As [`new`](Self::new), given the [`outside`](Stream::outside) of the stream.
    #[inline(always)]
    pub(super) fn at_home(
        home: Stream,
        address: u64,
        placement: Placement,
        backing: Backing,
        earlier: &[Point],
    ) -> Self {
        log_failure("start tracking streams", home.mark_used());
        let is_awaited_by_host = placement != Placement::Device || backing.drop_waits_for_uses();
        // It is large, so it is made in one piece and then changed in place.
        let tracker = Tracker::never_plain();
        let mut made =
            Self { tracker, address, placement, home, backing, attachments: Mutex::default() };
        made.tracker.start(made.home.timeline(), earlier, is_awaited_by_host);
        made
    }

    /// New memory of the device's that is not from a pool.
    pub(crate) fn of_object(home: &Stream, address: u64, object: impl Release) -> Self {
        Self::new(home, address, Placement::Device, Backing::Object(Box::new(object)), &[])
    }

    /// Another library's memory, which lives until `owner` is dropped. Earlier work on it must be in
    /// `home` already.
    pub(crate) fn foreign(
        home: &Stream,
        address: u64,
        placement: Placement,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let earlier = home.outside().timeline().now();
        log_failure("mark a stream's work", earlier.timeline.record_pending());
        Self::new(home, address, placement, Backing::Foreign(owner), &[earlier])
    }

    /// No bytes, but a backing that is released only after the graphs that "use" it have run.
    pub(crate) fn without_memory(home: &Stream, backing: Backing) -> Self {
        Self {
            tracker: Tracker::never_plain(),
            address: 0,
            placement: Placement::Device,
            home: home.outside(),
            backing,
            attachments: Mutex::default(),
        }
    }

    /// The stream that it was made on, as a handle that no capture redirects.
    pub(crate) fn home(&self) -> &Stream {
        &self.home
    }

    #[inline]
    pub(crate) fn home_timeline(&self) -> &Arc<Timeline> {
        self.home.timeline()
    }

    #[inline]
    pub(crate) fn device(&self) -> &Device {
        self.home.device()
    }

    #[inline]
    pub(crate) fn is_device_memory(&self) -> bool {
        self.placement == Placement::Device
    }

    /// The pool that it is from, if any.
    pub(super) fn pool(&self) -> Option<&RawPool> {
        if let Backing::Pool(memory) = &self.backing { Some(memory.pool()) } else { None }
    }

    /// The object that backs it, if that is an `R`.
    pub(crate) fn object<R: Release>(&self) -> Option<&R> {
        let Backing::Object(object) = &self.backing else { return None };
        (&**object as &dyn Any).downcast_ref()
    }

    /// See [`Release::owners_of`].
    pub(crate) fn owners_of(&self, range: ByteRange) -> Vec<KeepAlive> {
        let Backing::Object(object) = &self.backing else { return Vec::new() };
        object.owners_of(range)
    }

    /// Where the host finds one of its addresses, if it is host accessible.
    pub(crate) fn host_pointer(&self, address: u64) -> *mut c_void {
        match self.object().map(Registration::pointer) {
            Some(start) => start.wrapping_byte_add((address - self.address) as usize),
            None => ptr::with_exposed_provenance_mut(address as usize),
        }
    }

    /// Refuses a device whose kernels and fills cannot use it.
    #[inline]
    pub(crate) fn check_reach(&self, device: &Device) -> Result<()> {
        if self.device() == device { Ok(()) } else { self.check_reach_of_peer(device) }
    }

    fn check_reach_of_peer(&self, peer: &Device) -> Result<()> {
        fork::check()?;
        let is_in_reach = match &self.backing {
            Backing::Nothing => true,
            Backing::Pool(memory) => memory.pool().admits(peer)?,
            _ if self.placement != Placement::Device => true,
            Backing::Object(object) => object.open_to(peer)?,
            Backing::Foreign(_) => false,
        };
        if is_in_reach {
            return Ok(());
        }
        let (own, other) = (self.device().ordinal(), peer.ordinal());
        let message = format!("the buffer is on device {own}, but the stream is on device {other}");
        Err(Error::invalid(message)
            .with_advice("use a stream of the buffer's device, or `copy` the buffer over"))
    }

    /// Lends out the attachment of one type, which starts as the default.
    pub(crate) fn with_attachment<A: Attachment + Default, R>(
        &self,
        work: impl FnOnce(&mut A) -> Result<R>,
    ) -> Result<R> {
        fork::check()?;
        let mut attachments = lock(&self.attachments);
        for attachment in attachments.iter_mut() {
            if let Some(attachment) = (&mut **attachment as &mut dyn Any).downcast_mut() {
                return work(attachment);
            }
        }
        let mut attachment = Box::<A>::default();
        let result = work(&mut attachment);
        attachments.push(attachment);
        result
    }

    /// Waits for its uses, and gives out the object that backs it, not yet released.
    pub(super) fn into_idle_object(mut self) -> Result<Option<Box<dyn Release>>> {
        let backing = mem::ManuallyDrop::new(mem::replace(&mut self.backing, Backing::Nothing));
        fork::check()?;
        let uses = self.tracker.take_uses(self.home.timeline());
        uses.iter().try_for_each(Point::sleep_until_complete)?;
        for mut attachment in mem::take(unshared(&mut self.attachments)) {
            // SAFETY: every use is complete.
            unsafe { attachment.destroy(self.device()) }?;
        }
        match mem::ManuallyDrop::into_inner(backing) {
            Backing::Object(object) => Ok(Some(object)),
            _ => Ok(None),
        }
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        let backing = mem::replace(&mut self.backing, Backing::Nothing);
        if fork::is_child() {
            return mem::forget(backing);
        }
        let uses = self.tracker.take_uses(self.home.timeline());
        let attachments = mem::take(unshared(&mut self.attachments));
        match backing {
            Backing::Pool(memory) if attachments.is_empty() => memory.free(uses, self.home.id()),
            backing => backing.free_after(self.home.device(), uses, attachments),
        }
    }
}

impl Backing {
    #[inline]
    fn drop_waits_for_uses(&self) -> bool {
        match self {
            Self::Nothing | Self::Pool(_) => false,
            Self::Object(object) => object.drop_waits_for_uses(),
            Self::Foreign(_) => true,
        }
    }

    fn free_after(mut self, device: &Device, uses: Points, attachments: Vec<Box<dyn Attachment>>) {
        if let Self::Object(object) = &mut self {
            object.buffer_was_dropped();
        }
        // A host function's own stream may be what the uses are waiting for.
        if self.drop_waits_for_uses()
            && !is_in_host_function()
            && let Err(error) = uses.iter().try_for_each(Point::sleep_until_complete)
        {
            // It may still be in use, so it leaks, along with whatever owns it.
            mem::forget(self);
            return log_failure("free a buffer", Err(error));
        }
        if !attachments.is_empty() {
            let attached = Attached { attachments, backing: self, device: device.clone() };
            return deferred::release_after(device, uses, Box::new(attached));
        }
        match self {
            Self::Nothing => {}
            Self::Pool(memory) => memory.free(uses, 0),
            Self::Object(object) => deferred::release_after(device, uses, object),
            Self::Foreign(owner) if uses.iter().all(Point::is_known_complete) => drop(owner),
            Self::Foreign(owner) => deferred::release_after(device, uses, Box::new(Owner(owner))),
        }
    }
}

/// Memory whose attachments must be destroyed before it is freed.
#[derive(Debug)]
struct Attached {
    attachments: Vec<Box<dyn Attachment>>,
    backing: Backing,
    device: Device,
}

impl Release for Attached {
    fn bytes(&self) -> usize {
        match &self.backing {
            Backing::Pool(memory) => memory.bytes(),
            Backing::Object(object) => object.bytes(),
            Backing::Nothing | Backing::Foreign(_) => 0,
        }
    }

    fn has_owner(&self) -> bool {
        match &self.backing {
            Backing::Object(object) => object.has_owner(),
            Backing::Foreign(_) => true,
            Backing::Nothing | Backing::Pool(_) => false,
        }
    }

    unsafe fn release(&mut self, device: &Device) -> Result<()> {
        // SAFETY: work that uses an attachment is a use of its memory, and all those are complete.
        self.attachments.iter_mut().try_for_each(|attachment| unsafe { attachment.destroy(device) })
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        let backing = mem::replace(&mut self.backing, Backing::Nothing);
        backing.free_after(&self.device, Points::new(), Vec::new());
    }
}

// A user's object in it is only ever dropped or given back.
impl std::panic::RefUnwindSafe for Allocation {}
impl std::panic::UnwindSafe for Allocation {}
