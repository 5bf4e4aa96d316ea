use cuda_core::{ArgList, TensorMap, View};

fn store(mut map: TensorMap<View<'_, f32>>) {
    ArgList::new().push(&mut map);
}

fn main() {}
