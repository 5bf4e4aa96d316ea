//! The example's tests, as one program.

mod checkpoint;
mod config;
mod folder;
mod generated_files;
mod on_gpu;
mod program;
mod with_pytorch;
