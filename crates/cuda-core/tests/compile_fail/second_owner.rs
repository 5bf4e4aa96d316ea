use cuda_core::{ArgList, Array, Buffer, GraphExec, ViewMut};

fn needs_clone<T: Clone>() {}

fn copies() {
    needs_clone::<Buffer<u8>>();
    needs_clone::<ViewMut<u8>>();
    needs_clone::<ArgList>();
    needs_clone::<Array<u8>>();
    needs_clone::<GraphExec>();
}

fn main() {}
