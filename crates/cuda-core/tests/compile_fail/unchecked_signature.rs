use cuda_core::{ArgList, Kernel, LaunchConfig, Stream};

fn claim(kernel: Kernel) -> Kernel<fn(f32)> {
    kernel
}

fn list(stream: &Stream, kernel: &Kernel<fn(f32)>) {
    let _ = unsafe { stream.launch(kernel, LaunchConfig::for_len(1), &mut ArgList::new()) };
}

fn main() {}
