use cuda_core::arguments::{Nullable, in_place};
use cuda_core::{Buffer, Kernel, LaunchConfig, Stream};

fn its_input_borrows_the_buffer(stream: &Stream, mut x: Buffer<u8>) {
    let (input, _) = in_place(&mut x);
    drop(x);
    let _ = stream.lend((input,), |_| ());
}

fn its_input_is_no_view(stream: &Stream, mut x: Buffer<u8>) {
    let (input, output) = in_place(&mut x);
    let _ = stream.copy(input, output);
}

fn its_input_is_not_written(stream: &Stream, kernel: &Kernel<fn(*mut u8)>, mut x: Buffer<u8>) {
    let _ = unsafe { stream.launch(kernel, LaunchConfig::for_len(1), (in_place(&mut x).0,)) };
}

fn a_nullable_borrow_is_not_written(stream: &Stream, kernel: &Kernel<fn(*mut u8)>, x: &Buffer<u8>) {
    let _ = unsafe { stream.launch(kernel, LaunchConfig::for_len(1), (Nullable(Some(x)),)) };
}

fn main() {}
