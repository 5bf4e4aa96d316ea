//! Matrix products, vector operations and triangular solves.

#[cfg(all(feature = "float8", feature = "half", feature = "num-complex"))]
mod on_gpu;
mod refusals;
