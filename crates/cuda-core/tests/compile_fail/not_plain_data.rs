use cuda_core::{Buffer, Kernel, LaunchConfig, Stream};

#[derive(Clone, Copy)]
struct Padded(u8, u32);

fn elements(stream: &Stream, x: Buffer<u8>) {
    let _ = stream.alloc::<bool>(1);
    let _ = x.view().cast::<&u8>();
}

fn arguments(stream: &Stream, kernel: &Kernel, x: Buffer<u8>) {
    let config = LaunchConfig::for_len(1);
    unsafe {
        let _ = stream.launch(kernel, config, (Padded(1, 2),));
        let _ = stream.launch(kernel, config, (&[1_u8][..],));
        let _ = stream.launch(kernel, config, (x,));
    }
}

fn main() {}
