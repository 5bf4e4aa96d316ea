//! A Llama language model, as an example to copy. `docs/language-model.md` describes the program.
//!
//! A [`Checkpoint`] is the files, a [`Model`] is one rank's weights on a device, and a [`Sequence`]
//! is one text's cache and captured step.

mod attention;
mod checkpoint;
mod element;
mod kernels;
mod model;
mod sequence;
mod weights;

/// The typed kernels that `build.rs` makes of `kernels/*.cu`.
mod generated {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

pub use checkpoint::{Checkpoint, Config, Precision};
pub use element::Element;
pub use model::Model;
pub use sequence::Sequence;
