//! Short programs that between them use each part of the library, and check their own values.

use std::time::Duration;

use cuda_core::capture::GraphMemory;
use cuda_core::{
    Advice, ArrayShape, Buffer, CopyOptions, Device, Graph, Image, LaunchConfig, Location, Pool,
    PoolOptions, Region, Result, Sampling, Stream, Tensor, Tiling, device_attribute,
    pointer_attribute,
};

pub type Scenario = fn() -> Result<()>;

macro_rules! scenarios {
    ($($name:ident)*) => { &[$((stringify!($name), $name)),*] };
}

pub const SCENARIOS: &[(&str, Scenario)] = scenarios! {
    describing launching sharing staging copying host_memory pools growing two_devices adopting
    partitions capturing building awaiting textures temporaries exact_allocations
};

fn streams() -> Result<(Stream, Stream)> {
    let device = Device::new(0)?;
    Ok((device.stream()?, device.stream()?))
}

/// For a call that gives something back, and so can leak it as a drop can.
fn may_leak<T>(outcome: Result<T>) -> Result<T> {
    outcome.inspect_err(|error| log::warn!("{error}"))
}

fn describing() -> Result<()> {
    let devices = Device::all()?;
    assert_eq!(devices[1].name()?, "Fake 1");
    assert_eq!(devices[0].attribute(device_attribute::WARP_SIZE)?, 32);
    assert_eq!(devices[0].pointer_attribute(pointer_attribute::DEVICE_ORDINAL, 8)?, None);
    assert!(devices[0].can_access_peer(&devices[1])?);
    assert!(devices[0].free_memory()? <= devices[0].total_memory()?);
    devices[0].limits().and(devices[0].uuid()).map(drop)
}

fn launching() -> Result<()> {
    let (a, b) = streams()?;
    let module = Image::from_ptx(proof::PTX)?.load(a.device())?;
    let (mix, table, mut y) =
        (module.kernel("mix")?, a.variable::<u32>(&module, "table")?, b.zeros::<u32>(2)?);
    mix.allow_shared_memory(64 << 10)?;
    let start = a.record()?;
    for config in [LaunchConfig::new(1, 2), LaunchConfig::new(2, 1).cooperative(true)] {
        // SAFETY: it reads 8 bytes of the one, and updates 8 of the other.
        unsafe { a.launch(&mix, config, (&table, &mut y, 8_usize, 1_u32, 0_u64)) }?;
    }
    a.launch_host(|| ())?;
    assert_eq!(a.record()?.duration_since(&start)?, Duration::from_micros(1500));
    Ok(())
}

fn sharing() -> Result<()> {
    let (a, b) = streams()?;
    let (mut x, mut y) = (a.upload(&[1_u64, 2])?, b.alloc(2)?);
    b.copy(&x, &mut y)?;
    a.fill(&mut x, 1 << 40)?;
    assert_eq!([a.download(&y)?, b.download(&x)?], [[1, 2], [1 << 40; 2]]);
    // Enough readers that finished ones are looked for.
    (0..18).try_for_each(|_| a.device().stream()?.copy(&x, &mut y))
}

fn staging() -> Result<()> {
    cuda_core::set_copy_threads(2);
    let (a, b) = streams()?;
    // The size that takes helper threads is slow in a debug build, so one driver gets it.
    let has_time = cuda_core::driver_version()? == cuda_core::Version::new(13, 2);
    for len in [4, 4, if has_time { 4 << 20 } else { 100 << 10 }] {
        let bytes = [1_u8, 2, 3, 4].repeat(len / 4);
        assert!(b.download(&a.upload(&bytes)?)? == bytes);
    }
    Ok(())
}

fn copying() -> Result<()> {
    let (a, b) = streams()?;
    let (x, mut y, mut corner) = (a.upload(&[1, 2, 3, 4])?, a.alloc(4)?, [0; 2]);
    let (front, back) = y.view_mut().split_at(2)?;
    let sources = [cuda_core::Source::from(x.slice(2..)?), (&[8, 9]).into()];
    b.copy_batch(sources.into_iter().zip([front, back]), &CopyOptions::new())?;
    let column = Region::new(1, 2, 1).source_pitch(2, 2);
    a.copy_region(&[5, 6, 7, 8], y.slice_mut(1..3)?, &column)?;
    b.download_region(&y, &mut corner, &column)?;
    assert_eq!(corner, [3, 7]);
    Ok(())
}

