//! The halves of a square matrix.

/// The half of a square matrix that a call reads. The other half is taken to be zero, whatever is
/// stored there. It is the half of the matrix as it is passed, after any transposition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
}
