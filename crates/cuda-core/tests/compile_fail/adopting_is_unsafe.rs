use std::ffi::c_void;
use std::ptr::NonNull;

use cuda_core::{Buffer, BufferHandle, Device, Event, EventHandle, Image, Linker, Stream, Tensor};

fn handles(stream: &Stream, raw: *mut c_void) {
    let _ = Device::from_raw_context(raw);
    let _ = Stream::from_raw(raw, ());
    let _ = Event::from_raw(stream.device(), raw, ());
    let _ = Buffer::<u8>::from_raw(stream, 0, 0, ());
    let _ = cuda_core::Module::from_raw(stream.device(), raw, ());
    let _ = cuda_core::Kernel::from_raw(stream.device(), raw, ());
    let _ = stream.join_raw(raw);
    let _ = stream.hold_back_raw(raw);
}

fn other_processes(stream: &Stream, buffer: &BufferHandle, event: &EventHandle) {
    let _ = stream.import::<u8>(buffer);
    let _ = Event::import(stream.device(), event);
}

fn tensors(stream: &Stream, tensor: Tensor<f32>, raw: NonNull<c_void>) {
    let _ = tensor.into_dlpack(raw.as_ptr());
    let _ = Tensor::<f32>::from_dlpack(raw, stream);
}

fn binaries() {
    let _ = Image::from_cubin(&[]);
    let _ = Linker::new().bytes("", &[]);
    let _ = Linker::new().file("");
}

fn main() {}
