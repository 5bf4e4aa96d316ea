//! The types of a matrix's elements.

use bytemuck::Pod;

/// A type that cuSOLVER computes with: `f32`, `f64`, and with the feature `num-complex`, `Complex` of
/// either.
pub trait Element: Pod + sealed::Sealed {
    /// The type of its eigenvalues and singular values.
    type Real: Element;
}

pub(super) use sealed::ElementType;

mod sealed {
    pub trait Sealed {
        const TYPE: ElementType;
    }

    /// An element's type, as a value.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct ElementType {
        pub is_double: bool,
        pub is_complex: bool,
    }
}

impl ElementType {
    pub(super) fn real(self) -> Self {
        Self { is_complex: false, ..self }
    }

    /// How many real numbers an element has.
    pub(super) fn parts(self) -> usize {
        1 + usize::from(self.is_complex)
    }

    pub(super) fn bytes(self) -> usize {
        self.parts() * if self.is_double { size_of::<f64>() } else { size_of::<f32>() }
    }

    pub(super) fn epsilon(self) -> f64 {
        if self.is_double { f64::EPSILON } else { f32::EPSILON.into() }
    }

    /// The largest magnitude that is taken. Above it, norms can overflow inside cuSOLVER, which then
    /// gives infinities or never returns.
    pub(super) fn largest(self) -> f64 {
        if self.is_double { 1e290 } else { 1e30 }
    }
}

macro_rules! elements {
    ($($element:ty: $real:ty),*) => {$(
        impl Element for $element {
            type Real = $real;
        }

        impl sealed::Sealed for $element {
            const TYPE: ElementType = ElementType {
                is_double: size_of::<$real>() == size_of::<f64>(),
                is_complex: size_of::<$real>() < size_of::<Self>(),
            };
        }
    )*};
}

elements!(f32: f32, f64: f64);
#[cfg(feature = "num-complex")]
elements!(num_complex::Complex<f32>: f32, num_complex::Complex<f64>: f64);
