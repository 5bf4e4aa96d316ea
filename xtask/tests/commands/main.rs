//! The commands, run as a maintainer runs them, on scratch repositories.

mod above_core;
mod check_api;
mod check_floors;
mod check_layers;
mod move_floor;
mod record;
mod rehearsal;
mod scratch;
mod test_floors;

mod with_libclang {
    mod check_release;
    mod move_pin;
    mod regen_bindings;
    mod toolkit;
}
