//! A buffer's whole life, for each kind of memory that cuda-core has.

use cuda_core::{ArrayShape, Buffer, Pool, PoolOptions, Result, Sampling, Stream};

/// The width and height of an array.
const SIDE: usize = 512;
/// The elements in each buffer, which make 1 MiB.
pub const LEN: usize = SIDE * SIDE;

/// A name, and work on a stream that panics at a wrong value.
pub type Step = (&'static str, fn(&Stream) -> Result<()>);

/// Each allocates its kind of memory, copies values in and out, and drops it.
pub const MEMORY_KINDS: [Step; 9] = [
    ("device", |stream| copy_through(stream, &mut stream.alloc(LEN)?)),
    ("pool", |stream| {
        let pool = Pool::new(stream.device(), &PoolOptions::new())?;
        copy_through(stream, &mut pool.alloc(stream, LEN)?)
    }),
    ("pinned", |stream| copy_through(stream, &mut stream.alloc_pinned(LEN)?)),
    ("registered", |stream| {
        let registered = stream.register(vec![0.0; LEN]);
        copy_through(stream, &mut registered.map_err(|error| error.into_parts().0)?)
    }),
    ("managed", |stream| copy_through(stream, &mut stream.alloc_managed(LEN)?)),
    ("growable", |stream| {
        let mut buffer = stream.alloc_growable(16 * LEN)?;
        buffer.grow(LEN)?;
        copy_through(stream, &mut buffer)
    }),
    ("shareable", |stream| copy_through(stream, &mut stream.alloc_shareable(LEN)?)),
    ("array", |stream| {
        let mut array = stream.alloc_array::<f32>(ArrayShape::Plane(SIDE, SIDE))?;
        let values = values();
        stream.copy_to_array(&values[..], &mut array)?;
        let _texture = array.texture(&Sampling::new())?;
        assert!(stream.download_array(&array)? == values, "the array's values changed");
        Ok(())
    }),
    ("textured", |stream| {
        let mut buffer = stream.alloc::<f32>(LEN)?;
        // The buffer keeps the texture object, and destroys it when it is dropped.
        let _texture = buffer.view().texture(&Sampling::new())?;
        copy_through(stream, &mut buffer)
    }),
];

fn values() -> Vec<f32> {
    (0..LEN).map(|index| index as f32).collect()
}

/// Uploads values, copies them to a buffer of [`LEN`] elements, and checks what comes back.
///
/// It leaves a copy into the buffer queued, so that a drop that follows meets work in flight.
pub fn copy_through<M>(stream: &Stream, buffer: &mut Buffer<f32, M>) -> Result<()> {
    let values = values();
    let source = stream.upload(&values)?;
    stream.copy(&source, &mut *buffer)?;
    assert!(stream.download(&*buffer)? == values, "the buffer's values changed");
    stream.copy(&source, buffer)
}
