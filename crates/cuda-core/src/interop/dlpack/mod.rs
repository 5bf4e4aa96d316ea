//! Passing tensors to and from other frameworks by DLPack, with no copy.
//!
//! The *producer* of a tensor hands over a struct that describes it, and the *consumer* calls the
//! struct's *deleter* when it is done. [`AnyTensor`] holds whatever such a struct can describe, and
//! does all importing and exporting. [`Tensor`] is the case of a known type in device memory.

mod abi;
mod any;
mod export;
mod import;
mod layout;
mod memory_kind;
pub mod public;
mod tensor;

pub use any::AnyTensor;
pub use tensor::Tensor;
