//! A transform's axes in the order in which cuFFT takes them, and which layouts it can express.
//!
//! cuFFT has one batch axis. Each transformed axis's stride must be a multiple of the next one's.

use std::cmp::Reverse;

use super::transform::{MOST_AXES, MOST_TRANSFORMED, Transform};

/// Indexes the pairs that have a value for the input and one for the output.
pub(super) type Side = usize;
pub(super) const INPUT: Side = 0;
pub(super) const OUTPUT: Side = 1;

/// What the input and the output hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Complex,
    RealToComplex,
    ComplexToReal,
}

impl Kind {
    #[inline]
    pub(super) fn is_complex(self, side: Side) -> bool {
        !matches!((self, side), (Self::RealToComplex, INPUT) | (Self::ComplexToReal, OUTPUT))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Axis {
    /// The signal's size along it.
    pub(super) len: usize,
    pub(super) strides: [usize; 2],
}

/// The axes of a transform that is not empty: batches, then the transformed ones, outermost first.
///
/// The halved axis of a real transform is the last. Other axes of length 1 are left out.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub(super) kind: Kind,
    axes: [Axis; MOST_AXES],
    pub(super) batch_rank: usize,
    pub(super) rank: usize,
}

/// One side's layout in the terms of `cufftMakePlanMany64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Embedding {
    pub(super) sizes: [i64; MOST_TRANSFORMED],
    pub(super) stride: i64,
    pub(super) distance: i64,
}

impl Geometry {
    #[inline]
    pub(super) fn new(
        transform: &Transform,
        kind: Kind,
        strides: [&[usize; MOST_AXES]; 2],
    ) -> Self {
        let mut axes = [Axis::default(); MOST_AXES];
        let axis = |at: usize| match transform.shape[at] {
            1 => Axis { len: 1, strides: [1, 1] },
            len => Axis { len, strides: strides.map(|strides| strides[at]) },
        };
        let is_kept = |at: &usize| transform.shape[*at] > 1;
        let is_last = |at: usize| kind != Kind::Complex && at == transform.halved;
        let mut rank = 0;
        let [batch_rank, _] = [false, true].map(|is_transformed| {
            let first = rank;
            for at in (0..transform.rank).filter(is_kept) {
                if transform.is_transformed[at] == is_transformed && !is_last(at) {
                    axes[rank] = axis(at);
                    rank += 1;
                }
            }
            axes[first..rank].sort_unstable_by_key(|axis| Reverse(axis.strides[OUTPUT]));
            rank
        });
        if kind != Kind::Complex || rank == batch_rank {
            axes[rank] = axis(transform.halved);
            rank += 1;
        }
        Self { kind, axes, batch_rank, rank }
    }

    #[inline]
    pub(super) fn axes(&self) -> &[Axis] {
        &self.axes[..self.rank]
    }

    #[inline]
    pub(super) fn transformed(&self) -> &[Axis] {
        &self.axes[self.batch_rank..self.rank]
    }

    #[inline]
    pub(super) fn batches(&self) -> usize {
        self.axes[..self.batch_rank].iter().map(|axis| axis.len).product()
    }

    /// How many elements one side has along an axis.
    #[inline]
    pub(super) fn size(&self, at: usize, side: Side) -> usize {
        let is_half = self.kind != Kind::Complex && self.kind.is_complex(side);
        let len = self.axes[at].len;
        if is_half && at == self.rank - 1 { len / 2 + 1 } else { len }
    }

    /// Whether one side is row-major with no gaps, in the order of these axes.
    #[inline]
    pub(super) fn is_packed(&self, side: Side) -> bool {
        let mut next = 1;
        (0..self.rank).rev().all(|at| {
            let is_next = self.axes[at].strides[side] == next;
            next *= self.size(at, side);
            is_next
        })
    }

    /// Whether there are other elements between one side's, which must not overlap.
    pub(super) fn has_gaps(&self, side: Side) -> bool {
        let reach = |at: usize| (self.size(at, side) - 1) * self.axes[at].strides[side];
        let count: usize = (0..self.rank).map(|at| self.size(at, side)).product();
        (0..self.rank).map(reach).sum::<usize>() >= count
    }

    /// Whether cuFFT can write the output over the input, at the same address.
    pub(super) fn can_run_in_place(&self) -> bool {
        let (outer, last) = (&self.axes[..self.rank - 1], self.axes[self.rank - 1]);
        let numbers =
            |axis: &Axis, side| axis.strides[side] << u8::from(self.kind.is_complex(side));
        let coincides = |axis: &Axis| numbers(axis, INPUT) == numbers(axis, OUTPUT);
        let lines_coincide =
            if self.kind == Kind::Complex { coincides(&last) } else { last.strides == [1, 1] };
        lines_coincide && outer.iter().all(coincides)
    }

    /// One side's layout, if cuFFT can express it.
    #[inline]
    pub(super) fn embedding(&self, side: Side) -> Option<Embedding> {
        let stride = |at: usize| self.axes[at].strides[side];
        let is_one_batch_axis =
            (1..self.batch_rank).all(|at| stride(at - 1) == stride(at) * self.axes[at].len);
        if !is_one_batch_axis || (0..self.rank).any(|at| stride(at) == 0) {
            return None;
        }
        let first = self.batch_rank;
        let mut sizes = [self.size(first, side) as i64, 0, 0];
        for at in first + 1..self.rank {
            let room = stride(at - 1) / stride(at);
            if room * stride(at) != stride(at - 1) || room < self.size(at, side) {
                return None;
            }
            sizes[at - first] = room as i64;
        }
        let distance = match first {
            // A lone transform's distance is not used, but in place it must suit the other side's.
            0 if self.rank == 1 && !self.kind.is_complex(side) => {
                (self.axes[0].len / 2 + 1) * 2 * stride(0)
            }
            0 => self.size(0, side) * stride(0),
            _ => stride(first - 1),
        };
        Some(Embedding { sizes, stride: stride(self.rank - 1) as i64, distance: distance as i64 })
    }

    /// Gives one side the layout of a temporary, which cuFFT can express, and returns its length.
    ///
    /// Batches stay innermost if they were, so that the copy reads and writes whole lines.
    pub(super) fn pack(&mut self, side: Side) -> usize {
        let stride = |at: &usize| self.axes[*at].strides[side];
        let is_moved_along = |at: &usize| self.size(*at, side) > 1 && stride(at) > 0;
        let densest = (0..self.rank).filter(is_moved_along).min_by_key(stride);
        let outermost =
            if densest.is_some_and(|at| at < self.batch_rank) { self.batch_rank } else { 0 };
        let mut len = 1;
        for at in (outermost..self.rank).chain(0..outermost).rev() {
            self.axes[at].strides[side] = len;
            len *= self.size(at, side);
        }
        len
    }
}
