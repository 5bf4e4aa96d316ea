use cuda_core::{Buffer, Location, PinnedBuffer, Stream};

fn device(mut x: Buffer<u8>) {
    let _ = x.read();
    let _ = x.grow(1);
    let _ = x.export();
}

fn pinned(stream: &Stream, x: PinnedBuffer<u8>) {
    let _ = stream.prefetch(&x, .., Location::Host);
}

fn main() {}
