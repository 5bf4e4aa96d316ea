use cuda_core::{ManagedBuffer, PinnedBuffer, Result, Stream};

fn read_while_the_device_writes(stream: &Stream, mut x: PinnedBuffer<u8>) -> Result<u8> {
    let elements = x.read()?;
    stream.fill(&mut x, 0)?;
    Ok(elements[0])
}

fn write_while_the_device_reads(stream: &Stream, mut x: ManagedBuffer<u8>) -> Result<()> {
    let mut elements = x.write()?;
    stream.download(&x)?;
    Ok(elements.fill(0))
}

fn read_after_the_drop(x: PinnedBuffer<u8>) -> Result<u8> {
    let elements = x.read()?;
    drop(x);
    Ok(elements[0])
}

fn write_to_what_was_registered(stream: &Stream, mut vector: Vec<u8>) -> Result<()> {
    let _registered = stream.register(vector)?;
    Ok(vector.clear())
}

fn main() {}
