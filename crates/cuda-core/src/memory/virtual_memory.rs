//! Reserving addresses and mapping pages into them. None of these calls waits for the device.

use super::Location;
use crate::base::error::{Result, log_failure};
use crate::base::range_map::ByteRange;
use crate::device::Device;
use crate::ffi::newest::{
    self, CUmemAccessDesc, CUmemAllocationGranularity_flags, CUmemAllocationHandleType,
    CUmemAllocationProp, CUmemAllocationType, CUmemLocation,
};

/// Makes pages in one place, and maps them for a list of users. Its device must be entered.
#[derive(Debug)]
pub(crate) struct PageMapper {
    location: CUmemLocation,
    users: Vec<CUmemAccessDesc>,
    handle_type: CUmemAllocationHandleType,
    /// The size that every page is a multiple of.
    pub(crate) granularity: usize,
}

impl PageMapper {
    /// For memory at `location` that `device` uses, and the CPU too if it is the host's.
    pub(crate) fn new(device: &Device, location: &Location) -> Result<Self> {
        Self::with_handle_type(device, location, CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE)
    }

    /// For a device's memory that can be exported as this type of handle.
    pub(crate) fn exportable(
        device: &Device,
        handle_type: CUmemAllocationHandleType,
    ) -> Result<Self> {
        Self::with_handle_type(device, &device.into(), handle_type)
    }

    fn with_handle_type(
        device: &Device,
        location: &Location,
        handle_type: CUmemAllocationHandleType,
    ) -> Result<Self> {
        let mut users = vec![Location::from(device).read_write(device)?];
        if location.clone().whole() == Location::Host {
            users.push(location.read_write(device)?);
        }
        let mut mapper =
            Self { location: location.to_raw(device)?, users, handle_type, granularity: 0 };
        let properties = mapper.properties();
        let smallest = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the result is all that it writes.
        unsafe {
            call!(in newest, cuMemGetAllocationGranularity(&mut mapper.granularity, &properties, smallest))
        }?;
        mapper.granularity = mapper.granularity.max(1);
        Ok(mapper)
    }

    fn properties(&self) -> CUmemAllocationProp {
        let mut properties = CUmemAllocationProp::default();
        properties.type_ = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = self.location;
        properties.requestedHandleTypes = self.handle_type;
        properties
    }

    /// Physical memory, which lives until its handle is dropped and it is mapped nowhere.
    pub(crate) fn create_page(&self, bytes: usize) -> Result<PageHandle> {
        let mut handle = 0;
        // SAFETY: the result is all that it writes.
        unsafe { call!(in newest, cuMemCreate(&mut handle, bytes, &self.properties(), 0)) }?;
        Ok(PageHandle(handle))
    }

    /// Maps new pages of one size over a range. On an error, none is left mapped.
    ///
    /// # Safety
    ///
    /// The range must be reserved, not mapped, and a whole number of pages.
    pub(crate) unsafe fn map_new(&self, range: ByteRange, page: usize) -> Result<()> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.map(range, page, |at| self.create_page(page)?.map_at(at)) }
    }

    /// Has `map_page` map each page of a range, and opens it to the users.
    ///
    /// # Safety
    ///
    /// As for [`map_new`](Self::map_new).
    pub(crate) unsafe fn map(
        &self,
        range: ByteRange,
        page: usize,
        mut map_page: impl FnMut(ByteRange) -> Result<()>,
    ) -> Result<()> {
        let mut mapped = ByteRange::at(range.start, 0);
        let outcome = pages_of(range, page)
            .try_for_each(|next| map_page(next).map(|()| mapped.end = next.end))
            .and_then(|()| open(range, &self.users));
        if outcome.is_err() {
            // SAFETY: nothing has had the chance to use these pages.
            log_failure("unmap memory", unsafe { unmap(mapped, page) });
        }
        outcome
    }

    /// Opens the pages that are mapped now, and all later ones, to another device.
    pub(crate) fn add_user(
        &mut self,
        device: &Device,
        mapped: impl IntoIterator<Item = ByteRange>,
    ) -> Result<()> {
        let user = Location::from(device).read_write(device)?;
        let is_same = |own: &CUmemAccessDesc| {
            (own.location.type_, own.location.id) == (user.location.type_, user.location.id)
        };
        if !self.users.iter().any(is_same) {
            mapped.into_iter().try_for_each(|range| open(range, &[user]))?;
            self.users.push(user);
        }
        Ok(())
    }
}

/// A handle from `cuMemCreate`, or another that `cuMemRelease` takes.
#[derive(Debug)]
pub(crate) struct PageHandle(pub(crate) u64);

impl PageHandle {
    /// # Safety
    ///
    /// The range must be reserved, not mapped, and of the page's size.
    pub(crate) unsafe fn map_at(&self, range: ByteRange) -> Result<()> {
        // SAFETY: by the contract above.
        unsafe { call!(cuMemMap(range.start, range.len(), 0, self.0, 0)) }
    }
}

impl Drop for PageHandle {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and a mapping keeps its memory alive.
        log_failure("release a memory handle", unsafe { call!(cuMemRelease(self.0)) });
    }
}

fn open(range: ByteRange, users: &[CUmemAccessDesc]) -> Result<()> {
    // SAFETY: there are that many descriptors, and the driver checks the range.
    unsafe {
        call!(in newest, cuMemSetAccess(range.start, range.len(), users.as_ptr(), users.len()))
    }
}

pub(crate) fn pages_of(range: ByteRange, page: usize) -> impl Iterator<Item = ByteRange> {
    (range.start..range.end).step_by(page).map(move |start| ByteRange::at(start, page))
}

/// Addresses with no memory behind them.
pub(crate) fn reserve(bytes: usize) -> Result<ByteRange> {
    // SAFETY: the result is all that it writes.
    unsafe { get!(cuMemAddressReserve(bytes, 0, 0, 0)) }.map(|start| ByteRange::at(start, bytes))
}

/// # Safety
///
/// The range must be one whole reservation, with nothing mapped in it.
pub(crate) unsafe fn unreserve(range: ByteRange) -> Result<()> {
    // SAFETY: by the contract above.
    unsafe { call!(cuMemAddressFree(range.start, range.len())) }
}

/// # Safety
///
/// The range must be mappings of this size that no work uses any more.
pub(crate) unsafe fn unmap(range: ByteRange, page: usize) -> Result<()> {
    // SAFETY: by the contract above.
    pages_of(range, page).try_for_each(|page| unsafe { call!(cuMemUnmap(page.start, page.len())) })
}
