//! The fake reports each kind of fault, when raw calls make one.

use cuda_core::sys_13::driver::*;
use cuda_core::{Device, Image};
use fake_driver::{Config, run};

#[test]
fn each_kind_of_misuse_is_reported() {
    run(Config { devices: 2, ..Config::cuda(13, 0) }, |fake| {
        let devices = Device::all().unwrap();
        let streams = [0, 0, 1].map(|ordinal| devices[ordinal].stream().unwrap());
        let [a, b, foreign] = streams.each_ref().map(|stream| stream.as_raw().cast());
        let found = |what: &str| assert_eq!(fake.take_violations(), [what]);
        let (pooled, pinned) =
            (streams[0].alloc::<u8>(8).unwrap(), streams[0].alloc_pinned::<u8>(8).unwrap());
        let module = Image::from_ptx(proof::PTX).unwrap().load(&devices[0]).unwrap();
        let variable = streams[0].variable::<u8>(&module, "table").unwrap().address();
        let (mut plain, mut memory) = (0, 0);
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
            cuMemsetD8Async(pinned.address(), 0, 9, a);
            found("cuMemsetD8Async is out of bounds");
            cuMemsetD8Async(pinned.address(), 0, 8, a);
            fake.touch_from_host(pinned.address() + 7, 1, false);
            found("the host races with cuMemsetD8Async");

            cuCtxSynchronize();
            cuMemFreeHost(plain as *mut _);
            found("cuMemFreeHost got memory that it does not free");
            cuMemFree(pooled.address());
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
            cuMemsetD8Async(variable, 0, 1, a);
            found("cuMemsetD8Async uses freed memory");

            let mut properties = CUmemAllocationProp::default();
            properties.location.type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            cuMemCreate(&mut memory, 2 << 20, &properties, 0);
            assert_eq!(fake.count_live_objects().get("cuMemCreate"), Some(&1));
            cuMemRelease(memory);
            cuMemRelease(memory);
            found("cuMemRelease got a dead handle");
            assert_eq!(fake.count_live_objects().get("cuMemCreate"), None);
        }
    });
}
