use cuda_core::{Kernel, LaunchConfig, Result, Stream};

fn launch(stream: &Stream, kernel: &Kernel) -> Result<()> {
    stream.launch(kernel, LaunchConfig::for_len(1), ())
}

fn main() {}