fn host_memory() -> Result<()> {
    let (a, b) = streams()?;
    let (mut pinned, mut managed) = (a.alloc_pinned(2)?, b.alloc_managed(2)?);
    let mut registered = a.register(vec![0, 0])?;
    pinned.write()?.fill(3);
    managed.advise(.., Advice::ReadMostly(true))?;
    a.discard(&mut managed, .., a.device())?;
    b.copy(&pinned, &mut managed)?;
    a.prefetch(&managed, .., Location::Host)?;
    a.copy(&managed, &mut registered)?;
    assert_eq!(*managed.read()?, [3, 3]);
    assert_eq!(may_leak(registered.unregister().map_err(Into::into))?, [3, 3]);
    Ok(())
}

fn pools() -> Result<()> {
    let ((a, b), options) = (streams()?, PoolOptions::new().threshold(64).limit(1 << 20));
    let (pool, host) = (Pool::new(a.device(), &options)?, Pool::pinned(a.device(), &options)?);
    let (mut x, mut y) = (pool.alloc::<u32>(&a, 64)?, host.alloc(&b, 64)?);
    b.fill(&mut x, 7)?;
    a.copy(&x, &mut y)?;
    assert_eq!((&*y.read()?, pool.statistics()?.used), (&[7; 64][..], 256));
    drop((x, a.alloc::<u8>(1)?));
    pool.enable_peer_access(&Device::new(1)?)?;
    may_leak(a.device().pool()?.trim())
}

fn growing() -> Result<()> {
    let (a, b) = streams()?;
    let mut x = a.alloc_growable::<u8>(1 << 20)?;
    for len in [1, 5000] {
        x.grow(len)?;
        b.fill(x.slice_mut(len - 1..)?, len as u8)?;
    }
    assert_eq!(a.download(x.slice(..1)?)?, [1]);
    Ok(())
}

fn two_devices() -> Result<()> {
    let (zero, one) = (Device::new(0)?.stream()?, Device::new(1)?.stream()?);
    let (x, mut y) = (zero.upload(&[4, 5])?, one.alloc(2)?);
    zero.copy(&x, &mut y)?;
    one.wait(&zero.record()?)?;
    assert_eq!(one.download(&y)?, [4, 5]);
    one.device().synchronize()?;
    assert!(one.is_complete()?);
    Ok(())
}

fn adopting() -> Result<()> {
    let (a, b) = streams()?;
    let x = a.upload(&[1.0_f32, 2.0])?;
    // SAFETY: each owner keeps its handle alive, and the buffer's work is in the stream.
    let (adopted, x) = unsafe {
        (Stream::from_raw(b.as_raw(), b.clone())?, Buffer::<f32>::from_raw(&a, x.address(), 2, x)?)
    };
    assert_eq!(adopted.download(&x)?, [1.0, 2.0]);
    // SAFETY: the stream outlives the tensor, which nothing else uses.
    let tensor =
        unsafe { Tensor::<f32>::from_dlpack(Tensor::new(x, &[2])?.into_dlpack(b.as_raw())?, &b) }?;
    assert_eq!(a.download(tensor.buffer())?, [1.0, 2.0]);
    Ok(())
}

fn partitions() -> Result<()> {
    let (a, _) = streams()?;
    let (parts, _) = a.device().split(&[16])?;
    assert_eq!(parts[0].stream()?.download(&a.upload(&[6])?)?, [6]);
    Ok(())
}

