//! `cuda-build` as a build script uses it. Each script runs in a process of its own.

#![cfg(target_os = "linux")]

mod cargo;
mod no_compiler;
mod on_gpu;
mod real_libraries;
mod rustc;
mod script;
mod slow_dependants;
mod with_nvcc;
