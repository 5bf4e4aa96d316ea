//! Where a kernel's parameters lie.

use std::ops::Range;

use super::Kernel;
use crate::base::error::Result;
use crate::device::Ability;

impl<S> Kernel<S> {
    /// The bytes that each parameter takes in the kernel's block of parameters, in their order.
    ///
    /// # Errors
    ///
    /// `Unsupported` with a driver older than CUDA 12.4.
    #[doc(alias = "cuFuncGetParamInfo")]
    pub fn parameter_layout(&self) -> Result<Vec<Range<usize>>> {
        self.device().require(Ability::ParameterLayouts)?;
        let _current = self.device().enter()?;
        let bytes_of = |index| {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the kernel is loaded, and both results are writable.
            unsafe { call!(cuFuncGetParamInfo(self.raw(), index, &mut offset, &mut size)) }?;
            Ok(offset..offset + size)
        };
        (0..self.parameter_sizes().map_or(0, <[_]>::len)).map(bytes_of).collect()
    }
}
