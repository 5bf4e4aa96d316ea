use cuda_core::{Array, Buffer, PinnedBuffer, Stream, ViewMut};

fn buffer(stream: &Stream, x: &Buffer<u8>) {
    let _ = stream.fill(x, 0);
}

fn view(stream: &Stream, x: &mut Buffer<u8>) {
    let _ = stream.fill(x.view(), 0);
}

fn mutable_view(stream: &Stream, x: &ViewMut<u8>) {
    let _ = stream.fill(x, 0);
}

fn host_reference(x: &mut PinnedBuffer<u8>) {
    x.read().unwrap()[0] = 1;
}

fn array(stream: &Stream, x: &Array<u8>) {
    let _ = stream.copy_to_array(&[1], x);
}

fn host(x: &PinnedBuffer<u8>) {
    let _ = x.write();
}

fn main() {}
