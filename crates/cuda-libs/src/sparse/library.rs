//! cuSPARSE's handles and statuses.

use std::ffi::c_void;

use cuda_core::ext::{CallStatus, Destroy, DestroyCost, Major, library_of};
use cuda_core::{ErrorKind, Result, Stream};

use crate::common::cache::{DeviceState, Lease, ObjectCache};
use crate::common::library::{ChosenMajor, RawHandle};

static MAJOR: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, cusparse)));
// The generic API keeps its state on the device in the buffers that it is given, not in the handle.
// There are as many as threads have been inside calls at one moment. None is ever destroyed, so queued
// work need not name its handle, which would take `ext::submit` off its fast path.
static HANDLES: ObjectCache<(), Handle> =
    ObjectCache::new(DeviceState::Constant, usize::MAX, usize::MAX);

/// Calls a function of cuSPARSE, as a `Result<()>`. It is as unsafe as the function.
macro_rules! call {
    ($major:expr, $module:ident::$function:ident($($argument:expr),* $(,)?)) => {
        $crate::sparse::library::check(
            cuda_core::ext::library_call!($major, $module::$function($($argument),*)),
        )
    };
}
pub(super) use call;

pub(super) struct Handle {
    pub(super) major: Major,
    pub(super) raw: RawHandle,
}

pub(super) type HandleLease = Lease<'static, (), Handle>;

impl Handle {
    /// A handle that this call has to itself.
    #[inline]
    pub(super) fn lease(stream: &Stream) -> Result<HandleLease> {
        HANDLES.lease(stream, &(), || {
            let mut handle = Self { major: MAJOR.get()?, raw: RawHandle::NULL };
            // SAFETY: it writes the handle.
            unsafe { call!(handle.major, cusparse::cusparseCreate(handle.raw.out())) }?;
            Ok(handle)
        })
    }

    /// # Safety
    ///
    /// The stream must be the one that `ext::submit` gave, and the handle leased.
    #[inline]
    pub(super) unsafe fn set_stream(&self, raw_stream: *mut c_void) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            call!(self.major, cusparse::cusparseSetStream(self.raw.cast(), raw_stream.cast()))
        }
    }
}

impl Destroy for Handle {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call!(self.major, cusparse::cusparseDestroy(self.raw.cast())) }
    }
}

#[inline]
pub(super) fn check(status: CallStatus) -> Result<()> {
    status.ok().map_err(|status| {
        let (kind, advice) = match status.name().unwrap_or_default() {
            "CUSPARSE_STATUS_ALLOC_FAILED" | "CUSPARSE_STATUS_INSUFFICIENT_RESOURCES" => (
                ErrorKind::OutOfMemory,
                "free device memory, or divide the matrix into blocks of rows",
            ),
            "CUSPARSE_STATUS_NOT_SUPPORTED" | "CUSPARSE_STATUS_ARCH_MISMATCH" => {
                (ErrorKind::Unsupported, "install a later cuSPARSE")
            }
            _ => (ErrorKind::Other, "set CUSPARSE_LOG_LEVEL=1 to see cuSPARSE's reason"),
        };
        status.to_error(kind).with_advice(advice)
    })
}
