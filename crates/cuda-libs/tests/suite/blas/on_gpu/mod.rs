//! Results on a GPU, against references in `f64` on the CPU.

mod large;
mod operands;
mod products;
mod serving;
mod triangular;
mod vectors;
