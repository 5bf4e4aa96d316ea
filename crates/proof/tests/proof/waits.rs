//! A test for each wait that the random programs do not reach. See `cargo xtask remove-waits`.

use std::ffi::c_void;
use std::time::Duration;

use cuda_core::capture::GraphMemory;
use cuda_core::opengl::GlBuffer;
use cuda_core::sys_13::driver::cuMemsetD8Async;
use cuda_core::{
    Buffer, CopyOptions, Image, Pool, PoolOptions, Region, SourceOrder, Stream, Tensor,
};
use fake_driver::{Config, Fake, run_each};
use pollster::block_on;
use proof::Card;

pub fn with_streams(minors: &[(u32, u32)], body: impl FnOnce(&Fake, &Card, [&Stream; 2])) {
    run_each(minors.iter().map(|(major, minor)| Config::cuda(*major, *minor)), |fake| {
        let card = Card::new(0).unwrap();
        body(fake, &card, [(); 2].map(|()| card.device.stream().unwrap()).each_ref());
    });
}

/// Checks that `call` returns only once the work that is queued before it is done.
#[track_caller]
pub fn assert_waits<T>(fake: &Fake, call: impl FnOnce() -> T) -> T {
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

        let (x, mut y) = (a.zeros::<u8>(1).unwrap(), a.alloc(1).unwrap());
        let options = CopyOptions::new().source_order(SourceOrder::DuringCall);
        assert_waits(fake, || a.copy_with(&x, &mut y, &options).unwrap());
        let mut shareable = a.alloc_shareable::<u8>(1).unwrap();
        b.fill(&mut shareable, 1).unwrap();
        assert_waits(fake, || shareable.export().unwrap());
    });
}

#[test]
fn trim_waits_for_the_work_on_each_kind_of_thing_that_was_dropped() {
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        let trim = || card.device.pool().unwrap().trim().unwrap();
        trim();
        let before = fake.live();
        let exact = Pool::new(&card.device, &PoolOptions::new().threshold(0)).unwrap();
        let drops: [&dyn Fn(); 4] = [
            &|| drop(a.zeros::<u8>(1).unwrap()),
            &|| a.fill(&mut exact.alloc::<u8>(a, 1).unwrap(), 1).unwrap(),
            &|| _ = a.zeros::<f32>(1).unwrap().view().texture(&Default::default()).unwrap(),
            &|| {
                let _module = Image::from_ptx(proof::PTX).unwrap().load(&card.device).unwrap();
                card.stall(a, Duration::ZERO).unwrap();
            },
        ];
        for drop_in_use in drops {
            drop_in_use();
            assert_waits(fake, trim);
            assert_eq!((fake.live().allocations, fake.live().modules), (0, before.modules));
            assert_eq!(card.device.free_memory().unwrap(), fake.config().memory);
            assert_eq!(fake.take_stalls(), [""; 0]);
        }
    });
}

#[test]
fn a_users_own_memory_is_waited_for_when_it_is_dropped_or_given_back() {
    with_streams(&[(13, 2)], |fake, _, [a, b]| {
        let filled = || {
            let mut registered = a.register(vec![0_u8; 4]).unwrap();
            b.fill(&mut registered, 1).unwrap();
            registered
        };
        let registered = filled();
        assert_waits(fake, || drop(registered));
        assert_eq!(filled().unregister().unwrap(), [1; 4]);

        let owner = a.alloc::<u8>(4).unwrap();
        // SAFETY: the owner keeps the memory alive, and has no work.
        let mut foreign = unsafe { Buffer::<u8>::from_raw(a, owner.address(), 4, owner) }.unwrap();
        b.fill(&mut foreign, 1).unwrap();
        assert_waits(fake, || drop(foreign));
    });
}

#[test]
fn foreign_memory_and_a_variable_start_after_earlier_work() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let module = Image::from_ptx(proof::PTX).unwrap().load(&card.device).unwrap();
        card.stall(a, Duration::ZERO).unwrap();
        let variable = b.variable::<u8>(&module, "table").unwrap();
        assert_waits(fake, || b.download(&variable).unwrap());

        let owner = a.upload(&[7_u8]).unwrap();
        // SAFETY: the owner keeps the memory alive, and its work is in the stream.
        let foreign = unsafe { Buffer::<u8>::from_raw(a, owner.address(), 1, owner) }.unwrap();
        // SAFETY: the clone keeps the stream alive. To `a`, its work is that of other code.
        let raw = unsafe { Stream::from_raw(a.as_raw(), a.clone()) }.unwrap();
        card.stall(&raw, Duration::ZERO).unwrap();
        assert_eq!((b.download(&foreign).unwrap(), fake.pending()), (vec![7], 1));
    });
}

#[test]
fn a_module_is_loaded_only_after_the_host_functions_that_are_queued() {
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        a.launch_host(|| ()).unwrap();
        assert_waits(fake, || Image::from_ptx(proof::PTX).unwrap().load(&card.device).unwrap());
        assert_eq!(fake.take_stalls(), [""; 0]);
    });
}

#[test]
fn a_temporarys_pages_are_shared_only_after_its_work_outside_the_capture() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let mut graph = a.capture(|a| b.fill(&mut a.alloc::<u8>(2 << 20)?, 1)).unwrap();
        let memory = GraphMemory::new(&card.device).unwrap();
        assert_waits(fake, || graph.share_temporaries(&memory).unwrap());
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
    });
}

#[test]
fn a_copy_that_must_wait_queues_nothing_until_its_stream_is_free() {
    const LEN: usize = 33 << 20;
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        cuda_core::set_copy_threads(1);
        let bytes = [1_u8, 2, 3].repeat(LEN / 3);
        let (mut x, region) = (a.alloc::<u8>(LEN).unwrap(), Region::new(LEN, 1, 1));
        let after_a_kernel = |copy: &mut dyn FnMut()| {
            card.stall(a, Duration::ZERO).unwrap();
            let mut pending_at_first_copy = None;
            let mut look = || _ = pending_at_first_copy.get_or_insert_with(|| fake.pending());
            fake.interleave(&mut look, copy);
            assert_eq!(pending_at_first_copy, Some(0));
        };
        after_a_kernel(&mut || a.copy_with(&bytes, &mut x, &CopyOptions::new()).unwrap());
        after_a_kernel(&mut || a.copy_region(&bytes, &mut x, &region).unwrap());
        after_a_kernel(&mut || a.upload_into(&bytes, &mut x).unwrap());
        after_a_kernel(&mut || assert!(a.download(&x).unwrap() == bytes));
    });
}

#[test]
fn an_opengl_object_is_unregistered_only_after_its_last_unmap() {
    with_streams(&[(13, 2)], |fake, _, [a, _]| {
        // SAFETY: the fake's context stays current, and nothing else uses the object.
        let mut object =
            unsafe { GlBuffer::<u8>::register(a, fake.create_gl_object(4, None)) }.unwrap();
        object.map(a, |buffer| a.fill(buffer, 1)).unwrap();
        assert_waits(fake, || object.unregister().unwrap());
    });
}
