//! Transfers through cuFile.
//!
//! They use `cuFileRead` and `cuFileWrite` after a wait for the stream. The `Async` calls need 12.2,
//! and would save no wait: their count of bytes, which tells of a short read, comes when they end.

use std::ffi::c_void;
use std::io;

use cuda_core::ext::{self, CallStatus, Major, library_call, library_of, with_bindings};
use cuda_core::{Device, ErrorKind, Result, Stream, View, ViewMut};

use super::{File, failure, repeat};
use crate::common::first_use;
use crate::common::library::{ChosenMajor, RawHandle};

static MAJOR: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, cufile)));

const ADVICE: &str = "cufile.log in the working directory has the cause; in a container, mount \
                      /run/udev; or use `Route::Staged`";

/// A file that cuFile has taken. It must be dropped before the file is closed.
#[derive(Debug)]
pub(super) struct Registration {
    major: Major,
    handle: RawHandle,
}

impl Registration {
    pub(super) fn new(device: &Device, file: &File) -> Result<Self> {
        let major = MAJOR.get()?;
        let refused =
            |status: CallStatus| status.to_error(ErrorKind::Unsupported).with_advice(ADVICE);
        let mut handle = RawHandle::NULL;
        // The first call starts cuFile, which allocates its own staging memory.
        first_use::run(device, "cuFileHandleRegister", || {
            ext::with_context(device, || {
                with_bindings!(major, cufile => {
                    let mut descriptor = cufile::CUfileDescr_t::default();
                    descriptor.type_ = cufile::CUfileFileHandleType::CU_FILE_HANDLE_TYPE_OPAQUE_FD;
                    descriptor.handle.fd = descriptor_of(file);
                    // SAFETY: the file is open, and the call writes one handle.
                    let status = unsafe { cufile::cuFileHandleRegister(handle.out(), &mut descriptor) }.err;
                    CallStatus::new("cuFileHandleRegister", status.0, status.name())
                })
                .ok()
                .map_err(refused)
            })
        })?;
        Ok(Self { major, handle })
    }

    pub(super) fn read(
        &self,
        stream: &Stream,
        file: &File,
        offset: u64,
        mut into: ViewMut<'_, u8>,
    ) -> Result<()> {
        let (major, handle, len) = (self.major, self.handle, into.len());
        first_use::run(stream.device(), "cuFileRead", || {
            ext::submit(stream, (&mut into,), |raw_stream, (start,)| {
                let step = |done: usize| {
                    let (to, at) = (start.wrapping_add(done).cast(), offset + done as u64);
                    // SAFETY: the file is registered, and the rest of the view is ours to write.
                    self.count(unsafe {
                        with_bindings!(major, cufile => cufile::cuFileRead(handle.cast(), to, len - done, at as _, 0))
                    })
                };
                self.after_waiting(stream, raw_stream, || {
                    repeat(len, io::ErrorKind::UnexpectedEof, step)
                        .map_err(|cause| failure("read", file, offset, len, cause))
                })
            })
        })
    }

    pub(super) fn write(
        &self,
        stream: &Stream,
        from: View<'_, u8>,
        file: &File,
        offset: u64,
    ) -> Result<()> {
        let (major, handle, len) = (self.major, self.handle, from.len());
        first_use::run(stream.device(), "cuFileWrite", || {
            ext::submit(stream, (from,), |raw_stream, (start,)| {
                let step = |done: usize| {
                    let (from, at) = (start.wrapping_add(done).cast(), offset + done as u64);
                    // SAFETY: the file is registered, and the rest of the view is ours to read.
                    self.count(unsafe {
                        with_bindings!(major, cufile => cufile::cuFileWrite(handle.cast(), from, len - done, at as _, 0))
                    })
                };
                self.after_waiting(stream, raw_stream, || {
                    repeat(len, io::ErrorKind::WriteZero, step)
                        .map_err(|cause| failure("write", file, offset, len, cause))
                })
            })
        })
    }

    /// Runs a transfer once the stream is idle. `submit` has made the stream wait for the buffer's
    /// earlier uses by then, and keeps later ones back until it returns.
    fn after_waiting(
        &self,
        stream: &Stream,
        raw_stream: *mut c_void,
        transfer: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        ext::with_context(stream.device(), || {
            // SAFETY: the stream is alive, and is not being captured.
            let status = unsafe {
                library_call!(self.major, driver::cuStreamSynchronize(raw_stream.cast()))
            };
            status.ok().map_err(|status| status.to_error(ErrorKind::Other))?;
            transfer()
        })
    }

    /// Reads a transfer's result: a count of bytes, -1 with `errno` set, or cuFile's status negated.
    fn count(&self, returned: isize) -> io::Result<usize> {
        match returned {
            0.. => Ok(returned.unsigned_abs()),
            -1 => Err(io::Error::last_os_error()),
            _ => {
                let code = returned.unsigned_abs() as u32;
                let name = with_bindings!(self.major, cufile => cufile::CUfileOpError(code).name());
                Err(io::Error::other(format!(
                    "cuFile gave {} ({code})",
                    name.unwrap_or("an error")
                )))
            }
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: it is registered, and no transfer outlasts its call.
        unsafe {
            with_bindings!(self.major, cufile => cufile::cuFileHandleDeregister(self.handle.cast()))
        }
    }
}

#[cfg(unix)]
fn descriptor_of(file: &File) -> i32 {
    std::os::fd::AsRawFd::as_raw_fd(file.as_std())
}

/// There is no cuFile here, so loading it has failed before this is asked.
#[cfg(not(unix))]
fn descriptor_of(_: &File) -> i32 {
    -1
}
