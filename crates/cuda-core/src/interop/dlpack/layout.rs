//! Shapes and strides, and the range of memory that they reach.

use std::fmt::Debug;

use crate::base::error::{Error, Result};

/// A shape and its strides, which count elements. Every number fits DLPack's `int64_t`.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<isize>,
    /// How many elements lie from the lowest address that the tensor reaches to the highest.
    pub(super) extent: usize,
    /// Which of those has the index zero on every axis. Only a negative stride moves it from 0.
    pub(super) origin: usize,
}

impl Layout {
    /// Checks numbers of any integer type. With no strides, the tensor is row-major with no gaps.
    pub(super) fn new<N>(shape: &[N], strides: Option<&[N]>) -> Result<Self>
    where
        N: Copy + Debug + TryInto<isize>,
    {
        let convert = |numbers: &[N]| -> Option<Vec<isize>> {
            numbers.iter().map(|number| (*number).try_into().ok()).collect()
        };
        let layout = convert(shape).and_then(|sizes| {
            let strides = strides.map_or_else(|| Some(packed_strides(&sizes)), convert)?;
            Self::measure(&sizes, strides)
        });
        layout.ok_or_else(|| {
            let strides = strides.map(|strides| format!(" and the strides {strides:?}"));
            let strides = strides.unwrap_or_default();
            Error::invalid(format!("no tensor has the shape {shape:?}{strides}"))
        })
    }

    /// Checks that the tensor lies within a buffer of `len` elements.
    pub(super) fn check_fits(&self, len: usize) -> Result<()> {
        let extent = self.extent;
        if extent <= len {
            return Ok(());
        }
        Err(Error::invalid(format!("the tensor spans {extent} elements, but the buffer has {len}")))
    }

    fn measure(sizes: &[isize], strides: Vec<isize>) -> Option<Self> {
        if sizes.len() != strides.len() || i32::try_from(sizes.len()).is_err() {
            return None;
        }
        let shape = sizes.iter().map(|size| usize::try_from(*size).ok());
        let shape: Vec<usize> = shape.collect::<Option<_>>()?;
        if shape.contains(&0) {
            return Some(Self { shape, strides, extent: 0, origin: 0 });
        }
        let mut extent = 1_usize;
        let mut origin = 0;
        for (size, stride) in shape.iter().zip(&strides) {
            let reach = (size - 1).checked_mul(stride.unsigned_abs())?;
            extent = extent.checked_add(reach)?;
            if *stride < 0 {
                origin += reach;
            }
        }
        Some(Self { shape, strides, extent, origin })
    }
}

fn packed_strides(sizes: &[isize]) -> Vec<isize> {
    let mut strides = vec![1_isize; sizes.len()];
    for axis in (1..sizes.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(sizes[axis]);
    }
    strides
}
