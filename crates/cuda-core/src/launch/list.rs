//! Arguments that are known only at run time.

use std::fmt;

use super::args::{Arg, Args, Lowered, sealed};
use crate::stream::ordering::Use;

/// A kernel's arguments, gathered one at a time. It can be launched any number of times.
///
/// ```no_run
/// # use cuda_core::{ArgList, LaunchConfig};
/// # fn f(stream: cuda_core::Stream, sum: cuda_core::Kernel) -> cuda_core::Result<()> {
/// let columns = [stream.zeros::<f32>(8)?, stream.zeros::<f32>(8)?];
/// let mut total = stream.alloc::<f32>(8)?;
/// let mut args = ArgList::new();
/// for column in &columns {
///     args.push(column);
/// }
/// args.push(&mut total).push(8_usize);
/// // SAFETY: the kernel reads 8 elements of each column and writes 8 of the total.
/// unsafe { stream.launch(&sum, LaunchConfig::for_len(8), &mut args) }
/// # }
/// ```
#[derive(Default)]
pub struct ArgList<'a> {
    /// Each value starts on a word of its own. The driver copies bytes, so none needs more alignment.
    words: Vec<u128>,
    sizes: Vec<usize>,
    uses: Vec<Use<'a>>,
    /// Room for the values' addresses, so that a launch allocates nothing.
    addresses: Vec<usize>,
}

impl<'a> ArgList<'a> {
    /// A list with no arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an argument.
    pub fn push<A: Arg<'a>>(&mut self, argument: A) -> &mut Self {
        let (value, used) = argument.lower();
        self.uses.extend(used);
        if A::IS_PARAMETER { self.push_bytes(bytemuck::bytes_of(&value)) } else { self }
    }

    /// Appends a value whose type is known only at run time.
    pub fn push_bytes(&mut self, value: &[u8]) -> &mut Self {
        let start = self.words.len();
        self.words.resize(start + words_in(value.len()), 0);
        bytemuck::cast_slice_mut(&mut self.words[start..])[..value.len()].copy_from_slice(value);
        self.sizes.push(value.len());
        self.addresses.push(0);
        self
    }
}

fn words_in(bytes: usize) -> usize {
    bytes.div_ceil(size_of::<u128>())
}

// A mutable reference, or two threads could launch a write to one buffer at once.
impl<'a> Args<'a> for &'a mut ArgList<'_> {}

impl<'a> sealed::Args<'a> for &'a mut ArgList<'_> {
    fn lower<R>(self, launch: impl FnOnce(Lowered<'_>) -> R) -> R {
        let mut next = self.words.as_ptr();
        for (address, size) in self.addresses.iter_mut().zip(&self.sizes) {
            *address = next.expose_provenance();
            next = next.wrapping_add(words_in(*size));
        }
        // SAFETY: a pointer has the layout of a `usize`, and only the driver follows these.
        let values = unsafe {
            std::slice::from_raw_parts(self.addresses.as_ptr().cast(), self.addresses.len())
        };
        launch(Lowered { values, sizes: &self.sizes, uses: &self.uses })
    }
}

impl fmt::Debug for ArgList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArgList").field("sizes", &self.sizes).finish_non_exhaustive()
    }
}
