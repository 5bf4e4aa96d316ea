//! cuFFT's plans: making, caching and running them.
//!
//! A plan has no work area of its own. cuFFT reads a plan's stream and work area while it queues the
//! kernels, so both are set at each call, and one plan serves any streams and graphs.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering};

use cuda_core::ext::{
    self, CallStatus, Destroy, DestroyCost, Major, Workspace, library_call, library_of,
};
use cuda_core::{Device, ErrorKind, Result, Stream, View, ViewMut};

use super::geometry::{Embedding, Geometry, INPUT, Kind, OUTPUT};
use super::transform::MOST_TRANSFORMED;
use super::{Direction, Precision};
use crate::common::cache::{DeviceState, ObjectCache};
use crate::common::library::ChosenMajor;
use crate::common::{invalid, retry};

const MOST_PLANS: usize = 256;
const MOST_PLAN_BYTES: usize = 1 << 30;
/// A length with a greater prime factor takes Bluestein's algorithm, whose tables are longer than it.
const LARGEST_RADIX: i64 = 127;

static MAJOR: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, cufft)));
static PLANS: ObjectCache<PlanKey, Plan> =
    ObjectCache::new(DeviceState::Constant, MOST_PLANS, MOST_PLAN_BYTES);

/// All that `cufftMakePlanMany64` is told.
#[derive(Clone, PartialEq, Eq)]
struct PlanKey {
    /// Those past the last axis are 0.
    lens: [i64; MOST_TRANSFORMED],
    batches: i64,
    kind: Kind,
    precision: Precision,
    /// The input's and the output's, unless both are packed.
    embeddings: Option<[Embedding; 2]>,
}

struct Plan {
    major: Major,
    handle: c_int,
    workspace_bytes: usize,
    table_bytes: usize,
    /// A bit for each direction, in place and not, that has run and so has its kernels loaded.
    warm_modes: AtomicU8,
}

/// Queues cuFFT's transform. With no `input`, it is in place.
///
/// # Safety
///
/// The views must hold the geometry's layouts and be aligned to a complex number, and the output's
/// layout must not overlap itself. An input that cuFFT overwrites must be given as [`Input::Scratch`].
pub(super) unsafe fn execute(
    stream: &Stream,
    geometry: &Geometry,
    (precision, direction): (Precision, Direction),
    input: Input<'_>,
    mut output: ViewMut<'_, u8>,
) -> Result<()> {
    let (shared, mut scratch) = match input {
        Input::Shared(view) => (Some(view), None),
        Input::Scratch(view) => (None, Some(view)),
        Input::InPlace => (None, None),
    };
    let is_in_place = shared.is_none() && scratch.is_none();
    let key = PlanKey::new(geometry, precision, is_in_place)?;
    let plan = PLANS.lease_or_else(stream, &key, || Plan::set_up(stream.device(), &key))?;
    let mut workspace = Workspace::new(stream, plan.workspace_bytes)?;
    let mut queue = || {
        let operands = (&*plan, shared, scratch.as_mut(), &mut output, &mut workspace);
        ext::submit(stream, operands, |raw_stream, (plan, shared, scratch, output, workspace)| {
            let input = [shared.cast_mut(), scratch].into_iter().find(|input| !input.is_null());
            // SAFETY: the lease keeps other threads off the plan, the workspace has its size, and
            // the caller vouches for the arrays.
            unsafe { plan.queue(raw_stream, input.unwrap_or(output), output, workspace, direction) }
        })
    };
    let mode = 1 << (2 * u8::from(is_in_place) + u8::from(direction == Direction::Inverse));
    if plan.warm_modes.load(Ordering::Relaxed) & mode != 0 {
        return queue();
    }
    // Any input but a shared one may be overwritten.
    ext::set_up(stream.device(), retry::unless(shared.is_none(), queue))?;
    plan.warm_modes.fetch_or(mode, Ordering::Relaxed);
    Ok(())
}

