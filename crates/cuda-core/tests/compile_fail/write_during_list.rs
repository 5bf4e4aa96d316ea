use cuda_core::{ArgList, Buffer, Stream};

fn build(stream: &Stream, x: &mut Buffer<f32>) {
    let mut args = ArgList::new();
    args.push(&*x);
    let _ = stream.fill(x, 0.0);
    args.push(1);
}

fn main() {}
