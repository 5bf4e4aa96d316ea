//! What the device finds out about a matrix, and the errors for it.

use std::sync::Mutex;

use cuda_core::{Buffer, Error, ErrorKind, PinnedBuffer, Result, Stream, ViewMut};

use super::element::ElementType;
use super::kernels::{self, Factors, Part};
use super::operand::{Dense, Input};
use crate::common::{invalid, lock};

const HAS_BAD_ELEMENT: usize = 0;
// These three are written by `check_pivots`.
const LOST_PIVOT: usize = 1;
const HAS_OVERFLOWED: usize = 2;
const INFO: usize = 3;
const WORDS: usize = 4;

/// Reports that no call has. There are never more than there have been calls at once.
static IDLE_REPORTS: Mutex<Vec<PinnedBuffer<u32>>> = Mutex::new(Vec::new());

/// What one factorization reports in.
pub(super) struct Status<'a> {
    stream: &'a Stream,
    element: ElementType,
    /// Our kernels write straight to the host's memory, which spares a fill and a copy.
    report: PinnedBuffer<u32>,
    /// cuSOLVER's `info`, which must be on the device.
    info: Buffer<u32>,
    /// How many pivots were checked, if they were.
    pivots: Option<usize>,
}

/// What was wrong with a matrix whose elements could be taken.
pub(super) struct Findings {
    /// cuSOLVER's `info`, whose meaning depends on the routine. It is 0 for success.
    pub(super) info: usize,
    /// The first pivot that is zero to working precision.
    pub(super) lost_pivot: Option<usize>,
    pub(super) has_overflowed: bool,
}

/// Refuses a call that must wait, in a capture. `call` is its name.
pub(super) fn refuse_capture(stream: &Stream, call: &str) -> Result<()> {
    if !stream.is_capturing() {
        return Ok(());
    }
    Err(invalid(format!("`solver::{call}` waits for its status, so it cannot be captured"))
        .with_advice(
            "call it before the capture; the `solve` of a kept factorization can be captured",
        ))
}

#[cold]
pub(super) fn numerical(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Numerical, message)
}

impl<'a> Status<'a> {
    pub(super) fn new(stream: &'a Stream, element: ElementType) -> Result<Self> {
        let idle = {
            let mut idle = lock(&IDLE_REPORTS);
            let is_here =
                |report: &PinnedBuffer<u32>| report.device().ordinal() == stream.device().ordinal();
            idle.iter().position(is_here).map(|at| idle.swap_remove(at))
        };
        let mut report = idle.map_or_else(|| stream.alloc_pinned(WORDS), Ok)?;
        report.write()?.fill(0);
        Ok(Self { stream, element, report, info: stream.alloc(1)?, pivots: None })
    }

    /// A copy of `a` for cuSOLVER to overwrite. Elements on which it could hang are left out, and make
    /// [`wait`](Self::wait) fail.
    pub(super) fn load(&mut self, a: Input<'_>, part: Part) -> Result<Dense> {
        let mut copy = Dense::new(self.stream, a.element, a.shape())?;
        let flag = self.report.slice_mut(HAS_BAD_ELEMENT..=HAS_BAD_ELEMENT)?;
        kernels::copy_part(self.stream, a, part, copy.output(), Some(flag))?;
        Ok(copy)
    }

    /// One word, for a routine's `info`.
    pub(super) fn info(&mut self) -> ViewMut<'_, u32> {
        self.info.view_mut()
    }

    /// The matrix must not be empty.
    pub(super) fn check_pivots(&mut self, matrix: &Dense, factors: Factors) -> Result<()> {
        self.pivots = Some(matrix.rows.min(matrix.columns));
        let findings = self.report.slice_mut(LOST_PIVOT..=INFO)?;
        kernels::check_pivots(self.stream, matrix, factors, self.info.view(), findings)
    }

    /// Waits for the stream's work so far.
    pub(super) fn wait(mut self) -> Result<Findings> {
        if self.pivots.is_none() {
            self.stream.copy(&self.info, self.report.slice_mut(INFO..=INFO)?)?;
        }
        let mut words = [0; WORDS];
        words.copy_from_slice(&self.report.read()?);
        lock(&IDLE_REPORTS).push(self.report);
        if words[HAS_BAD_ELEMENT] != 0 {
            let largest = self.element.largest();
            return Err(numerical(format!(
                "a has an element that is NaN, infinite or larger than {largest:e}"
            ))
            .with_advice("check how a was made, or scale it down"));
        }
        let info = words[INFO].cast_signed();
        let info = usize::try_from(info).map_err(|_| {
            Error::new(
                ErrorKind::Other,
                format!("cuSOLVER refused its parameter {}", info.unsigned_abs()),
            )
        })?;
        let lost_pivot = self
            .pivots
            .filter(|_| words[LOST_PIVOT] != 0)
            .map(|count| count - words[LOST_PIVOT] as usize);
        Ok(Findings { info, lost_pivot, has_overflowed: words[HAS_OVERFLOWED] != 0 })
    }
}
