//! What each of the driver's statuses means for the caller.

use super::Status as S;
use crate::base::error::ErrorKind::{
    self, Compilation, Fatal, InvalidInput, Other, OutOfMemory, Unavailable, Unsupported,
};
use crate::base::error::{DRIVER_SHUT_DOWN, Error};

const _: () = assert!(S::CUDA_ERROR_DEINITIALIZED.0 == DRIVER_SHUT_DOWN);

impl Error {
    /// The error of a driver call that gave this `CUresult`.
    pub(crate) fn from_status(call: &str, status: u32) -> Self {
        let (kind, advice) = kind_and_advice(S(status));
        Self::of_call(kind, call, S(status).name(), status).with_status(status).with_advice(advice)
    }

    pub(crate) fn is(&self, status: S) -> bool {
        self.status() == Some(status.0)
    }

    /// Whether the driver refused the call because of a stream capture.
    pub(crate) fn is_about_capture(&self) -> bool {
        let statuses = S::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED.0
            ..=S::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD.0;
        self.status().is_some_and(|status| statuses.contains(&status))
    }
}

/// The fatal statuses are those after which, by the header, the process must be restarted.
fn kind_and_advice(status: S) -> (ErrorKind, &'static str) {
    match status {
        S::CUDA_ERROR_OUT_OF_MEMORY => {
            (OutOfMemory, "drop buffers that are no longer needed, or ask for less")
        }

        S::CUDA_ERROR_NO_DEVICE => (
            Unavailable,
            "the driver sees no GPU; check `nvidia-smi`, and that a container was given the GPU",
        ),
        S::CUDA_ERROR_STUB_LIBRARY => {
            (Unavailable, "this is the toolkit's stub; install the NVIDIA driver")
        }
        S::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            (Unavailable, "the driver library and the kernel module differ; reboot")
        }
        S::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => (
            Unavailable,
            "this GPU cannot use the forward compatibility package; take it off the library path",
        ),
        S::CUDA_ERROR_SYSTEM_NOT_READY => {
            (Unavailable, "a system service is not running; start nvidia-fabricmanager")
        }
        S::CUDA_ERROR_DEVICE_UNAVAILABLE => (
            Unavailable,
            "the GPU is held by another process or its compute mode forbids use; see `nvidia-smi`",
        ),
        S::CUDA_ERROR_NOT_INITIALIZED => (
            Unavailable,
            "CUDA cannot be used in a child made by fork after its parent used it; \
             start a new process, or fork first",
        ),
        S::CUDA_ERROR_DEINITIALIZED => {
            (Unavailable, "the process is exiting; finish with the GPU before `main` returns")
        }

        S::CUDA_ERROR_NOT_SUPPORTED | S::CUDA_ERROR_UNSUPPORTED_LIMIT => {
            (Unsupported, "this device, driver or platform lacks the ability; use another way")
        }
        S::CUDA_ERROR_PEER_ACCESS_UNSUPPORTED => {
            (Unsupported, "these devices cannot reach each other's memory; copy between them")
        }
        S::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => (
            Unsupported,
            "the PTX is newer than the driver; compile to a cubin, or update the NVIDIA driver",
        ),
        S::CUDA_ERROR_NO_BINARY_FOR_GPU => {
            (Unsupported, "the image has no code for this device; compile for its architecture")
        }
        S::CUDA_ERROR_JIT_COMPILER_NOT_FOUND | S::CUDA_ERROR_JIT_COMPILATION_DISABLED => (
            Unsupported,
            "the driver cannot compile PTX here; load a cubin, or unset CUDA_DISABLE_PTX_JIT and \
             install the whole driver",
        ),

        S::CUDA_ERROR_INVALID_PTX => (Compilation, "correct the PTX"),
        S::CUDA_ERROR_INVALID_VALUE | S::CUDA_ERROR_INVALID_DEVICE => {
            (InvalidInput, "an argument is out of range; compare it with the device's limits")
        }
        S::CUDA_ERROR_INVALID_IMAGE | S::CUDA_ERROR_INVALID_SOURCE => (
            InvalidInput,
            "the image is damaged, or from a newer major than the driver; rebuild it",
        ),
        S::CUDA_ERROR_NOT_FOUND => (InvalidInput, "nothing has that name; check its spelling"),
        S::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
            (InvalidInput, "the block needs more registers than there are; use fewer threads")
        }

        S::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED | S::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED => (
            Other,
            "something was done during a graph capture that it does not allow; have other libraries \
             allocate and wait before it, as by running their work once",
        ),

        S::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT => (
            Other,
            "the legacy default stream takes no work while a blocking stream is being captured; use \
             another stream, or wait until that capture ends",
        ),

        S::CUDA_ERROR_ILLEGAL_ADDRESS | S::CUDA_ERROR_HARDWARE_STACK_ERROR => (
            Fatal,
            "an earlier kernel faulted, and this process can no longer use the device; \
             run it under `compute-sanitizer` to find the kernel. One that recurses or calls \
             `malloc` may need more of `Limit::Stack` or `Limit::Heap`, from `Device::raise_context_limit`",
        ),
        S::CUDA_ERROR_MISALIGNED_ADDRESS
        | S::CUDA_ERROR_INVALID_ADDRESS_SPACE
        | S::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | S::CUDA_ERROR_INVALID_PC
        | S::CUDA_ERROR_TENSOR_MEMORY_LEAK
        | S::CUDA_ERROR_LAUNCH_FAILED => (
            Fatal,
            "an earlier kernel faulted, and this process can no longer use the device; \
             run it under `compute-sanitizer` to find the kernel",
        ),
        S::CUDA_ERROR_ASSERT => (
            Fatal,
            "an assertion failed in an earlier kernel, and this process can no longer use the \
             device; the driver printed it to stderr",
        ),
        S::CUDA_ERROR_LAUNCH_TIMEOUT => (
            Fatal,
            "the display's watchdog stopped a long kernel; restart, and split the work into shorter ones",
        ),
        S::CUDA_ERROR_CONTAINED
        | S::CUDA_ERROR_EXTERNAL_DEVICE
        | S::CUDA_ERROR_MPS_CLIENT_TERMINATED => {
            (Fatal, "something outside this process ended its use of the device; restart it")
        }
        S::CUDA_ERROR_CONTEXT_IS_DESTROYED => {
            (Fatal, "other code in this process reset the device; remove that reset, and restart")
        }

        S::CUDA_ERROR_ECC_UNCORRECTABLE | S::CUDA_ERROR_NVLINK_UNCORRECTABLE => {
            (Other, "the hardware reported an error; check `nvidia-smi -q` and the kernel's log")
        }
        _ => (Other, "look this status up in the CUDA driver API reference"),
    }
}
