//! One transform from start to end: checks, copies for what cuFFT cannot take, and scaling.

use cuda_core::{Result, Stream, View, ViewMut};

use super::geometry::{Geometry, INPUT, Kind, OUTPUT, Side};
use super::operand::Operand;
use super::passes::Pass;
use super::plan::{self, Input};
use super::{Direction, Normalization, Precision, Transform};
use crate::common::invalid;

/// What a public function asks for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) precision: Precision,
    pub(super) direction: Direction,
    pub(super) is_real: bool,
}

/// Transforms `input` into `output`, or with no input `output` in place.
pub(super) fn run(
    stream: &Stream,
    transform: &Transform,
    request: Request,
    input: Option<View<'_, u8>>,
    mut output: ViewMut<'_, u8>,
) -> Result<()> {
    let input_bytes = input.map(|input| input.len());
    let Some(given) = request.check(transform, input_bytes, output.len())? else { return Ok(()) };
    let Request { precision, direction, .. } = request;
    let kind = given.kind;

    // cuFFT wants real arrays aligned as complex ones too.
    let is_aligned = |address: u64| address.is_multiple_of(2 * precision.bytes() as u64);
    let can_read = |side| given.is_packed(side) || given.embedding(side).is_some();
    let can_write = |side| {
        given.is_packed(side) || (given.embedding(side).is_some() && !may_write_gaps(&given, side))
    };
    let takes_input = match input {
        Some(input) => {
            is_aligned(input.address()) && can_read(INPUT) && !may_overwrite_input(&given)
        }
        None => {
            // The signal then lies within the spectrum's elements.
            let (signal, spectrum) =
                if kind == Kind::ComplexToReal { (OUTPUT, INPUT) } else { (INPUT, OUTPUT) };
            is_aligned(output.address())
                && given.can_run_in_place()
                && can_read(signal)
                && can_write(spectrum)
        }
    };
    let runs_in_place = input.is_none() && takes_input;
    let takes_output = runs_in_place || (is_aligned(output.address()) && can_write(OUTPUT));
    let mut planned = given;
    let mut stage = |side| stream.alloc::<u8>(planned.pack(side) * request.element_bytes(side));
    let mut staged_input = (!takes_input).then(|| stage(INPUT)).transpose()?;
    let mut staged_output = (!takes_output).then(|| stage(OUTPUT)).transpose()?;

    // The transform is linear, so the first pass that is needed anyway does the scaling.
    let mut factor = request.factor(transform.normalization, &given);
    let mut take_factor = || std::mem::replace(&mut factor, 1.0);
    let pass = |side, from, to| Pass::new(precision, side, from, to);
    // SAFETY: the user's views hold the `given` layouts, and those that are written do not overlap
    // themselves. A temporary holds its `planned` layout, which is otherwise the given one.
    unsafe {
        let source = match (&mut staged_input, input) {
            (Some(staged), _) => {
                let source = input.unwrap_or(output.view());
                pass(INPUT, &given, &planned).run(
                    stream,
                    Some(source),
                    staged.into(),
                    take_factor(),
                )?;
                Input::Scratch(staged.into())
            }
            (None, Some(input)) => Input::Shared(input),
            (None, None) if kind == Kind::ComplexToReal => {
                pass(INPUT, &given, &given).run(stream, None, output.view_mut(), take_factor())?;
                Input::InPlace
            }
            (None, None) => Input::InPlace,
        };
        let destination = staged_output.as_mut().map_or(output.view_mut(), ViewMut::from);
        plan::execute(stream, &planned, (precision, direction), source, destination)?;
        match (&staged_output, take_factor()) {
            (Some(staged), factor) => {
                pass(OUTPUT, &planned, &given).run(stream, Some(staged.into()), output, factor)
            }
            (None, 1.0) => Ok(()),
            (None, factor) => pass(OUTPUT, &given, &given).run(stream, None, output, factor),
        }
    }
}

/// cuFFT uses a complex-to-real input as scratch, and may so use a real one that has a stride.
fn may_overwrite_input(geometry: &Geometry) -> bool {
    match geometry.kind {
        Kind::Complex => false,
        Kind::RealToComplex => geometry.axes()[geometry.rank - 1].strides[INPUT] != 1,
        Kind::ComplexToReal => true,
    }
}

/// cuFFT keeps the results of a transform's earlier steps in its output. A complex-to-real one over
/// several axes then writes into the padding of its lines, the last line's too. Only the simplest
/// transforms are trusted not to do the like.
fn may_write_gaps(geometry: &Geometry, side: Side) -> bool {
    let is_simple = geometry.transformed().len() == 1 && geometry.kind != Kind::ComplexToReal;
    !is_simple && geometry.has_gaps(side)
}

impl Request {
    fn kind(self) -> Kind {
        match (self.is_real, self.direction) {
            (false, _) => Kind::Complex,
            (true, Direction::Forward) => Kind::RealToComplex,
            (true, Direction::Inverse) => Kind::ComplexToReal,
        }
    }

    fn element_bytes(self, side: Side) -> usize {
        self.precision.bytes() << u8::from(self.kind().is_complex(side))
    }

    /// Checks the operands against their views' sizes. An empty transform has no geometry.
    #[inline]
    fn check(
        self,
        transform: &Transform,
        input_bytes: Option<usize>,
        output_bytes: usize,
    ) -> Result<Option<Geometry>> {
        let is_in_place = input_bytes.is_none();
        let mut signal = Operand::signal(transform, is_in_place && self.is_real);
        let mut spectrum = Operand::spectrum(transform, self.is_real);
        if is_in_place && transform.signal_strides.or(transform.spectrum_strides).is_some() {
            signal.allow_longer_view();
            spectrum.allow_longer_view();
        } else if is_in_place && self.is_real {
            check_padded(transform, output_bytes / self.precision.bytes())?;
        }
        let (input, output) = match self.direction {
            Direction::Forward => (&signal, &spectrum),
            Direction::Inverse => (&spectrum, &signal),
        };
        let elements = |bytes: usize, side| bytes >> self.element_bytes(side).trailing_zeros();
        // An input that is transformed in place is written too.
        input.check(elements(input_bytes.unwrap_or(output_bytes), INPUT), is_in_place)?;
        output.check(elements(output_bytes, OUTPUT), true)?;
        let strides = [&input.strides, &output.strides];
        Ok((!signal.is_empty()).then(|| Geometry::new(transform, self.kind(), strides)))
    }

    fn factor(self, normalization: Normalization, geometry: &Geometry) -> f64 {
        let len = || geometry.transformed().iter().map(|axis| axis.len).product::<usize>() as f64;
        match (normalization, self.direction) {
            (Normalization::Orthonormal, _) => len().sqrt().recip(),
            (Normalization::Backward, Direction::Inverse)
            | (Normalization::Forward, Direction::Forward) => len().recip(),
            _ => 1.0,
        }
    }
}

fn check_padded(transform: &Transform, len: usize) -> Result<()> {
    let needed = 2 * transform.half_spectrum_len();
    if len == needed {
        return Ok(());
    }
    let Transform { halved, shape, .. } = *transform;
    Err(invalid(format!(
        "a real signal of shape {:?} needs {needed} elements to be transformed in place, but its \
         view has {len}",
        transform.shape()
    ))
    .with_advice(format!(
        "pad axis {halved} from {} to {} elements, which is the room that its spectrum takes",
        shape[halved],
        2 * transform.halved_shape()[halved]
    )))
}
