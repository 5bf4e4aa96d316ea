//! The fake reports each kind of fault, when raw calls make one.

use cuda_core::sys_13::driver::*;
use cuda_core::{Device, Image};
use fake_driver::{CaptureMode, Config, run};

const PAGE: usize = 2 << 20;

#[test]
fn each_kind_of_misuse_is_reported() {
    run(Config { devices: 2, ..Config::cuda(13, 0) }, |fake| {
        let devices = Device::all().unwrap();
        let streams = [0, 0, 1].map(|ordinal| devices[ordinal].stream().unwrap());
        let [a, b, foreign] = streams.each_ref().map(|stream| stream.as_raw().cast());
        let found = |what: &str| assert_eq!(fake.take_violations(), [what]);
        let module = Image::from_ptx(proof::PTX).unwrap().load(&devices[0]).unwrap();
        let variable = streams[0].variable::<u8>(&module, "table").unwrap().address();
        let (mut plain, mut pinned) = (0, std::ptr::null_mut());
        // SAFETY: the fake refuses what is wrong here.
        unsafe {
            cuMemAlloc(&mut plain, 8);
            found("cuMemAlloc has no context");
            cuCtxPushCurrent(devices[0].raw_context().unwrap().cast());
            cuMemAlloc(&mut plain, 8);
            cuMemsetD8Async(plain, 0, 5, a);
            cuMemsetD8Async(plain + 5, 0, 3, b);
            cuMemsetD8Async(plain + 4, 0, 1, b);
            found("cuMemsetD8Async races with cuMemsetD8Async");
            cuMemFree(plain);
            found("cuMemFree races with cuMemsetD8Async");
            cuMemsetD8Async(plain, 0, 1, foreign);
            found("cuMemsetD8Async got memory of another device");
            cuMemHostAlloc(&mut pinned, 8, 0);
            cuMemsetD8Async(pinned as u64, 0, 9, a);
            found("cuMemsetD8Async is out of bounds");
            cuMemsetD8Async(pinned as u64, 0, 8, a);
            fake.touch_from_host(pinned as u64 + 7, 1, false);
            found("the host races with cuMemsetD8Async");

            cuCtxSynchronize();
            cuMemFreeHost(plain as *mut _);
            found("cuMemFreeHost got memory that it does not free");
            cuMemFree(pinned as u64);
            found("cuMemFree got memory that it does not free");
            cuCtxPushCurrent(devices[1].raw_context().unwrap().cast());
            cuMemFree(plain);
            found("cuMemFree was called in another device's context");
            cuCtxPopCurrent(&mut std::ptr::null_mut());
            cuMemFree(plain);
            cuMemsetD8Async(plain, 0, 1, a);
            found("cuMemsetD8Async uses freed memory");
            cuMemFree(plain);
            found("cuMemFree uses freed memory");
            drop(module);
            devices[0].pool().unwrap().trim().unwrap();
            cuMemsetD8Async(variable, 0, 1, a);
            found("cuMemsetD8Async uses freed memory");
        }
    });
}

/// A device, with its context current, and one of its streams.
fn with_raw_stream(body: impl FnOnce(&fake_driver::Fake, &Device, CUstream)) {
    run(Config::cuda(13, 0), |fake| {
        let device = Device::new(0).unwrap();
        let stream = device.stream().unwrap();
        // SAFETY: the context is retained.
        unsafe { cuCtxPushCurrent(device.raw_context().unwrap().cast()) };
        body(fake, &device, stream.as_raw().cast());
    });
}