fn capturing() -> Result<()> {
    let (a, b) = streams()?;
    let (mut x, mut y) = (a.alloc(2)?, b.alloc(2)?);
    let mut capture = |values: [u32; 2]| {
        a.capture(|stream| {
            let (fork, temporary) = (stream.fork()?, stream.upload(&values)?);
            fork.copy(&temporary, &mut x)?;
            stream.wait(&fork.record()?)?;
            stream.copy(&x, &mut y)
        })
    };
    let mut graph = capture([1, 2])?.instantiate()?;
    a.upload_graph(&mut graph)?;
    a.replay(&mut graph)?;
    graph.update(&capture([3, 4])?)?;
    [&b, &b].iter().try_for_each(|stream| stream.replay(&mut graph))?;
    drop((graph, x));
    assert_eq!(a.download(&y)?, [3, 4]);
    Ok(())
}

fn temporaries() -> Result<()> {
    let (a, b) = streams()?;
    let (memory, mut result) = (GraphMemory::new(a.device())?, a.alloc::<u8>(1)?);
    for value in [1, 2] {
        let capture = a.begin_capture()?;
        let mut temporary = a.alloc::<u8>(2 << 20)?;
        a.fill(temporary.slice_mut(..1)?, value)?;
        a.copy(temporary.slice(..1)?, &mut result)?;
        drop(temporary);
        let mut graph = capture.finish()?;
        may_leak(graph.share_temporaries(&memory))?;
        b.replay(&mut graph.instantiate()?)?;
    }
    assert_eq!(a.download(&result)?, [2]);
    Ok(())
}

fn exact_allocations() -> Result<()> {
    let (a, b) = streams()?;
    let pool = Pool::new(a.device(), &PoolOptions::new().threshold(0))?;
    let (mut x, mut y) = (pool.alloc::<u8>(&a, 1)?, pool.alloc(&a, 1)?);
    a.fill(&mut x, 9)?;
    b.copy(&x, &mut y)?;
    drop(x);
    assert_eq!(a.download(&y)?, [9]);
    Ok(())
}

fn building() -> Result<()> {
    let (a, _) = streams()?;
    let mix = Image::from_ptx(proof::PTX)?.load(a.device())?.kernel("mix")?;
    let (mut x, mut y, config) = (a.alloc::<u32>(1)?, a.alloc::<u32>(1)?, LaunchConfig::new(1, 1));
    let (mut body, mut graph) = (Graph::new(a.device())?, Graph::new(a.device())?);
    body.add_copy(&[], &x, &mut y)?;
    graph.add_fill(&[], &mut x, 5)?;
    // SAFETY: it reads 4 bytes of the one, and updates 4 of the other.
    let launch = unsafe { graph.add_kernel(&[], &mix, config, (&x, &mut y, 4_usize, 0, 0_u64)) }?;
    let child = graph.add_child(&[], &body)?;
    graph.add_host(&[child], || ())?;
    graph.add_if(&[], &x, &body, None)?;
    let mut graph = graph.instantiate()?;
    // SAFETY: as above.
    unsafe { graph.set_kernel(launch, &mix, config, (&y, &mut x, 4_usize, 0, 0_u64)) }?;
    graph.set_enabled(launch, false)?;
    a.replay(&mut graph)?;
    assert_eq!(a.download(&y)?, [5]);
    Ok(())
}

fn awaiting() -> Result<()> {
    let (a, b) = streams()?;
    let mut x = a.zeros::<u32>(2)?;
    a.fill(&mut x, 1)?;
    assert_eq!(pollster::block_on(b.download_async(&x))?, [1, 1]);
    a.fill(&mut x, 2)?;
    pollster::block_on(a.record()?.synchronize_async())?;
    pollster::block_on(a.synchronize_async())
}

fn textures() -> Result<()> {
    let (a, b) = streams()?;
    let (mut array, mut x) = (a.alloc_array::<f32>(ArrayShape::Plane(2, 2))?, a.alloc(4)?);
    a.copy_to_array(&[1.0, 2.0, 3.0, 4.0], &mut array)?;
    array.texture(&Sampling::new())?;
    array.surface_mut()?;
    b.copy_from_array(&array, &mut x)?;
    x.view().texture(&Sampling::new())?;
    x.view().tensor_map(&Tiling::new(&[4], &[4]))?;
    assert_eq!([a.download(&x)?, b.download_array(&array)?], [[1.0, 2.0, 3.0, 4.0]; 2]);
    Ok(())
}
