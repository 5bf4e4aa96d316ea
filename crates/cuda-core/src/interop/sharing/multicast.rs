//! Multicast objects, by which one store reaches the memory of several devices.

use std::sync::Arc;

use bytemuck::Pod;

use super::handle::explain_fabric;
use super::mapping::Mapping;
use super::memory::create_pages;
use super::{HandleKind, IpcHandle};
use crate::base::error::{Error, Result};
use crate::device::{Ability, Device};
use crate::ffi::newest::{
    self, CUmemAllocationHandleType as RawKind, CUmulticastGranularity_flags, CUmulticastObjectProp,
};
use crate::interop::shared_object::{SharedObject, check_size};
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::virtual_memory::{PageHandle, PageMapper};
use crate::memory::{Allocation, Buffer, Span};
use crate::stream::Stream;
use crate::stream::ordering::Points;

/// One device's copy of a team's memory; see [`MulticastTeam`].
#[derive(Debug)]
pub enum MulticastMemory {}

/// One device's copy of a team's memory, which has a second address that reaches every copy.
pub type MulticastBuffer<T> = Buffer<T, MulticastMemory>;

/// Devices on one NVLink switch that will each have a copy of some memory, for `multimem`
/// instructions to store to, or reduce over, all at once.
///
/// ```no_run
/// # use cuda_core::{Device, sharing::MulticastTeam};
/// let streams = [Device::new(0)?.stream()?, Device::new(1)?.stream()?];
/// let copies = MulticastTeam::new(streams[0].device(), 2, 4096, None)?.join::<f32>(&streams)?;
/// let everyone = copies[0].multicast_address();
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Debug)]
pub struct MulticastTeam {
    /// `None` only while it is dropped, or once it has been joined.
    object: Option<PageHandle>,
    device: Device,
    members: usize,
    bytes: usize,
    granularity: usize,
    kind: Option<HandleKind>,
}

impl MulticastTeam {
    /// A team of `members` devices, with `bytes` on each. `device` is any one of them.
    ///
    /// Give a `kind` if some of them will be joined by other processes.
    #[doc(alias = "cuMulticastCreate")]
    pub fn new(
        device: &Device,
        members: usize,
        bytes: usize,
        kind: Option<HandleKind>,
    ) -> Result<Self> {
        Self::with_object(device, members, bytes, kind, |properties| {
            let mut object = 0;
            // SAFETY: the result is all that it writes.
            unsafe { call!(in newest, cuMulticastCreate(&mut object, properties)) }
                .map_err(explain_fabric)?;
            Ok(PageHandle(object))
        })
    }

    /// Opens a team that another process made with these `members` and `bytes`.
    ///
    /// # Safety
    ///
    /// The handle must be of such a team. The processes must order their conflicting uses, and none
    /// may use a multicast address before all have joined, or after one has dropped its buffers.
    pub unsafe fn import(
        device: &Device,
        handle: &IpcHandle,
        members: usize,
        bytes: usize,
    ) -> Result<Self> {
        Self::with_object(device, members, bytes, Some(handle.kind()), |_| handle.import(device))
    }

    fn with_object(
        device: &Device,
        members: usize,
        bytes: usize,
        kind: Option<HandleKind>,
        open: impl FnOnce(&CUmulticastObjectProp) -> Result<PageHandle>,
    ) -> Result<Self> {
        device.require(Ability::Multicast)?;
        check_size(bytes)?;
        let mut properties = CUmulticastObjectProp::default();
        properties.numDevices =
            u32::try_from(members).ok().filter(|it| *it >= 2).ok_or_else(|| {
                Error::invalid(format!("a multicast team cannot have {members} devices"))
                    .with_advice("it takes two or more")
            })?;
        let raw_kind = raw_kind(device, kind)?;
        (properties.size, properties.handleTypes) = (bytes, raw_kind.0.into());
        let _current = device.enter()?;
        let mut granularity = 0;
        let smallest = CUmulticastGranularity_flags::CU_MULTICAST_GRANULARITY_MINIMUM;
        // SAFETY: the result is all that it writes.
        unsafe {
            call!(in newest, cuMulticastGetGranularity(&mut granularity, &properties, smallest))
        }?;
        let granularity = granularity.max(PageMapper::exportable(device, raw_kind)?.granularity);
        properties.size = bytes.next_multiple_of(granularity);
        let object = Some(open(&properties)?);
        Ok(Self { object, device: device.clone(), members, bytes, granularity, kind })
    }

    /// A new handle for other processes to [`import`](Self::import) the team by.
    pub fn export(&self) -> Result<IpcHandle> {
        let (kind, object) = self.kind.zip(self.object.as_ref()).ok_or_else(|| {
            Error::invalid("the multicast team is for one process")
                .with_advice("give `MulticastTeam::new` a kind of handle")
        })?;
        kind.export(&self.device, object)
    }

    /// Adds the device of each stream to the team, and gives each its copy, with arbitrary values.
    ///
    /// It waits until other processes have added the remaining members. The copies are freed
    /// together, once all of them have been dropped.
    #[doc(alias = "cuMulticastAddDevice", alias = "cuMulticastBindMem")]
    pub fn join<T: Pod>(mut self, streams: &[Stream]) -> Result<Vec<MulticastBuffer<T>>> {
        let len = Span::<u8>::new(0, self.bytes).cast::<T>()?.len;
        self.check_members(streams)?;
        deferred::hold_to_bound(&self.device)?;
        let size = self.bytes.next_multiple_of(self.granularity);
        let mut copies = Copies { object: self.object.take(), size, members: Vec::new() };
        let bound = copies.bind(streams, self.kind, self.granularity);
        let copies = SharedObject::new(&self.device, copies);
        let buffer = |(stream, (own, all)): (&Stream, (u64, u64))| {
            let member = Member { copies: Arc::clone(&copies), own, all };
            Buffer::over(Allocation::of_object(stream, own, member), len)
        };
        streams.iter().zip(bound?).map(buffer).collect()
    }

