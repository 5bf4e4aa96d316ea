//! cuRAND's generators. Each stream has its own, which is moved to the seed and offset of each fill.

use std::ffi::c_void;
use std::mem::discriminant;
use std::sync::Mutex;

use cuda_core::ext::{self, CallStatus, Destroy, DestroyCost, Major, library_call, library_of};
use cuda_core::{ErrorKind, Result, Stream, ViewMut};

use super::distribution::{Distribution, Fill};
use crate::common::cache::{DeviceState, ObjectCache};
use crate::common::library::{ChosenMajor, RawHandle};
use crate::common::{first_use, lock};

/// 65,536 states of 64 bytes.
const STATE_BYTES: usize = 4 << 20;
const MOST_HANDLES: usize = 64;
const STATUS_ALLOCATION_FAILED: u32 = 102;

static MAJOR: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, curand)));

/// The key is the bits of a Poisson distribution's lambda. cuRAND keeps a table for the last one, and
/// would wait for the device to free that at each change.
static HANDLES: ObjectCache<Option<u64>, Handle> =
    ObjectCache::new(DeviceState::Changing, MOST_HANDLES, MOST_HANDLES * STATE_BYTES);

#[derive(Debug)]
struct Handle {
    major: Major,
    raw: RawHandle,
    /// The seed and the offset that its state stands at, if that is known.
    position: Mutex<Option<(u64, u64)>>,
}

impl Destroy for Handle {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        // SAFETY: the caller's contract.
        check(unsafe { library_call!(self.major, curand::curandDestroyGenerator(self.raw.cast())) })
    }

    fn device_bytes(&self) -> usize {
        STATE_BYTES
    }
}

/// Queues a fill of `output` from a seed and an offset.
pub(super) fn queue(
    stream: &Stream,
    position: (u64, u64),
    fill: Fill,
    mut output: ViewMut<'_, u8>,
) -> Result<()> {
    let major = MAJOR.get()?;
    let key = match fill.distribution {
        Distribution::Poisson { lambda } => Some(lambda.to_bits()),
        _ => None,
    };
    let mut handle = HANDLES.lease(stream, &key, || Handle::new(major))?;
    let (is_new, len) = (handle.is_new(), output.len() / fill.element_bytes());
    let work = || {
        ext::submit(stream, (&mut *handle, &mut output), |raw_stream, (handle, output)| {
            // SAFETY: the lease gives us the handle, and the output has that many elements.
            unsafe { handle.generate(raw_stream, position, fill, output, len) }
        })
    };
    // A handle allocates its state at its first fill.
    match is_new {
        true => ext::set_up(stream.device(), work),
        false => {
            let kind = ("rand", discriminant(&fill.distribution), fill.is_double);
            first_use::run(stream.device(), kind, work)
        }
    }
}

impl Handle {
    fn new(major: Major) -> Result<Self> {
        let mut raw = RawHandle::NULL;
        // SAFETY: the handle is all that it writes.
        check(unsafe {
            library_call!(
                major,
                curand::curandCreateGenerator(
                    raw.out(),
                    curand::curandRngType_t::CURAND_RNG_PSEUDO_PHILOX4_32_10
                )
            )
        })?;
        Ok(Self { major, raw, position: Mutex::new(None) })
    }

    /// # Safety
    ///
    /// No other thread may use the handle, and `output` must have `len` elements, lent for the stream.
    unsafe fn generate(
        &self,
        stream: *mut c_void,
        (seed, offset): (u64, u64),
        fill: Fill,
        output: *mut u8,
        len: usize,
    ) -> Result<()> {
        macro_rules! call {
            ($function:ident($($argument:expr),*)) => {
                // SAFETY: the caller's contract.
                check(unsafe {
                    library_call!(self.major, curand::$function(self.raw.cast(), $($argument),*))
                })
            };
        }
        call!(curandSetStream(stream.cast()))?;
        let mut position = lock(&self.position);
        // Either call has the next fill run a kernel that sets the state anew.
        if position.take() != Some((seed, offset)) {
            call!(curandSetPseudoRandomGeneratorSeed(seed))?;
            call!(curandSetGeneratorOffset(offset))?;
        }
        match (fill.distribution, fill.is_double) {
            (Distribution::Bits, _) => call!(curandGenerate(output.cast(), len)),
            (Distribution::Uniform, false) => call!(curandGenerateUniform(output.cast(), len)),
            (Distribution::Uniform, true) => call!(curandGenerateUniformDouble(output.cast(), len)),
            (Distribution::Normal { mean, deviation }, false) => {
                call!(curandGenerateNormal(output.cast(), len, mean as f32, deviation as f32))
            }
            (Distribution::Normal { mean, deviation }, true) => {
                call!(curandGenerateNormalDouble(output.cast(), len, mean, deviation))
            }
            (Distribution::LogNormal { mean, deviation }, false) => {
                call!(curandGenerateLogNormal(output.cast(), len, mean as f32, deviation as f32))
            }
            (Distribution::LogNormal { mean, deviation }, true) => {
                call!(curandGenerateLogNormalDouble(output.cast(), len, mean, deviation))
            }
            (Distribution::Poisson { lambda }, _) => {
                call!(curandGeneratePoisson(output.cast(), len, lambda))
            }
        }?;
        // After doubles, the state is not that of any offset.
        *position = (!fill.is_double).then(|| (seed, offset + len as u64));
        Ok(())
    }
}

fn check(status: CallStatus) -> Result<()> {
    status.ok().map_err(|status| match status.code() {
        STATUS_ALLOCATION_FAILED => status
            .to_error(ErrorKind::OutOfMemory)
            .advise("cuRAND needs 4 MiB of device memory for each stream"),
        _ => status
            .to_error(ErrorKind::Other)
            .advise("run `cuda-doctor`, which tries cuRAND on this device"),
    })
}
