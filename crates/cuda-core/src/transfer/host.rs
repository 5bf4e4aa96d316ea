//! Copies to and from ordinary host memory, which are done with it when they return.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::{check_lengths, staging};
use crate::base::error::{Error, ErrorKind, Result};
use crate::device::attribute::pointer::MEMORY_TYPE;
use crate::memory::housekeeping;
use crate::memory::{Allocation, Buffer, View, ViewMut};
use crate::stream::Stream;
use crate::stream::Work;

impl Stream {
    /// A new buffer with a copy of `source`.
    #[doc(alias = "cuMemcpyHtoD")]
    pub fn upload<T: Pod>(&self, source: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(source.len())?;
        self.upload_into(source, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies a slice into a buffer of the same length.
    ///
    /// It returns once the slice has been read, and waits for no other stream's work unless that
    /// uses the buffer. Up to 64 KiB, it does not wait for its own stream either. A longer slice does
    /// if it is over 32 MiB or pinned, the staging memory is in use, the buffer is not the device's
    /// own memory, or there is one [copy thread](crate::set_copy_threads) for a MiB or more.
    pub fn upload_into<'d, T: Pod>(
        &self,
        source: &[T],
        destination: impl Into<ViewMut<'d, T>>,
    ) -> Result<()> {
        let destination = destination.into();
        check_lengths(source.len(), destination.len())?;
        if size_of_val(source) == 0 {
            return Ok(());
        }
        self.upload_bytes(bytemuck::cast_slice(source), destination.cast()?)
    }

    /// Waits for the work that writes a buffer, and returns its elements.
    #[doc(alias = "cuMemcpyDtoH")]
    pub fn download<'s, T: Pod>(&self, source: impl Into<View<'s, T>>) -> Result<Vec<T>> {
        let source = source.into();
        let (len, bytes) = (source.len(), source.span.bytes());
        let mut elements = super::with_room_for::<T>(len)?;
        // SAFETY: the vector has room for that many bytes.
        let room = unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), bytes) };
        ask_for_huge_pages(room);
        self.download_bytes(source.cast()?, room)?;
        // SAFETY: every byte was written, and any bytes are a `T`.
        unsafe { elements.set_len(len) };
        Ok(elements)
    }

    /// Waits for the work that writes a buffer, and copies it into a slice of the same length.
    pub fn download_into<'s, T: Pod>(
        &self,
        source: impl Into<View<'s, T>>,
        destination: &mut [T],
    ) -> Result<()> {
        let source = source.into();
        check_lengths(source.len(), destination.len())?;
        let bytes = size_of_val(destination);
        // SAFETY: these are the slice's bytes. Only initialized ones are written, and any are a `T`.
        let room =
            unsafe { std::slice::from_raw_parts_mut(destination.as_mut_ptr().cast(), bytes) };
        self.download_bytes(source.cast()?, room)
    }

    pub(super) fn upload_bytes(&self, source: &[u8], destination: ViewMut<'_, u8>) -> Result<()> {
        if let Some(kept) = self.recorded_slice(source)? {
            return self.copy_bytes(kept.view(), destination);
        }
        // From staging memory to pinned memory, the driver would wait for the stream.
        if !destination.allocation.is_device_memory()
            && let Some(bounce) = self.upload_if_small(source)?
        {
            return self.copy_bytes(bounce.view(), destination);
        }
        let (to, from) = (destination.address(), source.as_ptr().expose_provenance() as u64);
        let uses = [destination.used()];
        let stages = staging::suits_an_upload(source.len())?
            && self.gains_by_staging(from, source.len(), destination.allocation)?;
        let mut is_queued = false;
        if stages && source.len() <= staging::LONGEST_WITH_NO_WAIT {
            self.submit_copy(Work::Transfer, &uses, |stream| {
                staging::upload_with_no_wait(stream, source, to).map(|it| is_queued = it.is_some())
            })?;
        }
        if is_queued {
            return Ok(());
        }
        self.sleep_until_turn_of(&uses)?;
        self.submit_copy(Work::Transfer, &uses, |stream| {
            if stages && staging::upload(stream, source, to)?.is_some() {
                return Ok(());
            }
            let (slice, len) = (source.as_ptr().cast(), source.len());
            // SAFETY: the lengths are equal, and the slice stays borrowed until the copy is over.
            stream.finish(unsafe {
                match destination.allocation.is_device_memory() {
                    true => call!(cuMemcpyHtoDAsync(to, slice, len, stream.raw())),
                    false => call!(cuMemcpyAsync(to, from, len, stream.raw())),
                }
            })
        })
    }

    /// A copy of a small slice on the device, if there is room, so that a copy from it need not wait.
    pub(super) fn upload_if_small(&self, source: &[u8]) -> Result<Option<Buffer<u8>>> {
        if source.len() > staging::SMALL {
            return Ok(None);
        }
        let Some(mut bounce) = self.bounce_buffer(source.len())? else { return Ok(None) };
        self.upload_bytes(source, bounce.view_mut()).map(|()| Some(bounce))
    }

    fn download_bytes(
        &self,
        source: View<'_, u8>,
        destination: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        self.check_not_captured()?;
        if source.is_empty() {
            return Ok(());
        }
        let from = source.address();
        let stages = self.gains_by_staging(
            destination.as_ptr().addr() as u64,
            source.len(),
            source.allocation,
        )?;
        let is_small = source.len() <= staging::SMALL;
        if !(stages && is_small && staging::download_small(self, source, destination)?.is_some()) {
            self.sleep_until_turn_of(&[source.used()])?;
            self.submit_copy(Work::Transfer, &[source.used()], |stream| {
                if stages && staging::download(stream, from, destination)?.is_some() {
                    return Ok(());
                }
                let to = destination.as_mut_ptr().expose_provenance() as u64;
                // SAFETY: the lengths are equal, and the slice stays borrowed until the copy is over.
                stream.finish(unsafe { call!(cuMemcpyAsync(to, from, source.len(), stream.raw())) })
            })?;
        }
        housekeeping::after_waiting(self.device());
        self.device().check_no_failure()
    }

    /// A slice that is pinned already is quicker without it. For a small one, asking costs more.
    fn gains_by_staging(&self, slice: u64, bytes: usize, buffer: &Allocation) -> Result<bool> {
        const WORTH_ASKING: usize = 128 << 10;
        Ok(buffer.is_device_memory()
            && (bytes <= WORTH_ASKING
                || self.device().pointer_attribute(MEMORY_TYPE, slice)?.is_none()))
    }

    /// Waits until a copy that was just queued can no longer touch host memory.
    ///
    /// The driver may return before then, as it does for memory that some other library pinned, and
    /// even when it reports an error, which can be that of earlier work.
    // remove-waits: wait, or else queued
    pub(super) fn finish(&self, queued: Result<()>) -> Result<()> {
        let finished = self.wait_for_queued_work();
        // A lost context copies nothing more. But this one lives, so the slice is not free yet.
        if finished.as_ref().is_err_and(|error| error.kind() != ErrorKind::Fatal) {
            let wait =
                || self.wait_for_queued_work().or_else(|_| self.device().wait_for_all_work());
            let mut waited = wait();
            // A capture ends some time. If the whole device fails to be waited for otherwise, it is gone.
            while waited.as_ref().is_err_and(Error::is_about_capture) {
                std::thread::sleep(std::time::Duration::from_millis(1));
                waited = wait();
            }
            crate::base::error::log_failure("wait for a copy", waited);
        }
        queued.and(finished)
    }
}

/// Faulting in new memory 4 KiB at a time would take several times as long as the copy.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(memory: &mut [MaybeUninit<u8>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let head = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let inside = memory.get_mut(head..).unwrap_or_default();
    let len = inside.len() / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range is ours, and the advice changes none of its bytes. A refusal is fine.
        unsafe { libc::madvise(inside.as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: &mut [MaybeUninit<u8>]) {}