    /// Refuses a list of devices with which the team could never be complete.
    fn check_members(&self, streams: &[Stream]) -> Result<()> {
        let fewest = if self.kind.is_some() { 1 } else { self.members };
        if !(fewest..=self.members).contains(&streams.len()) {
            let (given, members) = (streams.len(), self.members);
            let message = format!("{given} streams cannot join a team of {members} devices");
            return Err(Error::invalid(message)
                .with_advice("give one stream for each of this process's devices in the team"));
        }
        for (index, stream) in streams.iter().enumerate() {
            stream.device().require(Ability::Multicast)?;
            if streams[..index].iter().any(|earlier| earlier.device() == stream.device()) {
                let ordinal = stream.device().ordinal();
                return Err(Error::invalid(format!("device {ordinal} cannot join a team twice")));
            }
        }
        Ok(())
    }
}

impl Drop for MulticastTeam {
    fn drop(&mut self) {
        if let object @ Some(_) = self.object.take() {
            let unjoined = Copies { object, size: 0, members: Vec::new() };
            deferred::release_after(&self.device, Points::new(), Box::new(unjoined));
        }
    }
}

impl<T: Pod> MulticastBuffer<T> {
    /// The address of the first element of every copy, for `multimem` instructions on this buffer's
    /// device. Other instructions must not use it.
    ///
    /// A launch that gets it must name each of this process's copies as [`Indirect`](crate::Indirect).
    pub fn multicast_address(&self) -> u64 {
        let member = self.allocation.object::<Member>();
        member.map_or(0, |member| member.all + (self.address() - member.own))
    }
}

fn raw_kind(device: &Device, kind: Option<HandleKind>) -> Result<RawKind> {
    kind.map_or(Ok(RawKind::CU_MEM_HANDLE_TYPE_NONE), |kind| kind.to_raw(device))
}

/// A multicast object, and the memory that this process has bound to it.
#[derive(Debug)]
struct Copies {
    object: Option<PageHandle>,
    size: usize,
    /// Each bound device, with the mappings of its copy and of the object, as far as they were made.
    members: Vec<(Device, Vec<Mapping>)>,
}

impl Copies {
    /// Gives each device's two addresses: that of its copy, and that of the object.
    fn bind(
        &mut self,
        streams: &[Stream],
        kind: Option<HandleKind>,
        granularity: usize,
    ) -> Result<Vec<(u64, u64)>> {
        let object = self.object.as_ref().ok_or_else(|| Error::invalid("the team is gone"))?;
        let mapper_of = |device: &Device| {
            let mut mapper = PageMapper::exportable(device, raw_kind(device, kind)?)?;
            mapper.granularity = granularity;
            Result::<_>::Ok(mapper)
        };
        // A bind blocks until the team is complete, so all of ours are added first.
        for device in streams.iter().map(Stream::device) {
            let _current = device.enter()?;
            // SAFETY: the object is alive.
            unsafe { call!(in newest, cuMulticastAddDevice(object.0, device.0.raw)) }?;
        }
        let mut addresses = Vec::new();
        for device in streams.iter().map(Stream::device) {
            let _current = device.enter()?;
            let pages = create_pages(device, &mapper_of(device)?, self.size)?;
            // SAFETY: both are alive, and of this size.
            unsafe { call!(in newest, cuMulticastBindMem(object.0, 0, pages.0, 0, self.size, 0)) }?;
            let mut mappings = Vec::new();
            let mapped = [&pages, object].into_iter().try_for_each(|handle| {
                mappings.push(Mapping::new(device, mapper_of(device)?, handle, self.size)?);
                Result::<_>::Ok(())
            });
            if let [own, all] = &mappings[..] {
                addresses.push((own.range.start, all.range.start));
            }
            self.members.push((device.clone(), mappings));
            mapped?;
        }
        Ok(addresses)
    }
}

impl Release for Copies {
    fn bytes(&self) -> usize {
        self.size
    }

    /// No header says whether `cuMulticastUnbind` waits for the device, so it is taken to.
    fn cost(&self) -> ReleaseCost {
        if self.members.is_empty() { ReleaseCost::Quick } else { ReleaseCost::Stalls }
    }

    /// Only one device has it on its list, so another would not find it when its memory runs out.
    fn is_urgent(&self) -> bool {
        true
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        let Some(object) = self.object.take() else { return Ok(()) };
        for (device, mappings) in &self.members {
            let _current = device.enter()?;
            // SAFETY: the caller vouches that all are idle, and the range is the one that was bound.
            unsafe {
                mappings.iter().skip(1).try_for_each(|all| all.remove())?;
                call!(in newest, cuMulticastUnbind(object.0, device.0.raw, 0, self.size))?;
                mappings.first().map_or(Ok(()), |own| own.remove())?;
            }
        }
        Ok(())
    }
}

/// What backs one device's buffer.
#[derive(Debug)]
struct Member {
    copies: Arc<SharedObject<Copies>>,
    /// The addresses of this device's copy, and of all copies.
    own: u64,
    all: u64,
}

impl Release for Member {
    fn open_to(&self, peer: &Device) -> Result<bool> {
        let mut mappings = self.copies.members.iter().flat_map(|(_, mappings)| mappings);
        mappings.find(|it| it.range.start == self.own).map_or(Ok(false), |own| own.open_to(peer))
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        Ok(())
    }
}
