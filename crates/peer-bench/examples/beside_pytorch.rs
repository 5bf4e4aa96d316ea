//! A library that Python loads, which does ordinary work while PyTorch captures or synchronizes.
//!
//! `tests/beside_pytorch` drives it.

use std::ffi::{CStr, c_char};
use std::panic;
use std::sync::OnceLock;

use cuda_core::{Device, Image, LaunchConfig, Pool, PoolOptions, Result, Stream};
use peer_bench::api::PTX;
use peer_bench::memory_kinds::{LEN, MEMORY_KINDS, Step, copy_through};

/// Enough elements that a copy of a slice is staged, on several threads.
const LARGE_LEN: u32 = 8 << 20;

static STREAM: OnceLock<Stream> = OnceLock::new();

/// The steps beside those for each kind of memory.
const STEPS: [Step; 7] = [
    ("small_copies", |stream| upload_and_download(stream, 16)),
    ("large_copies", |stream| upload_and_download(stream, LARGE_LEN)),
    ("synchronize", synchronize),
    ("second_stream", use_a_second_stream),
    ("module", load_launch_and_drop),
    ("trim", trim),
    ("give_back", give_memory_back),
];

/// Runs a step, and says whether it succeeded. The cause of a failure goes to the standard error.
///
/// # Safety
///
/// `name` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn run_step(name: *const c_char) -> bool {
    // SAFETY: by this function's contract.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let outcome = panic::catch_unwind(|| {
        let (_, step) = MEMORY_KINDS.iter().chain(&STEPS).find(|step| step.0 == name).unwrap();
        // The first step opens the device too, whatever PyTorch is doing by then.
        let stream = STREAM.get_or_init(|| Device::new(0).unwrap().stream().unwrap());
        step(stream).unwrap_or_else(|error| panic!("{name}: {error}"));
    });
    outcome.is_ok()
}

fn upload_and_download(stream: &Stream, len: u32) -> Result<()> {
    let values: Vec<_> = (0..len).collect();
    let buffer = stream.upload(&values)?;
    let mut slice = vec![0; values.len()];
    stream.download_into(&buffer, &mut slice)?;
    assert!(slice == values, "`download_into` gave other values");
    assert!(stream.download(&buffer)? == values, "`download` gave other values");
    let awaited = pollster::block_on(stream.download_async(&buffer))?;
    assert!(awaited == values, "`download_async` gave other values");
    Ok(())
}

/// Every wait but `Device::synchronize`, which the driver refuses while any stream captures.
fn synchronize(stream: &Stream) -> Result<()> {
    let mut pinned = stream.alloc_pinned::<u32>(4)?;
    let waits: [fn(&Stream) -> Result<()>; 4] = [
        Stream::synchronize,
        |stream| stream.record()?.synchronize(),
        |stream| pollster::block_on(stream.synchronize_async()),
        |stream| stream.is_complete().map(drop),
    ];
    for (value, wait) in (1..).zip(waits) {
        stream.copy(&stream.upload(&[value; 4])?, &mut pinned)?;
        wait(stream)?;
        assert_eq!(*pinned.read()?, [value; 4]);
    }
    Ok(())
}

fn use_a_second_stream(stream: &Stream) -> Result<()> {
    let other = stream.device().stream()?;
    let mut buffer = other.zeros::<u32>(4)?;
    other.fill(buffer.slice_mut(2..)?, 5)?;
    let mut copy = stream.alloc::<u32>(4)?;
    stream.copy(&buffer, &mut copy)?;
    drop(buffer);
    assert_eq!(other.download(&copy)?, [0, 0, 5, 5]);
    Ok(())
}

/// Drops one kernel while it runs, and one after it has ended.
fn load_launch_and_drop(stream: &Stream) -> Result<()> {
    let buffer = stream.upload(&[3_u32])?;
    for has_ended in [false, true] {
        let kernel = Image::from_ptx(PTX)?.load(stream.device())?.kernel("spin")?;
        // SAFETY: the kernel touches no memory.
        unsafe { stream.launch(&kernel, LaunchConfig::new(1, 1), (&buffer, 2_000_000_u64)) }?;
        if has_ended {
            stream.synchronize()?;
        }
    }
    assert_eq!(stream.download(&buffer)?, [3]);
    Ok(())
}

/// Trims the device's pool, which also releases whatever earlier steps' drops have put off.
fn trim(stream: &Stream) -> Result<()> {
    let pool = stream.device().pool()?;
    drop(stream.zeros::<u8>(256 << 20)?);
    stream.synchronize()?;
    let before = pool.statistics()?.reserved;
    pool.trim()?;
    let after = pool.statistics()?.reserved;
    assert!(after + (256 << 20) <= before, "`trim` left {after} of {before} bytes");
    Ok(())
}

/// Has pools of each kind give memory back: past a threshold, at a trim, and when dropped.
fn give_memory_back(stream: &Stream) -> Result<()> {
    fn use_and_trim<M>(stream: &Stream, pool: Pool<M>) -> Result<()> {
        copy_through(stream, &mut pool.alloc(stream, LEN)?)?;
        stream.synchronize()?;
        pool.trim()?;
        assert_eq!(pool.statistics()?.reserved, 0);
        copy_through(stream, &mut pool.alloc(stream, LEN)?)
    }
    let (device, stream) = (stream.device(), &stream.device().stream()?);
    for options in [0, 1 << 20, 1 << 30].map(|bytes| PoolOptions::new().threshold(bytes)) {
        use_and_trim(stream, Pool::new(device, &options)?)?;
        use_and_trim(stream, Pool::pinned(device, &options)?)?;
        use_and_trim(stream, Pool::managed(device, &options)?)?;
    }
    device.pool()?.trim()
}
