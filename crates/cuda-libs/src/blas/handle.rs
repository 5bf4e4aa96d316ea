//! cuBLAS's handles, for the calls that cuBLASLt lacks.
//!
//! A handle holds a stream and a workspace, and each call sets both anew. With a workspace of the
//! call's own, queued work changes nothing of the handle's on the device, so any streams and graphs
//! can share one. There are as many as there have been threads inside these calls at once.

use std::ffi::c_void;
use std::hash::Hash;

use cuda_core::ext::{Destroy, DestroyCost, Major, Object, Workspace, library_call};
use cuda_core::{Result, Stream};

use super::library::{CUBLAS, check};
use crate::common::cache::{DeviceState, ObjectCache};
use crate::common::first_use;
use crate::common::library::RawHandle;

const MOST_HANDLES: usize = 64;
/// What cuBLAS 13.1 sets aside for a handle on an H100, whatever workspace it is given later.
const HANDLE_BYTES: usize = 66 << 20;

static HANDLES: ObjectCache<(), Handle> =
    ObjectCache::new(DeviceState::Constant, MOST_HANDLES, usize::MAX);

pub(super) struct Handle {
    pub(super) major: Major,
    pub(super) raw: RawHandle,
}

/// Where a call's scalars are: `alpha` is on the host, and a sum is written on the device.
#[derive(Clone, Copy)]
pub(super) enum Scalars {
    OnHost,
    OnDevice,
}

/// Runs `work` with a handle that no other thread has, and a workspace. It must name both to
/// `ext::submit`, and there call [`Handle::prepare`] first. `kind` is as for `first_use::run`.
pub(super) fn with_handle(
    stream: &Stream,
    kind: impl Hash,
    workspace_bytes: usize,
    mut work: impl FnMut(&Object<Handle>, &mut Workspace) -> Result<()>,
) -> Result<()> {
    let major = CUBLAS.get()?;
    let handle = HANDLES.lease(stream, &(), || {
        let mut raw = RawHandle::NULL;
        // SAFETY: the device's context is current, and the handle is all that it writes.
        check(unsafe { library_call!(major, cublas::cublasCreate_v2(raw.out())) })?;
        Ok(Handle { major, raw })
    })?;
    let mut workspace = Workspace::new(stream, workspace_bytes)?;
    first_use::run(stream.device(), kind, || work(&handle, &mut workspace))
}

impl Handle {
    /// # Safety
    ///
    /// No other thread may be using the handle, and the stream's work may use the workspace.
    pub(super) unsafe fn prepare(
        &self,
        stream: *mut c_void,
        (workspace, bytes): (*mut c_void, usize),
        scalars: Scalars,
    ) -> Result<()> {
        let Self { major, raw } = *self;
        // SAFETY: the caller's contract. Setting the stream resets the workspace, so it comes first.
        unsafe {
            check(library_call!(major, cublas::cublasSetStream_v2(raw.cast(), stream.cast())))?;
            check(library_call!(
                major,
                cublas::cublasSetWorkspace_v2(raw.cast(), workspace, bytes)
            ))?;
            check(library_call!(
                major,
                cublas::cublasSetPointerMode_v2(
                    raw.cast(),
                    match scalars {
                        Scalars::OnHost => cublas::cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST,
                        Scalars::OnDevice =>
                            cublas::cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE,
                    }
                )
            ))
        }
    }
}

impl Destroy for Handle {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        // SAFETY: the caller's contract is the same.
        check(unsafe { library_call!(self.major, cublas::cublasDestroy_v2(self.raw.cast())) })
    }

    fn device_bytes(&self) -> usize {
        HANDLE_BYTES
    }
}
