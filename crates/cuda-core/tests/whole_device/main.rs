//! Tests of changing graph nodes, captures' temporaries, the rarer tensor maps and textures,
//! checkpoints, the profiler, the driver's log and a GPU's health.

#[macro_use]
#[allow(dead_code, unused_imports, unused_macros, reason = "this program uses a part")]
#[path = "../suite/support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod checkpoints;
mod child;
#[cfg(unix)]
mod driver_log;
mod graph_nodes;
#[cfg(feature = "system")]
mod health;
mod mipmaps;
mod profiler;
mod temporaries;
mod tensor_maps;
