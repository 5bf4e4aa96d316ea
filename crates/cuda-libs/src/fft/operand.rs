//! Checking that a signal or a spectrum fits its view.

use cuda_core::Result;

use super::transform::{MOST_AXES, Transform};
use crate::common::invalid;

/// A signal or a spectrum as the user laid it out.
pub(super) struct Operand {
    name: &'static str,
    rank: usize,
    shape: [usize; MOST_AXES],
    pub(super) strides: [usize; MOST_AXES],
    /// Whether it must fill its view, because the user gave no strides.
    must_fill: bool,
}

impl Operand {
    /// The signal. One that is `padded` has as much room as its half spectrum.
    #[inline]
    pub(super) fn signal(transform: &Transform, padded: bool) -> Self {
        let mut room = transform.shape;
        if padded {
            room[transform.halved] = 2 * transform.halved_shape()[transform.halved];
        }
        let Transform { rank, shape, signal_strides, .. } = *transform;
        let strides = signal_strides.unwrap_or_else(|| row_major(&room[..rank]));
        Self {
            name: "signal",
            rank,
            shape,
            strides,
            must_fill: signal_strides.is_none() && !padded,
        }
    }

    #[inline]
    pub(super) fn spectrum(transform: &Transform, is_half: bool) -> Self {
        let Transform { rank, spectrum_strides, .. } = *transform;
        let shape = if is_half { transform.halved_shape() } else { transform.shape };
        let strides = spectrum_strides.unwrap_or_else(|| row_major(&shape[..rank]));
        Self { name: "spectrum", rank, shape, strides, must_fill: spectrum_strides.is_none() }
    }

    /// Lets it be shorter than its view, which another operand with strides shares.
    pub(super) fn allow_longer_view(&mut self) {
        self.must_fill = false;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shape[..self.rank].contains(&0)
    }

    /// Checks it against a view of `len` elements.
    #[inline]
    pub(super) fn check(&self, len: usize, is_written: bool) -> Result<()> {
        let (name, shape) = (self.name, &self.shape[..self.rank]);
        if !self.must_fill {
            return self.check_strided(len, is_written);
        }
        let count: usize = shape.iter().product();
        if count == len {
            return Ok(());
        }
        Err(invalid(format!(
            "the {name} of shape {shape:?} has {count} elements, but its view has {len}"
        ))
        .with_advice("check the shape, or slice the view"))
    }

    fn check_strided(&self, len: usize, is_written: bool) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let (name, shape, strides) =
            (self.name, &self.shape[..self.rank], &self.strides[..self.rank]);
        let describe = || format!("the {name} of shape {shape:?} with strides {strides:?}");
        let mut axes: [_; MOST_AXES] = std::array::from_fn(|at| (self.strides[at], self.shape[at]));
        axes[..self.rank].sort_unstable();
        // The sizes add up to less than 2⁶⁰, so this cannot overflow.
        let mut span = 1_u128;
        for &(stride, size) in axes[..self.rank].iter().filter(|(_, size)| *size > 1) {
            if is_written && (stride as u128) < span {
                return Err(invalid(format!(
                    "{} may overlap itself, so it cannot be written",
                    describe()
                ))
                .with_advice(
                    "make each stride step over all the elements of the axes with smaller strides",
                ));
            }
            span += (size - 1) as u128 * stride as u128;
        }
        if span <= len as u128 {
            return Ok(());
        }
        Err(invalid(format!("{} reaches over {span} elements, but its view has {len}", describe()))
            .with_advice("check the shape and the strides, which count elements"))
    }
}

#[inline]
fn row_major(shape: &[usize]) -> [usize; MOST_AXES] {
    let (mut strides, mut next) = ([0; MOST_AXES], 1);
    for (stride, size) in strides.iter_mut().zip(shape).rev() {
        *stride = next;
        next *= size;
    }
    strides
}
