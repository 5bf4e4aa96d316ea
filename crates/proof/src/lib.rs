//! Random programs, and the machine that they run on. docs/proof.md says what is done with them.

mod machine;
mod programs;

pub use machine::{Card, Machine, PTX};
pub use programs::{Program, programs};
