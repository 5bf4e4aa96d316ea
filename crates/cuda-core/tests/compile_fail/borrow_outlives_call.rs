use std::rc::Rc;

use cuda_core::Stream;

fn register(stream: &Stream, slice: &mut [u8]) {
    let _ = stream.register(slice);
}

fn host_function(stream: &Stream, count: &mut u32) {
    let _ = stream.launch_host(move || *count += 1);
}

fn host_function_on_another_thread(stream: &Stream, count: Rc<u32>) {
    let _ = stream.launch_host(move || drop(count.clone()));
}

fn main() {}
