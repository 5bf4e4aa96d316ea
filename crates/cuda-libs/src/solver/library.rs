//! cuSOLVER's handles, its statuses, and how one of its routines is queued.

use std::ffi::c_void;
use std::hash::Hash;

use cuda_core::ext::{self, CallStatus, Destroy, DestroyCost, Major, OperandList, Workspace};
use cuda_core::ext::{library_call, library_of, with_bindings};
use cuda_core::{Error, ErrorKind, Result, Stream};

use crate::common::cache::{DeviceState, Lease, ObjectCache};
use crate::common::first_use;
use crate::common::library::{ChosenMajor, RawHandle};

const MOST_IDLE_HANDLES: usize = 32;
/// A handle has a cuBLAS handle inside, with a workspace of up to this size.
const HANDLE_BYTES: usize = 32 << 20;

static MAJOR: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, cusolver)));
static HANDLES: ObjectCache<(), Handle> =
    ObjectCache::new(DeviceState::Changing, MOST_IDLE_HANDLES, usize::MAX);

/// A `cusolverDnHandle_t`, and the default `cusolverDnParams_t`. A new handle uses neither TF32 nor
/// emulation, whatever the environment asks of cuBLAS.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub(super) major: Major,
    pub(super) raw: RawHandle,
    pub(super) params: RawHandle,
}

/// A stream, with a handle that no other thread has.
pub(super) struct Solver<'a> {
    pub(super) stream: &'a Stream,
    handle: Lease<'static, (), Handle>,
}

/// How much scratch memory a routine needs.
#[derive(Clone, Copy, Default)]
pub(super) struct ScratchSize {
    pub(super) device_bytes: usize,
    pub(super) host_bytes: usize,
}

/// A routine's scratch memory.
#[derive(Clone, Copy)]
pub(super) struct Scratch {
    pub(super) size: ScratchSize,
    pub(super) device: *mut c_void,
    pub(super) host: *mut c_void,
}

impl Solver<'_> {
    /// Runs `steps`, which must read only their inputs. If cuSOLVER runs out of memory as it loads a
    /// kernel, they are run again from the start, since the pools have then given back what they kept.
    pub(super) fn run<R>(
        stream: &Stream,
        mut steps: impl FnMut(&mut Solver<'_>) -> Result<R>,
    ) -> Result<R> {
        let major = MAJOR.get()?;
        let mut solver =
            Solver { stream, handle: HANDLES.lease(stream, &(), || Handle::new(major))? };
        match steps(&mut solver) {
            Err(error)
                if error.kind() == ErrorKind::OutOfMemory && error.library_status().is_some() =>
            {
                steps(&mut solver)
            }
            outcome => outcome,
        }
    }

    pub(super) fn handle(&self) -> Handle {
        **self.handle
    }

    /// Asks a `bufferSize` function.
    pub(super) fn scratch_size(
        &self,
        ask: impl FnOnce(&mut ScratchSize) -> CallStatus,
    ) -> Result<ScratchSize> {
        let mut size = ScratchSize::default();
        ext::with_context(self.stream.device(), || check(self.handle.major, ask(&mut size)))?;
        Ok(size)
    }

    /// Queues a routine that uses `operands`. `kind` holds what it chooses its kernels by. With scratch
    /// memory on the host, this waits until the routine is done.
    pub(super) fn queue<'a>(
        &'a mut self,
        kind: impl Hash,
        operands: OperandList<'a>,
        size: ScratchSize,
        routine: impl Fn(Scratch) -> CallStatus,
    ) -> Result<()> {
        let (stream, handle) = (self.stream, self.handle());
        let mut workspace = Workspace::new(stream, size.device_bytes)?;
        let mut host = Vec::<u128>::new();
        host.try_reserve_exact(size.host_bytes.div_ceil(size_of::<u128>())).map_err(|_| {
            Error::new(
                ErrorKind::OutOfMemory,
                format!("cuSOLVER needs {} bytes of the host's memory", size.host_bytes),
            )
        })?;
        let mut operands: OperandList<'_> = operands;
        operands.push(&mut *self.handle);
        let scratch =
            Scratch { size, device: operands.push(&mut workspace), host: host.as_mut_ptr().cast() };
        let mut failure: Option<Error> = None;
        // A routine works in place, so it cannot be tried again alone.
        let attempt = || match &failure {
            Some(error) => Err(error.clone()),
            None => ext::submit(stream, &mut operands, |raw_stream, ()| {
                let major = handle.major;
                // SAFETY: this thread has the handle to itself.
                check(major, unsafe {
                    library_call!(
                        major,
                        cusolver::cusolverDnSetStream(handle.raw.cast(), raw_stream.cast())
                    )
                })?;
                check(major, routine(scratch))
            })
            .inspect_err(|error| failure = Some(error.clone())),
        };
        let outcome = first_use::run(stream.device(), kind, attempt);
        if size.host_bytes > 0
            && let Err(error) = stream.synchronize()
        {
            // Queued work may still use it.
            std::mem::forget(host);
            return outcome.and(Err(error));
        }
        outcome
    }
}

impl Handle {
    fn new(major: Major) -> Result<Self> {
        let (mut raw, mut params) = (RawHandle::NULL, RawHandle::NULL);
        // SAFETY: each writes one handle. The first is destroyed only if it is not returned.
        unsafe {
            check(major, library_call!(major, cusolver::cusolverDnCreateParams(params.out())))?;
            check(major, library_call!(major, cusolver::cusolverDnCreate(raw.out())))
                .inspect_err(|_| _ = library_call!(major, cusolver::cusolverDnDestroyParams(params.cast())))
                .map_err(|error| match error.kind() {
                    // It reports a want of memory as a failure to start.
                    ErrorKind::Other => Error::new(ErrorKind::OutOfMemory, "cuSOLVER could not make a handle")
                        .with_advice("it needs about 32 MiB of device memory, so drop buffers that are not needed")
                        .with_source(error),
                    _ => error,
                })?;
        }
        Ok(Self { major, raw, params })
    }
}

impl Destroy for Handle {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        let Self { major, raw, params } = *self;
        // SAFETY: by the caller's contract, nothing uses them any more.
        unsafe {
            check(major, library_call!(major, cusolver::cusolverDnDestroyParams(params.cast())))?;
            check(major, library_call!(major, cusolver::cusolverDnDestroy(raw.cast())))
        }
    }

    fn device_bytes(&self) -> usize {
        HANDLE_BYTES
    }
}

#[inline]
fn check(major: Major, status: CallStatus) -> Result<()> {
    status.ok().map_err(|status| error_of(major, status))
}

#[cold]
fn error_of(major: Major, status: CallStatus) -> Error {
    let (kind, advice) = with_bindings!(major, cusolver => {
        use cusolver::cusolverStatus_t as Status;
        match Status(status.code()) {
            Status::CUSOLVER_STATUS_ALLOC_FAILED => (ErrorKind::OutOfMemory, "drop buffers that are not needed"),
            Status::CUSOLVER_STATUS_ARCH_MISMATCH | Status::CUSOLVER_STATUS_NOT_SUPPORTED => {
                (ErrorKind::Unsupported, "install a cuSOLVER that supports this device")
            }
            // Every other argument has been checked.
            Status::CUSOLVER_STATUS_INVALID_VALUE => {
                (ErrorKind::Unsupported, "the matrix may be larger than this cuSOLVER takes")
            }
            _ => (ErrorKind::Other, "run with CUSOLVERDN_LOG_LEVEL=1 to see cuSOLVER's reasons"),
        }
    });
    status.to_error(kind).with_advice(advice)
}
