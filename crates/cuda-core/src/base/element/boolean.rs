//! A `bool` that can be an element of a buffer.

use std::fmt;
use std::hash::{Hash, Hasher};

/// A C++ or DLPack `bool` as an element of a buffer: one byte, which is true unless it is 0.
///
/// Rust's `bool` cannot be an element, because a kernel, a cast or a new buffer can leave any byte
/// in one, and a `bool` that is neither 0 nor 1 is undefined behaviour. C++ has the same rule, so
/// a kernel that reads these as `bool` must be given only zeros and ones.
///
/// ```no_run
/// use cuda_core::element::Bool;
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mask = stream.upload(&[true, false].map(Bool::from))?;
/// assert_eq!(stream.download(&mask)?, [true, false]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bool(u8);

// SAFETY: it is transparent over a byte, and gives every value of that byte a meaning.
unsafe impl bytemuck::Zeroable for Bool {}
// SAFETY: as for `Zeroable`.
unsafe impl bytemuck::Pod for Bool {}

impl Bool {
    /// The byte 0.
    pub const FALSE: Self = Self(0);
    /// The byte 1.
    pub const TRUE: Self = Self(1);

    /// Whether the byte is other than 0.
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.get()
    }
}

/// All true bytes are equal.
impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Bool {}

impl PartialEq<bool> for Bool {
    fn eq(&self, other: &bool) -> bool {
        self.get() == *other
    }
}

impl Hash for Bool {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get().hash(state);
    }
}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