#[test]
fn misuse_of_virtual_memory_is_reported() {
    with_raw_stream(|fake, device, a| {
        let other = device.stream().unwrap();
        let found = |what: &str| assert_eq!(fake.take_violations(), [what]);
        let (mut properties, mut access) =
            (CUmemAllocationProp::default(), CUmemAccessDesc::default());
        properties.location.type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        access.location = properties.location;
        access.flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let (mut first, mut memory, all) = (0, 0, device.free_memory().unwrap());
        // SAFETY: the fake refuses what is wrong here.
        unsafe {
            cuMemAddressReserve(&mut first, 1 << 40, 1 << 30, 0, 0);
            assert_eq!(first % (1 << 30), 0);
            let second = first + PAGE as u64;
            cuMemCreate(&mut memory, PAGE, &properties, 0);
            cuMemMap(first, PAGE, 0, memory, 0);
            cuMemsetD8Async(first, 0, 1, a);
            found("cuMemsetD8Async got memory that it has no access to");
            cuMemSetAccess(first, PAGE, &access, 1);
            cuMemsetD8Async(second - 1, 0, 2, a);
            found("cuMemsetD8Async uses an unmapped page");
            fake.touch_from_host(first, 1, false);
            found("the host got memory of another device");

            cuMemMap(second, PAGE, 0, memory, 0);
            cuMemSetAccess(first, 2 * PAGE, &access, 1);
            cuMemRelease(memory);
            cuMemRelease(memory);
            found("cuMemRelease got a dead handle");
            assert_eq!(device.free_memory().unwrap(), all - PAGE);
            cuMemsetD8Async(first, 0, 1, a);
            cuMemsetD8Async(second, 0, 1, other.as_raw().cast());
            found("cuMemsetD8Async races with cuMemsetD8Async");
            cuMemUnmap(first, 2 * PAGE);
            found("cuMemUnmap came before the host waited for the memory's work");
            cuMemAddressFree(first, 1 << 40);
            found("cuMemAddressFree came while memory is mapped there");
            cuStreamSynchronize(a);
            cuMemUnmap(first, 2 * PAGE);
            assert_eq!(device.free_memory().unwrap(), all);
        }
    });
}

#[test]
fn calls_that_wait_for_unrelated_work_are_logged_as_stalls() {
    with_raw_stream(|fake, device, a| {
        let (mut busy, mut idle, mut pinned) = (0, 0, std::ptr::null_mut());
        // SAFETY: every range is in its allocation.
        unsafe {
            cuMemAlloc(&mut busy, 8);
            cuMemAlloc(&mut idle, 8);
            cuMemHostAlloc(&mut pinned, 8, 0);
            cuMemsetD8Async(busy, 0, 8, a);
            assert_eq!((fake.take_stalls(), fake.pending()), (vec![], 1));
            cuMemFree(idle);
            assert_eq!((fake.take_stalls(), fake.pending()), (vec!["cuMemFree"], 0));
            cuMemsetD8Async(busy, 0, 8, a);
            cuMemcpyAsync(pinned as u64, pinned as u64 + 4, 4, a);
            assert_eq!(fake.take_stalls(), ["cuMemcpyAsync"]);

            let before = device.free_memory().unwrap();
            cuMemFreeAsync(busy, a);
            fake.finish();
            assert_eq!((cuStreamQuery(a).0, device.free_memory().unwrap()), (0, before));
            cuStreamSynchronize(a);
            assert_eq!(device.free_memory().unwrap(), before + 8);
        }
    });
}

#[test]
fn the_twentieth_query_in_a_row_finds_an_event_complete() {
    with_raw_stream(|_, _, a| {
        let (mut memory, mut event) = (0, std::ptr::null_mut());
        // SAFETY: the range is in its allocation.
        unsafe {
            cuMemAlloc(&mut memory, 8);
            cuMemsetD8Async(memory, 0, 8, a);
            cuEventCreate(&mut event, 0);
            cuEventRecord(event, a);
            assert_eq!((1..100).find(|_| cuEventQuery(event).0 == 0), Some(20));
        }
    });
}

#[test]
fn a_capture_forbids_unsafe_calls_as_the_modes_say() {
    use CaptureMode::*;
    with_raw_stream(|fake, device, _| {
        let allocate = |mode: CaptureMode| {
            let mut mode = CUstreamCaptureMode(mode as _);
            // SAFETY: the context is retained, and the results are all that is written.
            unsafe {
                cuCtxPushCurrent(device.raw_context().unwrap().cast());
                cuThreadExchangeStreamCaptureMode(&mut mode);
                cuMemAlloc(&mut 0, 8).0
            }
        };
        // The modes of the capture and of the caller, and the status on its own thread and on another.
        for (capture_mode, thread_mode, statuses) in [
            (Global, Global, [900, 900]),
            (Global, ThreadLocal, [900, 0]),
            (Global, Relaxed, [0, 0]),
            (ThreadLocal, Global, [900, 0]),
            (Relaxed, Global, [0, 0]),
        ] {
            let elsewhere =
                || std::thread::scope(|it| it.spawn(|| allocate(thread_mode)).join().unwrap());
            let calls: [&dyn Fn() -> u32; 2] = [&|| allocate(thread_mode), &elsewhere];
            for (call, status) in calls.into_iter().zip(statuses) {
                let capture = fake.begin_foreign_capture(0, capture_mode);
                assert_eq!((call(), capture.end()), (status, status == 0));
            }
        }
    });
}
