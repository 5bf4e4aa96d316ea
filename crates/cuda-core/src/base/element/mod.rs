//! Element types, and what C++ and DLPack call them.

mod boolean;
mod cpp;
mod element_type;
pub mod public;

pub use boolean::Bool;
pub use cpp::CppType;
pub use element_type::{ElementType, TensorElement};
