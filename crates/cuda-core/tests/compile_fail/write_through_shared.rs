use cuda_core::{Buffer, PinnedBuffer, Stream, ViewMut};

fn buffer(stream: &Stream, x: &Buffer<u8>) {
    let _ = stream.fill(x, 0);
}

fn view(stream: &Stream, x: &mut Buffer<u8>) {
    let _ = stream.fill(x.view(), 0);
}

fn mutable_view(stream: &Stream, x: &ViewMut<u8>) {
    let _ = stream.fill(x, 0);
}

fn host(x: &PinnedBuffer<u8>) {
    let _ = x.as_mut_slice();
}

fn main() {}
