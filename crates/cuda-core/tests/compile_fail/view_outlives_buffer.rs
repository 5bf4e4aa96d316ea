use cuda_core::{Buffer, Result, Stream};

fn download(stream: &Stream, x: Buffer<f32>) -> Result<Vec<f32>> {
    let view = x.view();
    drop(x);
    stream.download(view)
}

fn main() {}