/// Where cuFFT reads.
pub(super) enum Input<'a> {
    Shared(View<'a, u8>),
    /// A temporary, which it may overwrite.
    Scratch(ViewMut<'a, u8>),
    InPlace,
}

impl PlanKey {
    #[inline]
    fn new(geometry: &Geometry, precision: Precision, is_in_place: bool) -> Result<Self> {
        let mut lens = [0; MOST_TRANSFORMED];
        lens.iter_mut().zip(geometry.transformed()).for_each(|(len, axis)| *len = axis.len as i64);
        let kind = geometry.kind;
        // Given no layouts, cuFFT takes a real array that is transformed in place to be padded.
        let is_plain = (kind == Kind::Complex || !is_in_place)
            && geometry.is_packed(INPUT)
            && geometry.is_packed(OUTPUT);
        let embedding =
            |side| geometry.embedding(side).ok_or_else(|| invalid("cuFFT cannot take this layout"));
        let embeddings =
            if is_plain { None } else { Some([embedding(INPUT)?, embedding(OUTPUT)?]) };
        Ok(Self { lens, batches: geometry.batches() as i64, kind, precision, embeddings })
    }

    /// An estimate of the device memory that its plan holds, which cuFFT does not tell.
    fn table_bytes(&self) -> usize {
        let elements = |&len: &i64| if needs_bluestein(len) { 5 * len } else { len.min(1 << 16) };
        (self.lens.iter().map(elements).sum::<i64>() as usize)
            .saturating_mul(2 * self.precision.bytes())
    }
}

/// Whether a length has a prime factor above [`LARGEST_RADIX`].
fn needs_bluestein(mut len: i64) -> bool {
    for radix in 2..=LARGEST_RADIX {
        while len > 1 && len % radix == 0 {
            len /= radix;
        }
    }
    len > 1
}

impl Plan {
    fn set_up(device: &Device, key: &PlanKey) -> Result<Self> {
        // To plan for Bluestein's algorithm cuFFT calls cuCtxSynchronize, which voids every capture.
        match key.lens.into_iter().find(|len| needs_bluestein(*len)) {
            Some(len) => {
                let what = format!(
                    "plan a transform whose length {len} has a prime factor above {LARGEST_RADIX}"
                );
                let plan = ext::set_up_between_captures(device, &what, || Self::new(key));
                plan.map_err(|error| match error.kind() {
                    ErrorKind::InvalidInput => {
                        error.with_advice("run the same transform once beforehand")
                    }
                    _ => error,
                })
            }
            None => ext::set_up(device, || Self::new(key)),
        }
    }

    fn new(key: &PlanKey) -> Result<Self> {
        let (major, mut handle) = (MAJOR.get()?, 0);
        // SAFETY: it writes the handle.
        check(unsafe { library_call!(major, cufft::cufftCreate(&mut handle)) })?;
        let (table_bytes, warm_modes) = (key.table_bytes(), AtomicU8::new(0));
        let mut plan = Self { major, handle, workspace_bytes: 0, table_bytes, warm_modes };
        if let Err(error) = plan.make(key).and_then(|()| plan.wait_for_tables()) {
            // SAFETY: nothing has used it, and `set_up` has made the context current.
            let _ = unsafe { plan.destroy() };
            return Err(error);
        }
        Ok(plan)
    }

    fn make(&mut self, key: &PlanKey) -> Result<()> {
        let (major, handle) = (self.major, self.handle);
        let PlanKey { mut lens, mut embeddings, batches, .. } = *key;
        let rank = lens.iter().filter(|len| **len > 0).count() as c_int;
        let [input, output] = match &mut embeddings {
            Some(both) => both.each_mut().map(|it| (it.sizes.as_mut_ptr(), it.stride, it.distance)),
            None => [(ptr::null_mut(), 1, 0); 2],
        };
        // SAFETY: the handle is new, and each array has at least `rank` numbers.
        unsafe {
            check(library_call!(major, cufft::cufftSetAutoAllocation(handle, 0)))?;
            #[rustfmt::skip]
            let status = library_call!(major, cufft::cufftMakePlanMany64(
                handle, rank, lens.as_mut_ptr(),
                input.0, input.1, input.2,
                output.0, output.1, output.2,
                match (key.kind, key.precision) {
                    (Kind::Complex, Precision::Single) => cufft::cufftType_t::CUFFT_C2C,
                    (Kind::Complex, Precision::Double) => cufft::cufftType_t::CUFFT_Z2Z,
                    (Kind::RealToComplex, Precision::Single) => cufft::cufftType_t::CUFFT_R2C,
                    (Kind::RealToComplex, Precision::Double) => cufft::cufftType_t::CUFFT_D2Z,
                    (Kind::ComplexToReal, Precision::Single) => cufft::cufftType_t::CUFFT_C2R,
                    (Kind::ComplexToReal, Precision::Double) => cufft::cufftType_t::CUFFT_Z2D,
                },
                batches, &mut self.workspace_bytes,
            ));
            check(status)
        }
    }

    /// cuFFT fills a plan's tables on the legacy stream, which our streams do not follow.
    ///
    /// The driver is called directly, as `Stream::synchronize` is refused while this thread captures
    /// through `Device::legacy_stream`.
    fn wait_for_tables(&self) -> Result<()> {
        // SAFETY: `set_up` has made the context current, and every context has that stream.
        let status = unsafe {
            library_call!(self.major, driver::cuStreamSynchronize(driver::CU_STREAM_LEGACY))
        };
        status.ok().map_err(|status| status.to_error(ErrorKind::Other))
    }

    /// # Safety
    ///
    /// No other thread may use the plan meanwhile, and the pointers must suit it.
    #[inline]
    unsafe fn queue(
        &self,
        raw_stream: *mut c_void,
        input: *mut u8,
        output: *mut u8,
        workspace: *mut c_void,
        direction: Direction,
    ) -> Result<()> {
        let (major, handle, sign) = (self.major, self.handle, direction as c_int);
        // SAFETY: the caller's contract.
        unsafe {
            check(library_call!(major, cufft::cufftSetStream(handle, raw_stream.cast())))?;
            if !workspace.is_null() {
                check(library_call!(major, cufft::cufftSetWorkArea(handle, workspace)))?;
            }
            check(library_call!(
                major,
                cufft::cufftXtExec(handle, input.cast(), output.cast(), sign)
            ))
        }
    }
}

impl Destroy for Plan {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        // SAFETY: the caller's contract.
        check(unsafe { library_call!(self.major, cufft::cufftDestroy(self.handle)) })
    }

    fn device_bytes(&self) -> usize {
        self.table_bytes
    }
}

#[inline]
fn check(status: CallStatus) -> Result<()> {
    status.ok().map_err(|status| {
        let (kind, advice) = match status.name().unwrap_or_default() {
            "CUFFT_ALLOC_FAILED" => {
                (ErrorKind::OutOfMemory, "free device memory, or transform fewer batches at once")
            }
            "CUFFT_INVALID_SIZE" | "CUFFT_NOT_SUPPORTED" | "CUFFT_NOT_IMPLEMENTED" => (
                ErrorKind::Unsupported,
                "transform fewer batches at once, or pad to lengths whose prime factors are under 128",
            ),
            "CUFFT_MISSING_DEPENDENCY" | "CUFFT_NVRTC_FAILURE" | "CUFFT_NVJITLINK_FAILURE" => {
                (ErrorKind::Unavailable, "install the NVRTC and nvJitLink of cuFFT's own toolkit")
            }
            _ => (ErrorKind::Other, "check that this release of cuFFT supports the device"),
        };
        status.to_error(kind).with_advice(advice)
    })
}
