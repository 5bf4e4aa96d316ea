//! Compiles the code in this crate's pages of the manual.

// blas

// dnn

// fft

// file

// nccl

// nvtx

// rand

// solver

// sparse
