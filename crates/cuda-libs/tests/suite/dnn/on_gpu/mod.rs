//! Results against references in `f64`, and the tensors that they are checked with.

#[cfg(feature = "half")]
mod attention;
mod convolution;
mod server;

use cuda_core::{Buffer, Stream};
use cuda_libs::dnn::{Element, TensorView, TensorViewMut};
use fastrand::Rng;

/// What lies around and between a tensor's elements.
const GUARD: f64 = -96.0;

trait Number: Element {
    /// The error that is allowed, relative to the largest result.
    const TOLERANCE: f64;
    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
}

macro_rules! number {
    ($type:ty, $tolerance:expr, $narrow:expr) => {
        impl Number for $type {
            const TOLERANCE: f64 = $tolerance;

            fn of(value: f64) -> Self {
                $narrow(value)
            }

            fn wide(self) -> f64 {
                self.into()
            }
        }
    };
}

number!(f32, 3e-5, |value| value as f32);
number!(f64, 1e-13, std::convert::identity);
#[cfg(feature = "half")]
number!(half::f16, 3e-3, half::f16::from_f64);
#[cfg(feature = "half")]
number!(half::bf16, 2e-2, half::bf16::from_f64);

/// How a tensor lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Placement {
    RowMajor,
    ChannelsLast,
    /// `[batch, position, head, feature]`.
    #[cfg_attr(not(feature = "half"), allow(dead_code, reason = "only attention has heads"))]
    HeadsInside,
    /// Misaligned, with gaps, and its axes in any order.
    Scattered,
}

/// A tensor on the device among guards, and its first values in row-major order.
struct Placed<T: Number> {
    buffer: Buffer<T>,
    start: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
    values: Vec<f64>,
}

/// Each index of a shape in row-major order, as the sum of its products with `strides`.
fn offsets(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![0], |outer, (size, stride)| {
        outer.iter().flat_map(|start| (0..*size).map(move |at| start + at * stride)).collect()
    })
}

impl<T: Number> Placed<T> {
    fn random(stream: &Stream, rng: &mut Rng, shape: &[usize], placement: Placement) -> Self {
        let mut innermost_first: Vec<_> = (0..shape.len()).rev().collect();
        let is_scattered = placement == Placement::Scattered;
        match placement {
            Placement::RowMajor => {}
            Placement::ChannelsLast => innermost_first[..shape.len() - 1].rotate_right(1),
            Placement::HeadsInside => innermost_first.swap(1, 2),
            Placement::Scattered => rng.shuffle(&mut innermost_first),
        }
        let (mut strides, mut len) = (vec![0; shape.len()], 1);
        for axis in innermost_first {
            strides[axis] = len;
            len = len * shape[axis] + usize::from(is_scattered && rng.bool());
        }
        let start = if is_scattered { rng.usize(1..4) } else { 8 };
        let (mut host, mut values) = (vec![T::of(GUARD); start + len + 8], Vec::new());
        for offset in offsets(shape, &strides) {
            host[start + offset] = T::of(rng.f64() * 2.0 - 1.0);
            values.push(host[start + offset].wide());
        }
        Self {
            buffer: stream.upload(&host).unwrap(),
            start,
            shape: shape.to_vec(),
            strides,
            values,
        }
    }

    fn view(&self) -> TensorView<'_, T> {
        TensorView::with_strides(
            self.buffer.slice(self.start..).unwrap(),
            &self.shape,
            &self.strides,
        )
        .unwrap()
    }

    fn view_mut(&mut self) -> TensorViewMut<'_, T> {
        let view = self.buffer.slice_mut(self.start..).unwrap();
        TensorViewMut::with_strides(view, &self.shape, &self.strides).unwrap()
    }

    /// Its values now. The guards must be untouched.
    fn read(&self, stream: &Stream) -> Vec<f64> {
        let mut host: Vec<_> =
            stream.download(&self.buffer).unwrap().into_iter().map(T::wide).collect();
        let take = |offset| std::mem::replace(&mut host[self.start + offset], GUARD);
        let values = offsets(&self.shape, &self.strides).into_iter().map(take).collect();
        assert!(host.iter().all(|value| *value == GUARD), "a guard was overwritten");
        values
    }

    #[track_caller]
    fn assert_is(&self, stream: &Stream, expected: &[f64], case: &str) {
        let (found, scale) =
            (self.read(stream), expected.iter().fold(1.0, |most, value| value.abs().max(most)));
        assert_eq!(found.len(), expected.len());
        for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert!(
                (found - expected).abs() <= T::TOLERANCE * scale,
                "{case}: element {at} is {found}, not {expected}"
            );
        }
    }

    #[track_caller]
    fn assert_unchanged(&self, stream: &Stream) {
        assert_eq!(self.read(stream), self.values);
    }
}
