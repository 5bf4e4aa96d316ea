use cuda_core::{Buffer, Kernel, LaunchConfig, Stream};

fn launch(stream: Stream, kernel: Kernel<fn(f32, *mut f32)>, mut x: Buffer<f32>) {
    let config = LaunchConfig::new(1, 1);
    unsafe {
        stream.launch(&kernel, config, (1.0, &mut x));
        stream.launch(&kernel, config, (1.0, &x));
        stream.launch(&kernel, config, (1_i32, &mut x));
        stream.launch(&kernel, config, (1.0, x.view_mut().cast::<u32>().unwrap()));
    }
}

fn main() {}
