use cuda_core::{ArgList, Buffer, ViewMut};

fn needs_clone<T: Clone>() {}

fn copies() {
    needs_clone::<Buffer<u8>>();
    needs_clone::<ViewMut<u8>>();
    needs_clone::<ArgList>();
}

fn main() {}
