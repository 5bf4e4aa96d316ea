use cuda_core::{Buffer, Result, Stream};

fn copy(stream: &Stream, x: &mut Buffer<f32>) -> Result<()> {
    stream.copy(x.slice(..2)?, x.slice_mut(1..3)?)
}

fn main() {}
