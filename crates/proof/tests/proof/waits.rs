//! A test for each wait that the random programs do not reach. See `cargo xtask remove-waits`.

use std::ffi::c_void;
use std::time::Duration;

use cuda_core::sys_13::driver::cuMemsetD8Async;
use cuda_core::{CopyOptions, Image, Pool, PoolOptions, SourceOrder, Stream, Tensor};
use fake_driver::{Config, Fake, run_each};
use pollster::block_on;
use proof::Card;

fn with_streams(minors: &[(u32, u32)], body: impl FnOnce(&Fake, &Card, [&Stream; 2])) {
    run_each(minors.iter().map(|(major, minor)| Config::cuda(*major, *minor)), |fake| {
        let card = Card::new(0).unwrap();
        body(fake, &card, [(); 2].map(|()| card.device.stream().unwrap()).each_ref());
    });
}

/// Checks that `call` returns only once the work that is queued before it is done.
#[track_caller]
fn assert_waits<T>(fake: &Fake, call: impl FnOnce() -> T) -> T {
    assert_ne!(fake.pending(), 0);
    let result = call();
    assert_eq!(fake.pending(), 0);
    result
}

#[test]
fn what_says_that_it_waits_does() {
    with_streams(&[(12, 0), (13, 2)], |fake, card, [a, b]| {
        let stalled = |stream: &Stream| {
            card.stall(stream, Duration::ZERO).unwrap();
            stream.record().unwrap()
        };
        let event = stalled(a);
        assert_waits(fake, || event.synchronize().unwrap());
        stalled(a);
        assert_waits(fake, || card.device.synchronize().unwrap());
        let (start, end) = (stalled(a), stalled(b));
        assert_waits(fake, || end.duration_since(&start).unwrap());
        b.wait(&stalled(a)).unwrap();
        assert_waits(fake, || b.synchronize().unwrap());
        stalled(a);
        b.join(a).unwrap();
        assert_waits(fake, || b.synchronize().unwrap());
        let event = stalled(a);
        let graph = b.capture(|stream| stream.wait(&event)).unwrap();
        let mut graph = graph.instantiate().unwrap();
        b.replay(&mut graph).unwrap();
        assert_waits(fake, || b.synchronize().unwrap());
        let event = stalled(a);
        assert_waits(fake, || block_on(event.synchronize_async()).unwrap());
        stalled(a);
        assert_waits(fake, || block_on(a.synchronize_async()).unwrap());
        let sampled = a.zeros::<f32>(1).unwrap();
        sampled.view().texture(&Default::default()).unwrap();
        assert_waits(fake, || drop(sampled));
        stalled(a);
        assert_waits(fake, || card.device.pool().unwrap().trim().unwrap());

        let (x, mut y) = (a.zeros::<u8>(1).unwrap(), a.alloc(1).unwrap());
        let options = CopyOptions::new().source_order(SourceOrder::DuringCall);
        assert_waits(fake, || a.copy_with(&x, &mut y, &options).unwrap());
        let mut shareable = a.alloc_shareable::<u8>(1).unwrap();
        b.fill(&mut shareable, 1).unwrap();
        assert_waits(fake, || shareable.export().unwrap());
    });
}

#[test]
fn a_module_a_variable_a_partition_and_advice_wait_for_earlier_work() {
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        let module = Image::from_ptx(proof::PTX).unwrap().load(&card.device).unwrap();
        card.stall(a, Duration::ZERO).unwrap();
        drop(assert_waits(fake, || a.variable::<u8>(&module, "table").unwrap()));
        card.stall(a, Duration::ZERO).unwrap();
        assert_waits(fake, || drop(module));

        let (parts, _) = card.device.split(&[16]).unwrap();
        card.stall(&parts[0].stream().unwrap(), Duration::ZERO).unwrap();
        assert_waits(fake, || drop(parts));
        let pool = Pool::managed(&card.device, &PoolOptions::new()).unwrap();
        a.fill(&mut pool.alloc::<u8>(a, 1).unwrap(), 1).unwrap();
        assert_waits(fake, || drop(pool));
    });
}

#[test]
fn a_managed_block_is_used_again_only_after_its_last_owners_work() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let pool = Pool::managed(&card.device, &PoolOptions::new()).unwrap();
        let mut first = pool.alloc::<u8>(a, 1).unwrap();
        a.fill(&mut first, 1).unwrap();
        let address = first.address();
        drop(first);
        assert_eq!(pool.alloc::<u8>(b, 1).unwrap().address(), address);
        assert_waits(fake, || b.synchronize().unwrap());
    });
}

#[test]
fn a_dropped_pool_is_waited_for_before_memory_is_said_to_be_out() {
    const ALL: usize = 8 << 20;
    fake_driver::run(Config { memory: ALL, ..Config::cuda(13, 2) }, |_| {
        let stream = cuda_core::Device::new(0).unwrap().stream().unwrap();
        Pool::new(stream.device(), &PoolOptions::new()).unwrap().alloc::<u8>(&stream, 1).unwrap();
        let mut whole = stream.alloc_growable::<u8>(ALL).unwrap();
        assert_eq!(stream.device().free_memory().unwrap(), ALL - 1);
        whole.grow(ALL).unwrap();
        assert_eq!(stream.device().free_memory().unwrap(), 0);
    });
}

#[test]
fn a_consumer_of_a_tensor_comes_between_its_writes_and_its_reuse() {
    with_streams(&[(13, 2)], |_, _, [a, b]| {
        for consumer in [b.as_raw(), usize::MAX as *mut c_void] {
            let buffer = a.zeros::<u8>(1).unwrap();
            let (address, tensor) = (buffer.address(), Tensor::new(buffer, &[1]).unwrap());
            // SAFETY: the stream outlives the tensor, whose third word is its deleter.
            unsafe {
                let exported = tensor.into_dlpack(consumer).unwrap();
                assert_eq!(cuMemsetD8Async(address, 1, 1, b.as_raw().cast()).0, 0);
                exported.cast::<extern "C" fn(*mut c_void)>().add(2).read()(exported.as_ptr());
            }
            assert_eq!(a.zeros::<u8>(1).unwrap().address(), address);
        }
    });
}

#[test]
fn a_copy_whose_wait_is_refused_falls_back_on_another() {
    with_streams(&[(13, 2)], |fake, _, [a, _]| {
        cuda_core::set_staging_limit(0);
        let mut x = a.alloc::<u8>(1).unwrap();
        for refused in [
            &["cuStreamSynchronize", "cuCtxRecordEvent"][..],
            &["cuStreamSynchronize", "cuStreamSynchronize"],
        ] {
            refused.iter().for_each(|function| fake.fail_next(function, 999));
            assert_eq!(
                (a.upload_into(&[1], &mut x).unwrap_err().status(), fake.pending()),
                (Some(999), 0)
            );
            // This takes a refusal that was not needed.
            _ = a.device().synchronize();
        }
        cuda_core::set_staging_limit(2 << 20);
        fake.fail_next("cuEventRecord", 999);
        assert_eq!(
            (a.upload_into(&[1], &mut x).unwrap_err().status(), fake.pending()),
            (Some(999), 0)
        );
    });
}

#[test]
fn a_long_download_takes_no_staging_memory_until_its_stream_is_free() {
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        let x = a.zeros::<u8>(33 << 20).unwrap();
        card.stall(a, Duration::ZERO).unwrap();
        let pinned = fake.live().host_bytes;
        fake.fail_next("cuEventSynchronize", 999);
        assert_eq!(a.download(&x).unwrap_err().status(), Some(999));
        assert_eq!(fake.live().host_bytes, pinned);
    });
}
