use cuda_core::storage::SharedBuffer;
use cuda_core::{Buffer, GrowableBuffer, ShareableMemory, Stream};

fn only_a_whole_buffer_grows(mut growable: GrowableBuffer<u8>) {
    let _ = growable.split_to(1);
    let _ = growable.into_any().grow(1);
}

fn only_a_whole_buffer_is_exported(mut shareable: Buffer<u8, ShareableMemory>) {
    let _ = shareable.split_off(1);
}

fn a_shared_handle_is_not_written(stream: &Stream, mut shared: SharedBuffer<u8>) {
    let _ = stream.fill(&mut shared, 0);
}

fn the_host_does_not_read_memory_of_any_kind(buffer: Buffer<u8>) {
    let _ = buffer.into_any().read();
}

fn main() {}
